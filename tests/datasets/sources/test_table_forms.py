"""Tables and images as the Hugging Face hub, WILDS and DFA lay them out, against the same data as CSV and PNG."""

import re
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from small_sets import loaded, prepared, refusal, write_image, write_table
from torch import nn

import datasets
import shortcut_bench as sb

COUNTS = {(label, group, split): 3 for split in ("train", "val", "test") for label in ("cat", "dog") for group in "ab"}
MANUAL = (Path(__file__).parents[3] / "docs/own-data.md").read_text("utf-8")


@pytest.fixture
def plain(tmp_path):
    data = write_table(tmp_path, COUNTS)
    return data, pd.read_csv(tmp_path / "labels.csv")


def write_hub_files(folder, table):
    kinds = {
        "image": datasets.Image(),
        "label": datasets.ClassLabel(names=["dog", "cat"]),
        "group": datasets.Value("string"),
    }
    for split, rows in table.groupby("split"):
        columns = {"image": [{"bytes": (folder / name).read_bytes(), "path": name} for name in rows.file]}
        whole = datasets.Dataset.from_dict(columns | rows[["label", "group"]].to_dict("list"), datasets.Features(kinds))
        for shard in range(2):
            name = f"{split.replace('val', 'validation')}-0000{shard}-of-00002.parquet"
            whole.shard(2, shard).to_parquet(folder / "[hub]" / name)


def examples(data, split):
    own, info = data.splits[split], data.info
    rows = zip(own.images[:], own.labels, own.shortcuts, strict=True)
    return sorted(
        (image.tobytes(), info.class_names[label], info.shortcut_names[group]) for image, label, group in rows
    )


@pytest.mark.parametrize("file", ["t.parquet", "t.jsonl", "parts/*.csv", ["parts/0.csv", "parts/1.csv"], "parts"])
@pytest.mark.slow
def test_every_form_of_a_table_gives_the_same_data(tmp_path, plain, file):
    data, table = plain
    table.astype({"label": "category"}).to_parquet(tmp_path / "t.parquet")
    table.to_json(tmp_path / "t.jsonl", orient="records", lines=True)
    (tmp_path / "parts").mkdir()
    for part in range(2):
        table[part::2].to_csv(tmp_path / f"parts/{part}.csv")
        table[part::2].to_parquet(tmp_path / f"parts/{part}.parquet")
    assert prepared(tmp_path, data | {"file": file, "images": "."}).info == prepared(tmp_path, data).info


@pytest.mark.slow
def test_the_hubs_shards_hold_the_images_the_splits_and_the_class_names(tmp_path, plain):
    write_hub_files(tmp_path, plain[1])
    hub = {"source": "table", "file": "[hub]/*.parquet", "image_column": "image", "group_column": "group", "size": 8}
    found, expected = prepared(tmp_path, hub), prepared(tmp_path, plain[0])
    assert found.info.class_names == ["dog", "cat"]
    assert all(examples(found, split) == examples(expected, split) for split in ("train", "validation", "test_test"))
    only_a = prepared(tmp_path, hub | {"keep_rows": {"group": "a"}})
    assert examples(only_a, "train") == [each for each in examples(expected, "train") if each[2] == "a"]


@pytest.mark.parametrize("file", ["saved", "saved/*.arrow"])
def test_what_save_to_disk_wrote_is_refused_with_the_call_to_use(tmp_path, plain, file):
    datasets.Dataset.from_pandas(plain[1]).save_to_disk(tmp_path / "saved")
    assert "to_parquet" in refusal(tmp_path, plain[0] | {"file": file})


def test_withheld_labels_that_lost_their_class_names_are_named_as_the_cause(tmp_path, plain):
    data, table = plain
    table["label"] = table["label"].eq("dog").astype(int).mask(table["split"] == "test", -1)
    table.to_json(tmp_path / "t.jsonl", orient="records", lines=True)
    assert "withheld" in refusal(tmp_path, data | {"file": "t.jsonl"})
    assert prepared(tmp_path, data | {"file": "t.jsonl", "drop_rows": {"label": -1}}).info.class_names == ["0", "1"]


def test_each_splits_metadata_names_the_images_beside_it(tmp_path, plain):
    data, table = plain
    expected = prepared(tmp_path, data)
    for split, rows in table.groupby("split"):
        (tmp_path / split).mkdir()
        rows.drop(columns="split").to_json(tmp_path / split / "metadata.jsonl", orient="records", lines=True)
        for name in rows.file:
            (tmp_path / name).rename(tmp_path / split / name)
    del data["split_column"]
    for file in ("*/metadata.jsonl", {name: f"{name}/metadata.jsonl" for name in ("test", "train", "val")}):
        assert examples(prepared(tmp_path, data | {"file": file}), "test_test") == examples(expected, "test_test")


def test_the_audit_reads_every_form_alike(tmp_path, plain):
    table = plain[1]
    write_hub_files(tmp_path, table)
    model = nn.Sequential(nn.Flatten(), nn.Linear(192, 2))

    def groups(table, **where):
        return sb.audit(table, label_column="label", attributes="group", model=model, **where).groups

    expected = groups(tmp_path / "labels.csv", path_column="file", classes="dog,cat")
    pd.testing.assert_frame_equal(groups(tmp_path / "[hub]/*.parquet", image_column="image"), expected)
    by_number = groups(
        table.assign(n=range(len(table))), path_pattern="{n:04d}.png", images=tmp_path, classes="dog,cat"
    )
    pd.testing.assert_frame_equal(by_number, expected)


def in_manual(word):
    return next(tomllib.loads(text)["data"] for text in re.findall(r"```toml\n(.*?)```", MANUAL, re.S) if word in text)


def test_the_manuals_suite_reads_camelyon17(tmp_path):
    rows = [(f"{20 * center + n // 2:03}", 4, n, 64, n % 2, center) for center in range(5) for n in range(8)]
    for at, (patient, node, x, y, *_) in enumerate(rows):
        own = f"patient_{patient}_node_{node}"
        write_image(tmp_path / f"camelyon17_v1.0/patches/{own}/patch_{own}_x_{x}_y_{y}.png", at)
    table = pd.DataFrame(rows, columns=["patient", "node", "x_coord", "y_coord", "tumor", "center"])
    table.to_csv(tmp_path / "camelyon17_v1.0/metadata.csv")
    splits = prepared(tmp_path, in_manual("camelyon17")).splits
    assert [sorted({*splits[name].shortcuts}) for name in ("train", "validation", "test_test")] == [[0, 3, 4], [1], [2]]


def test_the_manuals_suite_reads_dfas_folders(tmp_path):
    layout = {
        "5pct/align/{c}": [0] * 3,
        "5pct/conflict/{c}": [1],
        "5pct/valid": [0, 0],
        "test/{c}": [0, 1],
        "1pct/align/{c}": [0],
    }
    for folder, shifts in layout.items():
        for label in range(2):
            for at, shift in enumerate(shifts):
                write_image(tmp_path / "cmnist" / folder.format(c=label) / f"{at}_{label}_{label ^ shift}.png", at)
    found = loaded(tmp_path, in_manual("cmnist"))
    counts = np.zeros((3, 2, 2), int)
    np.add.at(counts, (found.splits, found.labels, found.groups), 1)
    assert counts.tolist() == [[[3, 1], [1, 3]], [[2, 0], [0, 2]], [[1, 1], [1, 1]]]


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"path_pattern": "{file.__class__}"}, "unknown column 'file.__class__'"),
        ({"path_pattern": "{file!r}"}, "at most a number's format"),
        ({"path_pattern": "{file:>999999999}"}, "at most a number's format"),
        ({"path_pattern": "{file:03d}"}, "line 2: the 'file' cell is '0000.png', which does not fit"),
        ({"file": "*.ndjson"}, "no file in"),
        ({"file": "short.parquet"}, "short.parquet is cut short"),
        ({"file": "bad.jsonl"}, "bad.jsonl, line 2: this is not one JSON object"),
        ({"file": "gap.parquet"}, "gap.parquet, row 3: the 'group' cell is empty"),
        ({"file": "gap.parquet"}, "data.allow_blank_groups = true"),
        ({"file": ["train.csv", "labels.csv"], "split_column": None}, "labels.csv does not say one"),
        ({"file": {"train": "train.csv"}}, "both give the splits"),
        ({"image_column": "file"}, "is not Parquet"),
        ({"image_column": "file", "features": "x.npy"}, "Keep one"),
    ],
)
def test_bad_input_names_the_cause(tmp_path, plain, keys, cause):
    data, table = plain
    table.assign(group=table.group.mask(table.index == 2)).to_parquet(tmp_path / "gap.parquet")
    table.to_csv(tmp_path / "train.csv")
    (tmp_path / "short.parquet").write_bytes((tmp_path / "gap.parquet").read_bytes()[:-20])
    (tmp_path / "bad.jsonl").write_text('{"file": "0000.png"}\n{"file": ')
    assert cause in refusal(tmp_path, data | keys)
