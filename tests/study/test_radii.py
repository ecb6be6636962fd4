import pytest

from queries.grid import Metric
from queries.query import Verdict
from verify.results import Result
from verify.study.radii import HeadlineRule


def rule(*critical_radii, verdict=Verdict.SAT):
    """Each argument lists, for one detector, the radius from which each sample is sat."""

    def probe(radii):
        return [
            Result(
                str(name), n, eps, Metric.FP, verdict if eps >= first else Verdict.UNSAT, *[""] * 5
            )
            for name, firsts in enumerate(critical_radii)
            for n, first in enumerate(firsts)
            for eps in radii
        ]

    return HeadlineRule(Metric.FP, probe, len(critical_radii[0]))


@pytest.mark.parametrize(("width", "unit"), [(1, 0.01), (255, 1)])
def test_the_ladder_is_built_around_the_median_detectors_half(width, unit):
    middle = [first * unit for first in (1.1, 3.5, 4.5, 9)]
    ladder = rule([0] * 4, middle, [width] * 4).ladder(None, width)
    assert ladder.headline == 4 * unit
    assert ladder.radii == pytest.approx([each * unit for each in (1.5, 2.5, 3, 4, 5)])
    assert ladder.calibration_rates == (0.25, 0.25, 0.25, 0.5, 0.75)


def test_listed_radii_are_kept_and_the_nearest_to_half_leads():
    ladder = rule([1, 2, 3, 4, 5]).ladder([5, 1, 3], width=10)
    assert (ladder.radii, ladder.headline) == ((1, 3, 5), 3)


@pytest.mark.parametrize(("first", "headline"), [(0, 1), (9, 3)])
def test_a_ladder_that_misses_the_half_leads_with_its_nearer_end(first, headline, caplog):
    assert rule([first]).ladder([1, 2, 3], width=10).headline == headline
    assert "comes near" in caplog.text


def test_an_undecided_query_counts_as_half():
    assert rule([0, 9], verdict=Verdict.TIMEOUT).ladder([1], 10).calibration_rates == (0.25,)
