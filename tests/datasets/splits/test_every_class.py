"""Whatever the mix of classes and groups, a figure means what its heading says."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st
from small_sets import mix, prepared, refusal

from shortcut_bench import InputError, LabelledImages, Source, register_source
from shortcut_bench.selection import metrics
from shortcut_bench.store.record import Predictions

pytestmark = pytest.mark.usefixtures("own_registries")


def source_of(counts, **columns):
    """counts[class][group] images."""
    labels, groups = np.repeat(np.argwhere(np.ones_like(counts)), np.ravel(counts), axis=0).T

    @register_source("counted")
    @dataclass(frozen=True, kw_only=True)
    class Counted(Source):
        def load(self, data_root):
            return LabelledImages(
                images=np.random.default_rng(0).integers(256, size=(len(labels), 8, 8), dtype=np.uint8),
                labels=labels,
                class_names=list("abcd")[: len(counts)],
                groups=groups,
                group_names=list("wxyz")[: len(counts[0])],
                **columns,
            )

    return {"source": "counted", "size": 8, "channels": 1}


def tests_of(data):
    return {name.removeprefix("test_"): split for name, split in data.splits.items() if name.startswith("test_")}


tests_of.__test__ = False
TABLES = st.integers(2, 4).flatmap(
    lambda groups: st.lists(
        st.lists(st.sampled_from([0, 0, 1, 2, 5, 20, 60]), min_size=groups, max_size=groups), min_size=2, max_size=4
    )
)
SHORTCUTS = st.sampled_from([{}, {}, {"kind": "natural"}, {"kind": "natural", "probability": 1.0}, {"kind": "patch"}])


@settings(derandomize=True, max_examples=60, deadline=None, suppress_health_check=list(HealthCheck))
@given(TABLES, SHORTCUTS, st.sampled_from([{}, {"max_eval": 6}, {"balance_classes": True}]))
@pytest.mark.slow
def test_each_distribution_has_every_class_or_is_na_and_a_constant_answer_scores_chance(counts, shortcut, options):
    assume(np.all(np.sum(counts, axis=1) >= 5))
    with tempfile.TemporaryDirectory() as folder:
        try:
            data = prepared(Path(folder), source_of(counts) | options, shortcut)
        except InputError:
            assume(False)
    tests, n_classes = tests_of(data), len(counts)
    assert tests and all(
        name in tests or data.info.unavailable[f"test_{name}"] for name in ("train", "neutral", "anti")
    )
    if any("test split has no image" in warning for warning in data.info.warnings):
        return
    for split in tests.values():
        assert set(split.labels[split.weights > 0]) == set(range(n_classes))
        for answer in np.eye(n_classes):
            scores = np.tile(answer, (len(split.labels), 1))
            seen = Predictions(scores, split.labels, split.shortcuts, split.image_ids, split.patient_ids, split.weights)
            assert metrics.balanced_accuracy(seen) == pytest.approx(1 / n_classes)


def test_a_class_with_no_rare_group_is_in_anti_with_the_group_that_goes_with_it_least(tmp_path):
    # Class a has the groups at 90 : 10 and class b at 60 : 40, so only (a, x) is rare.
    data = prepared(tmp_path, source_of([[360, 40], [60, 40]]))
    np.testing.assert_allclose(mix(data.splits["test_anti"]), [[0, 0.8], [0.2, 0]], atol=0.005)
    assert any("No group was rare with 'b'" in note for note in data.info.notes)


def test_anti_is_na_without_one_class_and_the_groups_that_it_had_are_still_tested(tmp_path):
    data = prepared(tmp_path, source_of([[50, 0], [50, 50]]), {"kind": "natural", "probability": 1.0, "pairs": [0, 1]})
    assert data.info.unavailable["test_anti"] == "Its groups have no test example of 'a'."
    data = prepared(tmp_path, source_of([[50, 0, 0], [0, 50, 50]]), {"kind": "natural", "probability": 1.0})
    assert np.any([data.info.counts[f"test_{name}"] for name in tests_of(data)], axis=0).tolist() == [
        [True, False, False],
        [False, True, True],
    ]


def test_an_oracle_that_repeats_its_images_says_which_it_had(tmp_path):
    splits = [0] * 41 + [1, 1, 2, 2] + [0] * 30 + [1, 1, 2, 2]
    data = prepared(tmp_path, source_of([[40, 5], [0, 34]], splits=splits))
    note = data.info.split_notes["shortcut_free_train"]
    assert "('x')" in note and note.endswith("Distinct examples: 1 of 'a', 30 of 'b'.")


def test_a_patient_in_two_splits_is_named(tmp_path):
    columns = {"splits": [0, 1, 2] * 4, "patients": ["p7" if row in (3, 5) else row for row in range(12)]}
    assert "'p7' is in training and test" in refusal(tmp_path, source_of([[3, 3], [3, 3]], **columns))


def test_a_test_split_of_one_class_is_refused(tmp_path):
    splits = [0, 0, 1, 1, 2, 2, 0, 0, 0, 0, 1, 1]
    assert "the test split has no image of 'b'" in refusal(tmp_path, source_of([[3, 3], [3, 3]], splits=splits))
