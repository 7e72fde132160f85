"""Whether a user's sweep and the published runs had the same examples, labels, shortcut, network and budget."""

from collections.abc import Iterator, Mapping
from typing import Any

from shortcut_bench.core.data import TEST_PREFIX
from shortcut_bench.core.errors import InputError
from shortcut_bench.core.folders import without_folder
from shortcut_bench.core.hashing import array_digest, digest
from shortcut_bench.core.notes import Note
from shortcut_bench.core.overrides import flattened
from shortcut_bench.leaderboard.stored import Published
from shortcut_bench.reporting.results.findings import Findings
from shortcut_bench.reporting.tables.captions import value_text
from shortcut_bench.store.plan import Row
from shortcut_bench.store.record import Predictions

_SAMPLED = ("celeba", "chest_xray")
_RESIZED = (*_SAMPLED, "waterbirds", "bar")
_NO_PART_OF_THE_TASK = ("data.private", "data.published_sample")
_BUDGET = ("steps", "epochs", "batch_size")


def labelled_splits(found: Findings) -> dict[str, Predictions]:
    """The test splits of any finished run of the user's, for their labels. Empty if there is none."""
    runs = (
        run for result in found.own_rows for trial in result.trials for run in found.reader.runs(trial, result.rule)
    )
    return {split: seen for split, seen in next(runs, {}).items() if split.startswith(TEST_PREFIX)}


def examples_digest(splits: Mapping[str, Predictions]) -> str:
    columns = {
        split: [seen.image_ids, seen.patient_ids, seen.labels, seen.shortcuts, seen.weights.round(6)]
        for split, seen in splits.items()
    }
    return digest({split: list(map(array_digest, arrays)) for split, arrays in columns.items()})


def check_same_task(found: Findings, published: Published) -> None:
    plan = published.suite.plan
    refusal = f"sweep {found.plan.sweep_id} of {plan.suite} is not the published task"
    for key, ours, theirs in _differences(found, published):
        again = f"with --preset {plan.preset}" if found.plan.preset != plan.preset else "without changing that"
        raise InputError(
            f"{refusal}: {key} is {_shown(ours)}, and the published rows have {_shown(theirs)}.\nRun it again {again}."
        )
    splits, info = labelled_splits(found), published.suite.info
    if found.info and (
        found.info.counts != info.counts or (splits and examples_digest(splits) != published.suite.examples)
    ):
        cure = "Check that your copy of the data is whole, and its lists unchanged."
        if found.variant.data.get("source") in _SAMPLED and not found.variant.data.get("published_sample"):
            cure = "They read a sample of the data. Run it again with --set data.published_sample=true."
        if found.info.images_used == info.images_used:
            cure += "\nIf they still differ, this release splits the data differently: train the baselines yourself."
        raise InputError(
            f"{refusal}: its examples or their labels differ. It has {found.info.images_used:,} images, and the "
            f"published rows have {info.images_used:,}.\n{cure}"
        )


def note_on_pixels(found: Findings, published: Published) -> list[Note]:
    if found.info is None or found.info.fingerprint == published.suite.info.fingerprint:
        return []
    return [Note("resized" if found.variant.data.get("source") in _RESIZED else "other_pixels")]


def _differences(found: Findings, published: Published) -> Iterator[tuple[str, Any, Any]]:
    ours, theirs = (
        flattened({"data": variant.data, "shortcut": variant.shortcut})
        for variant in (found.variant, published.suite.plan.variants[0])
    )
    keys = [key for key in ours if key in theirs and key not in _NO_PART_OF_THE_TASK]
    yield from ((key, ours.get(key), theirs.get(key)) for key in keys if ours.get(key) != theirs.get(key))
    rows = [each.row for each in published.rows]
    for result in found.rows:
        # A few methods have a batch size of their own, which their published row shows.
        allowed = [row for name in ("naive_class", result.row.method) for row in rows if row.method == name] or rows
        terms = [each for row in allowed for each in _terms(row)]
        for own in _terms(result.row):
            unequal = [[key for key in each if own.get(key, each[key]) != each[key]] for each in terms]
            if all(unequal):
                yield f"{(key := unequal[0][0])} of the row {result.row.name}", own[key], terms[0][key]


def _terms(row: Row) -> Iterator[dict[str, Any]]:
    """The network and the budget of each candidate. Pretrained weights count by their contents, wherever they lie."""
    for candidate in row.candidates:
        model, training = dict(candidate.config["model"]), candidate.config["training"]
        if model.get("contents"):
            model = {"weights": f"those with the digest {model['contents']}"} | {
                key: value for key, value in model.items() if key not in ("encoder", "weights", "contents")
            }
        yield flattened({"model": model, "training": {key: training[key] for key in _BUDGET if key in training}})


def _shown(value: Any) -> str:
    return "none" if value in (None, "") else without_folder(value_text(value))
