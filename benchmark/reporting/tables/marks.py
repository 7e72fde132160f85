"""The signs on rows and cells, and what each means: in a few words for a paper, and in full."""

from shortcut_bench.reporting.results.findings import RowResult
from shortcut_bench.reporting.tables import captions
from shortcut_bench.reporting.tables.table import Table

TIED, COLLAPSED, PARTIAL, FAR_APART = "⋄", "ᶜ", "ᵖ", "!"
CLASS_BALANCED, BALANCED_VALIDATION, PUBLISHED = "§", "ᵛ", "°"
NARROWER, WIDER = "↑", "↓"
TRADES = "trades shortcuts"
"""A row's flag."""
_BOLD = (
    "Bold marks the best mean among methods that were given the same information. Oracles and collapsed rows do not "
    "compete. On shifted data nothing is bold if the best row's worst group is no better than a guess."
)
_GIVEN = dict(zip(captions.GIVEN_TITLES, ["", "†", "‡", "∗"], strict=True))
_MEANINGS = {
    TIED: (
        "Not significantly worse.",
        "Not shown to be worse than the best (a paired test at the 5% level, with Holm's correction unless noted).",
    ),
    "∗": ("Shortcut-free oracle.", "An oracle: it is trained on data that has no shortcut."),
    "†": (
        "Uses validation groups.",
        "Uses the group labels of validation data, to fit or to choose its setting or stopping point.",
    ),
    "‡": ("Uses training groups.", "Uses the group labels of training data."),
    BALANCED_VALIDATION: ("Group-balanced validation.", "Uses a validation set whose groups were made equally common."),
    CLASS_BALANCED: ("Class-balanced.", "Class-balanced: its classifier weighs the classes equally."),
    PUBLISHED: ("Published by Shortcut Bench.", "Published with Shortcut Bench, and not trained again."),
    COLLAPSED: ("Collapsed to one class.", "Collapsed: in some seed it gives nearly every image the same class."),
    PARTIAL: ("Partial: runs missing.", "Partial: some of its runs are missing or failed."),
    FAR_APART: ("Interval unreliable.", "Its seeds lie far apart, so the interval may be too narrow."),
    NARROWER: (
        "Significantly narrower than the baseline's.",
        "A narrower gap than the baseline's (a paired test at the 5% level, with Holm's correction unless noted).",
    ),
    WIDER: ("Significantly wider.", "A wider gap than the baseline's, by the same test."),
}
_TRADING = "Trades shortcuts: narrows one shortcut's gap and widens another's."


def of_row(result: RowResult, titled: bool = False) -> str:
    """If `titled`, a heading already says what the row was given."""
    given = _GIVEN[result.given] * (not titled)
    return (
        given
        + BALANCED_VALIDATION * captions.leans_on_balanced_validation(result)
        + CLASS_BALANCED * result.class_balanced
        + result.marks
    )


def full_legend(table: Table, with_bold: bool = True) -> list[str]:
    bold = with_bold and any(cell.bold or cell.denied_bold for line in table.lines for cell in line.cells)
    return [_BOLD] * bold + [f"{sign} {_MEANINGS[sign][1]}" for sign in _in_use(table)] + _trading(table)


def brief_legend(table: Table, with_bold: bool = True) -> list[str]:
    cells = [cell for line in table.lines for cell in line.cells]
    bold = []
    if any(cell.denied_bold for cell in cells):
        bold = ["Bold: best mean given equal information; under shift, only if every group beats chance."]
    elif any(cell.bold for cell in cells):
        bold = ["Bold: best mean given equal information."]
    partial = any("partial" in line.flags for line in table.lines)
    signs = [f"{sign} {_MEANINGS[sign][0]}" for sign in _in_use(table)]
    return bold * with_bold + signs + [_MEANINGS[PARTIAL][0]] * partial + _trading(table)


def _trading(table: Table) -> list[str]:
    return [_TRADING] * any(TRADES in line.flags for line in table.lines)


def _in_use(table: Table) -> list[str]:
    used = "".join(line.marks + "".join(cell.marks for cell in line.cells) for line in table.lines)
    return [sign for sign in _MEANINGS if sign in used]
