"""Cheap signs that data or a plugin's code has changed. They key the cache; the fingerprint comes from the pixels."""

import hashlib
import os
from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image

from shortcut_bench.core.code_versions import code_version
from shortcut_bench.core.hashing import array_digest, digest
from shortcut_bench.core.notes import as_sentences
from shortcut_bench.core.package import users_classes
from shortcut_bench.datasets.reading.images import Zipped
from shortcut_bench.datasets.reading.stored import Stored
from shortcut_bench.datasets.source import LabelledImages
from shortcut_bench.datasets.splits.image_list import numbered


def images_stamp(images: Sequence[Any] | np.ndarray | Stored) -> str:
    if isinstance(images, Stored):
        files = images.chosen()
        return digest([images_stamp(list(files)), list(map(array_digest, files.values())), images.settings()])
    if isinstance(images, np.ndarray) and images.dtype.kind not in "OU":
        return array_digest(images)
    state = hashlib.sha256()
    for item in images:
        if isinstance(item, Zipped):
            state.update(f"{item.member.filename} {item.member.file_size} {item.member.CRC}\n".encode())
        elif isinstance(item, Image.Image):
            state.update(f"{item.mode} {item.size} {item.getpalette()}".encode() + item.tobytes())
        elif isinstance(item, str | os.PathLike):
            try:
                status = os.stat(item)  # noqa: PTH116 (a Path for each of 200,000 names doubles the time)
                state.update(os.fsencode(item) + f" {status.st_size} {status.st_mtime_ns}\n".encode())
            except (OSError, ValueError):
                state.update(b"missing\n")
    return state.hexdigest()[:16]


def listing_stamp(found: LabelledImages) -> str:
    columns = [found.labels, found.groups, found.splits]
    columns += [None if ids is None else numbered(ids) for ids in (found.patients, found.originals)]
    return digest(
        [
            images_stamp(found.images),
            [None if column is None else array_digest(np.asarray(column, np.int64)) for column in columns],
            [[str(name) for name in names] for names in (found.class_names, found.group_names)],
            [found.listed, found.notes, as_sentences(found.warnings)],
        ]
    )


def code_stamp(kind: type) -> str:
    """A built-in's version. For a user's class, also the version of its code."""
    return digest([str(getattr(kind, "version", 1)), *map(code_version, users_classes(kind))])
