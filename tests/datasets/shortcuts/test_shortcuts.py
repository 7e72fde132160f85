"""Drawn shortcuts are checked on the pixels, not on the values recorded beside them."""

import numpy as np
import pytest
from small_sets import assert_parts_are_disjoint, mix, prepared, refusal, write_idx, write_table

from shortcut_bench.datasets.overview import data_pictures
from shortcut_bench.datasets.preparation import estimate_bytes, resolve
from shortcut_bench.suites.loading import load_suite

DIGITS = {"source": "digits", "train_size": 1000, "eval_copies": 2}
PATCH = {"kind": "patch", "box": [0.75, 0.75, 0.25, 0.25]}


@pytest.fixture(scope="module")
def digits(tmp_path_factory):
    return prepared(tmp_path_factory.mktemp("digits"), DIGITS, PATCH)


@pytest.fixture
def idx_root(tmp_path):
    write_idx(tmp_path / "MNIST" / "raw")
    write_idx(tmp_path / "FashionMNIST" / "raw", zipped=True)
    return tmp_path


def is_patched(images):
    return (images[:, :, 12:, 12:] == np.array([0, 0, 255])[:, None, None]).all(axis=(1, 2, 3))


@pytest.mark.parametrize(
    ("split", "on_negatives", "on_positives"),
    [
        ("train", 0, 0.9),
        ("validation", 0, 0.9),
        ("shortcut_free_train", 0.5, 0.5),
        ("group_fit", 0.5, 0.5),
        ("group_select", 0.5, 0.5),
        ("test_train", 0, 1),
        ("test_neutral", 0, 0),
        ("test_anti", 1, 0),
    ],
)
def test_the_patch_has_the_papers_rate_in_each_distribution(digits, split, on_negatives, on_positives):
    examples = digits.splits[split]
    patched = is_patched(examples.images)
    assert np.array_equal(patched, examples.shortcuts == 1)
    assert patched[examples.labels == 0].mean() == pytest.approx(on_negatives, abs=0.002)
    assert patched[examples.labels == 1].mean() == pytest.approx(on_positives, abs=0.002)


def test_the_distributions_differ_only_inside_the_box(digits):
    neutral, anti = digits.splits["test_neutral"], digits.splits["test_anti"]
    assert np.array_equal(neutral.image_ids, anti.image_ids)
    changed = (neutral.images != anti.images).any(axis=(0, 1))
    assert changed[12:, 12:].all() and changed.sum() == 16


def test_all_versions_of_a_digit_are_in_one_split(digits):
    assert_parts_are_disjoint(digits)
    assert digits.info.images_used < 1797 < sum(len(split.labels) for split in digits.splits.values())


def test_the_data_seed_changes_the_split(digits, tmp_path):
    other = prepared(tmp_path, DIGITS | {"seed": 1}, PATCH)
    assert other.info.fingerprint != digits.info.fingerprint
    assert not np.array_equal(other.splits["test_anti"].labels, digits.splits["test_anti"].labels)


def test_the_rate_in_training_leaves_the_test_sets_alone(digits, tmp_path):
    other = prepared(tmp_path, DIGITS, PATCH | {"probability": 0.5})
    assert np.array_equal(other.splits["test_anti"].images, digits.splits["test_anti"].images)
    assert is_patched(other.splits["train"].images).mean() == pytest.approx(0.25, abs=0.01)


def test_the_picture_shows_the_patch_where_each_distribution_has_it(digits):
    (picture,) = data_pictures(digits)
    patched = dict(zip(picture.row_labels, (is_patched(row).tolist() for row in picture.images), strict=True))
    assert picture.column_labels == ["0-4"] * 6 + ["5-9"] * 6
    assert patched["training"] == [False] * 7 + [True] * 5
    assert patched["test: anti"] == [True] * 6 + [False] * 6


def test_the_default_box_is_rows_and_columns_50_to_59_of_64(idx_root):
    data = prepared(idx_root, {"source": "mnist", "size": 64, "classes": [0, 1]}, {"kind": "patch"})
    rows, columns = np.nonzero((data.splits["test_anti"].images[:, 2] == 255).any(axis=0))
    assert set(rows) == set(columns) == set(range(50, 60))


def test_a_grey_patch_keeps_grey_images_grey(idx_root):
    data = prepared(idx_root, {"source": "mnist"}, {"kind": "patch", "color": [128, 128, 128]})
    assert data.info.image_shape == (1, 32, 32)


def test_with_many_classes_the_patch_marks_the_named_ones(idx_root):
    data = prepared(idx_root, {"source": "mnist", "classes": [3, 4, 5]}, {"kind": "patch", "positives": ["4"]})
    assert data.info.counts["test_train"] == [[20, 0], [0, 20], [20, 0]]
    assert data.info.counts["test_anti"] == [[0, 20], [20, 0], [0, 20]]


@pytest.mark.parametrize(
    ("split", "agreement"), [("train", 0.9), ("test_train", 0.9), ("test_neutral", 0.5), ("test_anti", 0.1)]
)
def test_colored_mnist_has_noisy_labels_and_a_colour_that_follows_them(idx_root, split, agreement):
    examples = prepared(idx_root, {"source": "mnist", "label_noise": 0.25}, {"kind": "color"}).splits[split]
    red, green, blue = examples.images[:, :, 16, 16].T.astype(int)
    digit = (red + green) // 20 - 1
    assert not blue.any() and not (red * green).any()
    assert np.mean((digit >= 5) != examples.labels) == pytest.approx(0.25, abs=0.005)
    assert np.mean((green > 0) == examples.labels) == pytest.approx(agreement, abs=0.005)


def test_biased_mnist_is_unpadded_and_gives_each_class_its_colour_with_a_little_noise(idx_root):
    suite, _ = load_suite("biased_mnist", "quick", ["shortcut.probability=0.8", "data.validation_share=0.2"])
    train = prepared(idx_root, suite.data, suite.shortcut).splits["train"]
    plain = prepared(idx_root, suite.data | {"size": 32, "crop": "center"}, {"kind": "none"}).splits["train"]
    ink = plain.images[np.argsort(plain.image_ids)][:, :, 2:-2, 2:-2]
    order = np.argsort(train.image_ids)
    errors = (
        train.images[order] - ink / 255 * np.array(suite.shortcut["palette"])[train.shortcuts[order], :, None, None]
    )
    assert 1 < np.abs(errors).max() < 6
    assert np.mean(train.shortcuts == train.labels) == pytest.approx(0.8, abs=0.02)


@pytest.mark.parametrize(("palette", "cause"), [([[1, 2, 3]], "too few colours"), ([[1, 2, 3]] * 2, "a colour twice")])
def test_a_palette_needs_a_colour_of_its_own_for_each_class(tmp_path, palette, cause):
    assert cause in refusal(tmp_path, DIGITS, {"kind": "color", "palette": palette})


def test_ten_colours_reach_every_group_in_both_validation_halves(idx_root):
    data = prepared(idx_root, {"source": "mnist", "classes": list(range(10))}, {"kind": "color"})
    assert np.min(data.info.counts["group_fit"]) > 0 and np.min(data.info.counts["group_select"]) > 0
    assert np.trace(mix(data.splits["test_train"])) == pytest.approx(0.9)


def test_a_domino_is_a_digit_above_the_garment_that_is_the_label(idx_root):
    data = prepared(idx_root, {"source": "fashion_mnist"}, {"kind": "domino"})
    assert data.info.image_shape == (1, 64, 32)
    for split, agreement in (("train", 1), ("test_train", 1), ("test_neutral", 0.5), ("test_anti", 0)):
        examples = data.splits[split]
        digit, garment = (examples.images[:, 0, row, 16] // 20 - 1 for row in (16, 48))
        assert np.array_equal(garment, np.where(examples.labels == 0, 4, 3))
        assert np.mean(digit == examples.labels) == agreement


def test_no_domino_digit_is_in_two_splits(idx_root):
    data = prepared(idx_root, {"source": "fashion_mnist"}, {"kind": "domino"})
    for split, first, end in (("train", 0, 500), ("group_fit", 500, 600), ("test_anti", 600, 800)):
        numbers = data.splits[split].images[:, 0, 2, 2:4] @ np.array([256, 1])
        assert first <= numbers.min() and numbers.max() < end


@pytest.mark.parametrize(("kind", "shape"), [("patch", (3, 8, 8)), ("color", (3, 8, 8)), ("domino", (3, 16, 8))])
def test_any_shortcut_can_be_laid_on_a_users_images(idx_root, kind, shape):
    table = write_table(idx_root, {(label, "x", split): 6 for label in "abc" for split in ("train", "val", "test")})
    data = prepared(idx_root, table, {"kind": kind})
    assert data.info.distributions == ["train", "neutral", "anti"]
    assert data.splits["train"].images.shape == (18, *shape)
    total = sum(split.images.nbytes for split in data.splits.values())
    assert estimate_bytes(*resolve(table, {"kind": kind}, idx_root), idx_root) == total


def test_caps_keep_the_rates_and_are_noted(idx_root):
    data = prepared(idx_root, {"source": "mnist", "max_train": 100, "max_eval": 40}, {"kind": "color"})
    assert data.info.counts["train"] == [[45, 5], [5, 45]]
    assert data.info.counts["test_anti"] == [[2, 18], [18, 2]]
    assert "Training uses 100 of 510 examples (data.max_train)." in data.info.notes


@pytest.mark.parametrize(
    ("data", "shortcut", "expected"),
    [
        ({"source": "digit"}, {}, "Did you mean digits"),
        ({}, {}, "data.source is missing"),
        (DIGITS | {"sise": 8}, {}, "data.size"),
        (DIGITS | {"size": 100_000}, {}, "at most 1024"),
        (DIGITS | {"classes": ["0-4", "4-9"]}, {}, "'4' twice"),
        ({"source": "fashion_mnist", "classes": ["cost", "dress"]}, {}, "Did you mean coat"),
        (DIGITS, {"probability": 0.5}, "shortcut.kind is missing"),
        (DIGITS, {"kind": "colour"}, "Did you mean color"),
        (DIGITS, PATCH | {"probability": 1.5}, "shortcut.probability"),
        (DIGITS, PATCH | {"color": [0, 0, 256]}, "shortcut.color"),
        (DIGITS, PATCH | {"box": [0.9, 0, 0.2, 0.2]}, "shortcut.box"),
        (DIGITS, PATCH | {"positives": ["5-8"]}, "Did you mean 5-9"),
        (DIGITS | {"max_train": 1}, PATCH, "data.max_train"),
        (DIGITS, {"kind": "natural"}, "two groups"),
    ],
)
def test_bad_settings_are_refused_by_name(tmp_path, data, shortcut, expected):
    assert expected in refusal(tmp_path, data, shortcut)
