"""From slices to groups, and mend.toml: a suite that refits the model's last layer on those."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import tomli_w
from PIL import Image

from shortcut_bench.core.errors import InputError
from shortcut_bench.core.folders import absolute
from shortcut_bench.datasets.reading.images import read_image, shape_of
from shortcut_bench.datasets.splits.sampling import divide, random_for
from shortcut_bench.diagnose.audit.scoring import LoadedModel
from shortcut_bench.diagnose.discover.photos import COPIES, Photos
from shortcut_bench.diagnose.discover.rules import Rule
from shortcut_bench.diagnose.discover.slices import Slice
from shortcut_bench.nets.scorer import Scorer
from shortcut_bench.nets.trained import last_layer_of

HEADER = (
    "# Written by Shortcut Bench's `discover`. The groups in images.csv are model-labelled, and you may correct them.\n"
)
SPLIT_WORDS = np.array(["train", "val", "test"])
_SHARES = 0.2, 0.4, 0.4


def sides_of_an_attribute(found: list[Slice]) -> list[Slice]:
    """The slices of the first rule that some class fails on, and whose values occur in more than one class."""
    for rule in dict.fromkeys(each.rule for each in found if each.flagged and each.rule.is_shared):
        if len(sides := [each for each in found if each.rule is rule]) > 1:
            return sides
    return []


def value_names(rule: Rule, classes: list[str]) -> list[str]:
    """After the class that the model takes each value to speak for."""
    if len(rule.usual.unique()) == len(classes):
        return [f"like_{name}" for name in classes]
    return [f"{word}_{classes[int(rule.usual.argmax())]}" for word in ("unlike", "like")]


def splits_for(photos: Photos, values: np.ndarray, unseen: bool) -> np.ndarray | None:
    """The user's. We make them only if the model has seen none of the images."""
    if photos.splits is not None or not unseen:
        return photos.splits
    return divide(photos.labels * (values.max() + 1) + values, photos.units, _SHARES, random_for(0, "mend"))


def why_no_suite(splits: np.ndarray | None, model: object, loaded: LoadedModel | None) -> str:
    if not isinstance(model, str) or loaded is None:
        return "a suite must be able to load the model. Give it as --model FILE.py:FUNCTION"
    if last_layer_of(loaded.scorer) is None:
        return "the model does not end in an nn.Linear, so it has no last layer to refit"
    if splits is None:
        return (
            "the images have no splits, and the model may have been trained on any of them. If it has seen none, "
            "add --unseen and they will be split"
        )
    if not {0, 2} <= set(splits.tolist()):
        return "a suite needs train and test images, and yours are never split again. Mark some as each"
    channels, *sides = shape_of(loaded.preprocessing)
    with suppress(InputError):
        Scorer(loaded.scorer.model, (channels, min(sides), min(sides)))
        return ""
    return "a suite reads square images, and the model does not take them"


def suite_text(
    photos: Photos, classes: list[str], model: str, loaded: LoadedModel, outputs: str, notes: list[str], out: Path
) -> str:
    """`classes` are as images.csv spells them."""
    reading, (file, _, function) = loaded.preprocessing, model.rpartition(":")
    data: dict[str, Any] = {"source": "table", "file": "images.csv", "images": _from(out, photos.folder or out)}
    data |= {"classes": classes, "group_column": "group", "split_column": "split"}
    data |= {} if photos.patients is None else {"patient_column": "patient"}
    data |= {"size": min(reading["height"], reading["width"]), "channels": reading["channels"]}
    if photos.folder:
        data |= {"crop": reading["crop"] if reading["height"] == reading["width"] else "none"}
        data |= {"white_level": reading["white_level"]} if "white_level" in reading else {}
    trained = {"trained": f"{_from(out, absolute(file))}:{function}"} | (
        {} if outputs == "auto" else {"outputs": outputs}
    )
    suite = {"title": "Mending the model, with model-labelled groups", "notes": ["@inferred_groups", *notes]}
    return HEADER + tomli_w.dumps({**suite, "data": data, "model": trained})


def copy_out_of_table(photos: Photos, preprocessing: dict[str, Any], out: Path) -> None:
    """images.csv can only name files."""
    (out / COPIES).mkdir(parents=True, exist_ok=True)
    for image, file in zip(photos.images, photos.files, strict=True):
        Image.fromarray(read_image(image, preprocessing).transpose(1, 2, 0).squeeze()).save(out / file)


def _from(out: Path, path: Path) -> str:
    return Path(os.path.relpath(path, out)).as_posix()
