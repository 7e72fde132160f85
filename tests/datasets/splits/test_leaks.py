"""No example is on both sides of a split, and the test set plays no part in the others."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from small_sets import prepared, refusal

from shortcut_bench import LabelledImages, Source, register_source
from shortcut_bench.core.needs import Need
from shortcut_bench.core.notes import Note
from shortcut_bench.runs.tasks import Tasks

pytestmark = pytest.mark.usefixtures("own_registries")
PIXELS = np.random.default_rng(0).integers(256, size=(400, 8, 8), dtype=np.uint8)
ARRAY = {"source": "table", "file": "t.csv", "features": "x.npy"}


def source_of(shown, splits=None, labels=None, **columns):
    """`shown` says which image each example is. By default that also decides its class."""

    @register_source("shown")
    @dataclass(frozen=True, kw_only=True)
    class Shown(Source):
        def load(self, data_root):
            own = np.array(shown) % 2 if labels is None else labels
            return LabelledImages(images=PIXELS[shown], labels=own, class_names=["a", "b"], splits=splits, **columns)

    return {"source": "shown", "size": 8, "channels": 1}


def contents(data, split):
    return [example.tobytes() for example in data.splits[split].images[:]]


def test_copies_leave_training_and_validation_and_never_the_test_set(tmp_path):
    train, validation, test = [*range(20), 20, 30, 30], [*range(20, 30), 31], [*range(30, 40)]
    data = prepared(tmp_path, source_of(train + validation + test, [0] * 23 + [1] * 11 + [2] * 10))
    for split, expected in {"train": range(20), "validation": range(20, 30), "test_test": test}.items():
        assert sorted(contents(data, split)) == sorted(image.tobytes() for image in PIXELS[list(expected)])
    assert PIXELS[31].tobytes() not in contents(data, "group_fit") + contents(data, "group_select")
    assert Note("copies_left_out", {"training": 3, "validation": 1}) in data.info.codes.values()


def test_copies_stay_together_in_made_splits_and_count_as_one_patient(tmp_path):
    data = prepared(tmp_path, source_of([*range(40)] * 5))
    parts = [set(contents(data, split)) for split in ("train", "group_fit", "group_select", "test_test")]
    assert sum(map(len, parts)) == len(set().union(*parts)) == 40
    test = data.splits["test_test"]
    assert (len(test.labels), len(set(test.patient_ids))) == (40, 8)


def test_a_blank_image_that_ties_all_patients_together_is_kept_in_one_split(tmp_path):
    shown = [each for patient in range(1, 41) for each in (patient, 0)]
    data = prepared(tmp_path, source_of(shown, labels=np.arange(80) // 2 % 2, patients=np.arange(80) // 2))
    assert len(contents(data, "train")) == 26 and PIXELS[0].tobytes() not in contents(data, "train")


def test_a_test_set_that_is_the_training_set_is_refused(tmp_path):
    assert "copies of held-out examples" in refusal(tmp_path, source_of([*range(20)] * 2, [0] * 20 + [2] * 20))


def test_an_image_in_two_classes_is_said_to_conflict(tmp_path):
    info = prepared(tmp_path, source_of([*range(20), 0], labels=[*[0, 1] * 10, 1])).info
    assert "classes conflict" in info.warnings[0] and info.warnings[0].endswith(": 2.")


def test_equal_rows_of_an_array_are_copies_unless_the_suite_says_otherwise(tmp_path):
    pd.DataFrame({"label": np.arange(200) % 2}).to_csv(tmp_path / "t.csv")
    np.save(tmp_path / "x.npy", np.tile(np.random.default_rng(0).normal(size=(40, 3)), (5, 1)))
    tied, apart = (prepared(tmp_path, ARRAY | keys) for keys in ({}, {"allow_equal_rows": True}))
    assert not {*contents(tied, "train")} & {*contents(tied, "test_test")}
    assert {*contents(apart, "train")} & {*contents(apart, "test_test")}


@pytest.mark.parametrize("keys", [{}, {"label_noise": 0.25}, {"balance_classes": True, "max_train": 50}])
@pytest.mark.parametrize("shortcut", [{}, {"kind": "mark"}, {"kind": "natural", "probability": 0.7}])
def test_another_test_set_changes_nothing_in_training_or_validation(tmp_path, keys, shortcut):
    def seen(test):
        shown = np.array([*test[:5], *range(200), *test[5:]])
        groups = {"groups": shown // 2 % 2, "group_names": ["x", "y"]}
        data = prepared(tmp_path, source_of(shown, 2 * (shown >= 200), **groups) | keys, shortcut)
        return {
            name: (data.info.split_digests[name], own.labels.tolist(), own.shortcuts.tolist())
            for name, own in data.splits.items()
            if not name.startswith("test_")
        }

    assert seen([*range(200, 240)]) == seen([*range(300, 400), 300])


def test_a_group_that_only_the_test_set_has_changes_nothing_that_a_method_is_handed(tmp_path):
    def handed(names, groups):
        source = source_of([*range(100)], [0] * 80 + [2] * 20, groups=groups, group_names=names)
        train = Tasks(prepared(tmp_path, source), "cpu").for_needs({Need.TRAINING_GROUPS}).train
        return train.n_groups, train.groups.tolist()

    groups = np.arange(100) // 2 % 2
    assert handed(["x", "new", "y"], np.r_[2 * groups[:90], [1] * 10]) == handed(["x", "y"], groups)


def test_the_size_of_the_digits_test_set_changes_no_training_pixel(tmp_path):
    digits = {"source": "digits", "train_size": 64}
    few, more = (prepared(tmp_path, digits | {"eval_copies": copies}).info.split_digests for copies in (1, 2))
    assert few["train"] == more["train"] and few["test_test"] != more["test_test"]


def test_validation_can_be_held_out_from_the_test_split(tmp_path):
    data = prepared(tmp_path, source_of([*range(110)], [0] * 40 + [2] * 70) | {"validation_from": "test"})
    assert [len(data.splits[name].labels) for name in ("train", "validation", "test_test")] == [40, 30, 40]
