"""Everything that a report writes, from the records alone."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from shortcut_bench.core.console import say, warn
from shortcut_bench.reporting.escaping import markdown, plain
from shortcut_bench.reporting.figures.charts import charts
from shortcut_bench.reporting.formats import terminal, tidy
from shortcut_bench.reporting.formats.chosen_suite import chosen_suites
from shortcut_bench.reporting.formats.latex import to_latex
from shortcut_bench.reporting.formats.macros import to_macros
from shortcut_bench.reporting.formats.markdown import to_markdown
from shortcut_bench.reporting.formats.page import to_html
from shortcut_bench.reporting.outputs import Outputs, check_report_files, figures_wanted
from shortcut_bench.reporting.references import bibliography
from shortcut_bench.reporting.results.findings import Findings, gather
from shortcut_bench.reporting.results.sweeps import Sweep, with_copied_plans
from shortcut_bench.reporting.tables import captions, detail_tables
from shortcut_bench.reporting.tables.footnotes import by_seed, said_once
from shortcut_bench.reporting.tables.gap_table import gaps_table
from shortcut_bench.reporting.tables.score_tables import main_table, metric_table, overview_table, shown_rows
from shortcut_bench.reporting.tables.standings import standings_table
from shortcut_bench.reporting.tables.table import Style, Table, unarranged
from shortcut_bench.reporting.tables.verdict import judge
from shortcut_bench.selection.metrics import METRICS
from shortcut_bench.store.archive import Archive
from shortcut_bench.store.plan import Plan
from shortcut_bench.store.store import Store

_DETAILS: dict[str, Callable[[Findings, Style], Table | None]] = {
    "gaps": gaps_table,
    "leakage": detail_tables.leakage_table,
    "groups": detail_tables.group_match_table,
    "settings": detail_tables.settings_table,
    "cost": detail_tables.cost_table,
}


@dataclass(frozen=True)
class Report:
    findings: list[Findings]
    style: Style
    folder: Path

    @property
    def complete(self) -> bool:
        """False if a run is missing, unreadable or failed. A method that does not apply is no hole."""
        return all(result.status in ("done", "not_applicable") for found in self.findings for result in found.rows)

    def print(self, all_notes: bool = False) -> None:
        style = unarranged(self.style)
        for found in self.findings:
            if found.split == "test":
                verdict = judge(found, shown_rows(found, style))
                answer = list(filter(None, [verdict.headline, verdict.caveat]))
                said = terminal.show(overview_table(found, style), answer, all_notes)
                for result in () if all_notes else found.own_rows:
                    for note in by_seed(result.chosen.records if result.chosen else [], lambda r: r.terminal_notes):
                        say(plain(f"{result.row.label}: {note}"))
                if gaps := gaps_table(found, style):
                    terminal.show(gaps, verdict.trades, all_notes, said)
            else:
                terminal.show(detail_tables.validation_table(found, style), all_notes=all_notes)
        if grid := _grid(self.findings, style):
            terminal.show(grid, all_notes=all_notes)
            say("That table is in grid.tex, grid.md and grid.csv.")
        if not all_notes:
            terminal.say_where_notes_are("table.md")
        warned = (
            (r.row.name, warning) for r in self.findings[0].own_rows for run in r.records for warning in run.warnings
        )
        for warning in said_once(warned):
            warn(plain(warning))
        sweeps = " + ".join(plan.sweep_id for plan in self.findings[0].sweep.parts)
        say(plain(f"Sweep {sweeps}: table.tex, table.md, table.csv and report.html are in {self.folder}"))


def build_report(store: Store, plan: Plan, split: str = "test") -> Report:
    archive = Archive([store])
    return write_report(archive, with_copied_plans(archive, plan), store.folder, Style(), split=split)


def write_report(
    archive: Archive, sweep: Sweep, folder: Path, style: Style, rule: str | None = None, split: str = "test"
) -> Report:
    return write_findings(gather(archive, sweep, rule, split), folder, style)


def write_findings(findings: list[Findings], folder: Path, style: Style) -> Report:
    check_report_files(folder, findings[0].plan.users_files())
    # Everything that can refuse an option runs before any file changes.
    texts = report_texts(findings, folder, style)
    outputs = Outputs(folder)
    try:
        for name, text in texts.items():
            outputs.write(name, text)
        shown = charts(findings, style) if figures_wanted() else []
        figures = list(zip(shown, outputs.figures(shown), strict=True))
        outputs.write("report.html", to_html(findings, style, figures))
    except BaseException:
        with suppress(OSError):
            outputs.abandon()
        raise
    outputs.close()
    for problem in findings[0].archive.problems:
        warn(plain(f"skipped: {problem}."))
    return Report(findings, style, folder)


def report_texts(findings: list[Findings], folder: Path, style: Style) -> dict[str, str]:
    """By file name: all but the figures and the page."""
    is_test = findings[0].split == "test"
    texts = _test_files(findings, style) if is_test else _validation_files(findings, style)
    texts["table.csv"] = tidy.to_csv(tidy.COLUMNS, (row for f in findings for row in tidy.score_rows(f, style)))
    texts["curves.csv"] = tidy.to_csv(tidy.CURVE_COLUMNS, (row for f in findings for row in tidy.curve_rows(f)))
    texts |= chosen_suites(findings, folder)
    return texts | (bibliography([(f, shown_rows(f, style)) for f in findings], folder) if is_test else {})


def _test_files(findings: list[Findings], style: Style) -> dict[str, str]:
    plan, unnamed = findings[0].plan, replace(unarranged(style), label=None, quoted=False)
    also = [] if style.metric else [metric for metric in plan.also_show if metric != plan.metric]
    main = [main_table(found, style) for found in findings]
    further = [metric_table(f, replace(unnamed, metric=metric), f"also-{metric}") for f in findings for metric in also]
    further += [table for found in findings if (table := gaps_table(found, unnamed))]
    comparisons = (row for found in findings for row in tidy.comparison_rows(found, style))
    files = {
        "table.tex": to_latex(main + further * (not style.bare), style),
        "table.md": "\n".join(_markdown(found, style, table) for found, table in zip(findings, main, strict=True)),
        "macros.tex": to_macros({plan.suite: findings}, style),
        "tables/comparisons.csv": tidy.to_csv(tidy.COMPARISON_COLUMNS, comparisons),
    }
    if grid := _grid(findings, style):
        files |= {"grid.tex": to_latex([grid], style), "grid.md": to_markdown(grid) + "\n"}
        files["grid.csv"] = tidy.to_csv(tidy.STANDING_COLUMNS, tidy.standing_rows("", findings, style))
    for metric in METRICS:
        tables = [metric_table(found, replace(unnamed, metric=metric), metric) for found in findings]
        files[f"tables/{metric}.tex"] = to_latex(tables, style)
    for name, make in {"overview": overview_table, "selection": detail_tables.rules_table, **_DETAILS}.items():
        if tables := [table for found in findings if (table := make(found, unnamed))]:
            files[f"tables/{name}.tex"] = to_latex(tables, style)
    return files


def _grid(findings: list[Findings], style: Style) -> Table | None:
    """Methods × values, for a grid over a setting of the data."""
    if len(findings) == 1 or findings[0].split != "test":
        return None
    plan = findings[0].plan
    titles = [captions.setting_text(found.variant.varied).replace("shortcut.", "") for found in findings]
    return standings_table(findings, titles, plan.title or plan.suite, f"{plan.suite}-grid", unarranged(style))


def _validation_files(findings: list[Findings], style: Style) -> dict[str, str]:
    tables = [detail_tables.validation_table(found, style) for found in findings]
    return {"table.tex": to_latex(tables, style), "table.md": "\n\n".join(map(to_markdown, tables)) + "\n"}


def _markdown(found: Findings, style: Style, main: Table) -> str:
    """The overview, then the tables that it does not already hold. Each note is made once."""
    style, verdict = unarranged(style), judge(found, shown_rows(found, style))
    overview = overview_table(found, style)
    is_in_overview = (style.metric or found.plan.metric) == "accuracy" and not style.quoted
    is_in_overview &= found.plan.layout == "distributions"
    tables = {
        found.metric_title(style.metric or found.plan.metric): None if is_in_overview else main,
        "Gaps": gaps_table(found, style),
        "Selection rules": detail_tables.rules_table(found, style),
        "Leakage": detail_tables.leakage_table(found, style),
        "Inferred groups": detail_tables.group_match_table(found, style),
    }
    sentences = [verdict.headline, *verdict.details, *verdict.trades, verdict.caveat, verdict.certainty]
    answer = " ".join(filter(None, sentences))
    parts = [f"# {markdown(captions.subject(found))}", to_markdown(overview), "## The answer", markdown(answer)]
    for title, table in tables.items():
        parts += [f"## {title}", to_markdown(table, frozenset(overview.notes))] if table else []
    return "\n\n".join(parts) + "\n"
