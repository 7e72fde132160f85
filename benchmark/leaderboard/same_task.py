"""Whether a user's sweep had the published runs' task: the same suite, examples, labels and shortcut."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from shortcut_bench.core.data import TEST_PREFIX, TRAIN, DataInfo
from shortcut_bench.core.errors import InputError
from shortcut_bench.core.folders import without_folder
from shortcut_bench.core.hashing import digest
from shortcut_bench.core.notes import Note
from shortcut_bench.core.overrides import flattened
from shortcut_bench.leaderboard.stored import Published
from shortcut_bench.reporting.results.findings import Findings, RowResult
from shortcut_bench.reporting.results.scoring import Splits
from shortcut_bench.reporting.tables.captions import value_text
from shortcut_bench.selection.rules import Trial
from shortcut_bench.store.plan import Variant
from shortcut_bench.store.record import Predictions

_NO_PART_OF_THE_TASK = ("data.private", "data.published_sample", "shortcut.validation")
_RESIZING_MOVES = 4
"""The most levels, of 255, by which another decoder or size is taken to move an image's mean."""


def tested_runs(found: Findings, result: RowResult, trial: Trial | None) -> list[Splits]:
    """The test splits of each of a candidate's reported runs."""
    runs = found.reader.runs(trial, result.rule) if trial else []
    return [{split: seen for split, seen in run.items() if split.startswith(TEST_PREFIX)} for run in runs]


def labelled_splits(found: Findings) -> Splits:
    """The test splits of any finished run of the user's, for their labels. Empty if there is none."""
    return next((run for result in found.own_rows for run in tested_runs(found, result, result.chosen)), {})


def examples_digest(splits: Mapping[str, Predictions]) -> str:
    return digest({split: seen.examples_digest() for split, seen in splits.items()})


def check_same_task(found: Findings, published: Published) -> None:
    if difference := next(_differences(found, published), None):
        raise InputError(f"sweep {found.plan.sweep_id} of {found.plan.suite} is not the published task: {difference}")


def note_on_pixels(found: Findings, published: Published) -> list[Note]:
    info, theirs = found.info, published.suite.info
    return [Note("resized")] if info and info.split_digests.get(TRAIN) != theirs.split_digests.get(TRAIN) else []


def shown(value: Any) -> str:
    return "none" if value in (None, "") else without_folder(value_text(value))


def _differences(found: Findings, published: Published) -> Iterator[str]:
    """Each with its cure."""
    plan, again = published.suite.plan, "Run it again with --protocol board"
    if (version := found.plan.suite_version) != plan.suite_version:
        yield f"it has version {version} of the suite, and the published rows have {plan.suite_version}.\n{again}."
    ours, theirs = _settings(found.variant), _settings(plan.variants[0])
    for key in ours:
        if key in theirs and key not in _NO_PART_OF_THE_TASK and ours[key] != theirs[key]:
            has = f"{key} is {shown(ours[key])}, and the published rows have {shown(theirs[key])}"
            yield f"{has}.\n{again}, without changing that or the preset."
    if found.info is None:
        return
    cure = f"Check that your copy of the data is whole and unchanged. {again}."
    if other := _other_examples(found.info, published.suite.info):
        sizes = f"It has {found.info.images_used:,} examples, and they have {published.suite.info.images_used:,}"
        yield f"{other} differ from those of the published rows. {sizes}.\n{cure}"
    for result in found.rows:
        runs = (run for trial in result.trials for run in tested_runs(found, result, trial))
        if any(examples_digest(run) != published.suite.examples for run in runs):
            yield f"a run of {result.row.name} was tested on other examples or labels.\n{cure}"


def _settings(variant: Variant) -> dict[str, Any]:
    """Without paths, since files count by their contents, wherever they lie."""
    data = {key: value for key, value in variant.data.items() if key not in variant.path_keys}
    return flattened({"data": data, "shortcut": variant.shortcut})


def _other_examples(ours: DataInfo, theirs: DataInfo) -> str:
    for split, examples in theirs.example_digests.items():
        if (split == TRAIN or split.startswith(TEST_PREFIX)) and ours.example_digests.get(split) != examples:
            return f"the examples or the labels of {split}"
    if ours.split_digests.get(TRAIN) == theirs.split_digests.get(TRAIN):
        return ""
    if theirs.brightness and len(ours.brightness) == len(theirs.brightness):
        return "" if np.allclose(ours.brightness, theirs.brightness, 0, _RESIZING_MOVES) else "its training images"
    return "its training examples"
