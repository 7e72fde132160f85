"""MNIST (LeCun, Cortes and Burges) and Fashion-MNIST (Xiao, Rasul and Vollgraf, 2017): four idx files each."""

import gzip
import re
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from pathlib import Path
from typing import Any, ClassVar, Literal

import numpy as np

from shortcut_bench.core.errors import InputError, unknown_name
from shortcut_bench.datasets.reading.files import check_file, download, homes, named
from shortcut_bench.datasets.source import LabelledImages, Size, Source, register_source

DIGIT_NAMES = tuple("0123456789")


def class_of_each(classes: Sequence[str | int], names: Sequence[str]) -> np.ndarray:
    """Each of the source's ten classes' index in `classes`, such as `["0-4", "5+9"]`, or -1 if it is left out."""
    if len(classes) < 2:
        raise InputError(f"data.classes cannot be {list(classes)}.\nName two classes or more.")
    mapping = np.full(len(names), -1)
    for label, entry in enumerate(classes):
        for member in (index for part in str(entry).split("+") for index in _members(part, names)):
            if mapping[member] >= 0:
                raise InputError(f"data.classes has {names[member]!r} twice.\nPut it in one class only.")
            mapping[member] = label
    return mapping


def _members(part: str, names: Sequence[str]) -> range:
    part = part.strip().casefold()
    if part in names:
        return range(names.index(part), names.index(part) + 1)
    if (span := re.fullmatch(r"([0-9])(?:[-–]([0-9]))?", part)) and span[1] <= (span[2] or span[1]):
        return range(int(span[1]), int(span[2] or span[1]) + 1)
    raise unknown_name("class", part, names, "data.classes")


FILES = ("train-images-idx3-ubyte", "train-labels-idx1-ubyte", "t10k-images-idx3-ubyte", "t10k-labels-idx1-ubyte")


@dataclass(frozen=True, kw_only=True)
class IdxSource(Source):
    size: Size = 32
    """The 28×28 images are padded to 32×32, and resized from there."""
    channels: Literal[1, 3] = 1
    private: bool = False
    classes: tuple[str | int, ...] = ()

    loads_pixels = True
    folders: ClassVar[tuple[str, ...]]
    """The usual name of its folder, then others."""
    names: ClassVar[tuple[str, ...]]
    mirrors: ClassVar[tuple[str, ...]]
    checksums: ClassVar[tuple[str, ...]]
    """Of the gzipped `FILES`."""

    def __post_init__(self) -> None:
        class_of_each(self.classes, self.names)

    def preprocessing(self) -> dict[str, Any]:
        return {**super().preprocessing(), "border": {"side": 28, "pixels": 2}}

    def fetch(self, data_root: Path) -> None:
        for name, checksum in zip(FILES, self.checksums, strict=True):
            if self._find(data_root, name) is None:
                target = data_root / self.folders[0] / "raw" / f"{name}.gz"
                if cause := download([mirror + target.name for mirror in self.mirrors], target, checksum):
                    raise self._missing(data_root, f", and was not downloaded: {cause}")

    def files(self, data_root: Path) -> list[Path]:
        paths = [path for name in FILES if (path := self._find(data_root, name))]
        if len(paths) < len(FILES):
            raise self._missing(data_root)
        for path in paths:
            check_file(path, f"one of {self.folders[0]}'s idx files")
        return paths

    def read(self, data_root: Path) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """All images, their own ten labels, and their splits."""
        paths = self.files(data_root)
        images, labels = [_read(path, 3) for path in paths[::2]], [_read(path, 1) for path in paths[1::2]]
        for pixels, classes, path in zip(images, labels, paths[1::2], strict=True):
            if len(pixels) != len(classes) or classes.max(initial=0) > 9 or pixels.shape[1:] != images[0].shape[1:]:
                raise InputError(f"{path} does not match the images beside it.\nFetch all four files again.")
        return np.concatenate(images), np.concatenate(labels), np.repeat([0, 2], [len(part) for part in labels])

    def load(self, data_root: Path) -> LabelledImages:
        images, own_labels, splits = self.read(data_root)
        labels = class_of_each(self.classes, self.names)[own_labels]
        kept = labels >= 0
        names = [str(name) for name in self.classes]
        return LabelledImages(images=images[kept], labels=labels[kept], class_names=names, splits=splits[kept])

    def _find(self, data_root: Path, name: str) -> Path | None:
        # The two sets have the same file names, so the root itself counts only if it is called after this one.
        folders = homes(data_root, *self.folders)[:-1]
        if {data_root.name.casefold(), data_root.parent.name.casefold()} & {own.casefold() for own in self.folders}:
            folders.append(data_root)
        spellings = [spelling + suffix for spelling in (name, name.replace("-idx", ".idx")) for suffix in ("", ".gz")]
        return next((path for path in named([*named(folders, "raw"), *folders], *spellings) if path.is_file()), None)

    def _missing(self, data_root: Path, cause: str = "") -> InputError:
        absent = ", ".join(name for name in FILES if self._find(data_root, name) is None)
        return InputError(
            f"{self.folders[0]} is not complete under {data_root}{cause}.\n"
            f"Put {absent} (gzipped or not, from {self.mirrors[0]}) in {data_root / self.folders[0] / 'raw'}, "
            "or give the folder that has them with --data-root."
        )


def _read(path: Path, dimensions: int) -> np.ndarray:
    content = path.read_bytes()
    try:
        content = gzip.decompress(content) if content.startswith(b"\x1f\x8b") else content
        header = np.frombuffer(content, ">u4", 1 + dimensions).tolist()
        if header[0] == 0x800 + dimensions and len(content) == 4 * len(header) + prod(header[1:]):
            return np.frombuffer(content, np.uint8, offset=4 * len(header)).reshape(header[1:])
    except (OSError, EOFError, ValueError, zlib.error):
        pass
    raise InputError(f"{path} is cut short or damaged.\nDelete it so that it is fetched again, or copy a whole one.")


@register_source("mnist")
@dataclass(frozen=True, kw_only=True)
class Mnist(IdxSource):
    classes: tuple[str | int, ...] = ("0-4", "5-9")

    folders = ("MNIST",)
    names = DIGIT_NAMES
    mirrors = ("https://ossci-datasets.s3.amazonaws.com/mnist/",)
    checksums = (
        "f68b3c2dcbeaaa9fbdd348bbdeb94873",
        "d53e105ee54ea40749a09fcbcd1e9432",
        "9fb629c4189551a2d022fa330f9573f3",
        "ec29112dd5afa0611ce80d1b7f02629c",
    )


@register_source("fashion_mnist")
@dataclass(frozen=True, kw_only=True)
class FashionMnist(IdxSource):
    classes: tuple[str | int, ...] = ("coat", "dress")

    folders = ("FashionMNIST", "Fashion-MNIST", "fashion_mnist")
    names = ("t-shirt", "trouser", "pullover", "dress", "coat", "sandal", "shirt", "sneaker", "bag", "ankle boot")
    mirrors = ("http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/",)
    checksums = (
        "8d4fb7e6c68d591d4c3dfef9ec88bf0d",
        "25c81989df183df01b3e8a0aad5dffbe",
        "bef4ecab320f06d8554ea6380940ec79",
        "bb300cfdad3c16e7a12a480ee83cd310",
    )
