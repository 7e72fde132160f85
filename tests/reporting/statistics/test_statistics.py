import runpy
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
from made_up_records import predictions
from scipy import stats

from shortcut_bench.reporting.statistics.comparisons import Comparison, compare, holm, leaders
from shortcut_bench.reporting.statistics.estimates import measure
from shortcut_bench.reporting.statistics.sampling import Sample
from shortcut_bench.selection import metrics

SIMULATION = runpy.run_path(str(Path(__file__).parents[3] / "scripts/measure/statistics_coverage.py"))


def scoring(right, size, **fields):
    return predictions(np.arange(size) < right, np.arange(size) % 2, **fields)


def estimate(metric, *runs):
    return measure(metric, Sample(runs[0]), runs)[0]


def comparison(metric, first, second):
    evidence = {name: measure(metric, Sample(runs[0]), runs)[1] for name, runs in (("a", first), ("b", second))}
    return compare(evidence, [("a", "b")])[0]


@pytest.mark.parametrize(("right", "size"), [(0, 16), (11, 16), (16, 16), (1, 2), (870, 1000)])
def test_one_seed_has_no_spread_and_the_exact_binomial_interval(right, size):
    cell, exact = estimate("accuracy", scoring(right, size)), stats.binomtest(right, size).proportion_ci()
    assert cell.std is None
    assert (cell.low, cell.high) == pytest.approx((100 * exact.low, 100 * exact.high))


@pytest.mark.parametrize("metric", metrics.METRICS)
@pytest.mark.parametrize("right", [0, 40])
@pytest.mark.parametrize("seeds", [1, 3])
def test_a_score_of_0_or_100_still_has_an_interval(metric, right, seeds):
    cell = estimate(metric, *[scoring(right, 40)] * seeds)
    assert cell.high - cell.low > 8


def test_seeds_give_the_sample_standard_deviation_and_the_wider_of_students_intervals_on_scores_and_log_odds():
    cell = estimate("accuracy", *(scoring(right, 100_000) for right in (60_000, 70_000, 80_000)))
    assert (cell.mean, cell.std, cell.n) == pytest.approx((70, 10, 3))
    log_odds = np.log([61 / 41, 71 / 31, 81 / 21])  # With a point of room beyond 0 and 100.
    odds = np.exp(stats.t.interval(0.95, 2, log_odds[1], stats.sem(log_odds))[0])
    high = stats.t.interval(0.95, 2, 70, 10 / np.sqrt(3))[1]
    assert (cell.low, cell.high) == pytest.approx((102 * odds / (1 + odds) - 1, high), abs=0.01)


def test_a_group_of_16_makes_the_worst_group_uncertain_even_when_it_scores_best():
    shortcuts = np.arange(2016) >= 2000
    seen = predictions((np.arange(2016) % 10 > 0) | shortcuts, np.zeros(2016, int), shortcuts.astype(int))
    cell = estimate("worst_group_accuracy", seen)
    assert cell.mean == pytest.approx(90)
    assert cell.low == pytest.approx(100 * 0.025 ** (1 / 16))


def test_an_image_shown_in_three_distributions_counts_once():
    once = scoring(150, 200)
    alone, thrice = estimate("accuracy", once), estimate("accuracy", metrics.union([once] * 3))
    assert (thrice.low, thrice.high) == pytest.approx((alone.low, alone.high), abs=0.05)


def test_uneven_weights_widen_the_interval_to_that_of_the_examples_that_count():
    weights = np.where(np.arange(1000) < 20, 1, 1e-9)
    cell = estimate("accuracy", scoring(15, 1000, weights=weights))
    exact = stats.binomtest(15, 20).proportion_ci()
    assert (cell.low, cell.high) == pytest.approx((100 * exact.low, 100 * exact.high), abs=0.01)


@pytest.mark.parametrize("metric", ["accuracy", "balanced_accuracy", "auroc"])
def test_the_standard_error_is_that_of_resampling_whole_patients(metric):
    random, patients = np.random.default_rng(0), np.arange(900) // 3
    right = random.normal(size=300)[patients] + 0.5 * random.normal(size=900) > -0.7
    labels, weights, margins = (random.random(900) < 0.3).astype(int), random.uniform(0.5, 2, 900), random.random(900)

    def resampled(drawn):
        at = (3 * drawn[:, None] + np.arange(3)).ravel()
        return metrics.score(predictions(right[at], labels[at], weights=weights[at], margins=margins[at]))[metric]

    bootstrap = stats.bootstrap([np.arange(300)], resampled, n_resamples=800, method="percentile", random_state=1)
    seen = predictions(right, labels, patients=patients, weights=weights, margins=margins)
    cell, evidence = measure(metric, Sample(seen), [seen])
    assert np.linalg.norm(evidence.influence) == pytest.approx(bootstrap.standard_error, rel=0.08)
    assert (cell.high - cell.low) / 100 == pytest.approx(2 * 1.96 * bootstrap.standard_error, rel=0.15)


def test_with_one_seed_the_paired_test_is_mcnemars():
    at = np.arange(500)
    first, second = predictions((at >= 8) & (at < 400), at % 2), predictions(at < 378, at % 2)
    only_first, only_second = 22, 8
    expected = stats.chi2.sf((only_first - only_second - 1) ** 2 / (only_first + only_second), 1)
    assert comparison("accuracy", [first], [second]).p_holm == pytest.approx(expected, rel=1e-4)


def test_with_a_huge_test_set_the_paired_test_is_students_and_never_bolder_than_welchs():
    first, second = [70_000, 76_000, 79_000], [60_000, 61_000, 63_000]
    runs = [[scoring(right, 100_000) for right in rights] for rights in (first, second)]
    student, welch = (stats.ttest_ind(first, second, equal_var=equal).pvalue for equal in (True, False))
    tested = comparison("accuracy", *runs)
    assert (tested.p, tested.p_welch, tested.p_holm) == pytest.approx((student, welch, welch), rel=0.01)


def test_three_seeds_tell_45_from_80_in_a_table_of_eight():
    seeds = {"best": (770, 800, 830)} | {f"naive {n}": (445, 450, 455) for n in range(7)}
    runs = {name: [scoring(right, 1000) for right in rights] for name, rights in seeds.items()}
    evidence = {name: measure("accuracy", Sample(own[0]), own)[1] for name, own in runs.items()}
    tests = compare(evidence, list(combinations(evidence, 2)))
    assert leaders({name: np.mean(rights) for name, rights in seeds.items()}, tests) == {"best"}


def test_identical_methods_have_a_p_of_one():
    assert comparison("worst_group_accuracy", [scoring(30, 40)] * 2, [scoring(30, 40)] * 2).p == 1


def test_holms_correction_matches_a_case_worked_by_hand():
    assert holm(np.array([0.04, 0.01, 0.03, 0.5])) == pytest.approx([0.09, 0.04, 0.09, 0.5])


def test_leaders_are_the_best_and_those_that_cannot_be_told_from_it():
    tests = [
        Comparison("a", "b", 1, 0.02, 0.02, 0.06),
        Comparison("a", "c", 9, 0, 0, 0),
        Comparison("b", "c", 8, 0, 0, 0),
    ]
    assert leaders({"a": 90, "b": 89, "c": 81}, tests) == {"a", "b"}


@pytest.mark.parametrize("name", ["one seed, worst group of 16", "one seed, 5 images a patient", "3 seeds"])
@pytest.mark.slow
def test_in_simulation_intervals_cover_the_truth_and_equal_methods_are_seldom_told_apart(name):
    (world,) = [world for world in SIMULATION["WORLDS"] if world.name == name]
    rates = SIMULATION["simulate"](world, 250, [world.seed_spread] * 3)
    assert min(covered for covered, _ in rates.values()) >= 0.92
    assert max(apart for _, apart in rates.values()) <= 0.07


def test_the_worst_groups_upper_bound_allows_for_being_the_least_of_equal_groups():
    groups = np.repeat(np.arange(20), 50)
    cell = estimate("worst_group_accuracy", predictions(np.arange(1000) % 50 < 40, groups // 10, groups % 10))
    # Bonferroni over the 20 groups, each with 40 of 50 right.
    assert cell.high == pytest.approx(100 * stats.beta.ppf(1 - 0.025 / 20, 41, 10))
