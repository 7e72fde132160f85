"""Methods down and data sets across."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from statistics import fmean

from shortcut_bench.reporting.escaping import slug
from shortcut_bench.reporting.results.findings import RowResult
from shortcut_bench.reporting.results.frame import Frame
from shortcut_bench.reporting.results.scoring import WORST_GROUP
from shortcut_bench.reporting.statistics.estimates import Key
from shortcut_bench.reporting.style import Style
from shortcut_bench.reporting.tables import captions, marks
from shortcut_bench.reporting.tables.notes import merged, notes_on
from shortcut_bench.reporting.tables.scores import BLANK, Columns, average_and_worst, score_cell, sections
from shortcut_bench.reporting.tables.table import Cell, Column, Table, arranged


def suites_table(frames: Sequence[Frame], style: Style, aliases: Sequence[str] = ()) -> Table:
    """Each data set has its average and its worst group, or the one metric. `aliases` are the user's names for them."""
    names = list(aliases) or [frame.found.plan.suite for frame in frames]
    names = [f"{n}-{names[: at + 1].count(n)}" if names.count(n) > 1 else n for at, n in enumerate(names)]
    titles = [captions.subject(frame.found, is_short=True) for frame in frames]
    titles = [f"{t} ({name})" if titles.count(t) > 1 else t for t, name in zip(titles, names, strict=True)]
    columns: Columns = {}
    for frame, title, name in zip(frames, titles, names, strict=True):
        keys = {replace(column, group=title): key for column, key in average_and_worst(frame.found).items()}
        if style.metric:
            keys = {Column(title): frame.found.hardest_key(style.metric)}
        for column, key in keys.items():
            columns[replace(column, group_key=name)] = partial(_cell, frames, frame, key, style)
    rows, metric = list(frames[0].counts_as.values()), style.metric or WORST_GROUP
    grouped = max((frame.found for frame in frames), key=lambda found: found.has_groups)
    ranks = _mean_ranks(frames, [result for result in rows if result.competes], metric)
    if ranks or "mean_rank" in [*(style.columns or []), *style.column_labels, *style.column_labels_latex]:
        by = captions.metric_name(metric, grouped)
        meaning = f"Ranks are by {by}, among methods with every figure, oracles apart."
        columns[Column("Mean rank", lower_is_better=True, meaning=meaning)] = lambda row: _number(ranks.get(row), 2)
    what = f"Average and worst-{grouped.group_word} test accuracy (%)"
    if style.metric:
        where = "" if metric == WORST_GROUP else " on the most shifted distribution"
        what = f"Test {captions.metric_name(metric, grouped)} (%){where}"
    return _table(frames, titles, style, "suites", what, columns)


def grid_table(frames: Sequence[Frame], titles: Sequence[str], subject: str, label: str, style: Style) -> Table:
    """The worst group at each value of a setting of the data."""

    def mean(result: RowResult) -> Cell:
        figures = _means(frames, result, WORST_GROUP)
        return _number(fmean(figures) if len(figures) == len(frames) else None, style.decimals)

    columns: Columns = {
        **{Column(t): partial(_cell, frames, f, f.found.headline, style) for t, f in zip(titles, frames, strict=True)},
        Column("Mean"): mean,
    }
    what = f"{subject}: worst-{frames[0].found.group_word} test accuracy (%)"
    return _table(frames, titles, style, label, what, columns)


def _table(
    frames: Sequence[Frame],
    titles: Sequence[str],
    style: Style,
    label: str,
    what: str,
    columns: Columns,
) -> Table:
    rows = list(frames[0].counts_as.values())
    lead, body = f"{what}, {captions.spread_clause(frames, style)}.", sections(frames, rows, columns, style)
    notes = merged(dict(zip(titles, map(notes_on, frames), strict=True)))
    label = style.label or f"tab:{slug(label)}"
    return arranged(Table(label, lead, captions.protocol(frames), list(columns), body, notes), style)


def _cell(frames: Sequence[Frame], frame: Frame, key: Key, style: Style, shown: RowResult) -> Cell:
    """With the marks that hold for this data set alone."""
    if (entry := frame.column(key).get(shown.row.name)) is None:
        return Cell("not run", muted=True)
    cell, known = score_cell(frame, key, style, shown), [*captions.shared_marks(frames), *captions.row_marks(shown, [])]
    signs = (marks.PARTIAL if entry.status == "partial" else "") + captions.row_marks(entry.result, known, True)
    return cell if cell.muted else replace(cell, marks=cell.marks + "".join(s for s in signs if s not in known))


def _number(value: float | None, decimals: int) -> Cell:
    return BLANK if value is None else Cell(f"{value:.{decimals}f}", value=value)


def _means(frames: Sequence[Frame], result: RowResult, metric: str) -> list[float]:
    """On each data set where the row has a figure."""
    entries = (frame.column(frame.found.hardest_key(metric)).get(result.row.name) for frame in frames)
    return [round(entry.estimate.mean, 8) for entry in entries if entry and entry.estimate]


def _mean_ranks(frames: Sequence[Frame], rows: list[RowResult], metric: str) -> dict[RowResult, float]:
    """Among those of the rows that have every figure. 1 is best, and ties share."""
    from scipy.stats import rankdata  # Slow to import, and no other table needs it.

    means = {result: own for result in rows if len(own := _means(frames, result, metric)) == len(frames)}
    ranks = len(means) + 1 - rankdata(list(means.values()), axis=0).mean(axis=1) if means else []
    return dict(zip(means, map(float, ranks), strict=True))
