"""Cheap signs that data or a plugin's code has changed. They key the cache; the fingerprint comes from the pixels."""

import hashlib
import inspect
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from shortcut_bench.core.hashing import array_digest, digest
from shortcut_bench.datasets.mistakes import users_classes
from shortcut_bench.datasets.reading.images import Zipped
from shortcut_bench.datasets.source import LabelledImages
from shortcut_bench.datasets.splits.image_list import numbered


def images_stamp(images: Sequence[Any] | np.ndarray) -> str:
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
            [found.listed, found.notes, found.warnings],
        ]
    )


def code_stamp(kind: type) -> str:
    """A built-in's version. For a user's class, also its file and the modules beside it that the file imports."""
    parts = [str(getattr(kind, "version", 1))]
    for base in users_classes(kind):
        parts += _module_texts(base.__module__) or [_bytecode(base)]
    return digest(parts)


def _module_texts(name: str) -> list[str]:
    file = getattr(sys.modules.get(name), "__file__", None)
    if not file or not Path(file).is_file():
        return []
    home, files, waiting = Path(file).parent, {name: Path(file)}, [name]
    while waiting:
        for value in list(vars(sys.modules[waiting.pop()]).values()):
            used = value.__name__ if inspect.ismodule(value) else getattr(value, "__module__", None)
            path = getattr(sys.modules.get(used), "__file__", None) if isinstance(used, str) else None
            if not isinstance(used, str) or not path or used in files or used.startswith("shortcut_bench"):
                continue
            if Path(path).is_relative_to(home) and "site-packages" not in Path(path).relative_to(home).parts:
                files[used] = Path(path)
                waiting.append(used)
    return sorted(hashlib.sha256(path.read_bytes()).hexdigest() for path in files.values())


def _bytecode(kind: type) -> str:
    """A class from a notebook has no file."""

    def spell(code: Any) -> Any:
        if isinstance(code, frozenset):
            return sorted(map(repr, code))
        if not inspect.iscode(code):
            return repr(code)
        return [code.co_code.hex(), code.co_names, [spell(constant) for constant in code.co_consts]]

    return digest({name: spell(value.__code__) for name, value in vars(kind).items() if inspect.isfunction(value)})
