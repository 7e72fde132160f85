"""The user's labelled images, from class folders or from a table."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from shortcut_bench.core.errors import InputError
from shortcut_bench.core.phrases import some
from shortcut_bench.datasets.reading.names import SPLIT_NAMES
from shortcut_bench.datasets.sources.folders import Folders
from shortcut_bench.datasets.splits.image_list import numbered
from shortcut_bench.diagnose.audit.images import Images, ImagesAt
from shortcut_bench.diagnose.audit.table import Table

COPIES = "copied-by-discover"
"""The folder in --out for images that lie inside a table."""


@dataclass(frozen=True)
class Columns:
    label: str
    scores: Sequence[str]
    patient: str | None
    split: str | None

    @property
    def named(self) -> list[str]:
        return [*filter(None, (self.label, self.patient, self.split)), *self.scores]


@dataclass(frozen=True)
class Photos:
    images: Images
    labels: np.ndarray
    classes: list[str]
    folder: Path | None
    """Where `files` start from. None if the images lie inside a table."""
    files: list[str]
    patients: Sequence[str] | None
    splits: np.ndarray | None
    """0 for training, 1 for validation, 2 for test."""
    warnings: Sequence[str] = ()
    probabilities: np.ndarray | None = None
    """Of each class, where a table has the model's scores."""

    @cached_property
    def units(self) -> np.ndarray:
        """A number for each patient, or else for each image."""
        return np.arange(len(self.labels)) if self.patients is None else numbered([p.casefold() for p in self.patients])

    def at(self, rows: np.ndarray) -> Iterator[Any]:
        """These images, in the order of all. Those inside a table can only be read in turn."""
        wanted = set(rows.tolist())
        return (image for row, image in enumerate(self.images) if row in wanted)


def from_folders(folder: Path, classes: Sequence[str], patient_pattern: str | None) -> Photos:
    if not folder.is_dir():
        raise InputError(f"--images is {folder}, which is not a folder.\nGive the folder that holds the class folders.")
    try:
        found = Folders(images=str(folder), patient_pattern=patient_pattern).load(folder)
    except InputError as error:
        cause = str(error).replace("data.patient_pattern", "--patient-pattern").replace("data.images", "--images")
        cure = "List the images in a table, with --table, --label-column and --path-column."
        raise InputError(f"{cause.splitlines()[0]}\n{cure}" if "data." in cause else cause) from None
    names = list(classes or found.class_names)
    if len(set(names)) < max(2, len(names)) or not set(found.class_names) <= set(names):
        raise InputError(
            f"{folder} has the classes {some(found.class_names)}.\n"
            "Give a folder for each class, or list them all in --classes, each once and in the model's order."
        )
    assert isinstance(found.images, Sequence)
    return Photos(
        images=found.images,
        labels=np.array([names.index(name) for name in found.class_names])[found.labels],
        classes=names,
        folder=folder,
        files=_below(folder, found.images),
        patients=None if found.patients is None else list(found.patients),
        splits=None if found.splits is None else np.array(found.splits),
        warnings=list(map(str, found.warnings)),
    )


def from_table(table: Table, place: ImagesAt, columns: Columns, classes: Sequence[str]) -> Photos:
    labels, names = table.labels(columns.label, classes, columns.scores)
    images, patients = place.find(table), table.filled(columns.patient) if columns.patient else None
    folder = None if place.image_column else place.folder or (table.sheets[0].path.parent if table.sheets else Path())
    folder = folder and folder.resolve()
    files = _below(folder, list(images)) if folder else [f"{COPIES}/{row}.png" for row in range(len(labels))]
    if (again := pd.Index(files).duplicated()).any():
        row = int(again.argmax())
        raise InputError(f"{table.place(row)}: {files[row]} is listed a second time.\nList each image once.")
    return Photos(
        images=images,
        labels=labels,
        classes=names,
        folder=folder,
        files=files,
        patients=[patients.names[code] for code in patients.codes] if patients else None,
        splits=_splits(table, columns.split) if columns.split else None,
        probabilities=table.probabilities(columns.scores, names) if columns.scores else None,
    )


def _splits(table: Table, column: str) -> np.ndarray:
    codes, names = table.filled(column)
    splits = np.array([SPLIT_NAMES.get(name.casefold(), -1) for name in names])[codes]
    if (splits < 0).any():
        raise table.error(splits < 0, column, "which is not a split", "Write train, val or test.")
    return np.asarray(splits)


def _below(folder: Path, paths: Sequence[Any]) -> list[str]:
    return [Path(os.path.relpath(path, folder)).as_posix() for path in paths]
