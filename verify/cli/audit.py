"""`veridet audit`."""

from typing import Annotated

import typer

from verify.cli import options
from verify.cli.console import print_audit, progress_bar
from verify.settings import AUDIT_COUNT, AUDIT_SECONDS, DEFAULT_TIMEOUT


def audit(
    run: options.RunFolder,
    count: Annotated[int, typer.Option(metavar="N", help="How many verdicts.")] = AUDIT_COUNT,
    seconds: Annotated[float, typer.Option(metavar="S", help="The time for all.")] = AUDIT_SECONDS,
    timeout: options.Timeout = DEFAULT_TIMEOUT,
    seed: options.Seed = 0,
) -> None:
    """Have Marabou answer a seeded sample of a run's queries again, unsat first."""
    from verify.audit import audit_run
    from verify.runs import read_run

    with progress_bar("Auditing") as progress:
        outcome = audit_run(
            run, count=count, seconds=seconds, timeout=timeout, seed=seed, progress=progress
        )
    print_audit(outcome)
    outcome.raise_contradictions()
    # A luckier sample does not undo what an earlier audit found.
    (read_run(run).audit or outcome).raise_contradictions()
