"""What a method may ask for beyond labelled examples, and the names of the selection rules."""

from enum import StrEnum


class Need(StrEnum):
    """In rising order of privilege."""

    VALIDATION_GROUPS = "validation_groups"
    TRAINING_GROUPS = "training_groups"
    SHORTCUT_FREE_DATA = "shortcut_free_data"


SELECTION_RULES = ("train_accuracy", "worst_class", "worst_group")
"""The rules that every run is scored by."""
AUTO = "auto"
"""The default rule: `worst_group` where validation data has groups, and otherwise `worst_class`."""
INFERRED_GROUPS = "inferred_groups"
"""The rule of a method that scores itself, on groups that it infers in the validation split."""
