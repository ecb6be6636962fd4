"""`veridet study` and `veridet init`."""

import shutil
import textwrap
from itertools import groupby
from pathlib import Path
from typing import Annotated

import typer

from verify.cli import options
from verify.cli.console import note, print_clean, print_table, progress_bar

WIDEST_TEXT = 100


def study(
    out: options.Out,
    file: Annotated[
        Path | None, typer.Argument(metavar="[STUDY.toml]", help="Default: the built-in study.")
    ] = None,
    data: Annotated[
        str | None, typer.Option("--data", metavar="PATH", help="In place of the study's data.")
    ] = None,
    seed: Annotated[
        int | None, typer.Option("--seed", metavar="N", help="In place of the study's seed.")
    ] = None,
    engine: Annotated[
        str | None,
        typer.Option("--engine", metavar="auto|marabou", help="In place of the study's engine."),
    ] = None,
    timeout: Annotated[
        float | None,
        typer.Option("--timeout", metavar="SECONDS", help="In place of the study's time a query."),
    ] = None,
    jobs: options.Jobs = None,
    force: options.Force = False,
) -> None:
    """Train, attack, verify and report: compare test-set scores with verified worst cases."""
    from verify.report import summarise
    from verify.study.running import run_study

    result = run_study(
        file,
        out=out,
        data=data,
        seed=seed,
        engine=engine,
        timeout=timeout,
        jobs=jobs,
        force=force,
        show_clean=print_clean,
        stages=progress_bar,
    )
    summary = summarise(result.run)
    for table in summary.tables:
        print_table(table.title, table.header, table.rows)
    width = min(shutil.get_terminal_size().columns, WIDEST_TEXT)
    for topic, findings in groupby(summary.findings, key=lambda finding: finding.topic):
        print(topic)
        for finding in findings:
            print(textwrap.fill(str(finding), width, initial_indent="- ", subsequent_indent="  "))
        print(flush=True)
    note(f"The report is {result.report}")
    result.run.raise_errors()


def init(
    file: Annotated[Path, typer.Argument(metavar="STUDY.toml", help="A file to create.")],
) -> None:
    """Write the built-in study, with comments, for editing."""
    from verify.study.files import init_study

    note(f"Wrote {init_study(file)}. Run it with: veridet study {file} --out RUN")
