"""Methods down and data sets across, each with its average and its worst group."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from shortcut_bench.core.errors import unknown_name
from shortcut_bench.reporting.results.findings import Findings, Key, RowResult
from shortcut_bench.reporting.tables import brief, captions, footnotes, marks
from shortcut_bench.reporting.tables.finishing import finished
from shortcut_bench.reporting.tables.ranking import rank
from shortcut_bench.reporting.tables.score_tables import (
    WEIGHING,
    average_and_worst_keys,
    metric_name,
    score_cell,
    sections,
    shown_rows,
)
from shortcut_bench.reporting.tables.table import Cell, Column, Style, Table

MEAN_RANK = Column("Mean rank", lower_is_better=True)
_RANKS = "Ranks (1 is best; ties share) are among the methods that have a figure in every column, oracles apart."


def suites_table(findings: Sequence[Findings], style: Style, aliases: Sequence[str] = ()) -> Table:
    """With a metric, each data set has one column. `aliases` are the user's names for the data sets."""
    aliases = _numbered(list(aliases) or [found.plan.suite for found in findings])
    titles = [captions.short_title(found) for found in findings]
    titles = [f"{t} ({alias})" if titles.count(t) > 1 else t for t, alias in zip(titles, aliases, strict=True)]
    names, keys = shown_names(findings, style), [_keys(found, style.metric) for found in findings]
    suites, given = rows_across(findings, names, style)
    rows = list(given.values())
    scored = [
        (suite, key, rank(found, key, list(suite.values()), given))
        for found, suite, own in zip(findings, suites, keys, strict=True)
        for key in own.values()
    ]
    ranked_by = [[*own.values()][-1] for own in keys]
    ranks = mean_ranks([result.row.name for result in rows if not result.is_oracle], suites, ranked_by)
    with_ranks = bool(ranks) or "mean_rank" in [
        *(style.columns or []),
        *style.column_labels,
        *style.column_labels_latex,
    ]

    def cells(result: RowResult) -> list[Cell]:
        name = result.row.name
        scores = [
            marked(score_cell(suite[name], key, style, ranking), suite[name], result)
            if name in suite
            else Cell("not run", muted=True)
            for suite, key, ranking in scored
        ]
        mean_rank = Cell(f"{ranks[name]:.2f}", value=ranks[name]) if name in ranks else Cell("–", muted=True)
        return scores + [mean_rank] * with_ranks

    columns = [
        Column(heading, title, group_key=alias) if heading else Column(title, group_key=alias)
        for title, alias, own in zip(titles, aliases, keys, strict=True)
        for heading in own
    ]
    body = sections(rows, cells, style, across_suites=True)
    table = Table(style.label or "tab:suites", "", columns + [MEAN_RANK] * with_ranks, body)
    shown = {t: (found, list(suite.values())) for t, found, suite in zip(titles, findings, suites, strict=True)}
    return _described(table, shown, ranked_by, style, with_ranks)


def rows_across(
    findings: Sequence[Findings], names: list[str], style: Style
) -> tuple[list[dict[str, RowResult]], dict[str, RowResult]]:
    """By name: each data set's rows, and in the table's order the result that stands for each row.

    A row may have had more help in one suite than in another. It is shown, and compared, with the most.
    If it is published in some suites and the user's in others, its name is not marked as published.
    """
    suites = [{r.row.name: r for r in found.rows if r.row.name in names} for found in findings]
    rows = [max((s[n] for s in suites if n in s), key=lambda r: (r.privilege, not r.published)) for n in names]
    return suites, {r.row.name: r for r in (rows if style.methods else sorted(rows, key=lambda r: r.privilege))}


def _keys(found: Findings, metric: str | None) -> dict[str, Key]:
    if metric is None:
        return average_and_worst_keys(found)
    return {"": found.headline if metric == found.headline[1] else (found.shifted, metric)}


def _numbered(names: list[str]) -> list[str]:
    counts = Counter(names)
    return [f"{n}-{names[: at + 1].count(n)}" if counts[n] > 1 else n for at, n in enumerate(names)]


def marked(cell: Cell, result: RowResult, shown: RowResult) -> Cell:
    """With what holds for this data set alone."""
    signs = marks.PARTIAL * (result.status == "partial")
    signs += "".join(sign for sign in marks.of_row(result, titled=True) if sign not in marks.of_row(shown))
    return cell if cell.muted else replace(cell, marks=cell.marks + signs)


def _described(
    table: Table, shown: dict[str, tuple[Findings, list[RowResult]]], keys: list[Key], style: Style, with_ranks: bool
) -> Table:
    grouped = max((found for found, _ in shown.values()), key=lambda found: found.group_word == "group")
    what = f"Average and worst-{grouped.group_word} test accuracy"
    what = f"Test {metric_name(style.metric, grouped)}" if style.metric else what
    seeds = sorted({count for found, rows in shown.values() for count in captions.seed_counts(found, rows)})
    caption = f"{what} in percent across suites. {captions.describe_spread(seeds, style.spread)}"
    if style.metric is None:
        weighed = all("train" in found.distributions for found, _ in shown.values())
        ranked = [f"Ranks are by the worst {grouped.group_word}."] * (with_ranks and style.columns is None)
        headings = [WEIGHING] * weighed + ranked
    else:
        what, headings = what + " on the most shifted distribution" * (style.metric != "worst_group_accuracy"), []

    def of_each(notes_on: Callable[[Findings, list[RowResult]], list[str]]) -> list[str]:
        return footnotes.said_once((title, note) for title, each in shown.items() for note in notes_on(*each))

    what_ran = footnotes.said_once(
        (title, f"{metric_name(metric, each[0])} on ‘{distribution}’. {captions.provenance(*each)}")
        for (title, each), (distribution, metric) in zip(shown.items(), keys, strict=True)
    )
    suite_notes = of_each(lambda found, _: footnotes.background(found.plan.coded_notes))
    table = replace(
        table,
        caption=caption,
        warnings=of_each(lambda found, _: footnotes.warnings(found)),
        key_notes=of_each(footnotes.key_notes),
        details=[*headings, *[_RANKS] * with_ranks, *what_ran, *of_each(footnotes.run_notes), *suite_notes],
    )
    lead = f"{what} (%){brief.spread_clause(seeds, style.spread)}."
    caveats = brief.shared_caveats({title: brief.caveats(*each) for title, each in shown.items()})
    return finished(table, style, lead, caveats, headings)


def shown_names(findings: Sequence[Findings], style: Style) -> list[str]:
    known = list(dict.fromkeys(result.row.name for found in findings for result in shown_rows(found, Style())))
    for name in style.methods or []:
        if name not in known:
            raise unknown_name("method", name, known, "these sweeps")
    return list(dict.fromkeys(style.methods or known))


def mean_ranks(names: list[str], suites: list[dict[str, RowResult]], keys: list[Key]) -> dict[str, float]:
    from scipy.stats import rankdata  # Slow to import, and no other table needs it.

    columns = list(zip(suites, keys, strict=True))
    ranked = [
        name for name in names if all(name in suite and key in suite[name].scores.cells for suite, key in columns)
    ]
    if not ranked:
        return {}
    means = np.array([[suite[name].scores.cells[key].mean for suite, key in columns] for name in ranked])
    return dict(zip(ranked, rankdata(-means.round(8), axis=0).mean(axis=1).tolist(), strict=True))
