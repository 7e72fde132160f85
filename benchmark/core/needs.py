"""What a method may ask for beyond labelled examples, and the names of the selection rules."""

from enum import StrEnum


class Need(StrEnum):
    """What a method may ask for besides examples and their classes, from the least information to the most."""

    SHORTCUT_DESCRIPTION = "shortcut_description"
    """The method's setting `words` gets the sentences in the suite's `shortcut.words`."""
    FEW_LABELS = "few_labels"
    """`task.labeller` gives group labels for 200 examples, or for as many as the method's setting `budget`."""
    VALIDATION_GROUPS = "validation_groups"
    """The method may read `task.group_validation`."""
    TRAINING_GROUPS = "training_groups"
    """The method may read `task.train.groups`."""
    SHORTCUT_FREE_DATA = "shortcut_free_data"
    """In `task.train`, the shortcut is independent of the class. The method is then an oracle."""


GROUP_NEEDS = {Need.VALIDATION_GROUPS, Need.TRAINING_GROUPS, Need.SHORTCUT_FREE_DATA}
"""A method with one of these has group labels anyway, so it is also selected by them."""
SELECTION_RULES = ("train_accuracy", "worst_class", "worst_group")
"""The rules that every run is scored by."""
AUTO = "auto"
"""The default rule: `worst_group` where validation data has groups, and otherwise `worst_class`."""
INFERRED_GROUPS = "inferred_groups"
"""The rule of a method that scores itself, on groups that it infers in the validation split."""
