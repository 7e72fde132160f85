"""Torch Datasets that a script hands us, written out as a table, since workers and jobs can read only files."""

import hashlib
import io
import tempfile
from bisect import bisect_right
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
from torch.utils.data import ConcatDataset, Dataset, IterableDataset, Subset

from shortcut_bench.core.console import counting
from shortcut_bench.core.errors import InputError, unknown_name
from shortcut_bench.core.folders import absolute
from shortcut_bench.datasets.limits import MAX_FEATURES, check_limit
from shortcut_bench.datasets.own_data.split_names import SPLIT_NAMES
from shortcut_bench.datasets.reading.images import as_shown
from shortcut_bench.datasets.reading.scans import is_deep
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
        keys = {"source": "given", **write_examples(data, made)}
        if extended and "size" in load_suite(extended, "quick")[0].data:
            keys.pop("size", None)
        (made / f"{suite['name']}.toml").write_text(tomli_w.dumps(suite | {"data": keys}), "utf-8")
        contents = hashlib.sha256()
        for path in sorted(made.iterdir()):
            with path.open("rb") as file:
                contents.update(hashlib.file_digest(file, "sha256").digest())
        folder = cache / "data" / f"given-{contents.hexdigest()[:16]}"
        with suppress(OSError):  # It is there already.
            made.rename(folder)
    return folder / f"{suite['name']}.toml"


def write_examples(data: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """Return the keys of `[data]` that read them back."""
    if not isinstance(data, Mapping) or not data:
        raise InputError('data names no split.\nWrite data={"train": ..., "val": ..., "test": ...}, or some of those.')
    for name, dataset in data.items():
        if name not in SPLIT_NAMES:
            raise unknown_name("split", str(name), ("train", "val", "test"), "data")
        is_indexed = hasattr(dataset, "__len__") and hasattr(dataset, "__getitem__")
        if isinstance(dataset, IterableDataset) or not (is_indexed and len(dataset)):
            raise InputError(f"data[{name!r}] has no examples to index.\nGive a Dataset or a list, not a DataLoader.")
    return _Copy(dict(sorted(data.items(), key=lambda item: SPLIT_NAMES[item[0]]))).write(folder)


@dataclass
class _Copy:
    data: Mapping[str, Any]
    shapes: set[tuple[int, ...]] = field(default_factory=set)
    """Of the first split alone, so that the test set decides nothing: (features,) or (channels, height, width)."""
    precision: Any = None
    """Of the first vector."""
    labels: dict[str, set[Any]] = field(default_factory=dict)
    """By split: each a name, or a number that its own Dataset does not name."""
    names: set[str] = field(default_factory=set)
    groups: set[Any] = field(default_factory=set)

    def write(self, folder: Path) -> dict[str, Any]:
        total, rows = sum(map(len, self.data.values())), self._rows()
        with pq.ParquetWriter(folder / "examples.parquet", _COLUMNS) as table, counting("Reading the data") as progress:

            def features() -> Iterator[np.ndarray]:
                for start in range(0, total, _AT_ONCE):
                    batch = list(islice(rows, _AT_ONCE))
                    vectors = [row.pop("features") for row in batch if "features" in row]
                    table.write_table(pa.Table.from_pylist(batch, _COLUMNS))
                    progress(start + len(batch), total)
                    yield np.array(vectors, self.precision)

            Writer(folder).stream("features", total, features())
        self._check_labels()
        keys: dict[str, Any] = {"file": "examples.parquet", "split_column": "split"}
        if self.groups != {None}:
            keys |= {"group_column": "group"} | ({"allow_blank_groups": True} if None in self.groups else {})
        named = [name for dataset in self.data.values() for own in _class_lists(dataset) for name in own]
        if self.names <= {*named}:
            keys["classes"] = [name for name in dict.fromkeys(named) if name in self.names]
        if len(next(iter(self.shapes))) == 1:
            return keys | {"features": "features.npy"}
        (folder / "features.npy").unlink()
        keys["image_column"] = "image"
        keys["channels"] = max(shape[0] for shape in self.shapes)
        sides, *others = {shape[1:] for shape in self.shapes}
        keys |= {"size": min(max(*sides, 8), 1024)} if not others else {}
        return keys | ({"crop": "pad"} if sides[0] != sides[1] and not others else {})

    def _check_labels(self) -> None:
        """A Dataset that lacks a class numbers the others anew, and a wrapper hides which names its numbers have."""
        (first, trained), *others = self.labels.items()
        unlabelled = {each for each in trained.union(*self.labels.values()) if isinstance(each, int) and each < 0}
        if unlabelled in ({-1}, {-100}) and 0 in trained:
            raise InputError(
                f"some examples have the label {min(unlabelled)}, which in torch means that they have none.\n"
                "Leave them out with a Subset. If it is a class, give the labels as names."
            )
        for split, labels in others:
            lists = [_class_lists(self.data[name]) for name in (first, split)]
            is_cut_short = len(labels) < len(trained) and labels == {*range(len(labels))}
            differ = len({*map(tuple, lists[0] + lists[1])}) > 1 or (is_cut_short and any(lists) and not all(lists))
            if differ and not all(isinstance(label, str) for label in labels | trained):
                raise InputError(
                    f"data[{split!r}] may number its classes otherwise than data[{first!r}], as an ImageFolder does "
                    "that lacks one.\nGive each wrapper a `classes` list, or have it give the labels as names."
                )

    def _rows(self) -> Iterator[dict[str, Any]]:
        first = next(iter(self.data))
        usual = _class_names(self.data[first], 0)
        for split, dataset in self.data.items():
            borrowed = usual if all(own == usual for own in _class_lists(dataset)) else []
            for index in range(len(dataset)):
                place = f"data[{split!r}][{index}]"
                if not isinstance(example := dataset[index], tuple | list) or len(example) not in (2, 3):
                    raise InputError(f"{place} is not (x, y) or (x, y, group).\nWrap the Dataset so that it gives one.")
                label = _value(example[1], place, "y")
                group = _value(example[2], place, "group") if len(example) == 3 else None
                own = _class_names(dataset, index) if usual else []
                name = label
                if (classes := own or borrowed) and not isinstance(label, str):
                    if label not in range(len(classes)):
                        cause = f"{place}: y is {label}, and the Dataset lists {len(classes)} classes"
                        raise InputError(f"{cause}.\nFix one of them.")
                    name = classes[int(label)]
                self.labels.setdefault(split, set()).add(name if own else label)
                self.names.add(str(name))
                self.groups.add(group)
                row = {"label": str(name), "group": group if group is None else str(group), "split": split}
                yield row | self._input(example[0], place, split == first)

    def _input(self, x: Any, place: str, decides_shape: bool) -> dict[str, Any]:
        if isinstance(x, Tensor):
            x = (x.float() if x.is_floating_point() and x.itemsize < 4 else x).numpy(force=True)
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
                raise InputError(f"{place}: x is not finite.\nFix that example, or leave it out.")
            check_limit(place, len(x), "features", MAX_FEATURES, "Use fewer.")
            self.shapes.add(x.shape)
            self.precision = self.precision or np.result_type(np.float32, x.dtype).type
            return {"features": x}
        image = x if isinstance(x, Image.Image) else _as_image(x, place)
        if not is_deep(image):
            image = as_shown(image, {}).convert("L" if image.mode in ("1", "L", "LA") else "RGB")
        if decides_shape:
            self.shapes.add((3 if image.mode == "RGB" else 1, image.height, image.width))
        # Parquet compresses these raw formats several times as fast as PNG would.
        image.save(file := io.BytesIO(), "TIFF" if is_deep(image) else "PPM")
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
    cells = np.ravel(given.numpy(force=True) if isinstance(given, Tensor) else given)
    # By way of text, or 0.1 in float32 would become 0.10000000149.
    values = [float(str(each)) for each in cells] if cells.dtype.kind == "f" else cells.tolist()
    values = [(None if np.isnan(v) else int(v) if v.is_integer() else v) if isinstance(v, float) else v for v in values]
    if len(values) != 1 or (name == "y" and values[0] is None):
        raise InputError(f"{place}: {name} is {str(given)[:40]}.\nGive one number or one name.")
    return values[0]


def _class_names(dataset: Any, index: int) -> list[str]:
    """Of one example, as torchvision has them. Any wrapper but these two may have changed what the labels mean."""
    if isinstance(dataset, Subset):
        return _class_names(dataset.dataset, int(dataset.indices[index]))
    if isinstance(dataset, ConcatDataset):
        part = bisect_right(dataset.cumulative_sizes, index)
        return _class_names(dataset.datasets[part], index - [0, *dataset.cumulative_sizes][part])
    names = None if getattr(dataset, "target_transform", None) else getattr(dataset, "classes", None)
    return list(map(str, names)) if isinstance(names, list | tuple) else []


def _class_lists(dataset: Any, depth: int = 8) -> list[list[str]]:
    """Of the Dataset, or else of all those that it wraps."""
    if isinstance(names := getattr(dataset, "classes", None), list | tuple):
        return [list(map(str, names))]
    inner = dataset.datasets if isinstance(dataset, ConcatDataset) else getattr(dataset, "__dict__", {}).values()
    return [own for each in inner if depth and isinstance(each, Dataset) for own in _class_lists(each, depth - 1)]
