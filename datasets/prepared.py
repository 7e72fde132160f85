"""Prepared data in the cache: each split's arrays, and what a report knows about them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from shortcut_bench.core.data import GROUP_FIT, GROUP_SELECT, NO_GROUP, TEST_PREFIX, TRAIN, DataInfo, Examples
from shortcut_bench.core.errors import InputError
from shortcut_bench.core.hashing import digest
from shortcut_bench.core.indexed_images import IndexedImages
from shortcut_bench.core.notes import Note, as_sentences, codes_of
from shortcut_bench.core.parts import sizes_of
from shortcut_bench.core.phrases import some
from shortcut_bench.datasets.shortcut import Scene, Shortcut, ShortcutKind, drawn
from shortcut_bench.datasets.splits.image_list import ImageList
from shortcut_bench.datasets.splits.split_plan import Selection, SplitPlan
from shortcut_bench.store.cache.arrays import Digests, Writer, digests_of, read_chunks

_IMAGES_MEASURED = 500
_LISTED = ("labels", "shortcuts", "image_ids", "patient_ids")


@dataclass(frozen=True)
class Written:
    image_shape: tuple[int, ...]
    digests: dict[str, Digests]
    """Of every array of every split as a run reads it, however it is stored."""
    indexed_file: str | None
    """The file that the splits' rows point into, from the cache's `data` folder. None if the splits hold pixels."""
    brightness: list[int]


def write_splits(
    writer: Writer, image_list: ImageList, plan: SplitPlan, kind: ShortcutKind, pixels: Path, data_root: Path
) -> Written:
    shapes: list[tuple[int, int, int]] = []

    def with_shortcut(shortcut: Shortcut, name: str, selection: Selection) -> Iterator[np.ndarray]:
        scene = Scene(
            image_list.class_names,
            image_list.random("draw", name),
            int(image_list.splits[selection.rows[0]]),
            data_root,
        )
        start = 0
        for plain in read_chunks(pixels, selection.rows):
            chunk = drawn(shortcut, plain, selection.values[start : start + len(plain)], scene)
            start += len(chunk)
            shapes.append(chunk.shape[1:])
            if shapes[-1] != shapes[0]:
                raise InputError(
                    f"{type(shortcut).__name__}.draw() returned images of shape {shapes[0]}, then {shapes[-1]}.\n"
                    "Return one shape whatever the values."
                )
            yield chunk

    digests: dict[str, Digests] = {}
    for name, selection in plan.splits.items():
        rows = selection.rows
        if isinstance(kind, Shortcut):
            digests[f"{name}.images"] = writer.stream(f"{name}.images", len(rows), with_shortcut(kind, name, selection))
        else:
            digests[f"{name}.images"] = digests_of(len(rows), read_chunks(pixels, rows))
            writer.save(f"{name}.rows", rows)
        for column, array in (
            ("labels", image_list.labels[rows]),
            ("shortcuts", selection.values.astype(np.int64)),
            ("image_ids", image_list.image_ids[rows]),
            ("patient_ids", image_list.patient_ids[rows]),
            ("weights", np.ones(len(rows)) if selection.weights is None else selection.weights),
        ):
            digests[f"{name}.{column}"] = writer.save(f"{name}.{column}", array)
    brightness = [] if image_list.source.private else _brightness(pixels, plan.splits[TRAIN].rows)
    if isinstance(kind, Shortcut):
        return Written(shapes[0], digests, None, brightness)
    writer.depend_on(pixels.parent)
    return Written(np.load(pixels, mmap_mode="r").shape[1:], digests, f"{pixels.parent.name}/{pixels.name}", brightness)


def _brightness(pixels: Path, rows: np.ndarray) -> list[int]:
    """Before any shortcut is drawn. Features and texts have none."""
    if np.load(pixels, mmap_mode="r").ndim < 4:
        return []
    chunks = read_chunks(pixels, rows[:: -(-len(rows) // _IMAGES_MEASURED)])
    return [round(mean) for chunk in chunks for mean in chunk.mean(axis=(1, 2, 3)).tolist()]


def open_splits(folder: Path, names: Iterable[str], indexed_file: str | None) -> dict[str, Examples]:
    def images(name: str) -> np.ndarray | IndexedImages:
        if indexed_file:
            return IndexedImages(folder.absolute().parent / indexed_file, np.load(folder / f"{name}.rows.npy"))
        # Read-only: the system would refuse a copy-on-write map that is larger than memory.
        return np.load(folder / f"{name}.images.npy", mmap_mode="r")

    columns = [field.name for field in fields(Examples) if field.name != "images"]
    return {
        name: Examples(images(name), **{column: np.load(folder / f"{name}.{column}.npy") for column in columns})
        for name in names
    }


TINY_GROUP = 20
"""With fewer test images than this, a group's accuracy is uncertain by over 20 points either way."""


def summarise(
    image_list: ImageList, plan: SplitPlan, written: Written, listed: int | None, recipe: dict[str, Any]
) -> DataInfo:
    grid = len(image_list.class_names), len(plan.value_names)
    counts = {}
    ungrouped: dict[str, list[int]] = {}
    for name, chosen in plan.splits.items():
        labels, known = image_list.labels[chosen.rows], chosen.values != NO_GROUP
        counts[name] = np.bincount((labels * grid[1] + chosen.values)[known], minlength=prod(grid)).reshape(grid)
        ungrouped |= {} if known.all() else {name: np.bincount(labels[~known], minlength=grid[0]).tolist()}
    used = int(image_list.image_ids.max()) + 1
    shape = written.image_shape
    scaling = [recipe.get("mean"), recipe.get("scale")]
    notes = [*image_list.notes, *plan.notes]
    warnings = [*image_list.warnings, *_group_warnings(counts, image_list.class_names, plan.value_names)]
    return DataInfo(
        fingerprint=digest([written.digests, grid, used, plan.whole_validation, sizes_of(plan.parts)]),
        class_names=image_list.class_names,
        shortcut_names=plan.value_names,
        image_shape=shape,
        distributions=[name.removeprefix(TEST_PREFIX) for name in counts if name.startswith(TEST_PREFIX)],
        counts={name: table.tolist() for name, table in counts.items()},
        ungrouped=ungrouped,
        images_used=used,
        images_listed=max(used, int(listed or 0)),
        preprocessing=recipe | (dict(zip(("channels", "height", "width"), shape, strict=True)) if shape[2:] else {}),
        unavailable=plan.unavailable,
        private=image_list.source.private,
        notes=as_sentences(notes),
        split_notes=plan.split_notes,
        split_digests={name: digest([written.digests[f"{name}.images"], grid[0], scaling]) for name in counts},
        example_digests={name: digest([written.digests[f"{name}.{each}"] for each in _LISTED]) for name in counts},
        brightness=written.brightness,
        whole_validation=plan.whole_validation,
        balanced_validation=plan.balanced_validation,
        parts=plan.parts,
        warnings=as_sentences(warnings),
        codes=codes_of([*notes, *warnings]),
    )


def _group_warnings(counts: dict[str, np.ndarray], classes: list[str], values: list[str]) -> list[Note]:
    def listing(table: np.ndarray, chosen: np.ndarray) -> str:
        cells = sorted(np.argwhere(chosen).tolist(), key=lambda cell: table[cell[0], cell[1]])
        return some([f"{classes[label]} / {values[value]} ({table[label, value]})" for label, value in cells])

    train, halves = counts[TRAIN], np.minimum(counts[GROUP_FIT], counts[GROUP_SELECT])
    test = np.max([table for name, table in counts.items() if name.startswith(TEST_PREFIX)], axis=0)
    found = (
        ("tiny_training_groups", train, (train > 0) & (train < TINY_GROUP)),
        ("tiny_validation_groups", halves, (test > 0) & (halves < 5)),
        ("tiny_test_groups", test, (train + test > 0) & (test < TINY_GROUP)),
    )
    return [Note(code, {"groups": listing(table, chosen)}) for code, table, chosen in found if chosen.any()]
