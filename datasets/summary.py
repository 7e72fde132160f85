"""What a report knows about prepared data: its fingerprint, its counts, and what to be wary of."""

from math import prod
from typing import Any

import numpy as np

from shortcut_bench.core.data import GROUP_FIT, GROUP_SELECT, NO_GROUP, TEST_PREFIX, TRAIN, DataInfo
from shortcut_bench.core.hashing import digest
from shortcut_bench.core.notes import Note, as_sentences, codes_of
from shortcut_bench.core.parts import sizes_of
from shortcut_bench.core.phrases import some
from shortcut_bench.datasets.split_files import Written
from shortcut_bench.datasets.splits.image_list import ImageList
from shortcut_bench.datasets.splits.split_plan import SplitPlan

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
        preprocessing=recipe | (dict(zip(("channels", "height", "width"), shape, strict=True)) if shape[1:] else {}),
        unavailable=plan.unavailable,
        private=image_list.source.private,
        notes=as_sentences(notes),
        split_notes=plan.split_notes,
        split_digests={name: digest([written.digests[f"{name}.images"], grid[0], scaling]) for name in counts},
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
