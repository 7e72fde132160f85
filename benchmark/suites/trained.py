"""What changes in a suite that names the user's trained model."""

from collections.abc import Collection, Sequence
from pathlib import Path

from shortcut_bench.core.errors import InputError
from shortcut_bench.core.notes import Sentence
from shortcut_bench.datasets import preparation
from shortcut_bench.datasets.splits.image_list import TESTING, TRAINING
from shortcut_bench.methods.shared.method import METHODS
from shortcut_bench.store.plan import TRAINED_ROW, Row

_LAST_LAYER_METHODS = ("dfr", "afr", "self", "dpe")
_TO_SCORE = (
    "To score the model alone, no split is needed: "
    "shortcut-bench audit --table FILE --model FILE.py:FUNCTION --path-column NAME ... (docs/audit.md). "
    "To find what it leans on: shortcut-bench discover --model FILE.py:FUNCTION --images DIR. "
    "With --unseen, that also splits the images and writes a suite (docs/discover.md)."
)


def is_named(model: object) -> bool:
    """Whether a `[model]` table names one."""
    return isinstance(model, dict) and bool(model.get("trained"))


def default_methods() -> list[str]:
    return [name for name in _LAST_LAYER_METHODS if name in METHODS.built_in]


def baseline_rows(model: object, users_rows: Collection[str]) -> list[str]:
    """The model's own row, which runs whatever else is asked for."""
    if not is_named(model):
        return []
    if TRAINED_ROW in users_rows or not METHODS.is_ours(TRAINED_ROW):
        raise InputError("with model.trained, my_model is that model's row.\nRename your own row or method my_model.")
    return [TRAINED_ROW]


def trained_model_notes(rows: Sequence[Row], data: preparation.Table, data_root: Path) -> list[Sentence]:
    """Refuse data whose test rows we would have to choose, since the model may have been trained on any of them."""
    if not any(row.builds_on_trained_model for row in rows):
        return []
    given = preparation.users_splits(data, data_root)
    if given is not None and TESTING not in given:
        raise InputError(
            "model.trained is set, and the data does not say which images are for testing. We do not choose them, "
            "since the model may have been trained on them.\n"
            "Mark each image as train, val or test, with data.split_column or with folders of those names. " + _TO_SCORE
        )
    if given is not None and TRAINING not in given:
        raise InputError(
            "the data has no training images, so there is nothing to retrain the model on. Its test images are never "
            "trained on.\nMark other images as train and val. They need not be those that the model was trained on. "
            + _TO_SCORE
        )
    return ["The rows that start from the trained model keep its features, and train only what comes after them."]
