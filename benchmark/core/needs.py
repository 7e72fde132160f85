"""What a method may ask for beyond labelled examples, and the names of the selection rules."""

from enum import StrEnum


class Need(StrEnum):
    """In rising order of privilege."""

    SHORTCUT_DESCRIPTION = "shortcut_description"
    FEW_LABELS = "few_labels"
    VALIDATION_GROUPS = "validation_groups"
    TRAINING_GROUPS = "training_groups"
    SHORTCUT_FREE_DATA = "shortcut_free_data"


GROUP_NEEDS = {Need.VALIDATION_GROUPS, Need.TRAINING_GROUPS, Need.SHORTCUT_FREE_DATA}
"""A method with one of these has group labels anyway, so it is also selected by them."""
SELECTION_RULES = ("train_accuracy", "worst_class", "worst_group")
"""The rules that every run is scored by."""
AUTO = "auto"
"""The default rule: `worst_group` where validation data has groups, and otherwise `worst_class`."""
INFERRED_GROUPS = "inferred_groups"
"""The rule of a method that scores itself, on groups that it infers in the validation split."""
