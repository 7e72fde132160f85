"""Prepared data with each image replaced by a frozen encoder's features."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np
import torch

from shortcut_bench.core.data import TRAIN, DataInfo, PreparedData
from shortcut_bench.core.errors import InputError
from shortcut_bench.core.hashing import digest
from shortcut_bench.core.indexed_images import IndexedImages, read_rows
from shortcut_bench.nets.features.cache import FeatureCache, image_key
from shortcut_bench.nets.features.encoding import KeyedImages, encode_into
from shortcut_bench.nets.kinds.choosing import kind_of
from shortcut_bench.nets.pixels import batch_size_for
from shortcut_bench.nets.settings import ModelSettings
from shortcut_bench.store.cache.arrays import Writer, cached
from shortcut_bench.store.cache.locks import locked

Progress = Callable[[int, int], None]
"""Told how many images are encoded, and how many there are."""


def features_folder(cache: Path, info: DataInfo, model: ModelSettings, precision: str) -> Path:
    key = FeatureCache(cache, model, info.image_shape, precision).key
    return cache / "data" / f"encoded-{digest([info.fingerprint, key])}"


def as_features(
    data: PreparedData,
    model: ModelSettings,
    cache: Path,
    device: torch.device,
    threads: int,
    progress: Progress,
    precision: str = "fp32",
) -> PreparedData:
    """Only the images that this encoder has never seen in this precision, in any suite, are encoded."""
    shape = data.info.image_shape
    folder = features_folder(cache, data.info, model, precision)
    known = FeatureCache(cache, model, shape, precision)

    def build(writer: Writer) -> None:
        keys = _keys(data)
        wanted = {key for split in keys.values() for key in split}
        with locked(known.lock, "another process that is using the same encoder"):
            missing = wanted.difference(key for found, _ in known.find(wanted) for key in found)
            done = len(wanted) - len(missing)

            def advance(count: int) -> None:
                nonlocal done
                progress(done := done + count, len(wanted))

            if missing:
                if kind_of(model).contents() != model.contents:
                    raise InputError("the encoder was edited after the sweep was planned.\nRun the same command again.")
                advance(0)
                batches = _batches(data, keys, missing, batch_size_for(shape, device))
                encoder = kind_of(model).frozen(shape, len(data.info.class_names))
                encode_into(known, encoder, batches, device, threads, advance)
            row_of: dict[bytes, int] = {}

            def parts() -> Iterator[np.ndarray]:
                for found, features in known.find(wanted):
                    row_of.update({key: len(row_of) + at for at, key in enumerate(found)})
                    yield features

            writer.stream("features", len(wanted), parts())
        for name, split in keys.items():
            writer.save(f"{name}.rows", np.array([row_of[key] for key in split], np.int64))

    cached(folder, build)
    splits = {
        name: replace(examples, images=IndexedImages(folder / "features.npy", np.load(folder / f"{name}.rows.npy")))
        for name, examples in data.splits.items()
    }
    feature_shape = next(iter(splits.values())).images.shape[1:]
    # These enter the keys of stages, so that none is reused on features of the other precision.
    digests = {name: digest([pixels, precision]) for name, pixels in data.info.split_digests.items()}
    info = msgspec.structs.replace(data.info, image_shape=feature_shape, split_digests=digests)
    if data.info.has_texts:
        # Sentence vectors are short and lie close together, so the head standardises them.
        train = np.asarray(splits[TRAIN].images)
        mean, spread = train.mean(0, np.float64), train.std(0, np.float64)
        scaling = {"mean": mean.tolist(), "scale": np.where(spread > 1e-6, spread, 1).tolist()}
        info = msgspec.structs.replace(info, preprocessing=info.preprocessing | scaling)
    return PreparedData(info, splits)


def _keys(data: PreparedData) -> dict[str, list[bytes]]:
    """Splits that point into one file show many of the same images, which are hashed once."""
    by_row: dict[int, bytes] = {}
    keys = {}
    for name, examples in data.splits.items():
        images = examples.images
        if isinstance(images, IndexedImages):
            new = np.setdiff1d(images.rows, list(by_row))
            for rows in np.array_split(new, len(new) // 64 + 1):
                by_row.update(zip(rows.tolist(), map(image_key, read_rows(images.file, rows)), strict=True))
            keys[name] = [by_row[row] for row in images.rows.tolist()]
        else:
            keys[name] = [image_key(image) for image in images]
    return keys


def _batches(data: PreparedData, keys: dict[str, list[bytes]], missing: set[bytes], size: int) -> Iterator[KeyedImages]:
    """A batch holds images of one split, so not even the last bit of a training feature depends on a test image."""
    for name, split in keys.items():
        images = data.splits[name].images
        positions = list({key: at for at, key in enumerate(split) if key in missing}.values())
        missing = missing.difference(split)
        for start in range(0, len(positions), size):
            chosen = positions[start : start + size]
            pixels = (
                read_rows(images.file, images.rows[chosen]) if isinstance(images, IndexedImages) else images[chosen]
            )
            yield [split[at] for at in chosen], pixels
