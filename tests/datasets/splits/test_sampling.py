import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shortcut_bench.datasets.splits.sampling import apportion, cap_largest, divide, random_for

quick = settings(max_examples=60, derandomize=True, deadline=None, database=None)


@quick
@given(st.integers(0, 500), st.lists(st.integers(0, 20), min_size=1, max_size=6).filter(any))
@pytest.mark.slow
def test_apportioning_is_within_one_of_the_exact_share(total, shares):
    counts = apportion(total, shares)
    assert counts.sum() == total
    assert (np.abs(counts - total * np.array(shares) / sum(shares)) < 1).all()


@quick
@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 15)), min_size=1, max_size=80), st.integers(0, 9))
def test_dividing_never_parts_a_patient(rows, seed):
    strata, patients = np.array(rows).T
    parts = divide(strata, patients, (0.6, 0.2, 0.2), random_for(seed))
    assert all(len(set(parts[patients == patient])) == 1 for patient in patients)


@quick
@given(st.lists(st.integers(3, 30), min_size=1, max_size=5))
def test_three_images_of_a_group_reach_all_three_splits(sizes):
    strata = np.repeat(np.arange(len(sizes)), sizes)
    parts = divide(strata, np.arange(len(strata)), (0.9, 0.05, 0.05), random_for(0))
    assert len(set(zip(strata, parts, strict=True))) == 3 * len(sizes)


def test_capping_the_largest_strata_repeats_no_row():
    strata = np.repeat([0, 1, 3], [50, 4, 30])
    rows = cap_largest(strata, 24, random_for(0))
    assert np.bincount(strata[rows]).tolist() == [10, 4, 0, 10]
    assert len(set(rows)) == 24
