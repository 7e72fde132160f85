"""An audit's result: as tables, in words, and as files, none of which holds an image, a file's name or a patient."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from shortcut_bench.core.files import write_atomically
from shortcut_bench.core.overwriting import opens_with
from shortcut_bench.core.phrases import counted, listed
from shortcut_bench.diagnose.audit.attributes import FEWEST_PATIENTS
from shortcut_bench.diagnose.audit.effects import BOTH_CLASSES, Effect, Gap
from shortcut_bench.diagnose.audit.groups import METRICS, GroupFigures, overall_and_rest, worst_of
from shortcut_bench.reporting.escaping import spreadsheet
from shortcut_bench.reporting.formats.templates import template

CAUTION = (
    "This shows association, not cause. If an attribute goes with clearer cases of a class, a model that sees only "
    "the real cue still moves with it. The audit also cannot see a shortcut that is in none of the columns."
)
FILES = ("audit.csv", "groups.csv", "audit.html")
_AXIS_ENDS = (0.01, 0.02, 0.04, 0.1, 0.2, 0.4, 0.6, 0.8, 1.0)


@dataclass(frozen=True, repr=False, eq=False)
class Audit:
    """What `audit` found. `attributes`, `groups`, `answer`, `worst_group` and `notes` are for users."""

    effects: list[Effect]
    groups: pd.DataFrame
    """The rows of groups.csv."""
    cells: list[GroupFigures]
    classes: list[str]
    notes: list[str]
    warnings: list[str]
    example_word: str = "image"

    def __repr__(self) -> str:
        shown = self.attributes[["attribute", "effect", "ci_low", "ci_high", "flagged"]]
        return f"{self.answer}\n{self.worst_group}\n{shown.to_string(index=False)}"

    @property
    def attributes(self) -> pd.DataFrame:
        """The rows of audit.csv, strongest first."""
        return pd.DataFrame(map(self._row, self.effects))

    @property
    def score(self) -> str:
        return f"probability of {f'class {self.classes[1]}' if len(self.classes) == 2 else 'the true class'}"

    @property
    def answer(self) -> str:
        flagged = [each for each in self.effects if each.flagged]
        if flagged and (gap := flagged[0].held_fixed):
            first, *others = (each.attribute.name for each in flagged)
            moves = f"most with {first}, and also with {listed(others)}" if others else f"with {first}"
            values = flagged[0].attribute.values
            return (
                f"The model's score moves {moves}: {self.among(gap)}, its {self.score} is {100 * gap.size:.1f} points "
                f"higher where {first} is {values[gap.higher]} than where it is {values[gap.lower]} "
                f"(95% interval {100 * gap.low:.1f} to {100 * gap.high:.1f})."
            )
        if alone := [each.attribute.name for each in self.effects if each.alone and each.alone.is_sure]:
            return (
                f"No attribute is flagged: the score moves with {listed(alone)} when nothing else is held fixed, "
                "but this table cannot say which attribute is behind that."
            )
        if tested := [each.attribute.name for each in self.effects if each.held_fixed]:
            return f"No attribute is flagged: the model's score is not shown to move with {listed(tested)}."
        return f"This table cannot tell: no attribute has two groups of {FEWEST_PATIENTS} patients or more to compare."

    @property
    def worst_group(self) -> str:
        cell, low, high = worst_of(self.cells)
        return (
            f"The worst group is class {self.classes[cell.label]} where {cell.attribute} is {cell.value}: the model "
            f"is right on {cell.right:.1%} of its {counted(cell.images, self.example_word)} "
            f"(95% interval {100 * low:.1f} to {100 * high:.1f})."
        )

    def among(self, gap: Gap) -> str:
        which = "the same true class" if gap.label == BOTH_CLASSES else f"true class {self.classes[gap.label]}"
        return f"among {self.example_word}s of {which}"

    def remark(self, effect: Effect) -> str:
        if effect.alone is None:
            return f"No class has two of its groups with {FEWEST_PATIENTS} patients or more."
        if effect.held_fixed is None:
            return "The other attributes together settle its value. Audit it with fewer of them."
        if effect.twins:
            return f"It cannot be told apart from {listed(effect.twins)}, which is therefore not held fixed."
        if effect.alone.is_sure and not effect.flagged:
            return "The score moves with it, but this could be chance once the other attributes are held fixed."
        return ""

    def _row(self, effect: Effect) -> dict[str, Any]:
        gap, values, nan = effect.held_fixed, effect.attribute.values, float("nan")
        return {
            "attribute": effect.attribute.name,
            "effect": gap.size if gap else nan,
            "ci_low": gap.low if gap else nan,
            "ci_high": gap.high if gap else nan,
            "flagged": effect.flagged,
            "higher": values[gap.higher] if gap else "",
            "lower": values[gap.lower] if gap else "",
            "true_class": "" if not gap else "(both)" if gap.label == BOTH_CLASSES else self.classes[gap.label],
            "effect_alone": effect.alone.size if effect.alone else nan,
            "note": self.remark(effect),
        }


def is_an_audits(path: Path) -> bool:
    return opens_with("attribute,effect,ci_low,", "attribute,value,class,count,")(path) or has_title(
        path, "Model audit"
    )


def has_title(page: Path, title: str) -> bool:
    with page.open("rb") as file:
        return f"<title>{title}</title>".encode() in file.read(1024)


def write_audit(audit: Audit, folder: Path) -> None:
    for name, content in zip(FILES, (as_csv(audit.attributes), as_csv(audit.groups), _page(audit)), strict=True):
        write_atomically(folder / name, content)


def as_csv(table: pd.DataFrame) -> str:
    def cell(value: object) -> object:
        return spreadsheet(value) if isinstance(value, str) else str(value).lower() if type(value) is bool else value

    return str(table.map(cell).to_csv(index=False, float_format="%.6g", lineterminator="\n"))


def _page(audit: Audit) -> str:
    reach = [
        each.held_fixed.high if each.flagged else each.held_fixed.size for each in audit.effects if each.held_fixed
    ]
    reach += [each.alone.size for each in audit.effects if each.alone]
    first = audit.effects[0].attribute.name
    overall, rest = overall_and_rest(audit.groups, audit.classes)
    sections = [
        (None, overall),
        *((e.attribute.name, rest[rest["attribute"] == e.attribute.name]) for e in audit.effects),
    ]
    return template(Path(__file__).parent, "audit.html").render(
        audit=audit,
        caution=CAUTION,
        fewest=FEWEST_PATIENTS,
        end=next((end for end in _AXIS_ENDS if end >= max(reach, default=1)), 1.0),
        cells=[cell for cell in audit.cells if cell.attribute == first],
        worst=worst_of(audit.cells)[0],
        metrics=METRICS,
        sections=[(name, rows.to_dict("records")) for name, rows in sections],
    )
