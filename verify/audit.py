"""Marabou answers a seeded sample of a run's decided queries again."""

from __future__ import annotations

import random
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import zip_longest
from os import PathLike

import numpy as np

from networks.errors import InputError
from queries.engines import load_engine
from queries.grid import Block, Metric
from queries.query import Verdict
from verify.batch import Progress
from verify.batch.workers import EngineFailure, answer_here
from verify.results import Audit, Check, Result
from verify.runs import MAIN, Run, read_run
from verify.settings import AUDIT_COUNT, AUDIT_SECONDS, DEFAULT_TIMEOUT, Settings
from verify.store import Store, open_store
from verify.store.rows import Row
from verify.threads import one_thread

REFERENCE = "marabou"
# A witness has been replayed already, whereas an `unsat` rests on the engine alone.
UNSAT_FOR_EACH_SAT = 4


def marabou_missing() -> str | None:
    """Why no audit can run here, if none can."""
    try:
        load_engine(REFERENCE)
    except InputError as error:
        return str(error)
    return None


def audit_run(
    run: Run | str | PathLike[str],
    *,
    count: int = AUDIT_COUNT,
    seconds: float = AUDIT_SECONDS,
    timeout: float = DEFAULT_TIMEOUT,
    seed: int = 0,
    progress: Progress | None = None,
) -> Audit:
    """Check up to `count` verdicts, `unsat` first, within `seconds` in all and `timeout` each.

    The checks are kept in the run, for its report. Call `raise_contradictions` on the result.
    """
    with open_store(run.folder if isinstance(run, Run) else run, kind=None) as store:
        return audit(
            store, count=count, seconds=seconds, timeout=timeout, seed=seed, progress=progress
        )


def audit(
    store: Store,
    *,
    count: int,
    seconds: float,
    timeout: float,
    seed: int,
    progress: Progress | None,
) -> Audit:
    """`audit_run`, for a run that is open already."""
    Settings(timeout)
    if count < 1 or not seconds > 0:
        raise InputError("An audit needs a count of at least 1 and a positive number of seconds.")
    load_engine(REFERENCE)
    run = read_run(store.folder)
    chosen = choose_results(run.results, count, seed)
    deadline = time.monotonic() + seconds
    checks: list[Check] = []
    with one_thread():
        for result in chosen:
            if progress:
                progress(len(checks), len(chosen))
            if (left := deadline - time.monotonic()) <= 0:
                break
            row = _ask_again(run, result, min(timeout, left))
            store.put_check(MAIN, result.query, row)
            checks.append(Check(result, row.verdict, row.seconds, row.detail))
    if progress:
        progress(len(checks), len(chosen))
    return Audit(tuple(checks))


def choose_results(results: Sequence[Result], count: int, seed: int) -> list[Result]:
    """A stratified sample of the decided results: mostly `unsat`, and those first."""
    generator = random.Random(seed)
    unsat, sat = (
        _stratified([result for result in results if result.verdict is verdict], generator)
        for verdict in (Verdict.UNSAT, Verdict.SAT)
    )
    sats = min(len(sat), max(count // (UNSAT_FOR_EACH_SAT + 1), count - len(unsat)))
    return unsat[: count - sats] + sat[:sats]


def _stratified(results: list[Result], generator: random.Random) -> list[Result]:
    """The metrics take turns, and so do the radii of each, from the smallest up.

    Marabou slows as the radius grows, so this order confirms something of each metric early.
    """
    generator.shuffle(results)
    cells: dict[Metric, dict[float, list[Result]]] = {each: defaultdict(list) for each in Metric}
    for result in results:
        cells[result.metric][result.eps].append(result)
    return _in_turn(_in_turn(radii[eps] for eps in sorted(radii)) for radii in cells.values())


def _in_turn(groups: Iterable[list[Result]]) -> list[Result]:
    return [result for turn in zip_longest(*groups) for result in turn if result is not None]


def _ask_again(run: Run, result: Result, timeout: float) -> Row:
    """Marabou is given the networks and the region, and nothing of the stored answer."""
    index = int(np.searchsorted(run.samples, result.sample))
    sample = {result.sample: (run.x[index].ravel(), int(run.y[index]))}
    block = Block(run.system, sample, (result.query,), *run.input_range, timeout, REFERENCE)
    try:
        ((_, row),) = answer_here(block)
    except EngineFailure as error:
        return Row(Verdict.ERROR, "", 0.0, timeout, detail=str(error))
    return row
