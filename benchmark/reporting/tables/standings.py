"""Methods down and data sets across, by the worst group, ranked among those that were given the same information."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

from shortcut_bench.core.phrases import listed
from shortcut_bench.reporting.escaping import slug
from shortcut_bench.reporting.results.findings import Findings, RowResult
from shortcut_bench.reporting.tables import brief, captions, footnotes
from shortcut_bench.reporting.tables.across_suites import MEAN_RANK, marked, mean_ranks, rows_across, shown_names
from shortcut_bench.reporting.tables.finishing import finished
from shortcut_bench.reporting.tables.ranking import against_baseline, rank
from shortcut_bench.reporting.tables.score_tables import score_cell, sections
from shortcut_bench.reporting.tables.table import Cell, Column, Style, Table

_NONE = Cell("–", muted=True)
_HEADINGS = [
    "Ranks (1 is best) are among methods given the same information.",
    "Wins counts the columns in which a paired test puts the method above the baseline.",
]
_NEEDS_ALL = "The mean and the rank need a figure in each of their columns. A row that was not run somewhere has none."


def standings_table(
    findings: Sequence[Findings], titles: Sequence[str], subject: str, label: str, style: Style
) -> Table:
    """`titles` head the data sets' columns."""
    suites, given = rows_across(findings, shown_names(findings, style), style)
    averaged = [findings.index(found) for found in in_the_mean(findings)]
    ranks: dict[str, float] = {}
    for level in {result.privilege for result in given.values() if not result.is_oracle}:
        peers = [name for name, result in given.items() if result.privilege == level]
        ranked = mean_ranks(peers, [suites[at] for at in averaged], [findings[at].headline for at in averaged])
        ranks |= ranked if len(ranked) > 1 else {}
    shown = [(found, list(suite.values())) for found, suite in zip(findings, suites, strict=True)]
    rankings = [rank(found, found.headline, rows, given) for found, rows in shown]
    tests = [test for each in shown for test in against_baseline(*each, given)]

    def cells(result: RowResult) -> list[Cell]:
        name = result.row.name
        scores = [
            marked(score_cell(suite[name], found.headline, style, ranking), suite[name], result)
            if name in suite
            else Cell("not run", muted=True)
            for found, suite, ranking in zip(findings, suites, rankings, strict=True)
        ]
        figures = [figure for at in averaged if (figure := scores[at].value) is not None]
        wins = [test.told_apart and test.difference > 0 for test in tests if test.first == name]
        return [
            *scores,
            _number(fmean(figures), style.decimals) if len(figures) == len(averaged) else _NONE,
            _number(ranks[name], 2) if name in ranks else _NONE,
            Cell(f"{sum(wins)} of {len(wins)}", value=sum(wins)) if wins else _NONE,
        ]

    rows = list(given.values())
    if not style.methods:
        rows.sort(key=lambda result: (result.privilege, _place(cells(result))))
    columns = [*(Column(title) for title in titles), Column("Mean"), MEAN_RANK, Column("Wins")]
    table = Table(f"tab:{slug(label)}", "", columns, sections(rows, cells, style, across_suites=True))
    outside = [title for at, title in enumerate(titles) if at not in averaged]
    return _described(table, dict(zip(titles, shown, strict=True)), subject, outside, style)


def in_the_mean(findings: Sequence[Findings]) -> list[Findings]:
    """Data without groups would leave every method that needs them without a mean."""
    return [found for found in findings if found.group_word == "group"] or list(findings)


def _number(value: float, decimals: int) -> Cell:
    return Cell(f"{value:.{decimals}f}", value=value)


def _place(cells: list[Cell]) -> tuple[float, int, float]:
    *scores, _, mean_rank, _ = cells
    figures = [cell.value for cell in scores if cell.value is not None]
    return mean_rank.value or float("inf"), -len(figures), -sum(figures)


def _described(
    table: Table, shown: dict[str, tuple[Findings, list[RowResult]]], subject: str, outside: list[str], style: Style
) -> Table:
    seeds = sorted({count for each in shown.values() for count in captions.seed_counts(*each)})
    word = in_the_mean([found for found, _ in shown.values()])[0].group_word
    what = f"{subject}: worst-{word} test accuracy"
    no_groups = [f"Without groups, so by the worst class and outside the mean: {listed(outside)}."] if outside else []
    baselines = [(title, f"the baseline is {f.baseline.row.label}.") for title, (f, _) in shown.items() if f.baseline]
    what_ran = [(title, captions.provenance(*each)) for title, each in shown.items()]
    table = replace(
        table,
        caption=f"{what} in percent. {captions.describe_spread(seeds, style.spread)}",
        warnings=footnotes.said_once((t, note) for t, (f, _) in shown.items() for note in footnotes.warnings(f)),
        key_notes=[
            *no_groups,
            *[_NEEDS_ALL] * any(line.cells[-3].muted for line in table.lines),
            *footnotes.said_once((title, note) for title, each in shown.items() for note in footnotes.key_notes(*each)),
        ],
        details=[*_HEADINGS, *footnotes.said_once(baselines), *footnotes.said_once(what_ran)],
    )
    caveats = brief.shared_caveats({title: brief.caveats(*each) for title, each in shown.items()})
    lead = f"{what} (%){brief.spread_clause(seeds, style.spread)}."
    return finished(table, style, lead, [*no_groups, *caveats], _HEADINGS)
