"""audit.csv, groups.csv, and audit.html, which works offline. None holds an image, a file's name or a patient."""

from pathlib import Path

import pandas as pd

from shortcut_bench.core.files import write_atomically
from shortcut_bench.diagnose.audit.attributes import FEWEST_PATIENTS
from shortcut_bench.diagnose.audit.findings import CAUTION, Audit
from shortcut_bench.diagnose.audit.groups import METRICS, overall_and_rest, worst_of
from shortcut_bench.reporting.escaping import spreadsheet
from shortcut_bench.reporting.formats.templates import template

FILES = ("audit.csv", "groups.csv", "audit.html")
_AXIS_ENDS = (0.01, 0.02, 0.04, 0.1, 0.2, 0.4, 0.6, 0.8, 1.0)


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
