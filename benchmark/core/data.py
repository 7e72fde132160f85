"""Prepared data: what `datasets` makes and a run consumes. Methods never see these types; they get a `Task`."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from shortcut_bench.core.indexed_images import IndexedImages
from shortcut_bench.core.notes import Note, as_notes
from shortcut_bench.core.parts import Part
from shortcut_bench.core.texts import are_texts

TRAIN = "train"
SHORTCUT_FREE_TRAIN = "shortcut_free_train"
"""The training images with the shortcut removed, or independent of the label. Only oracles get it."""
VALIDATION = "validation"
"""Distributed like the training data."""
GROUP_FIT = "group_fit"
"""Half of the validation set that has every group: for methods that declare validation groups."""
GROUP_SELECT = "group_select"
"""The other half: for the `worst_group` rule."""
TEST_PREFIX = "test_"
"""A test split is called this plus its distribution: `test_train`, `test_neutral`, `test_anti`, `test_test`."""
NO_GROUP = -1
"""The shortcut value of an example whose group nobody has labelled."""


@dataclass(frozen=True)
class Examples:
    """One split. Every array has one row an example."""

    images: np.ndarray | IndexedImages
    """uint8, (n, channels, height, width): a memory map where a shortcut is drawn on them, and otherwise indices.

    After a frozen encoder: float32, (n, features). Texts are as `core.texts` packs them.
    """
    labels: np.ndarray
    """int64 indices into `DataInfo.class_names`."""
    shortcuts: np.ndarray
    """int64 indices into `DataInfo.shortcut_names`. A group is a (label, shortcut) pair."""
    image_ids: np.ndarray
    """int64: the source image, the same number in every distribution that shows it."""
    patient_ids: np.ndarray
    """int64: the patient, or whatever ties images together; the image's number where nothing does."""
    weights: np.ndarray
    """float64, mean 1: how much each example counts in a test or validation split. Usually all ones."""


class DataInfo(Struct, frozen=True, kw_only=True):
    """What a report knows about the data. It holds no paths, file names or patient ids."""

    fingerprint: str
    """A digest of the pixels, labels, groups, weights and splits."""
    class_names: list[str]
    shortcut_names: list[str]
    image_shape: tuple[int, ...]
    """Channels, height, width. For a user's features, or inside a run with a frozen encoder, their number."""
    distributions: list[str]
    """The test distributions, in the table's order."""
    counts: dict[str, list[list[int]]]
    """counts[split][label][shortcut]."""
    ungrouped: dict[str, list[int]] = {}
    """ungrouped[split][label]: the examples with `NO_GROUP`, for each split that has any. `counts` leaves them out."""
    images_used: int
    images_listed: int
    """More than `images_used` when the source's list names images that are not on disk."""
    preprocessing: dict[str, Any] = {}
    """How a new image file is brought to `image_shape`."""
    unavailable: dict[str, str] = {}
    """For each usual split that this data cannot have (`test_anti`, `shortcut_free_train`), the reason."""
    private: bool = False
    """If true, no image may reach a record or a report."""
    notes: list[str] = []
    """Sentences for the table's notes."""
    split_notes: dict[str, str] = {}
    """For a split, what must be said of any method that trains on it."""
    warnings: list[str] = []
    """What casts doubt on every figure, such as identical images in two splits. Every output shows them."""
    split_digests: dict[str, str] = {}
    """Of each split's examples as a network gets them. Neither its groups nor the test set play any part."""
    example_digests: dict[str, str] = {}
    """Of each split's list of examples, with their labels and groups. Pixels play no part."""
    brightness: list[int] = []
    """The mean pixel of evenly spaced training images, unless they are private. Resizing hardly changes it."""
    whole_validation: bool = False
    """Whether selection reads all of the validation set, and not a half or a sample with training's mix."""
    balanced_validation: bool = False
    """Whether the `validation` split has another mix of groups than training, which only group labels can give it."""
    parts: list[Part] = []
    """With several shortcuts, each of them. `shortcut_names` then lists the combinations of their values."""
    codes: dict[str, Note] = {}
    """Of the sentences in `notes` and `warnings` that have one."""

    def example_ids(self, split: str, count: int) -> np.ndarray:
        """What users call a split's examples. Those of another list of examples start with other digits."""
        start = 100 + int(self.example_digests[split], 16) % 900
        return start * 10 ** max(6, len(str(count))) + np.arange(count)

    def with_blank_group(self) -> "DataInfo":
        """To show the counts: the examples without a group are one more."""
        blanks = {name: self.ungrouped.get(name, [0] * len(self.class_names)) for name in self.counts}
        counts = {name: np.column_stack([own, blanks[name]]).tolist() for name, own in self.counts.items()}
        return (
            replace(self, counts=counts, shortcut_names=[*self.shortcut_names, "(blank)"]) if self.ungrouped else self
        )

    @property
    def has_groups(self) -> bool:
        return len(self.shortcut_names) > 1

    @property
    def has_features(self) -> bool:
        return len(self.image_shape) == 1

    @property
    def has_texts(self) -> bool:
        return are_texts(self.image_shape)

    @property
    def example_word(self) -> str:
        return "row" if self.has_features else "text" if self.has_texts else "image"

    @property
    def coded_notes(self) -> list[Note]:
        return as_notes(self.notes, self.codes)

    @property
    def coded_warnings(self) -> list[Note]:
        return as_notes(self.warnings, self.codes)


@dataclass(frozen=True)
class PreparedData:
    info: DataInfo
    splits: dict[str, Examples]
