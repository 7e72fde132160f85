"""A source's examples, numbered and divided into training, validation and test, with no example in two of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from shortcut_bench.core.console import say
from shortcut_bench.core.data import NO_GROUP
from shortcut_bench.core.errors import InputError
from shortcut_bench.core.notes import Note, Sentence
from shortcut_bench.core.phrases import listed, some
from shortcut_bench.datasets.source import LabelledImages, Source
from shortcut_bench.datasets.splits.sampling import deal, divide, random_for

TRAINING, VALIDATING, TESTING = range(3)
LEFT_OUT = -1
SPLIT_WORDS = ("training", "validation", "test")


@dataclass(frozen=True)
class ImageList:
    """Every array has one entry for each of the source's images."""

    source: Source
    labels: np.ndarray
    groups: np.ndarray
    """Zero for an image without one."""
    is_ungrouped: np.ndarray
    """True where the source has groups, and none for this image."""
    splits: np.ndarray
    image_ids: np.ndarray
    patient_ids: np.ndarray
    """Patients who share an identical image count as one."""
    class_names: list[str]
    group_names: list[str]
    validation_is_from_training: bool
    notes: list[Sentence]
    warnings: list[Sentence]

    def rows(self, split: int) -> np.ndarray:
        return np.flatnonzero(self.splits == split)

    def random(self, *purpose: str) -> np.random.RandomState:
        return random_for(self.source.seed, *purpose)

    def cells(self, rows: np.ndarray) -> np.ndarray:
        """One number for each pairing of class and group."""
        return self.labels[rows] * max(len(self.group_names), 1) + self.groups[rows]

    def counts(self, rows: np.ndarray) -> np.ndarray:
        """counts[class, group]."""
        shape = len(self.class_names), max(len(self.group_names), 1)
        return np.bincount(self.cells(rows), minlength=shape[0] * shape[1]).reshape(shape)

    def halves(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each half has every group, or in tiny data every class, or at least some image."""
        for strata in (self.cells(rows), self.labels[rows], np.zeros_like(rows)):
            second = divide(strata, self.patient_ids[rows], (1, 1), self.random("halves")) == 1
            if set(self.labels[rows[second]]) == set(self.labels[rows]):
                break
        return rows[~second], rows[second]


def make_image_list(source: Source, found: LabelledImages, contents: np.ndarray | None = None) -> ImageList:
    """`contents` is equal for copies of one example. Without it, as before decoding, all are taken to differ."""
    count, classes = len(found.images), [str(name) for name in found.class_names]
    labels = np.asarray(found.labels, np.int64)
    groups = np.zeros(count, np.int64) if found.groups is None else np.asarray(found.groups, np.int64)
    groups, is_ungrouped = groups.clip(0), groups == NO_GROUP
    image_ids = np.arange(count) if found.originals is None else numbered(found.originals)
    patients = image_ids if found.patients is None else numbered(found.patients)
    given = np.zeros(count, np.int64) if found.splits is None else np.array(found.splits, np.int64)
    contents = np.arange(count) if contents is None else numbered(contents)
    notes = [*found.notes]
    warnings = [*found.warnings, *_conflicts(found, contents, labels)]
    _refuse_shared_patients(found, patients, given)

    if source.drop_copies and (copies := count - contents.max() - 1):
        patients = joined(patients, contents)
        given[np.setdiff1d(np.arange(count), np.unique(contents, return_index=True)[1])] = LEFT_OUT
        notes.append(f"Copies of another image were dropped: {copies:,}.")
    missing = [split for split in (VALIDATING, TESTING) if split not in given]
    origin = TESTING if missing == [VALIDATING] and source.validation_from == "test" else TRAINING
    splits = given
    if missing:
        strata = labels * max(len(found.group_names), 1) + groups
        strata = np.where(is_ungrouped, strata.max() + 1 + labels, strata)
        shares = _shares(source, missing, origin)
        splits = held_out(given, origin, shares, labels, strata, patients, contents, source.seed)
    if missing and found.splits is not None:
        words = listed([SPLIT_WORDS[split] for split in missing])
        notes.append(f"The {words} examples are held out from the source's {SPLIT_WORDS[origin]} split.")
    is_leak = leaks(contents, splits)
    _check_classes(labels, splits, is_leak, classes, warnings)
    if is_leak.any():
        training, validation = np.bincount(splits[is_leak], minlength=2).tolist()
        notes.append(Note("copies_left_out", {"training": training, "validation": validation}))
    splits = np.where(is_leak, LEFT_OUT, splits)
    if repeats := int((splits >= 0).sum() - len(np.unique(contents[splits >= 0]))):
        notes.append(f"Copies within one split, which the intervals count as one example: {repeats:,}.")

    if source.label_noise:
        labels = _with_noise(labels, splits, image_ids, len(classes), source)
        notes.append(f"{100 * source.label_noise:g}% of the labels are changed at random, in every split.")
    if source.balance_classes:
        notes.append("The classes are cut to one size for training and validation, and weigh equally in tests.")
    return ImageList(
        source=source,
        labels=labels,
        groups=groups,
        is_ungrouped=is_ungrouped,
        splits=splits,
        image_ids=image_ids,
        patient_ids=joined(patients, contents, splits != LEFT_OUT),
        class_names=classes,
        group_names=[] if found.groups is None else [str(name) for name in found.group_names],
        validation_is_from_training=VALIDATING in missing and origin == TRAINING,
        notes=notes,
        warnings=warnings,
    )


def numbered(values: Sequence[Any] | np.ndarray) -> np.ndarray:
    """Number values in the order in which they first appear, which keeps nothing of their spelling."""
    numbers: dict[Any, int] = {}
    items = values.tolist() if isinstance(values, np.ndarray) else values
    return np.array([numbers.setdefault(item, len(numbers)) for item in items], np.int64)


def leaks(contents: np.ndarray, splits: np.ndarray) -> np.ndarray:
    """The training examples that have a copy in validation or test, and the validation ones that have one in test."""
    last = np.zeros(contents.max() + 1, np.int64)
    np.maximum.at(last, contents, splits)
    return (splits != LEFT_OUT) & (splits < last[contents])


def joined(patients: np.ndarray, contents: np.ndarray, among: np.ndarray | None = None) -> np.ndarray:
    """Patients who have copies of one example, `among` these, become one."""
    rows = np.arange(len(patients)) if among is None else np.flatnonzero(among)
    if len(np.unique(contents[rows])) == len(rows):
        return patients
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    nodes = 2 * len(patients)
    links = coo_array((np.ones(len(rows)), (patients[rows], len(patients) + contents[rows])), shape=(nodes, nodes))
    return numbered(connected_components(links, directed=False)[1][patients])


def held_out(
    splits: np.ndarray,
    origin: int,
    shares: Sequence[float],
    labels: np.ndarray,
    strata: np.ndarray,
    patients: np.ndarray,
    contents: np.ndarray,
    seed: int,
) -> np.ndarray:
    """The split `origin`, shared out among all three. Copies stay together, unless a class would then miss a split."""
    among = (splits == origin) & ~leaks(contents, splits)
    splits = splits.copy()
    for units in (joined(patients, contents, among), patients):
        parts = divide(strata[among], units[among], shares, random_for(seed, "splits"))
        if all(set(labels[among][parts == part]) == set(labels[among]) for part in np.flatnonzero(shares)):
            break
    splits[among] = parts
    return splits


def _shares(source: Source, missing: list[int], origin: int) -> tuple[float, float, float]:
    if origin == TESTING:
        return 0, source.validation_share, source.test_share
    validation = source.validation_share if VALIDATING in missing else 0
    test = source.test_share if TESTING in missing else 0
    if validation + test >= 1:
        raise InputError("data.validation_share and data.test_share leave nothing to train on.\nLower them.")
    return 1 - validation - test, validation, test


def _refuse_shared_patients(found: LabelledImages, patients: np.ndarray, splits: np.ndarray) -> None:
    if (is_shared := leaks(patients, splits)).any():
        first = int(is_shared.argmax())
        where = listed([SPLIT_WORDS[split] for split in np.unique(splits[patients == patients[first]])])
        name = next(column[first] for column in (found.patients, found.originals) if column is not None)
        raise InputError(
            f"some images share a patient with an image in another split: {str(name)!r} is in {where}.\n"
            "Put each patient in one split, or give no splits and have them made."
        )


def _conflicts(found: LabelledImages, contents: np.ndarray, labels: np.ndarray) -> list[Note]:
    """The files' names go to the terminal alone, since a warning is saved with the results."""
    rows = np.flatnonzero(np.isin(contents, contents[leaks(contents, labels)]))
    if len(rows) and isinstance(found.images, Sequence) and isinstance(found.images[0], str):
        files = [found.images[row] for row in rows[np.argsort(contents[rows], kind="stable")]]
        say(f"These files have a copy in another class: {some(files, 4)}.")
    return [Note("conflicting_copies", {"count": len(rows)})] if len(rows) else []


def _with_noise(
    labels: np.ndarray, splits: np.ndarray, image_ids: np.ndarray, classes: int, source: Source
) -> np.ndarray:
    """Each split has a random stream of its own, so that the test set plays no part in the others' labels."""
    rates = np.full((classes, classes), source.label_noise / (classes - 1))
    rates[:, 0] = 1 - source.label_noise
    noisy = labels.copy()
    for split, word in enumerate(SPLIT_WORDS):
        rows = np.flatnonzero(splits == split)
        _, first, original = np.unique(image_ids[rows], return_index=True, return_inverse=True)
        noisy[rows] += deal(labels[rows[first]], rates, random_for(source.seed, "label noise", word))[original]
    return noisy % classes


def _check_classes(
    labels: np.ndarray, splits: np.ndarray, is_leak: np.ndarray, classes: list[str], warnings: list[Sentence]
) -> None:
    if (splits == TESTING).all():
        raise InputError(
            "every image is in the test split, so the training split has no image.\n"
            "Mark some as train. To score a trained model on test images alone, use the command `audit`."
        )
    for split, word in enumerate(SPLIT_WORDS):
        absent = np.setdiff1d(np.arange(len(classes)), labels[(splits == split) & ~is_leak])
        names = some([repr(classes[label]) for label in absent])
        if len(classes) - len(absent) >= (len(classes), 1, 2)[split]:
            warnings += [f"The {word} split has no image of {names}."] if names else []
        elif is_leak[np.isin(labels, absent)].any():
            raise InputError(
                f"once the copies of held-out examples are left out, the {word} split has no example of {names}.\n"
                "Give each split examples of its own. If equal rows of features are different examples, set "
                "data.allow_equal_rows = true."
            )
        elif names == "'-1'" and "0" in classes:
            raise InputError(
                f"the {word} split has no image of '-1', which is how Hugging Face marks a label that is withheld.\n"
                "Leave out the file that has those rows, or drop them with data.drop_rows."
            )
        else:
            raise InputError(
                f"the {word} split has no image of {names}.\n"
                "Every class needs training images, and at least two need test images. Where the splits are made for "
                "you, a class needs three images (or patients) to reach all of them."
            )
