"""The tables of test scores: one metric in the paper's layout, and the overview."""

from collections.abc import Callable
from dataclasses import replace
from itertools import groupby

from shortcut_bench.core.data import TEST_PREFIX
from shortcut_bench.core.errors import InputError, unknown_name
from shortcut_bench.core.phrases import listed
from shortcut_bench.core.table_6 import TABLE_6
from shortcut_bench.reporting.escaping import slug
from shortcut_bench.reporting.results.findings import ALL, USUAL_DISTRIBUTIONS, Findings, Key, RowResult
from shortcut_bench.reporting.tables import brief, captions, footnotes, marks
from shortcut_bench.reporting.tables.finishing import finished, further_columns, is_named
from shortcut_bench.reporting.tables.ranking import Ranking, rank
from shortcut_bench.reporting.tables.table import Cell, Column, Line, Section, Style, Table, interval_text, number_cell
from shortcut_bench.selection.metrics import METRICS
from shortcut_bench.store.plan import Quoted

WEIGHING = "The average weighs the groups as in training."
_POOLING = "‘all’ pools the test distributions."


def shown_rows(found: Findings, style: Style) -> list[RowResult]:
    by_name = {result.row.name: result for result in found.rows}
    for name in style.methods or []:
        if name not in by_name:
            raise unknown_name("method", name, by_name, f"sweep {found.plan.sweep_id}")
    if style.methods:
        return [by_name[name] for name in dict.fromkeys(style.methods)]
    if set(by_name) <= set(TABLE_6):
        return [by_name[name] for name in TABLE_6 if name in by_name]
    return sorted(found.rows, key=lambda result: result.privilege)


def sections(
    rows: list[RowResult], cells: Callable[[RowResult], list[Cell]], style: Style, across_suites: bool = False
) -> list[Section]:
    """Rows are set apart by what they were given. Table 6's rows keep its layout, and an order that a user chose
    is kept too; there, a mark says what a row was given."""
    givens = [given for given, _ in groupby(captions.given_title(result) for result in rows)]
    is_table_6 = not across_suites and {result.row.name for result in rows} <= set(TABLE_6)
    titled = 1 < len(givens) == len(set(givens)) and not is_table_6 and not style.row_groups

    def line(result: RowResult) -> Line:
        flags = ("partial",) * (result.status == "partial" and not across_suites)
        flags += () if titled else captions.label_flags(result)
        return Line(result.row.label, cells(result), marks.of_row(result, titled), flags, result.row.name)

    if titled:
        runs = groupby(rows, key=captions.given_title)
        return [Section([line(result) for result in run], title) for title, run in runs]
    return [Section([line(result) for result in run]) for _, run in groupby(rows, key=lambda r: r.row.family)]


def table_label(found: Findings, kind: str = "", chosen: str | None = None) -> str:
    number = f"-{found.plan.variants.index(found.variant) + 1}" if len(found.plan.variants) > 1 else ""
    return (chosen or f"tab:{slug(found.plan.suite)}{f'-{kind}' if kind else ''}") + number


def shown_distributions(found: Findings) -> list[str]:
    """Those that the data cannot have keep their column, as n/a."""
    unavailable = found.info.unavailable if found.info else {}
    if not set(found.distributions) <= set(USUAL_DISTRIBUTIONS):
        return found.distributions
    return [name for name in USUAL_DISTRIBUTIONS if name in found.distributions or TEST_PREFIX + name in unavailable]


def score_cell(result: RowResult, key: Key, style: Style, ranking: Ranking) -> Cell:
    if (estimate := result.scores.cells.get(key)) is None:
        return Cell(captions.hole_text(result), muted=True)
    name = result.row.name
    signs = marks.TIED * (name in ranking.tied) + marks.COLLAPSED * bool(result.scores.collapsed)
    signs += marks.FAR_APART * (style.spread == "interval" and estimate.seeds_far_apart)
    return replace(number_cell(estimate, style, name in ranking.bold), marks=signs, denied_bold=name in ranking.denied)


def average_and_worst_keys(found: Findings) -> dict[str, Key]:
    """By heading. The distribution `train` weighs the test groups as training does."""
    # With some groups blank, only the last distribution has every test row.
    otherwise = found.distributions[-1] if found.info and found.info.ungrouped else found.distributions[0]
    average = "train" if "train" in found.distributions else otherwise
    return {"Average": (average, "accuracy"), worst_title(found): found.headline}


def worst_title(found: Findings) -> str:
    return f"Worst {found.group_word}"


def metric_table(found: Findings, style: Style, kind: str = "", with_union: bool = False) -> Table:
    metric = style.metric or found.plan.metric
    union = [ALL] if len(found.distributions) > 1 and (with_union or metric == "worst_group_accuracy") else []
    quotes = [quote for quote in found.plan.quoted if style.quoted and quote.metric == metric]
    if style.quoted and not quotes:
        others = sorted({quote.metric for quote in found.plan.quoted})
        cure = f"Choose the metric {' or '.join(others)}." if others else "Leave that option out."
        raise InputError(f"the suite {found.plan.suite} quotes no published {metric} figures.\n{cure}")
    quoted = {
        Column(name, "Quoted" if len(quotes) == 1 else f"Quoted ({number})", is_distribution=True): (quote, name)
        for number, quote in enumerate(quotes, 1)
        for name in [*shown_distributions(found), ALL]
        if any(name in figures for figures in quote.figures.values())
    }
    ours = {
        Column(name, "Ours" if quotes else "", is_distribution=True): (name, metric)
        for name in [*shown_distributions(found), *union]
    }
    return _beside_quotes(found, style, kind, metric, ours, quoted, [_POOLING] * bool(union))


def main_table(found: Findings, style: Style) -> Table:
    """The one that the suite asks for, unless the user names a metric."""
    is_summary = found.plan.layout == "average_and_worst" and style.metric is None
    return average_and_worst_table(found, style) if is_summary else metric_table(found, style)


def average_and_worst_table(found: Findings, style: Style) -> Table:
    """Published figures always stand beside ours."""
    rows, keys = shown_rows(found, style), average_and_worst_keys(found)
    quoted = {
        Column(title, "Quoted" if len(found.plan.quoted) == 1 else f"Quoted ({number})"): (quote, name)
        for number, quote in enumerate(found.plan.quoted, 1)
        for title, (name, metric) in keys.items()
        if metric == quote.metric and any(name in quote.figures.get(result.row.name, ()) for result in rows)
    }
    ours = {Column(title, "Ours" if quoted else ""): key for title, key in keys.items()}
    return _beside_quotes(found, style, "", "accuracy", ours, quoted, [WEIGHING] * (keys["Average"][0] == "train"))


def overview_table(found: Findings, style: Style) -> Table:
    """Accuracy on each distribution, beside the scores that a constant answer or the shortcut cannot earn."""
    rows = shown_rows(found, style)
    further = [m for m in dict.fromkeys([found.plan.metric, *found.plan.also_show, style.metric]) if m == "auroc"]
    keys = [(name, "accuracy") for name in shown_distributions(found)]
    keys += [(found.shifted, metric) for metric in ["balanced_accuracy", *further]] + [found.headline]
    rankings = {key: rank(found, key, rows) for key in keys}
    with_interval = style.spread != "interval"

    def cells(result: RowResult) -> list[Cell]:
        worst = result.scores.cells.get(found.headline)
        interval = Cell("")
        if worst:
            signs = marks.FAR_APART * worst.seeds_far_apart
            interval = Cell(interval_text(worst, min(style.decimals, 1)), value=worst.low, marks=signs)
        return [score_cell(result, key, style, rankings[key]) for key in keys] + [interval] * with_interval

    titles = METRICS | {found.headline[1]: worst_title(found)}
    columns = [Column(name, titles[metric], True) for name, metric in keys]
    columns += [Column("95% interval", columns[-1].group)] * with_interval
    table = Table(table_label(found, "overview", style.label), "", columns, sections(rows, cells, style))
    pooling = [_POOLING] * (found.headline[0] == ALL)
    return _described(table, found, rows, style, "scores", {}, pooling, intervals=True)


def metric_name(metric: str, found: Findings) -> str:
    return "AUROC" if metric == "auroc" else found.metric_title(metric).lower()


def _beside_quotes(
    found: Findings,
    style: Style,
    kind: str,
    metric: str,
    ours: dict[Column, Key],
    quoted: dict[Column, tuple[Quoted, str]],
    headings: list[str],
) -> Table:
    """Our columns, any others that the author names, and the quoted ones, each with its source and distribution."""
    rows, what = shown_rows(found, style), metric_name(metric, found)
    offered = _on_request(found, metric, group=next(iter(ours)).group)
    if further := further_columns(style, [*ours, *quoted], list(offered)):
        ours = ours | {column: offered[column] for column in further}
        shown = [key for column, key in ours.items() if is_named(column, style.columns or [])]
        what = listed(dict.fromkeys(metric_name(each, found) for _, each in shown))
    rankings = {key: rank(found, key, rows) for key in ours.values()}

    def cells(result: RowResult) -> list[Cell]:
        theirs = [_quoted_cell(quote, result.row.name, name, style) for quote, name in quoted.values()]
        return [score_cell(result, key, style, rankings[key]) for key in ours.values()] + theirs

    table = Table(table_label(found, kind, style.label), "", [*ours, *quoted], sections(rows, cells, style))
    sources = {column.group: quote.source for column, (quote, _) in quoted.items()}
    return _described(table, found, rows, style, what, sources, headings)


def _on_request(found: Findings, metric: str, group: str) -> dict[Column, Key]:
    """Every metric on every distribution. A heading names its metric unless that is the table's own."""
    names = [*shown_distributions(found), *[ALL] * (len(found.distributions) > 1)]
    own = {Column(name, group, is_distribution=True): (name, metric) for name in names}
    others = {
        Column(f"{found.metric_title(other)} on {name}", group): (name, other)
        for other in METRICS
        if other != metric
        for name in names
    }
    return own | {Column(worst_title(found), group): found.headline} | others


def _quoted_cell(quote: Quoted, row: str, distribution: str, style: Style) -> Cell:
    """With no more decimals than were published."""
    if (figure := quote.figures.get(row, {}).get(distribution)) is None:
        return Cell("–", muted=True)
    published = max(len(f"{f:g}".partition(".")[2]) for figures in quote.figures.values() for f in figures.values())
    return Cell(f"{figure:.{min(published, style.decimals)}f}", muted=True, value=figure)


def _described(
    table: Table,
    found: Findings,
    rows: list[RowResult],
    style: Style,
    what: str,
    sources: dict[str, str],
    headings: list[str],
    intervals: bool = False,
) -> Table:
    """`sources` has the source of each group of quoted columns. `headings` are sentences that explain ours."""
    caption = f"{captions.subject(found)}: test {what} in percent. {captions.provenance(found, rows)}"
    caption = f"{caption} {captions.spread_text(found, rows, style.spread, intervals)}"
    details = [
        *(f"{group} from {source}; not measured here." for group, source in sources.items()),
        *headings,
        *footnotes.run_notes(found, rows),
        *footnotes.selection_notes(found, rows),
        *footnotes.background(footnotes.stored_notes(found)),
    ]
    key_notes = [*footnotes.absent_columns(found), *footnotes.key_notes(found, rows)]
    table = replace(table, caption=caption, warnings=footnotes.warnings(found), key_notes=key_notes, details=details)
    lead = brief.lead(found, rows, f"test {what} (%)", style.spread)
    return finished(table, style, lead, brief.caveats(found, rows), headings, sources)
