"""A test-set mistake is a witness, so none may lie in a region that was proved free of them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from networks.errors import SoundnessError
from queries.grid import Metric
from queries.query import Verdict
from verify.results import Result, describe
from verify.study.record import Trial


def cross_check(trials: Iterable[Trial], results: Iterable[Result]) -> int:
    """How many mistakes lie in a verified region. Raises if a proof denies one of them."""
    verdicts: dict[tuple[str, Metric, int], list[Result]] = defaultdict(list)
    for result in results:
        verdicts[result.detector, result.metric, result.sample].append(result)
    checked = 0
    for trial in trials:
        if not trial.paired or trial.eps is None:
            continue
        metric = Metric.FN if trial.adversarial else Metric.FP
        for detector in trial.flagged:
            for sample in trial.mistakes(detector):
                around = [r for r in verdicts[detector, metric, sample] if r.eps >= trial.eps]
                checked += bool(around)
                if denial := next((r for r in around if r.verdict is Verdict.UNSAT), None):
                    raise SoundnessError(
                        f"The engine answered unsat for {describe(denial.query)}, yet the "
                        f"{trial.name} input at radius {trial.eps:g} is a witness, so no verdict "
                        "of this run can be trusted."
                    )
    return checked
