"""Shortcuts that the images already have. The expected mixes are worked by hand."""

import numpy as np
import pytest
from small_sets import assert_parts_are_disjoint, mix, prepared, refusal, write_image, write_table


def cells(split, table):
    return {
        ("abc"[label], "xyz"[group], split): count for label, row in enumerate(table) for group, count in enumerate(row)
    }


def table_of(folder, train, val=((4, 4), (4, 4)), test=((5, 3), (2, 6))):
    return write_table(folder, cells("train", train) | cells("val", val) | cells("test", test))


def test_natural_keeps_the_largest_training_set_with_the_asked_agreement(tmp_path):
    data = prepared(
        tmp_path, table_of(tmp_path, [[24, 20], [2, 30]], [[24, 24], [24, 24]]), {"kind": "natural", "probability": 0.8}
    )
    assert data.info.counts["train"] == [[24, 6], [2, 8]]
    assert data.info.counts["validation"] == [[24, 6], [2, 8]]
    assert data.info.counts["shortcut_free_train"] == [[15, 15], [5, 5]]
    assert np.allclose(mix(data.splits["test_train"]), [[0.6, 0.15], [0.05, 0.2]])
    assert np.allclose(mix(data.splits["test_neutral"]), [[0.375, 0.375], [0.125, 0.125]])
    assert np.allclose(mix(data.splits["test_anti"]), [[0.15, 0.6], [0.2, 0.05]])
    assert_parts_are_disjoint(data)


def test_a_perfect_natural_shortcut_trains_on_two_groups_and_tests_on_four(tmp_path):
    shortcut = {"kind": "natural", "probability": 1.0, "pairs": [1, 0]}
    counts = prepared(tmp_path, table_of(tmp_path, [[5, 6], [7, 2]]), shortcut).info.counts
    assert counts["train"] == [[0, 6], [7, 0]]
    assert counts["validation"] == [[0, 3], [4, 0]]
    assert counts["group_fit"] == counts["group_select"] == [[2, 2], [2, 2]]
    assert counts["test_neutral"] == [[5, 3], [2, 6]]
    assert counts["test_anti"] == [[5, 0], [0, 6]]


def test_validation_that_is_cut_to_trainings_groups_keeps_its_mix_of_classes_too(tmp_path):
    info = prepared(tmp_path, table_of(tmp_path, [[18, 2], [2, 18]], [[36, 20], [20, 9]])).info
    assert info.counts["validation"] == [[9, 1], [1, 9]]
    assert np.add(info.counts["group_fit"], info.counts["group_select"]).tolist() == [[36, 20], [20, 9]]


def test_a_cap_on_testing_spares_the_small_groups(tmp_path):
    table = table_of(tmp_path, [[9, 1], [1, 9]], test=[[30, 2], [3, 30]]) | {"max_eval": 25}
    assert prepared(tmp_path, table, {"kind": "natural"}).info.counts["test_neutral"] == [[10, 2], [3, 10]]


def test_a_rate_that_the_data_cannot_give_is_refused(tmp_path):
    table = table_of(tmp_path, [[9, 0], [1, 9]])
    assert "class 'a' and group 'y'" in refusal(tmp_path, table, {"kind": "natural"})
    assert "0 (x), 1 (y)" in refusal(tmp_path, table, {"kind": "natural", "pairs": [0, 2]})


def test_own_groups_give_the_training_mix_independence_and_the_rare_pairings(tmp_path):
    train = [[16, 2, 2], [1, 8, 1], [1, 1, 8]]
    data = prepared(tmp_path, table_of(tmp_path, train, train, [[1, 2, 3], [4, 1, 2], [2, 2, 5]]))
    assert data.info.counts["train"] == data.info.counts["validation"] == train
    assert np.allclose(mix(data.splits["test_train"]), np.array(train) / 40)
    assert np.allclose(mix(data.splits["test_neutral"]), np.outer([0.5, 0.25, 0.25], [1 / 3] * 3))
    assert np.allclose(mix(data.splits["test_anti"]), np.array([[0, 2, 2], [1, 0, 1], [1, 1, 0]]) / 8)
    assert (data.splits["test_test"].weights == 1).all()


def test_a_group_that_is_small_in_every_class_is_no_rare_pairing(tmp_path):
    info = prepared(tmp_path, table_of(tmp_path, [[18, 2], [9, 1]])).info
    assert info.distributions == ["train", "neutral", "test"]
    assert "rare" in info.unavailable["test_anti"]


def test_neutral_stays_independent_when_a_pairing_has_no_test_image(tmp_path):
    data = prepared(tmp_path, table_of(tmp_path, [[4, 4, 2], [2, 4, 4]], test=[[1, 2, 3], [4, 1, 0]]))
    assert np.allclose(mix(data.splits["test_neutral"]), 0.25)
    assert any("only the groups" in note for note in data.info.notes)


def test_groups_that_equal_the_classes_allow_no_shift_and_no_oracle(tmp_path):
    same = [[6, 0], [0, 6]]
    info = prepared(tmp_path, table_of(tmp_path, same, same, same)).info
    assert set(info.unavailable) == {"shortcut_free_train", "test_neutral", "test_anti"}


def test_data_without_groups_or_shortcut_has_one_test_distribution(tmp_path):
    table = table_of(tmp_path, [[5, 5], [5, 5]])
    del table["group_column"]
    info = prepared(tmp_path, table).info
    assert info.distributions == ["test"]
    assert info.counts["test_test"] == [[8], [8]]
    assert "a group is a class" in info.notes[0]


@pytest.mark.parametrize("folder", ["waterbirds", "waterbird_complete95_forest2water2"])
def test_waterbirds_keeps_its_official_splits_and_weighs_tests_as_training(tmp_path, folder):
    counts = {0: [[27, 3], [1, 9]], 1: [[9, 9], [9, 9]], 2: [[4, 4], [2, 2]]}
    lines = ["img_id,img_filename,y,split,place,place_filename"]
    for split, label, place in np.ndindex(3, 2, 2):
        for _ in range(counts[split][label][place]):
            name = f"00{label}.Bird/Bird_{len(lines)}.jpg"
            write_image(tmp_path / folder / name, len(lines), (20, 14))
            lines.append(f"{len(lines)},{name},{label},{split},{place},/o/ocean/1.jpg")
    (tmp_path / folder / "metadata.csv").write_text("\n".join(lines))
    data = prepared(tmp_path, {"source": "waterbirds", "size": 8})
    assert data.info.distributions == ["train", "neutral", "anti", "test"]
    assert (data.info.counts["train"], data.info.counts["test_test"]) == (counts[0], counts[2])
    assert data.info.counts["validation"] == [[9, 1], [0, 3]]
    # Right exactly where the background fits the bird: 36 of the 40 training images.
    test = data.splits["test_train"]
    assert np.average(test.labels == test.shortcuts, weights=test.weights) == pytest.approx(0.9)
