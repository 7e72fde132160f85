"""From the photos to their slices, and the inferred attribute's value for each."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from shortcut_bench.core.console import stepping
from shortcut_bench.core.errors import InputError
from shortcut_bench.datasets.splits.sampling import divide, random_for
from shortcut_bench.diagnose.discover.mending import SPLIT_WORDS, sides_of_an_attribute
from shortcut_bench.diagnose.discover.photos import Photos
from shortcut_bench.diagnose.discover.rules import Searched, tells_classes_apart
from shortcut_bench.diagnose.discover.slices import MOST_LOOKS, Slice, find_slices
from shortcut_bench.diagnose.discover.views import OWN, PRETRAINED, SHALLOW, Seen, Viewer
from shortcut_bench.methods.shared.attribute import leading_directions

_FEWEST_PATIENTS, _IMAGES_AT_ONCE = 20, 4096
_IN_DEGREES = "The inferred attribute comes in degrees. It may be the real cue, which mending would harm."
_NO_OTHER_CUE = (
    "Apart from the inferred attribute, no view tells the classes apart. It may be the real cue, and the slices' "
    "labels wrong. Mending would then harm the model."
)
_ONLY_OWN = (
    "The model's own features set its mistakes clearly apart, but no other view sees a difference in those images. "
    "It may lean on something too fine for them."
)


@dataclass(frozen=True)
class Search:
    rows: np.ndarray
    """The photos that were searched."""
    views: list[str]
    slices: list[Slice]
    attribute: list[Slice]
    answers: np.ndarray
    values: np.ndarray
    """Both of all the photos. The second is all 0 without an attribute."""
    doubts: list[str]
    """Why the attribute may be no shortcut, or why something may have been missed."""


def rows_to_search(photos: Photos, unseen: bool) -> tuple[np.ndarray, str]:
    """A model seldom fails on its training images, and test images are best kept for testing."""
    splits = np.zeros_like(photos.labels) if photos.splits is None else photos.splits
    choices = [[0, 1]] * unseen + [[1], [2], [0]]
    every = (np.flatnonzero(np.isin(splits, own)) for own in choices)
    if (rows := next((own for own in every if len(np.unique(photos.units[own])) >= _FEWEST_PATIENTS), None)) is None:
        what = "images" if photos.patients is None else "patients"
        raise InputError(
            f"there are fewer than {_FEWEST_PATIENTS} {what} to search.\n"
            "Give more. It takes some hundreds of images to find a slice."
        )
    name = " and ".join(SPLIT_WORDS[np.unique(splits[rows])])
    return rows, "" if photos.splits is None else name


def search(viewer: Viewer, rows: np.ndarray, offsets: Tensor) -> Search:
    """`offsets` are added to the logits, for a threshold."""
    photos, seen = viewer.photos, viewer.see(rows, "Looking at the images")
    labels, logits = torch.from_numpy(photos.labels), seen.logits + offsets
    halves = torch.from_numpy(divide(photos.labels[rows], photos.units[rows], (1, 1), random_for(0, "halves")))
    viewer.train_shallow(seen.small, logits.argmax(1), halves)
    views = [*[OWN] * (seen.own is not None), *[PRETRAINED] * bool(viewer.encoder), SHALLOW]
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

    searched = Searched(labels[rows], logits, torch.from_numpy(photos.units[rows]), halves, along_them)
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
    doubts = [_ONLY_OWN] * only_own
    if rule and not (rule.is_clear and tells_classes_apart(searched, rule)):
        doubts.append(_NO_OTHER_CUE if rule.is_clear else _IN_DEGREES)
    return Search(rows, views, slices, attribute, answers, values, doubts)
