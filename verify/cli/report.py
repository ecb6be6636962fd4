"""`veridet report`."""

from verify.cli import options


def report(run: options.RunFolder) -> None:
    """Write a run's HTML report from its record alone, and print where it is."""
    from verify.report import write_report

    print(write_report(run))
