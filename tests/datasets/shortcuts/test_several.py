"""Several shortcuts at once: the rates of each, the cells that tests need, and the errors."""

import csv
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from rich.console import Console

from shortcut_bench.core.errors import InputError
from shortcut_bench.core.parts import combinations, disagreements, sizes_of
from shortcut_bench.datasets.overview import describe
from shortcut_bench.datasets.preparation import estimate_bytes, prepare, resolve
from shortcut_bench.datasets.shortcut import Shortcut, register_shortcut

DIGITS = {"source": "digits", "size": 8, "train_size": 800, "eval_copies": 1}
TINT = {"kind": "color", "probability": 0.8}
PATCH = {"kind": "patch", "probability": 0.75, "negative_probability": 0.25, "color": [255, 255, 255]}
SITE = {"kind": "none", "group_column": "site"}
AGE = {"kind": "none", "group_column": "age", "group_bins": [50]}


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    """In training, site agrees with 75% of each class and age with two thirds. The other splits are balanced."""
    folder, rows = tmp_path_factory.mktemp("table"), []
    for split, sizes in {"train": (60, 30, 20, 10), "val": (24,) * 4, "test": (5,) * 4}.items():
        for label in (0, 1):
            for (site, age), size in zip([(0, 0), (0, 1), (1, 0), (1, 1)], sizes, strict=True):
                for _ in range(size):
                    pixel = (len(rows) % 256, len(rows) // 256, 2 * (label ^ site) + (label ^ age))
                    Image.new("RGB", (8, 8), pixel).save(folder / f"{len(rows)}.png")
                    rows.append([f"{len(rows)}.png", label, "AB"[label ^ site], 30 + 40 * (label ^ age), split])
    with (folder / "labels.csv").open("w", newline="") as file:
        csv.writer(file).writerows([["file", "label", "site", "age", "split"], *rows])
    return {"source": "table", "file": str(folder / "labels.csv"), "split_column": "split", "size": 8}


def made(cache, data, **parts):
    return prepare(*resolve(data, {"kind": "several", **parts}, Path()), cache, cache)


def cells(data, split):
    """The weight of: none misleads, only the second, only the first, both."""
    examples = data.splits[split]
    cell = disagreements(data.info.parts)[examples.labels, examples.shortcuts] @ [2, 1]
    return np.bincount(cell, examples.weights, 4) / examples.weights.sum()


def values(data, split):
    return combinations(sizes_of(data.info.parts))[:, data.splits[split].shortcuts]


def test_drawn_shortcuts_are_independent_and_the_pixels_show_the_recorded_values(cache):
    data = made(cache, DIGITS, tint=TINT, patch=PATCH)
    assert data.info.shortcut_names == ["red, no patch", "red, patch", "green, no patch", "green, patch"]
    for split in ("train", "test_train"):
        assert cells(data, split) == pytest.approx([0.6, 0.2, 0.15, 0.05], abs=0.003)
    assert cells(data, "test_anti") == pytest.approx([0, 0.2, 0, 0.8], abs=0.003)
    for split in ("test_neutral", "group_fit", "shortcut_free_train"):
        assert cells(data, split) == pytest.approx([0.25] * 4, abs=0.003)
    for split, examples in data.splits.items():
        tint, patch = values(data, split)
        assert np.array_equal(examples.images[:, :2, :6].sum(axis=(2, 3)).argmax(axis=1), tint)
        assert np.array_equal(examples.images[:, 2, 6, 6] == 255, patch)


@pytest.mark.parametrize(
    ("first", "second", "training", "knowing_first", "knowing_second"),
    [
        (SITE, AGE, [6, 3, 2, 1], [2, 1, 2, 1], [3, 3, 1, 1]),
        (SITE, PATCH, [9, 3, 3, 1], [3, 1, 3, 1], [3, 3, 1, 1]),
        (SITE, AGE | {"kind": "natural", "probability": 0.8}, [12, 3, 4, 1], [4, 1, 4, 1], [3, 3, 1, 1]),
        (TINT, AGE | {"kind": "natural", "probability": 0.8}, [16, 4, 4, 1], [4, 1, 4, 1], [4, 4, 1, 1]),
        (TINT, PATCH, [12, 4, 3, 1], [3, 1, 3, 1], [4, 4, 1, 1]),
    ],
)
def test_each_keeps_its_rate_and_a_half_balances_only_the_labelled_one(
    cache, table, first, second, training, knowing_first, knowing_second
):
    data = made(cache, table, first=first, second=second)
    expected = {"train": training, "validation": training, "group_fit": [1] * 4, "test_neutral": [1] * 4}
    expected |= {"group_fit_0": knowing_first, "group_select_0": knowing_first, "group_select_1": knowing_second}
    for split, odds in expected.items():
        assert cells(data, split) == pytest.approx(np.divide(odds, sum(odds)), abs=0.025), split
    for own in ("group_fit_0", "group_fit_1"):
        assert set(data.splits[own].image_ids) <= set(data.splits["group_fit"].image_ids)


def test_each_column_gives_its_own_values_and_nothing_is_copied(cache, table):
    data = made(cache, table | {"group_column": "age", "group_bins": [40]}, site=SITE, age=AGE)
    assert [part.value_names for part in data.info.parts] == [["A", "B"], ["under 50", "50 and over"]]
    assert np.array_equal(data.splits["train"].images[:][:, 2, 0, 0], data.splits["train"].shortcuts)
    assert estimate_bytes(*resolve(table, {"kind": "several", "a": SITE, "b": AGE}, Path()), cache) == 0
    console = Console(width=100, record=True)
    console.print(describe(data.info, 100))
    shown = console.export_text()
    assert "site agrees with the class in 75.0% of the training set: 0 with A, 1 with B." in shown
    assert re.search(r"only age +60 ", shown) and "group_fit_0" not in shown


def test_three_shortcuts_of_three_classes_reach_every_group(cache, own_registries):
    @register_shortcut("stripe")
    @dataclass(frozen=True)
    class Stripe(Shortcut):
        def draw(self, images, values, scene):
            images[np.arange(len(images)), :, values] = 7
            return images

    data = made(cache, DIGITS | {"classes": [0, 1, 2]}, tint=TINT, stripe={"kind": "stripe"}, patch=PATCH)
    assert np.shape(data.info.counts["test_neutral"]) == (3, 18) and np.min(data.info.counts["test_neutral"]) > 0
    images = data.splits["test_neutral"].images
    assert np.array_equal((images[:, 2, :3, 0] == 7).argmax(axis=1), values(data, "test_neutral")[1])


def test_one_shortcuts_strength_leaves_anothers_marks_in_place(cache):
    mark = {"kind": "mark", "colors": [[0, 0, 255]], "fading": 0, "smallest": 0.5, "largest": 0.5}
    weak, strong = (
        made(cache, DIGITS, grain={"kind": "trace", "strength": strength}, mark=mark).splits["train"].images
        for strength in (0, 0.01)
    )
    assert 0 < np.abs(weak.astype(int) - strong).max() < 6


def test_order_is_the_order_of_drawing_and_a_hidden_shortcut_is_refused(cache):
    large = PATCH | {"box": [0.5, 0.5, 0.5, 0.5], "color": [9, 9, 9]}
    with pytest.raises(InputError, match="the shortcut large hides small"):
        made(cache, DIGITS, small=PATCH, large=large)
    on_top = made(cache, DIGITS, small=PATCH, large=large, order=["large", "small"]).info
    assert on_top.shortcut_names[1] == "large: no patch, small: patch"


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ({"a": TINT, "b": False}, "takes 2 to 8 shortcuts, and there are 1"),
        ({"a": TINT, "b": PATCH, "probability": 0.5}, "as in shortcut.a.probability"),
        ({"a": TINT, "b": {"probability": 0.5}}, "shortcut.b.kind is missing"),
        ({"colour": TINT, "b": PATCH, "color": {"probability": 0.5}}, "did you mean shortcut.colour?"),
        ({"a": TINT, "b c": PATCH}, "cannot be called 'b c'"),
        ({"a": TINT, "b": PATCH, "order": ["a"]}, "List each of a, b once"),
        ({"a": TINT, "b": PATCH | {"box": [1, 1, 1, 1]}}, "shortcut.b.box = "),
        ({"a": TINT, "b": PATCH | {"positives": ["x"]}}, "in shortcut.b.positives"),
        ({"a": TINT | {"group_column": "site"}, "b": PATCH}, 'Only the kinds "natural" and "none" use groups'),
        ({"a": TINT, "b": {"kind": "natural"}}, "own groups with shortcut.b.group_column"),
        ({"a": SITE, "b": SITE}, "shortcut.a and shortcut.b have the same groups"),
        ({"a": SITE, "b": SITE | {"group_column": "sight"}}, "shortcut.b.group_column"),
        ({"a": SITE | {"validation": "whole"}, "b": AGE | {"kind": "natural"}}, "keeps every validation image"),
        ({"a": SITE | {"kind": "natural"}, "b": {"kind": "natural", "group_column": "label"}}, "cannot be met"),
        ({"kind": "patch", "a": TINT}, 'write only kind = "several"'),
    ],
)
def test_a_mistake_names_the_shortcut_and_the_cure(cache, table, parts, message):
    with pytest.raises(InputError, match=re.escape(message)):
        made(cache, table, **parts)
