"""The same examples, in any form, have the same classes, groups and splits in a suite, in `audit` and in `discover`."""

import tempfile
import tomllib
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from PIL import Image
from small_sets import prepared

import shortcut_bench as sb
from shortcut_bench.diagnose.discover import search, views
from shortcut_bench.suites.given_data import suite_for

pytestmark = pytest.mark.slow

# Each list is in the order in which its values should come.
KINDS = [
    [-10, -2, 3, 20],
    [-0.5, 0.25, 0.3, 1.0, 10.5],
    [False, True],
    ["<=50K", ">50K"],
    ["a\\b", "class2", "class10", "héron", "NA", "Zebra, wild"],
]
VALUES = st.sampled_from(KINDS).flatmap(
    lambda kind: st.lists(st.sampled_from(kind), min_size=2, max_size=3, unique=True).map(
        lambda own: sorted(own, key=kind.index)
    )
)
SPLITS = st.sampled_from([("train", "val", "test"), ("training", "dev", "testing"), ("train", "validation", "test")])


class Reader(torch.nn.Module):
    """Reads the class's position from the first pixel, so it is right only if the classes are in that order."""

    def __init__(self, classes):
        super().__init__()
        self.classes = classes

    def forward(self, images):
        return -(255 * images[:, 0, 0, :1] - torch.arange(self.classes)).abs()


def name_of(value):
    return "1" if value == 1.0 and isinstance(value, float) else str(value)


def written_forms(folder, classes, groups, splits, seed):
    """Each form's `[data]` table and its keywords for the commands, and the examples' true places."""
    random, rows, data = np.random.default_rng(seed), [], {name: [] for name in splits}
    cells = list(np.ndindex(len(classes), len(groups), 3))
    for number, (label, group, split) in enumerate(
        random.permutation(np.repeat(cells, random.integers(5, 8, len(cells)), 0))
    ):
        pixels = random.integers(256, size=(8, 8), dtype=np.uint8)
        pixels[0, :3] = label, group, split
        file = f"photos/{splits[split]}/{classes[label]}/{groups[group]}/{number}.png"
        (folder / file).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(folder / file)
        rows.append((file, classes[label], groups[group], splits[split], (label, group, split)))
        data[splits[split]].append((torch.tensor(pixels)[None] / 255, classes[label], groups[group]))
    table = pd.DataFrame(rows, columns=["file", "label", "group", "split", "truth"])
    truth = Counter(table.pop("truth"))
    table.to_csv(folder / "t.csv", index=False)
    table.to_parquet(folder / "t.parquet")
    table.to_json(folder / "t.jsonl", orient="records", lines=True)
    columns = {"split_column": "split", "group_column": "group"}
    forms = [
        ({"source": "table", "file": f"t.{end}"} | columns, {"table": folder / f"t.{end}"} | columns)
        for end in ("csv", "parquet", "jsonl")
    ]
    forms.append(
        (
            {"source": "folders", "images": "photos", "group_folders": True},
            {"images": folder / "photos", "group_folders": True},
        )
    )
    suite = suite_for(data, None, folder / "cache")
    keys = tomllib.loads(suite.read_text())["data"]
    return [*forms, (keys | {"file": str(suite.with_name(keys["file"]))}, {"data": data})], truth


@settings(
    derandomize=True,
    max_examples=8,
    deadline=None,
    database=None,
    phases=[Phase.generate],
    suppress_health_check=list(HealthCheck),
)
@given(VALUES, VALUES, SPLITS, st.integers(0, 99))
def test_every_form_gives_the_same_classes_groups_and_splits_everywhere(monkeypatch, classes, groups, splits, seed):
    monkeypatch.setattr(views, "_SHALLOW_STEPS", 1)
    monkeypatch.setattr(search, "find_slices", lambda *_: ([], False))
    class_names, group_names = list(map(name_of, classes)), list(map(name_of, groups))
    with tempfile.TemporaryDirectory() as scratch:
        forms, truth = written_forms(Path(scratch), classes, groups, splits, seed)
        for keys, options in forms:
            data = prepared(Path(scratch), keys | {"size": 8, "channels": 1}, {"kind": "none", "validation": "whole"})
            assert (data.info.class_names, data.info.shortcut_names) == (class_names, group_names)
            seen = Counter()
            for split, name in enumerate(("train", "validation", "test_test")):
                own = data.splits[name]
                places = np.column_stack([own.labels, own.shortcuts, np.full(len(own.labels), split)])
                assert np.array_equal(own.images[:][:, 0, 0, :3], places)
                seen.update(map(tuple, places))
            assert seen == truth

            options |= {"model": Reader(len(classes)), "channels": 1, "device": "cpu"}
            audited = sb.audit(attributes="group", **options)
            assert audited.classes == class_names and (audited.groups.accuracy == 1).all()
            assert list(audited.groups.value.unique()[1:]) == group_names
            assert {(cell.label, group_names.index(cell.value)): cell.images for cell in audited.cells} == Counter(
                place[:2] for place in truth.elements()
            )

            images = sb.discover(encoder=None, words=None, **options).images
            assert (images.label == images.prediction).all()
            assert Counter(zip(images.label, images.split, strict=True)) == Counter(
                (class_names[label], ("train", "val", "test")[split]) for label, _, split in truth.elements()
            )
