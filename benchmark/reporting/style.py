"""What a user can choose about a table."""

import re
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from shortcut_bench.core.errors import InputError, unknown_name
from shortcut_bench.selection.metrics import METRICS

_MOST_DECIMALS = 6
_LEAST_WIDTH = 200


class RowGroup(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    methods: list[str]
    title: str = ""
    title_latex: str = ""


class Style(Struct, frozen=True, kw_only=True):
    metric: str | None = None
    """The suite's own, if None."""
    methods: list[str] | None = None
    spread: Literal["std", "interval", "none"] = "std"
    decimals: int = 2
    caption: str | None = None
    caption_latex: str | None = None
    label: str | None = None
    bare: bool = False
    quoted: bool = False
    notes: Literal["brief", "full"] = "brief"
    wide: bool = False
    text_width: float = 345.0
    """In points. That of LaTeX's `article`; few papers have less."""
    columns: list[str] | None = None
    row_groups: list[RowGroup] = []
    row_labels: dict[str, str] = {}
    row_labels_latex: dict[str, str] = {}
    column_labels: dict[str, str] = {}
    column_labels_latex: dict[str, str] = {}
    setting_labels: dict[str, str] = {}

    def for_other_tables(self) -> "Style":
        """A report's caption, label and choice of columns are meant for its main table."""
        return replace(self, caption=None, caption_latex=None, label=None, columns=None)

    def check(self, where: str) -> None:
        if self.metric not in (None, *METRICS):
            raise unknown_name("metric", str(self.metric), METRICS, where)
        for kind, names in {"method": self.methods, "column": self.columns}.items():
            if names == []:
                raise InputError(f"the list of {kind}s in {where} is empty.\nName a {kind}, or leave the list out.")
        if not 0 <= self.decimals <= _MOST_DECIMALS:
            raise InputError(f"decimals is {self.decimals} in {where}.\nChoose from 0 to {_MOST_DECIMALS}.")
        if (label := self.label) is not None and not re.fullmatch(r"[A-Za-z0-9:_./+-]+", label):
            raise InputError(f"LaTeX cannot take the label {label!r} in {where}.\nUse letters, digits and : _ . / + -")
        if not _LEAST_WIDTH <= (width := self.text_width) < float("inf"):
            raise InputError(f"the text's width is {width:g} in {where}.\nGive it in points, {_LEAST_WIDTH} or more.")
        if self.caption is not None and self.caption_latex is not None:
            raise InputError(f"there are two captions in {where}.\nGive one, as plain text or as LaTeX.")
        titles = [self.caption_latex or "", *(group.title_latex for group in self.row_groups)]
        for source in [*titles, *self.row_labels_latex.values(), *self.column_labels_latex.values()]:
            if not _is_self_contained(source):
                cure = "Close each { and $, and write a percent sign as \\%."
                raise InputError(f"the LaTeX {source} in {where} would swallow what follows it.\n{cure}")


def _is_self_contained(source: str) -> bool:
    signs, closed = re.sub(r"\\.|[^{}$%\\]", "", source, flags=re.S), 1
    while closed:
        signs, closed = re.subn(r"\{\}|\$\$", "", signs)
    return not signs
