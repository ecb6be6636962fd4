from itertools import product
from math import comb

import numpy as np
import pytest

from verify.statistics import Outcomes, Share, correlate, holm, least_significant_r, paired_p


def outcomes(letters):
    return Outcomes(*(np.array([float(c in kinds) for c in letters]) for kinds in ("S", "S?")))


def test_the_interval_leaves_a_fortieth_in_each_binomial_tail():
    def chance(counts, rate):
        return sum(comb(20, k) * rate**k * (1 - rate) ** (20 - k) for k in counts)

    lower, upper = Share(5, 20, undecided=2).interval()
    assert chance(range(5, 21), lower) == pytest.approx(0.025)
    assert chance(range(8), upper) == pytest.approx(0.025)
    assert Share(0, 10).interval() == pytest.approx((0, 1 - 0.025**0.1))
    assert Share(10, 10).interval() == pytest.approx((0.025**0.1, 1))


def test_the_paired_test_counts_only_samples_that_differ():
    first, second = outcomes("SSSSSSS.SS.."), outcomes(".......SSS..")
    assert paired_p(first, second) == paired_p(second, first) == pytest.approx(2 * 9 / 2**8)
    assert paired_p(first, first) == 1


def test_undecided_queries_take_the_outcome_with_the_largest_p():
    first, second = "SSSSSSSS??S.", ".......?.S??"
    resolved = [
        paired_p(*map(outcomes, f"{first} {second}".replace("?", "{}").format(*choice).split()))
        for choice in product("S.", repeat=5)
    ]
    assert paired_p(outcomes(first), outcomes(second)) == pytest.approx(max(resolved))


def test_holm():
    assert holm([0.04, 0.01, 0.03, 0.6]) == pytest.approx([0.09, 0.04, 0.09, 0.6])
    assert holm([]) == []


def test_coefficients_by_hand():
    # Deviations (−2, −1, 0, 3) and (−1, −1, 2, 0); ranks (1, 2, 3, 4) and (1.5, 1.5, 4, 3).
    found = correlate([0, 1, 2, 5], [0, 0, 3, 1])
    assert found.pearson == pytest.approx(3 / np.sqrt(14 * 6))
    assert found.spearman == pytest.approx(3.5 / np.sqrt(5 * 4.5))
    assert found.p == pytest.approx(1 - found.pearson)  # with four points, r is uniform
    assert least_significant_r(4) == pytest.approx(0.95)
    assert least_significant_r(9) == pytest.approx(0.666, abs=1e-3)


def test_undefined_coefficients_give_their_reason():
    assert "same test-set score" in correlate([0.1 + 0.2, 0.3, 0.3], [1, 2, 3]).reason
    assert "same worst-case rate" in correlate([1, 2, 3], [1, 1, 1]).reason
    assert "not 2" in correlate([1, 2], [1, 2]).reason
