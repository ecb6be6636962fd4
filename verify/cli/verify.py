"""`veridet verify`."""

from typing import Annotated

import typer

from verify.cli import options
from verify.cli.console import note, print_clean, print_rates, progress_bar
from verify.settings import DEFAULT_ENGINE, DEFAULT_TIMEOUT


def verify(
    classifier: options.Classifier,
    data: options.Data,
    eps: Annotated[
        list[str],
        typer.Option(
            "--eps", metavar="E", help="A radius, such as 0.03 or 8/255; repeat for more."
        ),
    ],
    out: options.Out,
    detectors: options.Detectors = None,
    metrics: Annotated[
        list[str] | None, typer.Option("--metric", metavar="fn|fp", help="Default: both.")
    ] = None,
    baseline: Annotated[
        bool, typer.Option("--baseline", help="Also verify the classifier with no detector.")
    ] = False,
    mean: options.Mean = None,
    std: options.Std = None,
    thresholds: options.Thresholds = None,
    false_alarm_rates: options.FalseAlarmRates = None,
    calibration: options.Calibration = None,
    adversarial: options.Adversarial = None,
    reads: options.Reads = None,
    samples: options.Samples = None,
    count: options.Count = None,
    seed: options.Seed = 0,
    input_range: options.Range = None,
    labels: options.Labels = None,
    label_column: options.LabelColumn = None,
    part: options.Part = None,
    as_bytes: options.Bytes = None,
    layout: options.Layout = None,
    engine: options.Engine = DEFAULT_ENGINE,
    timeout: options.Timeout = DEFAULT_TIMEOUT,
    jobs: options.Jobs = None,
    force: options.Force = False,
) -> None:
    """Decide for each sample whether an attack can get through, or a false alarm be raised."""
    from queries.grid import Metric
    from verify.cli.inputs import load_inputs
    from verify.exports import RESULTS_FILE
    from verify.verification import verify_detectors

    system, dataset = load_inputs(
        classifier,
        detectors,
        data,
        mean=mean,
        std=std,
        thresholds=thresholds,
        false_alarm_rates=false_alarm_rates,
        calibration=calibration,
        adversarial=adversarial,
        reads=reads,
        input_range=input_range,
        labels=labels,
        label_column=label_column,
        part=part,
        as_bytes=as_bytes,
        layout=layout,
    )
    with progress_bar("Verifying") as progress:
        run = verify_detectors(
            system,
            dataset,
            eps,
            out,
            samples=samples,
            count=count,
            seed=seed,
            metrics=metrics or tuple(Metric),
            baseline=baseline,
            timeout=timeout,
            engine=engine,
            jobs=jobs,
            force=force,
            show_clean=print_clean,
            progress=progress,
        )
    print_rates(run)
    note(f"{len(run.results)} verdicts are in {out / RESULTS_FILE}")
    run.raise_errors()
