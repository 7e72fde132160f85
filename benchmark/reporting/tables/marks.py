"""The signs on rows and cells."""

from typing import NamedTuple

TIED, COLLAPSED, PARTIAL, FAR_APART, NARROWER, WIDER = "⋄", "ᶜ", "ᵖ", "!", "↑", "↓"
GIVEN = DESCRIPTION, FEW_LABELS, VALIDATION_GROUPS, TRAINING_GROUPS, ORACLE = "ᵈ", "ᶠ", "†", "‡", "∗"
CLASS_BALANCED, BALANCED_VALIDATION, PUBLISHED = "§", "ᵛ", "¶"
ABOVE, BELOW = "▲", "▼"
SELF_REPORTED = "self-reported"
_TEST = "in a paired test at the 5% level, with Holm's correction unless noted"
_BASELINE = "Naive-Class in the same regime, at the 5% level with Holm's correction."


class Sign(NamedTuple):
    latex: str
    ascii: str
    brief: str
    full: str = ""
    """If there is more to say."""


SIGNS = {
    TIED: Sign(r"\diamond", "~", "Not significantly worse.", f"Not shown to be worse than the best, {_TEST}."),
    ORACLE: Sign(r"\ast", "*", "Shortcut-free oracle.", "An oracle: it is trained on data that has no shortcut."),
    DESCRIPTION: Sign(r"\mathrm{d}", "d", "Given a description of the shortcut."),
    FEW_LABELS: Sign(r"\mathrm{f}", "f", "Given a few group labels."),
    VALIDATION_GROUPS: Sign(r"\dagger", "+", "Uses validation groups.", "Fits or selects with validation groups."),
    TRAINING_GROUPS: Sign(r"\ddagger", "++", "Uses training groups.", "Uses the group labels of training data."),
    BALANCED_VALIDATION: Sign(r"\mathrm{v}", "v", "Group-balanced validation."),
    CLASS_BALANCED: Sign(r"\mathsection", "#", "Class-balanced."),
    PUBLISHED: Sign(r"\mathparagraph", "P", "Verified: trained by Shortcut Bench's authors."),
    COLLAPSED: Sign(r"\mathrm{c}", "c", "Collapsed to one class.", "Collapsed to one class in some seed."),
    PARTIAL: Sign(r"\mathrm{p}", "p", "Partial: runs missing.", "Partial: some of its runs are missing or failed."),
    FAR_APART: Sign("!", "!", "Interval unreliable.", "Its seeds lie far apart, so the interval may be too narrow."),
    NARROWER: Sign(r"\Uparrow", "^", "Significantly narrower than the baseline's.", f"A narrower gap, {_TEST}."),
    WIDER: Sign(r"\Downarrow", "_", "Significantly wider.", "A wider gap than the baseline's, by the same test."),
    ABOVE: Sign(r"\bigtriangleup", ">", "Above Naive-Class (5%, Holm).", f"Above {_BASELINE}"),
    BELOW: Sign(r"\bigtriangledown", "<", "Below Naive-Class.", f"Below {_BASELINE}"),
}
FLAGS = {
    SELF_REPORTED: "Self-reported: not trained by Shortcut Bench's authors.",
    "partial": SIGNS[PARTIAL].brief,
    "trades shortcuts": "Trades shortcuts: narrows one shortcut's gap and widens another's.",
}
"""The words after a row's label that need explaining."""
