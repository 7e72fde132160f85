"""One table across suites, with each method's mean rank."""

from collections.abc import Sequence

import numpy as np

from shortcut_bench.core.errors import unknown_name
from shortcut_bench.reporting.results.findings import GIVEN, Findings, Key, RowResult
from shortcut_bench.reporting.tables import captions
from shortcut_bench.reporting.tables.score_tables import captioned, metric_name, score_cell, sections, shown_rows
from shortcut_bench.reporting.tables.table import Cell, Column, Style, Table


def suites_table(findings: Sequence[Findings], style: Style) -> Table:
    metric = style.metric or "worst_group_accuracy"
    keys = [found.headline if metric == found.headline[1] else (found.shifted, metric) for found in findings]
    names = shown_names(findings, style)
    suites = [{r.row.name: r for r in found.rows if r.row.name in names} for found in findings]
    # A row may have had more help in one suite than in another; it is shown with the most.
    rows = [max((s[name] for s in suites if name in s), key=lambda r: GIVEN.index(r.given)) for name in names]
    rows = rows if style.methods else sorted(rows, key=lambda result: GIVEN.index(result.given))
    bold = [found.bold(key, list(suite.values())) for found, key, suite in zip(findings, keys, suites, strict=True)]
    ranks = _mean_ranks([result.row.name for result in rows if not result.is_oracle], suites, keys)

    def cells(result: RowResult) -> list[Cell]:
        name = result.row.name
        scores = [
            score_cell(suite[name], key, style, leaders) if name in suite else Cell("not run", muted=True)
            for suite, key, leaders in zip(suites, keys, bold, strict=True)
        ]
        return [*scores, Cell(f"{ranks[name]:.2f}", value=ranks[name]) if name in ranks else Cell("–", muted=True)]

    def flags(result: RowResult) -> tuple[str, ...]:
        anywhere = [suite[result.row.name] for suite in suites if result.row.name in suite]
        return tuple(sorted({flag for there in anywhere for flag in captions.flags(there)}))

    body = sections(rows, cells, flags)
    titles = [" ".join([found.plan.suite, captions.setting_text(found.variant.varied)]).strip() for found in findings]
    notes = [
        *captions.mark_notes(line.marks for section in body for line in section.lines),
        *[captions.BOLD_NOTE] * any(bold),
        "Ranks (1 is best; ties share) are among the methods that have a figure in every column, oracles apart.",
    ]
    for title, found, key, suite in zip(titles, findings, keys, suites, strict=True):
        shown = list(suite.values())
        facts = [captions.provenance(found, shown), *captions.warnings(found), *captions.run_notes(found, shown)]
        notes.append(" ".join([f"{title}: on ‘{key[0]}’.", *facts]))
    for note in dict.fromkeys(note for found in findings for note in found.plan.notes):
        concerned = dict.fromkeys(found.plan.suite for found in findings if note in found.plan.notes)
        notes.append(f"{captions.listed(concerned)}: {note}")
    seeds = {count for found in findings for count in captions.seed_counts(found, found.rows)}
    caption = (
        f"Test {metric_name(metric)} in percent across suites. {captions.describe_spread(sorted(seeds), style.spread)}"
    )
    columns = [*map(Column, titles), Column("Mean rank")]
    return captioned(style.label or "tab:suites", caption, columns, body, notes, style)


def shown_names(findings: Sequence[Findings], style: Style) -> list[str]:
    known = list(dict.fromkeys(result.row.name for found in findings for result in shown_rows(found, Style())))
    for name in style.methods or []:
        if name not in known:
            raise unknown_name("method", name, known, "these sweeps")
    return list(dict.fromkeys(style.methods or known))


def _mean_ranks(names: list[str], suites: list[dict[str, RowResult]], keys: list[Key]) -> dict[str, float]:
    from scipy.stats import rankdata  # Slow to import, and no other table needs it.

    columns = list(zip(suites, keys, strict=True))
    ranked = [
        name for name in names if all(name in suite and key in suite[name].scores.cells for suite, key in columns)
    ]
    if not ranked:
        return {}
    means = np.array([[suite[name].scores.cells[key].mean for suite, key in columns] for name in ranked])
    return dict(zip(ranked, rankdata(-means.round(8), axis=0).mean(axis=1).tolist(), strict=True))
