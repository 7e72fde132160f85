"""Everything that a report writes, from the records alone."""

from dataclasses import dataclass
from pathlib import Path

from shortcut_bench.core.console import warn
from shortcut_bench.core.files import write_atomically
from shortcut_bench.records.plan import Plan
from shortcut_bench.records.store import Store
from shortcut_bench.reporting import terminal, tidy
from shortcut_bench.reporting.archive import Archive
from shortcut_bench.reporting.detail_tables import validation_table
from shortcut_bench.reporting.latex import to_latex
from shortcut_bench.reporting.markdown import to_markdown
from shortcut_bench.reporting.results import Findings, gather
from shortcut_bench.reporting.score_tables import metric_table, overview_table
from shortcut_bench.reporting.sweeps import joined
from shortcut_bench.reporting.table import Style


@dataclass(frozen=True)
class Report:
    findings: list[Findings]
    style: Style
    folder: Path

    @property
    def complete(self) -> bool:
        return all(result.status in ("done", "not_applicable") for found in self.findings for result in found.rows)

    def print(self) -> None:
        for found in self.findings:
            terminal.show((overview_table if found.split == "test" else validation_table)(found, self.style))


def build_report(store: Store, plan: Plan, split: str = "test") -> Report:
    archive, style = Archive([store]), Style()
    findings = gather(archive, joined(archive, plan), split=split)
    main, overview = (metric_table, overview_table) if split == "test" else (validation_table, validation_table)
    rows = (row for found in findings for row in tidy.score_rows(found, style))
    write_atomically(store.folder / "table.csv", tidy.to_csv(tidy.COLUMNS, rows))
    write_atomically(store.folder / "table.tex", to_latex([main(found, style) for found in findings]))
    write_atomically(store.folder / "table.md", "\n\n".join(to_markdown(overview(f, style)) for f in findings) + "\n")
    for problem in archive.problems:
        warn(problem)
    return Report(findings, style, store.folder)
