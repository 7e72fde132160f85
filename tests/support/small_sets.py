"""Tiny data sets in the real layouts, and a short way to prepare them."""

import gzip
import struct
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from shortcut_bench.core.errors import InputError
from shortcut_bench.core.settings import parse
from shortcut_bench.datasets.preparation import SOURCES, locate, prepare, resolve

PARTS = {
    "training": ("train", "shortcut_free_train"),
    "validation": ("validation", "group_fit", "group_select"),
    "test": ("test_train", "test_neutral", "test_anti", "test_test"),
}


def prepared(folder: Path, data: dict, shortcut: dict | None = None, root: Path | None = None):
    data, shortcut = resolve(data, shortcut or {}, folder)
    locate(data, shortcut, root or folder)
    return prepare(data, shortcut, root or folder, folder / ".cache")


def loaded(folder: Path, data: dict):
    """What the source lists, before any decoding."""
    keys = resolve(data, {}, folder)[0]
    return parse(SOURCES.get(keys.pop("source")), keys, "data").load(folder)


def refusal(folder: Path, data: dict, shortcut: dict | None = None) -> str:
    with pytest.raises(InputError) as caught:
        prepared(folder, data, shortcut)
    return str(caught.value)


def noise(number: int, size=(8, 8)) -> np.ndarray:
    return np.random.RandomState(number).randint(0, 250, (size[1], size[0], 3)).astype(np.uint8)


def write_image(path: Path, number: int, size=(8, 8)) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(noise(number, size)).save(path)


def tiff(pixels: bytes, bits: int, photometric: int = 1, sample_format: int = 1) -> bytes:
    """A grey 8 × 8 TIFF, of kinds that Pillow cannot write."""
    tags = {256: 8, 257: 8, 258: bits, 259: 1, 262: photometric, 273: 8, 278: 8, 279: len(pixels), 339: sample_format}
    entries = b"".join(struct.pack("<HHIHH", tag, 3, 1, value, 0) for tag, value in tags.items())
    return b"II*\0" + struct.pack("<I", 8 + len(pixels)) + pixels + struct.pack("<H", len(tags)) + entries + bytes(4)


def mix(examples) -> np.ndarray:
    """The weighted share of each (class, group)."""
    table = np.zeros((examples.labels.max() + 1, examples.shortcuts.max() + 1))
    np.add.at(table, (examples.labels, examples.shortcuts), examples.weights)
    return table / len(examples.labels)


def assert_parts_are_disjoint(data) -> None:
    for ids in ("image_ids", "patient_ids"):
        parts = [
            {number for name in names if name in data.splits for number in getattr(data.splits[name], ids).tolist()}
            for names in PARTS.values()
        ]
        assert all(parts)
        assert sum(map(len, parts)) == len(set().union(*parts))
        assert not set(getattr(data.splits["group_fit"], ids)) & set(getattr(data.splits["group_select"], ids))


def write_table(folder: Path, counts: dict) -> dict:
    """counts[(label, group, split)] images. Returns the [data] table."""
    cells = [cell for cell, count in counts.items() for _ in range(count)]
    lines = ["file,label,group,split"]
    for number, cell in enumerate(cells):
        write_image(folder / f"{number:04d}.png", number)
        lines.append(",".join([f"{number:04d}.png", *cell]))
    (folder / "labels.csv").write_text("\n".join(lines))
    return {"source": "table", "file": "labels.csv", "group_column": "group", "split_column": "split", "size": 8}


def write_idx(folder: Path, zipped: bool = False) -> None:
    """Every pixel of an image of class k is 20(k + 1), but for two that hold the image's number."""
    folder.mkdir(parents=True)
    for prefix, first, count in (("train", 0, 600), ("t10k", 600, 200)):
        numbers = np.arange(first, first + count)
        labels = (numbers % 10).astype(np.uint8)
        images = np.tile(20 * (labels[:, None, None] + 1), (1, 28, 28))
        images[:, 0, 0], images[:, 0, 1] = numbers // 256, numbers % 256
        for name, content in (
            (f"{prefix}-images-idx3-ubyte", struct.pack(">4I", 2051, count, 28, 28) + images.tobytes()),
            (f"{prefix}-labels-idx1-ubyte", struct.pack(">2I", 2049, count) + labels.tobytes()),
        ):
            (folder / (name + ".gz" * zipped)).write_bytes(gzip.compress(content) if zipped else content)


def write_celeba(home: Path, size=(16, 16)) -> None:
    """Lists 60 faces, of which the first 48 are on disk. Face n is blond if n is odd, and male if n % 4 is 2 or 3."""
    attributes, partition = ["60", "Blond_Hair Male Smiling "], []
    for number in range(60):
        name = f"{number + 1:06d}.jpg"
        signs = (" 1" if on else "-1" for on in (number % 2, number % 4 > 1, number % 3 == 0))
        attributes.append(f"{name} {' '.join(signs)}")
        partition.append(f"{name} {0 if number < 24 else 1 if number < 36 else 2}")
        if number < 48:
            write_image(home / "img_align_celeba" / name, number, size)
    (home / "list_attr_celeba.txt").write_bytes(("\r\n".join(attributes) + "\r\n").encode())
    (home / "list_eval_partition.txt").write_text("\n".join(partition) + "\n")
