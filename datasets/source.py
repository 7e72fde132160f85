"""What a source of images is: settings, and a `load` that lists images with their labels."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, TypeVar

import numpy as np
from msgspec import Meta

from shortcut_bench.core.errors import InputError
from shortcut_bench.core.notes import Sentence
from shortcut_bench.core.registry import Registry
from shortcut_bench.core.settings import Count, Natural, Probability, Share
from shortcut_bench.datasets.limits import MAX_CLASSES, MAX_GROUPS, MAX_IMAGES, MAX_PAIRINGS, check_limit

Size = Annotated[int, Meta(ge=8, le=1024)]
_Side = Annotated[float, Meta(gt=0, le=1)]
# Not tuple[_Side, _Side]: msgspec crashes on that beside a bounded number.
_Sides = Annotated[tuple[_Side, ...], Meta(min_length=2, max_length=2)]
Crop = Literal["center", "pad", "none"] | _Side | _Sides
Recipe = dict[str, Any]
"""The data's `preprocessing`: how a new example is brought to what the networks take."""


@dataclass(frozen=True)
class Stored:
    """Examples that lie inside a few large files, and are read only when they are needed."""

    rows: Mapping[Any, np.ndarray]
    """Each file, whose `str` is its path, and its rows in use, rising."""

    def __len__(self) -> int:
        return sum(map(len, self.rows.values()))

    def __iter__(self) -> Iterator[Any]:
        """If they are images: each as something that `read_image` takes."""
        raise NotImplementedError

    def settings(self) -> Any:
        """Whatever else decides the examples."""


class FeatureRows(Stored, ABC):
    """Examples that are not images. A new kind of input needs these three, and a key of the `table` source."""

    @property
    @abstractmethod
    def rough_width(self) -> int:
        """For estimates."""

    @abstractmethod
    def contents(self) -> np.ndarray | None:
        """A number for each row that is equal for copies. None if equal rows may be different examples."""

    @abstractmethod
    def store(self, stem: Path, training: np.ndarray) -> tuple[Path, Recipe, list[str]]:
        """A cached file of the rows, named after `stem`, and warnings. Only `training`'s rows are fitted on."""


def content_ids(examples: np.ndarray) -> np.ndarray:
    return np.array([int.from_bytes(hashlib.sha256(each.tobytes()).digest()[:7]) for each in examples], np.int64)


@dataclass(frozen=True, kw_only=True)
class LabelledImages:
    """What `Source.load` returns. Build it with keywords, of which `images`, `labels` and `class_names` are needed."""

    images: Sequence[Any] | np.ndarray | Stored
    """Paths of image files, PIL images, or uint8 pixels: (n, height, width), with any channels first or last."""
    labels: Sequence[int] | np.ndarray
    """Indices into `class_names`."""
    class_names: Sequence[str]
    """The names of the classes, in order."""
    groups: Sequence[int] | np.ndarray | None = None
    """Indices into `group_names`: a natural spurious attribute, such as the background. -1 means unknown."""
    group_names: Sequence[str] = ()
    """The names of that attribute's values."""
    splits: Sequence[int] | np.ndarray | None = None
    """0 for training, 1 for validation, 2 for test. A missing split is held out from the others."""
    patients: Sequence[Any] | np.ndarray | None = None
    """Images with equal values here stay in one split."""
    originals: Sequence[Any] | np.ndarray | None = None
    """Images with equal values here are versions of one image."""
    listed: int | None = None
    """How many images the source's list names, if some of them are not on disk."""
    notes: Sequence[Sentence] = field(default_factory=list)
    """Sentences for the table's notes."""
    warnings: Sequence[Sentence] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class Source:
    """The base class of a data set. Subclass it as a frozen dataclass, whose fields become keys of `[data]`."""

    size: Size = 64
    """Images are brought to this height and width."""
    channels: Literal[1, 3] = 3
    crop: Crop = "center"
    """The largest central square, a share of its side, `pad` to a square with black, or `none` to stretch.

    Two shares stretch the image, then keep that much of its height and of its width.
    """
    interpolation: Literal["nearest", "bilinear", "bicubic", "lanczos", "box"] = "bilinear"
    white_level: Count | Literal["brightest"] | None = None
    """The value that is white in grey images of more than 8 bits: 4095 for 12 bits, or each image's brightest."""
    seed: Natural = 0
    """Decides the splits and who gets which shortcut. Training has its own seeds."""
    validation_share: Share = 0.15
    test_share: Share = 0.2
    """The shares of the images that are held out, where the source lacks that split."""
    validation_from: Literal["train", "test"] = "train"
    """The split that gives up validation images, where the source has only those two."""
    label_noise: Probability = 0.0
    """The share of labels, in every split, that is changed to another class."""
    balance_classes: bool = False
    """Cut the classes to one size for training and validation, and weigh them equally in tests."""
    max_train: Count | None = None
    max_eval: Count | None = None
    """Caps on the training images, and on each of the validation and the test images."""
    private: bool = True
    """Keep the images out of records and reports."""
    published_sample: bool = False
    """Read only the images that the leaderboard's rows read. They read a sample of CelebA and of the X-rays."""

    version: ClassVar[int] = 1
    """Raised when the same files and settings come to give other data."""
    path_keys: ClassVar[tuple[str, ...]] = ()
    """The names of the fields that are paths. They are relative to the suite file, and change no run's id."""
    group_keys: ClassVar[tuple[str, ...]] = ()
    """The names of the fields that only choose the groups. Each of several shortcuts may set its own."""
    is_users_own: ClassVar[bool] = False
    drop_copies: ClassVar[bool] = False
    """Whether to keep only one of each set of identical images."""
    loads_pixels: ClassVar[bool] = False
    """Whether `load` is too heavy to call only for its checks. That needs `files`."""

    def load(self, data_root: Path) -> LabelledImages:
        """Return `LabelledImages`. This runs on login nodes too, so prefer paths to decoded images."""
        raise InputError(f"{type(self).__name__} lacks a method.\nDefine load(self, data_root).")

    def fetch(self, data_root: Path) -> None:
        """Download what is missing. No other method may use the network."""

    def files(self, data_root: Path) -> Sequence[str | Path] | None:
        """Every file that `load` reads. Naming them saves a call of `load` when the data is cached."""
        return None

    def gives_features(self) -> bool:
        return False

    def gives_texts(self) -> bool:
        return False

    def preprocessing(self) -> dict[str, Any]:
        """The recipe that `reading.images.fit` follows."""
        shape = {"channels": self.channels, "height": self.size, "width": self.size}
        return {**shape, "crop": self.crop, "interpolation": self.interpolation, "white_level": self.white_level}


def checked(found: LabelledImages) -> LabelledImages:
    """What a `load` returned, with flat columns. It is refused unless it is as described, and within the limits."""
    if not isinstance(found, LabelledImages):
        raise InputError(f"the source's load() returned a {type(found).__name__}.\nReturn a LabelledImages.")
    count, classes, groups = len(found.images), len(found.class_names), len(found.group_names)
    if count == 0:
        raise InputError("the data has no images.\nCheck the [data] table of the suite file.")
    if classes < 2:
        raise InputError(f"the data has only the classes {list(found.class_names)}.\nA classifier needs two or more.")
    check_limit("the data", count, "images", MAX_IMAGES)
    check_limit("the data", classes, "classes", MAX_CLASSES)
    check_limit("the data", groups, "groups", MAX_GROUPS)
    check_limit("the data", classes * groups, "pairings of class and group", MAX_PAIRINGS)
    flat: dict[str, Any] = {}
    for name, end in {"labels": classes, "groups": groups, "splits": 3, "patients": None, "originals": None}.items():
        if (column := getattr(found, name)) is None:
            continue
        if len(column) != count:
            raise InputError(f"the source gave {len(column):,} {name} for {count:,} images.\nGive one for each image.")
        if end is not None or isinstance(column, np.ndarray):
            flat[name] = (column := np.asarray(column)).ravel()  # MedMNIST's labels are (n, 1).
            if column.size != count:
                raise InputError(f"the source's {name} have the shape {column.shape}.\nGive one number for each image.")
        if end is not None and (
            column.dtype.kind not in "iubf" or not np.isin(column, range(-(name == "groups"), end)).all()
        ):
            raise InputError(
                f"the source's {name} are not all whole numbers from 0 to {end - 1}.\n"
                "Give labels as indices into class_names, groups into group_names, and splits as 0, 1 or 2."
            )
    return replace(found, **flat)


_BUILT_IN = (
    "digits",
    "celeba",
    "mnist",
    "fashion_mnist",
    "chest_xray",
    "waterbirds",
    "table",
    "folders",
    "bar",
    "given",
    "imdb_counterfactual",
    "multinli",
)
_HOMES = {"fashion_mnist": "mnist", "given": "table"}
SOURCES: Registry[type[Source]] = Registry(
    "data source", {name: f"shortcut_bench.datasets.sources.{_HOMES.get(name, name)}" for name in _BUILT_IN}
)

S = TypeVar("S", bound=type[Source])


def register_source(name: str) -> Callable[[S], S]:
    """A class decorator that makes a `Source` available as `data.source = NAME`. Put it above `@dataclass`."""

    def decorate(source: S) -> S:
        if not (isinstance(source, type) and issubclass(source, Source) and "__dataclass_fields__" in vars(source)):
            raise TypeError("@register_source goes above @dataclass(frozen=True), on a class that extends Source")
        SOURCES.add(name, source)
        return source

    return decorate
