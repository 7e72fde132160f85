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
from shortcut_bench.diagnose.discover.rules import Rule, Searched, tells_classes_apart
from shortcut_bench.diagnose.discover.slices import MOST_LOOKS, Slice, find_slices, sides_of_an_attribute
from shortcut_bench.diagnose.discover.views import OWN, PRETRAINED, SHADING, SHALLOW, Seen, Viewer
from shortcut_bench.diagnose.loaded_model import LoadedModel
from shortcut_bench.diagnose.subject import Subject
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
    searched: Searched
    directions: dict[str, tuple[Tensor, Tensor]]
    """For each view, and each half's rule, what its features are reduced by."""
    slices: list[Slice]
    attribute: list[Slice]
    doubt: str
    """Why the attribute may be no shortcut."""
    warnings: list[str]

    def own_values(self, rule: Rule) -> Tensor:
        return rule.values_of(self.searched.views[rule.view], self.searched.labels)

    def values_of(self, rule: Rule, viewer: Viewer, seen: Seen, labels: Tensor) -> Tensor:
        """For images that were not searched."""
        pairs = zip(viewer.points(rule.view, seen), self.directions[rule.view], strict=True)
        return rule.values_of([points @ along for points, along in pairs], labels)


@dataclass(frozen=True)
class Division:
    splits: np.ndarray | None
    searched: np.ndarray
    units: np.ndarray
    """A number for each patient. Those who share an identical image count as one."""
    notes: list[str]


def divided(model: LoadedModel, unseen: bool, contents: np.ndarray | None = None) -> Division:
    """A model seldom fails on its training images, and nothing may be fitted on those that a suite will test on."""
    rows, notes = model.subject.rows, []
    if contents is None:
        chunks = decoded_chunks(rows.inputs, model.preprocessing, "Looking for copies")
        contents = np.concatenate(list(map(content_ids, chunks)))
    contents, labels = numbered(contents), rows.labels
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


def search(viewer: Viewer, division: Division, seen: Seen) -> Search:
    """`seen` is of the images to be searched."""
    subject, rows, units = viewer.model.subject, division.searched, division.units[division.searched]
    labels, logits = torch.from_numpy(subject.rows.labels[rows]), at_threshold(seen.logits, subject)
    halves = torch.from_numpy(divide(labels.numpy(), units, (1, 1), random_for(0, "halves")))
    viewer.train_shallow(seen.small, logits.argmax(1), halves)
    at_hand = {OWN: seen.own is not None, PRETRAINED: bool(seen.encoder_keys), SHALLOW: True}
    at_hand[SHADING] = min(seen.small.shape[2:]) > 1
    directions, along_them = {}, {}
    for view in filter(at_hand.get, at_hand):
        first, second = viewer.points(view, seen)
        along = leading_directions(first, labels)
        directions[view] = along, along if second is first else leading_directions(second, labels)
        along_them[view] = [first @ along, second @ directions[view][1]]
    searched = Searched(labels, logits, torch.from_numpy(units), halves, along_them)
    with stepping("Trying rules", MOST_LOOKS) as advance:
        slices, only_own = find_slices(searched, advance)
    attribute = sides_of_an_attribute(slices)
    doubt = doubt_about(searched, attribute[0].rule) if attribute else ""
    return Search(rows, searched, directions, slices, attribute, doubt, [_ONLY_OWN] if only_own else [])


def doubt_about(searched: Searched, rule: Rule) -> str:
    return _IN_DEGREES if not rule.is_clear else "" if tells_classes_apart(searched, rule) else _NO_OTHER_CUE


def at_threshold(logits: Tensor, subject: Subject) -> Tensor:
    """So that the largest is the model's answer."""
    threshold = subject.scores.threshold
    return logits if threshold is None else logits + torch.tensor([0, log((1 - threshold) / threshold)])


def answers_and_values(viewer: Viewer, result: Search) -> np.ndarray:
    """(2, all the images). The values are all 0 without an attribute."""
    subject, searched = viewer.model.subject, result.searched
    labels, rule = torch.from_numpy(subject.rows.labels), result.attribute[0].rule if result.attribute else None
    answers, values = found = np.zeros((2, len(labels)), np.int64)
    answers[result.rows] = searched.logits.argmax(1).numpy()
    values[result.rows] = result.own_values(rule).numpy() if rule else 0
    others = np.setdiff1d(np.arange(len(labels)), result.rows)
    for part in (others[start : start + _IMAGES_AT_ONCE] for start in range(0, len(others), _IMAGES_AT_ONCE)):
        seen = viewer.see(part, "Labelling the other splits", bool(rule and rule.view == PRETRAINED))
        answers[part] = at_threshold(seen.logits, subject).argmax(1).numpy()
        values[part] = result.values_of(rule, viewer, seen, labels[part]).numpy() if rule else 0
    return found
