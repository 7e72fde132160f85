"""Sources in MNIST's layout: four idx files, gzipped or not."""

import gzip
import zlib
from dataclasses import dataclass
from math import prod
from pathlib import Path
from typing import Any, ClassVar, Literal

import numpy as np

from shortcut_bench.core.errors import InputError
from shortcut_bench.datasets.reading.downloads import NotFetched, download
from shortcut_bench.datasets.reading.finding import check_download, homes, named
from shortcut_bench.datasets.source import LabelledImages, Size, Source
from shortcut_bench.datasets.sources.mnist_format.classes import class_of_each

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
                try:
                    download([mirror + target.name for mirror in self.mirrors], target, checksum)
                except NotFetched as cause:
                    raise self._missing(data_root, f", and was not downloaded: {cause}") from None

    def files(self, data_root: Path) -> list[Path]:
        paths = [path for name in FILES if (path := self._find(data_root, name))]
        if len(paths) < len(FILES):
            raise self._missing(data_root)
        for path in paths:
            check_download(path, f"one of {self.folders[0]}'s idx files")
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
