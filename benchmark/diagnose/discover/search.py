"""Which images may be searched, their slices, and the inferred attribute's value for each."""

from dataclasses import dataclass
from math import log

import numpy as np
import torch
from torch import Tensor

from shortcut_bench.core.console import stepping
from shortcut_bench.core.errors import InputError
from shortcut_bench.datasets.decoding import decoded_chunks
from shortcut_bench.datasets.source import content_ids
from shortcut_bench.datasets.splits.image_list import TESTING, TRAINING, VALIDATING, held_out, joined, leaks, numbered
from shortcut_bench.datasets.splits.sampling import divide, random_for
from shortcut_bench.diagnose.discover.rules import Searched, tells_classes_apart
from shortcut_bench.diagnose.discover.slices import MOST_LOOKS, Slice, find_slices, sides_of_an_attribute
from shortcut_bench.diagnose.discover.views import OWN, PRETRAINED, SHALLOW, Seen, Viewer
from shortcut_bench.diagnose.loaded_model import LoadedModel
from shortcut_bench.methods.shared.attribute import leading_directions

_FEWEST_PATIENTS, _IMAGES_AT_ONCE = 20, 4096
_IN_DEGREES = "the inferred attribute comes in degrees, so it may be the real cue"
_NO_OTHER_CUE = "nothing else tells the classes apart, so the attribute may be the real cue, and some labels wrong"
_ONLY_OWN = (
    "The model's own features set its mistakes clearly apart, but no other view sees a difference in those images. "
    "It may lean on something too fine for them."
)


@dataclass(frozen=True)
class Search:
    rows: np.ndarray
    """The images that were searched."""
    views: list[str]
    slices: list[Slice]
    attribute: list[Slice]
    answers: np.ndarray
    values: np.ndarray
    """Both of all the images. The second is all 0 without an attribute."""
    doubt: str
    """Why the attribute may be no shortcut."""
    warnings: list[str]


@dataclass(frozen=True)
class Division:
    splits: np.ndarray | None
    searched: np.ndarray
    units: np.ndarray
    """A number for each patient. Those who share an identical image count as one."""
    notes: list[str]


def divided(model: LoadedModel, unseen: bool) -> Division:
    """A model seldom fails on its training images, and nothing may be fitted on those that a suite will test on."""
    rows, notes = model.subject.rows, []
    chunks = decoded_chunks(rows.inputs, model.preprocessing, "Looking for copies")
    contents, labels = numbered(np.concatenate(list(map(content_ids, chunks)))), rows.labels
    splits = rows.table["split"].to_numpy() if "split" in rows.table else np.full(len(labels), TRAINING)
    units = joined(rows.patients, contents)

    def are_enough(among: list[int]) -> bool:
        return len(np.unique(units[np.isin(splits, among) & ~leaks(contents, splits)])) >= _FEWEST_PATIENTS

    searched = [TRAINING, VALIDATING] if unseen else [VALIDATING]
    if unseen and "split" not in rows.table:
        splits = held_out(splits, TRAINING, (0.2, 0.4, 0.4), labels, labels, rows.patients, contents, 0)
    elif not are_enough(searched) and TRAINING in splits and TESTING in splits:
        splits = held_out(splits, TESTING, (0, 1, 1), labels, labels, rows.patients, contents, 0)
        notes.append("There were too few validation images to search, so half of the test images became val.")
    elif not are_enough(searched):  # No suite can be made of these splits.
        searched = [VALIDATING, TESTING] if TESTING in splits else [TRAINING, VALIDATING]
    if not are_enough(searched):
        raise InputError(
            f"there are fewer than {_FEWEST_PATIENTS} distinct {'patients' if 'patient' in rows.table else 'images'} "
            "to search.\nGive more. It takes some hundreds of images to find a slice."
        )
    is_searched, is_leak = np.isin(splits, searched), leaks(contents, splits)
    if copies := len(contents) - len(np.unique(contents)):
        left_out = int((is_searched & is_leak).sum())
        notes.append(
            f"Copies, which count as one image: {copies:,}. Of held-out images, and not searched: {left_out:,}."
        )
    return Division(
        splits if unseen or "split" in rows.table else None, np.flatnonzero(is_searched & ~is_leak), units, notes
    )


def search(viewer: Viewer, division: Division) -> Search:
    subject, rows, units = viewer.model.subject, division.searched, division.units[division.searched]
    labels, seen = torch.from_numpy(subject.rows.labels), viewer.see(rows, "Looking at the images")
    warnings = subject.check_order(seen.logits.double().log_softmax(1).numpy(), rows, units)
    threshold = subject.scores.threshold
    offsets = torch.zeros(()) if threshold is None else torch.tensor([0, log((1 - threshold) / threshold)])
    logits = seen.logits + offsets
    halves = torch.from_numpy(divide(labels[rows].numpy(), units, (1, 1), random_for(0, "halves")))
    viewer.train_shallow(seen.small, logits.argmax(1), halves)
    views = [view for view, at_hand in ((OWN, seen.own), (PRETRAINED, viewer.encoder)) if at_hand is not None] + [
        SHALLOW
    ]
    directions, along_them = {}, {}
    for view in views:
        first, second = viewer.points(view, seen)
        along = leading_directions(first, labels[rows])
        directions[view] = along, along if second is first else leading_directions(second, labels[rows])
        along_them[view] = [first @ along, second @ directions[view][1]]

    def reduced(view: str, other: Seen) -> list[Tensor]:
        if other is seen:
            return along_them[view]
        return [points @ along for points, along in zip(viewer.points(view, other), directions[view], strict=True)]

    searched = Searched(labels[rows], logits, torch.from_numpy(units), halves, along_them)
    with stepping("Trying rules", MOST_LOOKS) as advance:
        slices, only_own = find_slices(searched, advance)
    attribute = sides_of_an_attribute(slices)
    rule = attribute[0].rule if attribute else None
    answers, values = np.zeros((2, len(labels)), np.int64)
    others = np.setdiff1d(np.arange(len(labels)), rows)
    for part in [rows, *(others[start : start + _IMAGES_AT_ONCE] for start in range(0, len(others), _IMAGES_AT_ONCE))]:
        encoding = bool(rule and rule.view == PRETRAINED)
        own = seen if part is rows else viewer.see(part, "Labelling the other splits", encoding)
        answers[part] = (own.logits + offsets).argmax(1).numpy()
        values[part] = rule.values_of(reduced(rule.view, own), labels[part]).numpy() if rule else 0
    doubt = ""
    if rule and not (rule.is_clear and tells_classes_apart(searched, rule)):
        doubt = _NO_OTHER_CUE if rule.is_clear else _IN_DEGREES
    return Search(
        rows, views, slices, attribute, answers, values, doubt, [*warnings, _ONLY_OWN] if only_own else warnings
    )
