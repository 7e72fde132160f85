"""images.csv, and mend.toml: a suite that refits the model's last layer on the groups in that table."""

import os
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import tomli_w
from PIL import Image

from shortcut_bench.core.errors import InputError
from shortcut_bench.core.folders import absolute
from shortcut_bench.datasets.reading.cells import as_number
from shortcut_bench.datasets.reading.images import read_image, shape_of
from shortcut_bench.datasets.source import Stored
from shortcut_bench.diagnose.discover.search import Search, answers_and_values
from shortcut_bench.diagnose.discover.views import Viewer
from shortcut_bench.diagnose.loaded_model import LoadedModel
from shortcut_bench.diagnose.subject import Subject
from shortcut_bench.nets.scorer import Scorer
from shortcut_bench.nets.trained import last_layer_of
from shortcut_bench.reporting.escaping import spreadsheet

HEADER = "# Written by Shortcut Bench's `discover`."
COPIES = "copied-by-discover"
"""The folder in --out for images that lie inside a table."""


def folder_of(subject: Subject) -> Path | None:
    """Where the paths in images.csv start from. None if the images lie inside a table."""
    if isinstance(subject.rows.inputs, Stored):
        return None
    if isinstance(images := vars(subject.data)["images"], str):
        return Path(images)
    return subject.rows.files[0].absolute().parent if subject.rows.files else Path.cwd()


def files_of(subject: Subject) -> pd.Series:
    """As images.csv names them."""
    if folder := folder_of(subject):
        return pd.Series([_from(folder, path) for path in subject.rows.inputs], dtype=object)
    # With its checksum, a name never stands for another image once the table is sorted anew.
    sums = (zlib.crc32(getattr(image, "content", b"")) for image in subject.rows.inputs)
    return pd.Series([f"{COPIES}/{number}-{own:08x}.png" for number, own in enumerate(sums)], dtype=object)


def images_table(viewer: Viewer, result: Search, splits: np.ndarray | None) -> pd.DataFrame:
    subject, (answers, values) = viewer.model.subject, answers_and_values(viewer, result)
    rows, classes = subject.rows, np.array(subject.rows.classes, object)
    numbers = pd.array([None] * len(rows.table), "Int64")
    for number, each in enumerate(result.slices, 1):
        if each.flagged:
            numbers[result.rows[each.members]] = number
    names = result.attribute[0].rule.value_names(rows.classes) if result.attribute else [None]
    columns = {"file": files_of(subject), "label": classes[rows.labels], "prediction": classes[answers]}
    columns |= {"slice": numbers, "group": np.array(names, object)[values]}
    return pd.DataFrame(columns | split_and_patient(subject, splits))


def split_and_patient(subject: Subject, splits: np.ndarray | None) -> dict[str, Any]:
    """The last columns of images.csv, where there are any."""
    columns: dict[str, Any] = {} if splits is None else {"split": np.array(["train", "val", "test"])[splits]}
    if "patient" in subject.rows.table:
        columns["patient"] = [name if isinstance(name, str) else None for name in subject.rows.table["patient"]]
    return columns


def images_csv(images: pd.DataFrame) -> str:
    files = [file if spreadsheet(file[:1]) == file[:1] else f"./{file}" for file in images["file"]]
    cells = images.drop(columns="file").astype(object).map(lambda cell: "" if pd.isna(cell) else as_cell(str(cell)))
    cells.insert(0, "file", pd.Series(files, images.index, object))
    return str(cells.to_csv(index=False, lineterminator="\n")).encode(errors="backslashreplace").decode()


def why_no_suite(model: LoadedModel, result: Search, splits: np.ndarray | None) -> str:
    if result.doubt:
        return f"{result.doubt}. Refitting on it would then harm the model"
    if not isinstance(model.subject.scores.model, str) or model.scorer is None:
        return "a suite must be able to load the model. Give it as --model FILE.py:FUNCTION"
    if last_layer_of(model.scorer) is None:
        return "the model does not end in an nn.Linear, so it has no last layer to refit"
    if splits is None:
        return "the images have no splits, and the model may have seen any of them. If it has seen none, add --unseen"
    if not {0, 2} <= set(splits.tolist()):
        return "a suite needs train and test images. Mark some as each"
    channels, *sides = shape_of(model.preprocessing)
    try:
        Scorer(model.scorer.model, (channels, min(sides), min(sides)))
    except InputError:
        return "a suite reads square images, and the model does not take them"
    return ""


def suite_text(model: LoadedModel, images: pd.DataFrame, unseen: bool, notes: list[str], out: Path) -> str:
    reading, options, folder = model.preprocessing, model.subject.scores, folder_of(model.subject)
    data: dict[str, Any] = {"source": "table", "file": "images.csv", "images": _from(out, folder or out)}
    data |= {
        "classes": list(map(as_cell, model.subject.rows.classes)),
        "group_column": "group",
        "split_column": "split",
    }
    data |= {"size": min(reading["height"], reading["width"]), "channels": reading["channels"]}
    if unseen:
        data["validation_from"] = "train"
    if "patient" in images:
        data |= {"patient_column": "patient", "allow_blank_patients": bool(images["patient"].isna().any())}
    if folder:
        data |= {name: reading[name] for name in ("crop", "interpolation", "white_level") if reading[name]}
        data |= {} if reading["height"] == reading["width"] else {"crop": "none"}
    file, _, function = options.model.rpartition(":")
    trained = {"trained": f"{_from(out, absolute(file))}:{function}", "outputs": options.outputs}
    suite = {"title": "Retraining the model, with model-labelled groups", "notes": ["@inferred_groups", *notes]}
    comment = f"{HEADER} The groups in images.csv are model-labelled, and you may correct them.\n"
    return comment + tomli_w.dumps({**suite, "data": data, "model": trained})


def copy_out_of_table(model: LoadedModel, files: list[str], out: Path) -> None:
    """images.csv can only name files."""
    (out / COPIES).mkdir(parents=True, exist_ok=True)
    for image, file in zip(model.subject.rows.inputs, files, strict=True):
        Image.fromarray(read_image(image, model.preprocessing).transpose(1, 2, 0).squeeze()).save(out / file)


def as_cell(name: str) -> str:
    """So that it reads back as it was. A number such as -1 is no formula."""
    return spreadsheet(name) if as_number(name) is None else name


def _from(folder: Path, path: Path | str) -> str:
    return Path(os.path.relpath(path, folder)).as_posix()
