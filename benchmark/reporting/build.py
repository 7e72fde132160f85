"""Everything that a report writes and prints, from the records alone."""

from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from shortcut_bench.core.console import say, warn
from shortcut_bench.reporting.escaping import markdown, plain
from shortcut_bench.reporting.figures.charts import charts
from shortcut_bench.reporting.figures.files import figure_files, figures_wanted
from shortcut_bench.reporting.formats import terminal, tidy
from shortcut_bench.reporting.formats.chosen_suite import chosen_suites
from shortcut_bench.reporting.formats.latex import to_latex, to_latex_sentence
from shortcut_bench.reporting.formats.macros import to_macros
from shortcut_bench.reporting.formats.markdown import MARKDOWN_HEADER, to_markdown
from shortcut_bench.reporting.formats.page import to_html
from shortcut_bench.reporting.outputs import Outputs
from shortcut_bench.reporting.references import bibliography
from shortcut_bench.reporting.results.findings import Findings, gather
from shortcut_bench.reporting.results.frame import Frame, frames_of
from shortcut_bench.reporting.results.sweeps import with_copied_plans
from shortcut_bench.reporting.style import Style
from shortcut_bench.reporting.tables import captions, notes
from shortcut_bench.reporting.tables.across import grid_table
from shortcut_bench.reporting.tables.details import DETAILS, compute_statement, validation_table
from shortcut_bench.reporting.tables.scores import gaps_table, main_table, metric_table, overview_table
from shortcut_bench.reporting.tables.table import Table
from shortcut_bench.reporting.tables.verdict import judge
from shortcut_bench.selection.metrics import METRICS
from shortcut_bench.store.archive import Archive
from shortcut_bench.store.plan import Plan
from shortcut_bench.store.store import Store


@dataclass(frozen=True)
class Report:
    frames: list[Frame]
    style: Style
    folder: Path

    @property
    def complete(self) -> bool:
        """False if a run is missing, unreadable or failed. A method that does not apply is no hole."""
        return all(result.is_complete for frame in self.frames for result in frame.found.rows)

    def print(self, all_notes: bool = False) -> None:
        style, first = self.style.for_other_tables(), self.frames[0].found
        for frame in self.frames:
            if first.split != "test":
                terminal.show(validation_table(frame, style), all_notes=all_notes)
                continue
            verdict, overview = judge(frame), overview_table(frame, style)
            terminal.show(overview, list(filter(None, [verdict.headline, verdict.lead, verdict.caveat])), all_notes)
            if not all_notes:
                for note in notes.said_once(
                    (result.row.label, own)
                    for result in frame.found.own_rows
                    for own in notes.by_seed(result.chosen_records, lambda record: record.terminal_notes)
                ):
                    say(plain(note))
            if gaps := gaps_table(frame, style):
                terminal.show(gaps, verdict.trades, all_notes, overview.notes)
        if grid := _grid(self.frames, style):
            terminal.show(grid, all_notes=all_notes)
            say("That table is in grid.tex, grid.md and grid.csv.")
        if not all_notes:
            say("More notes are in table.md; --notes prints them here.")
        warned = ((r.row.name, warning) for r in first.own_rows for run in r.records for warning in run.warnings)
        for warning in notes.said_once(warned):
            warn(plain(warning))
        sweeps = " + ".join(plan.sweep_id for plan in first.sweep.parts)
        source = f"Sweep {sweeps}" if sweeps else "Published rows"
        say(plain(f"{source}: table.tex, table.md, table.csv and report.html are in {self.folder}"))


def build_report(store: Store, plan: Plan, split: str = "test", force: bool = False) -> Report:
    archive = Archive([store])
    return write_report(gather(archive, with_copied_plans(archive, plan), split=split), store.folder, Style(), force)


def write_report(findings: list[Findings], folder: Path, style: Style, force: bool = False) -> Report:
    frames, outputs, plan = frames_of(findings, style), Outputs(folder), findings[0].plan
    texts, inputs = report_texts(frames, folder, style), [*plan.users_files(), *plan.suite_files]
    outputs.check(["report.html"], inputs, force)
    outputs.write(texts, inputs, force)  # The tables need not wait for the figures.
    shown = charts(frames, style) if figures_wanted() else []
    figures, sources = figure_files(shown, outputs)
    page = to_html(frames, style, [(chart, figures[f"figures/{chart.name}.png"]) for chart in shown])
    outputs.write({**texts, **figures, "report.html": page}, inputs, force, sources)
    for problem in findings[0].reader.archive.problems:
        warn(plain(f"skipped: {problem}."))
    return Report(frames, style, folder)


def report_texts(frames: list[Frame], folder: Path, style: Style) -> dict[str, str]:
    """By file name: all but the figures and the page."""
    if frames[0].found.split == "test":
        texts = _test_files(frames, style) | bibliography(frames, folder)
    else:
        tables = [validation_table(frame, style) for frame in frames]
        texts = {
            "table.tex": to_latex(tables, style),
            "table.md": MARKDOWN_HEADER + "\n".join(map(to_markdown, tables)),
        }
    texts["table.csv"] = tidy.to_csv(tidy.COLUMNS, (row for frame in frames for row in tidy.score_rows(frame)))
    texts["curves.csv"] = tidy.to_csv(tidy.CURVE_COLUMNS, (row for frame in frames for row in tidy.curve_rows(frame)))
    return texts | chosen_suites([frame.found for frame in frames], folder)


def _test_files(frames: list[Frame], style: Style) -> dict[str, str]:
    plan, other = frames[0].found.plan, replace(style.for_other_tables(), quoted=False)
    main = [main_table(frame, style) for frame in frames]
    further = {m: [metric_table(frame, replace(other, metric=m), m) for frame in frames] for m in METRICS}
    for kind, (_, make) in {"overview": ("", overview_table), **DETAILS}.items():
        further[kind] = [table for frame in frames if (table := make(frame, other))]
    also = [] if style.metric else [metric for metric in plan.also_show if metric != plan.metric]
    beside = [metric_table(frame, replace(other, metric=m), f"also-{m}") for frame in frames for m in also]
    comparisons = (row for frame in frames for row in tidy.comparison_rows(frame))
    files = {f"tables/{kind}.tex": to_latex(tables, style) for kind, tables in further.items() if tables} | {
        "table.tex": to_latex(main if style.bare else [*main, *beside, *further["gaps"]], style),
        "table.md": MARKDOWN_HEADER + "\n".join(_markdown(f, style, t) for f, t in zip(frames, main, strict=True)),
        "macros.tex": to_macros({plan.suite: frames}, style),
        "tables/compute.tex": to_latex_sentence(compute_statement(frames)),
        "tables/comparisons.csv": tidy.to_csv(tidy.COMPARISON_COLUMNS, comparisons),
    }
    if grid := _grid(frames, other):
        files |= {"grid.tex": to_latex([grid], style), "grid.md": MARKDOWN_HEADER + to_markdown(grid)}
        files["grid.csv"] = tidy.to_csv(tidy.COLUMNS, tidy.worst_group_rows(frames))
    return files


def _grid(frames: list[Frame], style: Style) -> Table | None:
    """Methods by values, for a grid over a setting of the data."""
    if len(frames) == 1 or frames[0].found.split != "test":
        return None
    plan = frames[0].found.plan
    titles = [captions.setting_text(frame.found.variant.varied).replace("shortcut.", "") for frame in frames]
    return grid_table(frames, titles, plan.title or plan.suite, f"{plan.suite}-grid", style)


def _markdown(frame: Frame, style: Style, main: Table) -> str:
    """The overview, then the tables of scores that it does not already hold. Each note is made once."""
    found, style, verdict = frame.found, style.for_other_tables(), judge(frame)
    overview, metric = overview_table(frame, style), style.metric or found.plan.metric
    is_in_overview = metric == "accuracy" and not style.quoted and found.plan.layout == "distributions"
    tables = {found.metric_title(metric): None if is_in_overview else main}
    tables |= {DETAILS[kind][0]: DETAILS[kind][1](frame, style) for kind in ("gaps", "selection", "leakage", "groups")}
    sentences = [verdict.headline, verdict.lead, *verdict.details, *verdict.trades, verdict.caveat, verdict.certainty]
    parts = [f"# {markdown(captions.subject(found))}\n\n{to_markdown(overview)}"]
    parts.append(f"## The answer\n\n{markdown(' '.join(filter(None, sentences)))}\n")
    parts += [f"## {title}\n\n{to_markdown(table, overview.notes)}" for title, table in tables.items() if table]
    return "\n".join(parts)
