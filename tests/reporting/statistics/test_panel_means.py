"""The leaderboard's mean over suites, and its test."""

import numpy as np
import pytest
from scipy import stats

from shortcut_bench.reporting.statistics.panel_means import Sampling, Score, p_against, panel_mean

A, B, EXACT = [60.0, 64, 71, 58, 66], [50.0, 61, 40, 55, 48], Sampling(0, 0)


def test_with_no_test_sampling_one_suite_gives_students_interval_and_welchs_test():
    mean = panel_mean([Score(A, EXACT, "")])
    assert (mean.low, mean.high) == pytest.approx(tuple(stats.ttest_1samp(A, 0).confidence_interval()))
    p = p_against([Score(A, EXACT, "")], [Score(B, EXACT, "")])
    assert p == pytest.approx(stats.ttest_ind(A, B, equal_var=False).pvalue)


@pytest.mark.parametrize(("images", "deviation"), [("ab", 5), ("aa", 7)])
def test_variances_add_over_suites_and_deviations_where_they_share_images(images, deviation):
    own = [Score([60.0] * 3, Sampling(1, paired), name) for paired, name in zip((9, 16), images, strict=True)]
    baseline = [Score([55.0] * 3, EXACT, name) for name in images]
    assert p_against(own, baseline) == pytest.approx(2 * stats.norm.sf(10 / deviation))
    assert panel_mean(own).high == pytest.approx(60 + stats.norm.ppf(0.975) * (1 if images == "aa" else np.sqrt(0.5)))


def test_rows_that_never_vary_differ_only_if_their_means_do():
    zero, one = ([Score([value] * 3, EXACT, "")] for value in (0.0, 1.0))
    assert (p_against(zero, zero), p_against(one, zero)) == (1, 0)
