"""Torch Datasets that a script hands us, written out as a table, since workers and jobs can read only files."""

import hashlib
import io
import math
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import tomli_w
from PIL import Image
from torch import Tensor
from torch.utils.data import IterableDataset, Subset

from shortcut_bench.core.console import counting
from shortcut_bench.core.errors import InputError, unknown_name
from shortcut_bench.core.folders import absolute
from shortcut_bench.datasets.reading.bit_depth import is_deep
from shortcut_bench.datasets.reading.images import as_shown
from shortcut_bench.datasets.reading.names import SPLIT_NAMES
from shortcut_bench.store.cache.arrays import Writer
from shortcut_bench.suites.loading import load_suite
from shortcut_bench.suites.names import is_file_name, suite_name

NAME = "my_data"
_AT_ONCE = 64
_COLUMNS = pa.schema({"image": pa.binary(), "label": pa.string(), "group": pa.string(), "split": pa.string()})


def suite_for(data: Mapping[str, Any], extended: str | None, cache: Path) -> Path:
    """A suite file in the cache. The same examples give the same one, so their runs are not trained again."""
    if not isinstance(data, Mapping) or 0 not in map(SPLIT_NAMES.get, data):
        raise InputError('data has no training set.\nWrite data={"train": ..., "val": ..., "test": ...}.')
    for name, dataset in data.items():
        if name not in SPLIT_NAMES:
            raise unknown_name("split", str(name), ("train", "val", "test"), "data")
        if isinstance(dataset, IterableDataset) or not (
            hasattr(dataset, "__len__") and hasattr(dataset, "__getitem__") and len(dataset)
        ):
            raise InputError(f"data[{name!r}] has no examples to index.\nGive a Dataset or a list, not a DataLoader.")
    suite: dict[str, Any] = {"name": NAME}
    if extended:
        suite = (
            {"name": suite_name(extended), "extends": str(absolute(extended))}
            if is_file_name(extended)
            else suite | {"extends": extended}
        )
    (cache / "data").mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(".partial", "given-", cache / "data") as scratch:
        (made := Path(scratch, "made")).mkdir()
        keys = _Copy(dict(sorted(data.items(), key=lambda item: SPLIT_NAMES[item[0]]))).write(
            made, keeps_size=not (extended and "size" in load_suite(extended, "quick")[0].data)
        )
        (made / f"{suite['name']}.toml").write_text(tomli_w.dumps(suite | {"data": keys}), "utf-8")
        contents = hashlib.sha256()
        for path in sorted(made.iterdir()):
            with path.open("rb") as file:
                contents.update(hashlib.file_digest(file, "sha256").digest())
        folder = cache / "data" / f"given-{contents.hexdigest()[:16]}"
        with suppress(OSError):  # It is there already.
            made.rename(folder)
    return folder / f"{suite['name']}.toml"


@dataclass
class _Copy:
    data: Mapping[str, Any]
    shapes: set[tuple[int, ...]] = field(default_factory=set)
    """(features,) or (channels, height, width)."""
    labels: set[str] = field(default_factory=set)
    groups: set[Any] = field(default_factory=set)

    def write(self, folder: Path, keeps_size: bool) -> dict[str, Any]:
        """Returns the `[data]` table that reads it."""
        total, rows = sum(map(len, self.data.values())), self._rows()
        with pq.ParquetWriter(folder / "examples.parquet", _COLUMNS) as table, counting("Reading the data") as progress:

            def features() -> Iterator[np.ndarray]:
                for start in range(0, total, _AT_ONCE):
                    batch = list(islice(rows, _AT_ONCE))
                    vectors = [row.pop("features") for row in batch if "features" in row]
                    table.write_table(pa.Table.from_pylist(batch, _COLUMNS))
                    progress(start + len(batch), total)
                    yield np.array(vectors, np.float32)

            Writer(folder).stream("features", total, features())
        keys: dict[str, Any] = {"source": "given", "file": "examples.parquet", "split_column": "split"}
        if self.groups != {None}:
            has_blanks = None in self.groups or self.groups >= {-1, 0}
            keys |= {"group_column": "group"} | ({"allow_blank_groups": True} if has_blanks else {})
        if classes := [name for name in _class_names(next(iter(self.data.values()))) if name in self.labels]:
            keys["classes"] = classes
        if len(next(iter(self.shapes))) == 1:
            return keys | {"features": "features.npy"}
        (folder / "features.npy").unlink()
        keys |= {"image_column": "image", "channels": max(shape[0] for shape in self.shapes)}
        sides, *others = {shape[1:] for shape in self.shapes}
        keys |= {"size": min(max(*sides, 8), 1024)} if keeps_size and not others else {}
        return keys | ({"crop": "pad"} if sides[0] != sides[1] and not others else {})

    def _rows(self) -> Iterator[dict[str, Any]]:
        usual = _class_names(next(iter(self.data.values())))
        for split, dataset in self.data.items():
            classes = dict(enumerate((_class_names(dataset) or usual) if usual else []))
            for index in range(len(dataset)):
                place = f"data[{split!r}][{index}]"
                if not isinstance(example := dataset[index], tuple | list) or len(example) not in (2, 3):
                    raise InputError(f"{place} is not (x, y) or (x, y, group).\nWrap the Dataset so that it gives one.")
                label = _value(example[1], place, "y")
                group = _value(example[2], place, "group") if len(example) == 3 else None
                if classes and not isinstance(label, str) and label not in classes:
                    raise InputError(
                        f"{place}: y is {label}, and the Dataset lists {len(classes)} classes.\nMend one of them."
                    )
                row = {"label": str(classes.get(label, label)), "group": group if group is None else str(group)}
                self.labels.add(str(row["label"]))
                self.groups.add(group)
                yield row | {"split": split} | self._input(example[0], place)

    def _input(self, x: Any, place: str) -> dict[str, Any]:
        if isinstance(x, Tensor):
            x = (x.float() if x.is_floating_point() else x).numpy(force=True)
        if not isinstance(x, Image.Image) and (
            (x := np.asarray(x)).dtype.kind not in "fiub" or x.ndim not in (1, 2, 3)
        ):
            raise InputError(f"{place}: x is no image and no vector.\nGive a PIL image, an image tensor or a vector.")
        first = next(iter(self.shapes), None)
        is_vector = isinstance(x, np.ndarray) and x.ndim == 1
        if first and (first != x.shape if is_vector else len(first) == 1):
            raise InputError(
                f"{place}: x is unlike the first example's.\nGive all images, or all vectors of one length."
            )
        if is_vector:
            if not np.isfinite(x).all():
                raise InputError(f"{place}: x is not finite.\nMend that example, or leave it out.")
            self.shapes.add(x.shape)
            return {"features": x}
        image = x if isinstance(x, Image.Image) else _as_image(x, place)
        if not is_deep(image):
            image = as_shown(image, {}).convert("L" if image.mode in ("1", "L", "LA") else "RGB")
        self.shapes.add((3 if image.mode == "RGB" else 1, image.height, image.width))
        image.save(file := io.BytesIO(), "TIFF" if is_deep(image) else "PNG", compress_level=1)
        return {"image": file.getvalue()}


def _as_image(pixels: np.ndarray, place: str) -> Image.Image:
    white = 1 if pixels.dtype.kind in "fb" else 255
    if not (pixels.min() >= -1e-5 and pixels.max() <= white + 1e-5):
        raise InputError(
            f"{place}: the image has values from {pixels.min():.3g} to {pixels.max():.3g}, outside 0 to {white}.\n"
            "It was probably normalised: take Normalize out of its transform. Divide floats up to 255 by 255."
        )
    if pixels.ndim == 3 and pixels.shape[0] in (1, 3):
        pixels = pixels.transpose(1, 2, 0)
    if min(pixels.shape[:2]) == 1 or (pixels.ndim == 3 and pixels.shape[2] not in (1, 3)):
        raise InputError(
            f"{place}: x has the shape {pixels.shape}.\nGive an image 1 or 3 channels, and a vector one axis."
        )
    pixels = np.rint(pixels * (255 / white)).astype(np.uint8)
    return Image.fromarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels)


def _value(given: Any, place: str, name: str) -> Any:
    values = np.ravel(given.tolist() if isinstance(given, Tensor) else given).tolist()
    values = [None if isinstance(value, float) and math.isnan(value) else value for value in values]
    if len(values) != 1 or (name == "y" and values[0] is None):
        raise InputError(f"{place}: {name} is {str(given)[:40]}.\nGive one number or one name.")
    return values[0]


def _class_names(dataset: Any) -> list[str]:
    """As torchvision's Datasets have them. Any wrapper but a Subset may have changed what the labels mean."""
    while isinstance(dataset, Subset):
        dataset = dataset.dataset
    names = None if getattr(dataset, "target_transform", None) else getattr(dataset, "classes", None)
    return list(map(str, names)) if isinstance(names, list | tuple) else []
