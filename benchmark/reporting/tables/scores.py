"""The tables of one data set's test scores, and the lines and cells that every table is made of."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby

from shortcut_bench.core.errors import InputError, check_names
from shortcut_bench.core.needs import Need
from shortcut_bench.core.phrases import listed
from shortcut_bench.core.table_6 import TABLE_6
from shortcut_bench.reporting.escaping import slug
from shortcut_bench.reporting.results.findings import NOTHING, Findings, RowResult
from shortcut_bench.reporting.results.frame import Entry, Frame
from shortcut_bench.reporting.results.scoring import ALL, WORST_GROUP
from shortcut_bench.reporting.statistics import gaps
from shortcut_bench.reporting.statistics.estimates import Key
from shortcut_bench.reporting.style import Style
from shortcut_bench.reporting.tables import captions, marks
from shortcut_bench.reporting.tables.notes import notes_on
from shortcut_bench.reporting.tables.table import (
    Cell,
    Column,
    Footnote,
    Line,
    Section,
    Table,
    arranged,
    interval_text,
    number_cell,
)
from shortcut_bench.selection.metrics import METRICS
from shortcut_bench.store.plan import Quoted

Columns = dict[Column, Callable[[RowResult], Cell]]
BLANK = Cell("–", muted=True)
_GAP = "A gap is the accuracy where only that shortcut misleads, less the in-distribution accuracy."
_GAP_NOTES = (
    "These are Whac-A-Mole's metrics (Li et al., 2023).",
    "In distribution: the groups weigh as in training. There and in each gap, the classes weigh equally.",
    "A gap near 0 is good only if the accuracy is high too: a constant answer has no gap.",
    "Worst group by one shortcut: a group is a class with a value of that shortcut, on the neutral distribution.",
)


def hole_cell(status: str) -> Cell:
    return Cell(status if status in ("failed", "missing") else "n/a", muted=True)


def entry_cell(entry: Entry, style: Style) -> Cell:
    if entry.estimate is None:
        return hole_cell(entry.status)
    signs = {
        marks.NARROWER: entry.change > 0,
        marks.WIDER: entry.change < 0,
        marks.TIED: entry.tied,
        marks.COLLAPSED: entry.collapsed,
        marks.FAR_APART: style.spread == "interval" and entry.estimate.seeds_far_apart,
    }
    shown = "".join(sign for sign, applies in signs.items() if applies)
    return replace(number_cell(entry.estimate, style), marks=shown, bold=entry.bold, denied_bold=entry.denied)


def score_cell(frame: Frame, key: Key, style: Style, result: RowResult) -> Cell:
    return entry_cell(frame.column(key)[result.row.name], style)


def line_of(result: RowResult, cells: list[Cell], style: Style, signs: str = "", status: str = "") -> Line:
    flags = {
        "partial": (status or result.status) == "partial",
        f"labels of {result.group_labels} only": result.group_labels,
        marks.SELF_REPORTED: result.is_self_reported,
    }
    shown = tuple(flag for flag, applies in flags.items() if applies)
    return Line(result.row.label, cells, signs, shown, result.row.name, style.row_labels_latex.get(result.row.name, ""))


def sections(
    frames: Sequence[Frame], rows: list[RowResult], columns: Columns, style: Style, with_trades: bool = False
) -> list[Section]:
    """Headings set the rows apart by what they were given. In Table 6's layout, or in an order that the user chose,
    marks say that instead."""
    shared = captions.shared_marks(frames)

    def heading(result: RowResult) -> str:
        is_in_caption = marks.VALIDATION_GROUPS in shared and result.given in (NOTHING, Need.VALIDATION_GROUPS)
        return "" if is_in_caption and not (result.apart or result.group_labels) else captions.heading(result)

    titles = [title for title, _ in groupby(map(heading, rows))]
    is_table_6 = len(frames) == 1 and {result.row.name for result in rows} <= set(TABLE_6)
    titled = 1 < len(titles) == len(set(titles)) and all(titles[1:]) and not is_table_6 and not style.row_groups

    def line(result: RowResult) -> Line:
        flags = {
            "partial": result.status == "partial" and len(frames) == 1,  # Among several data sets, its cells say so.
            f"labels of {result.group_labels} only": result.group_labels and not titled,
            "trades shortcuts": with_trades and frames[0].trades(result),
            marks.SELF_REPORTED: result.is_self_reported,
        }
        cells, signs = (
            [cell(result) for cell in columns.values()],
            captions.row_marks(result, shared, titled and not result.apart),
        )
        return replace(line_of(result, cells, style, signs), flags=tuple(flag for flag in flags if flags[flag]))

    if titled:
        return [Section(list(map(line, run)), title) for title, run in groupby(rows, heading)]
    runs = groupby(rows, lambda result: (result.apart, result.row.family))
    return [Section(list(map(line, run)), title) for (title, _), run in runs]


def make_table(
    frame: Frame,
    style: Style,
    kind: str,
    what: str,
    columns: list[Column],
    body: list[Section],
    notes: list[Footnote],
    protocol: str = "",
) -> Table:
    plan = frame.found.plan
    label = style.label or f"tab:{slug(plan.suite)}-{kind}".removesuffix("-")
    if len(plan.variants) > 1:
        label += f"-{plan.variants.index(frame.found.variant) + 1}"
    return arranged(Table(label, f"{captions.subject(frame.found)}: {what}.", protocol, columns, body, notes), style)


def main_table(frame: Frame, style: Style) -> Table:
    """The one that the suite asks for, unless the user names a metric."""
    is_summary = frame.found.plan.layout == "average_and_worst" and style.metric is None
    return average_and_worst_table(frame, style) if is_summary else metric_table(frame, style)


def metric_table(frame: Frame, style: Style, kind: str = "", with_union: bool = False) -> Table:
    plan, names = frame.found.plan, frame.distributions
    metric = style.metric or plan.metric
    quotes = [quote for quote in plan.quoted if style.quoted and quote.metric == metric]
    if style.quoted and not quotes:
        others = sorted({quote.metric for quote in plan.quoted})
        cure = f"Choose the metric {' or '.join(others)}." if others else "Leave that option out."
        raise InputError(f"the suite {plan.suite} quotes no published {metric} figures.\n{cure}")
    keys = {_on(name): (name, metric) for name in [*names, ALL]}
    is_pooled = frame.found.headline[0] == ALL and (with_union or metric == WORST_GROUP)
    ours = {column: key for column, key in keys.items() if is_pooled or key[0] != ALL}
    return _beside_quotes(frame, style, kind, metric, ours, _quoted_columns(frame, quotes, keys, style))


def average_and_worst_table(frame: Frame, style: Style) -> Table:
    """Published figures always stand beside ours."""
    keys = average_and_worst(frame.found)
    quoted = _quoted_columns(frame, frame.found.plan.quoted, keys, style)
    return _beside_quotes(frame, style, "", "accuracy", keys, quoted)


def average_and_worst(found: Findings) -> dict[Column, Key]:
    # With some groups blank, only the last distribution has every test row.
    average, name = Column("Average"), found.distributions[-1 if found.info and found.info.ungrouped else 0]
    if "train" in found.distributions:
        average, name = Column("Average", meaning="The average weighs the groups as in training."), "train"
    return {average: (name, "accuracy"), Column(f"Worst {found.group_word}"): found.headline}


def overview_table(frame: Frame, style: Style) -> Table:
    """Accuracy on each distribution, beside the scores that a constant answer or the shortcut cannot earn."""
    found, worst = frame.found, f"Worst {frame.found.group_word}"
    keys = [*((name, "accuracy") for name in frame.distributions), (found.shifted, "balanced_accuracy")]
    if "auroc" in (found.plan.metric, *found.plan.also_show, style.metric):
        keys.append((found.shifted, "auroc"))
    titles = METRICS | {WORST_GROUP: worst}
    columns: Columns = {_on(k[0], titles[k[1]]): partial(score_cell, frame, k, style) for k in [*keys, found.headline]}

    def interval(result: RowResult) -> Cell:
        if (estimate := result.scores.cells.get(found.headline)) is None:
            return Cell("")
        signs = marks.FAR_APART if estimate.seeds_far_apart else ""
        return Cell(interval_text(estimate, min(style.decimals, 1)), value=estimate.low, marks=signs)

    if style.spread != "interval":
        columns[Column("95% interval", worst)] = interval
    return _score_table(frame, style, "overview", "scores (%)", columns)


def gaps_table(frame: Frame, style: Style) -> Table | None:
    """None unless the data has several shortcuts and test figures are asked for."""
    found, names = frame.found, [part.name for part in frame.found.parts]
    if not names or found.split != "test":
        return None
    headings = [Column("In distribution"), *(Column(name, "Gap", meaning=_GAP) for name in names)]
    headings += [
        Column("both" if len(names) == 2 else "all", "Gap"),
        *(Column(f"by {n}", "Worst group") for n in names),
    ]
    keys = dict(zip(headings, gaps.all_keys(found.parts), strict=True))
    notes = list(map(Footnote, _GAP_NOTES))
    if found.baseline is None:
        notes.append(Footnote("There is no baseline to set the gaps beside. Add naive_class to --methods.", "", "key"))
    else:
        text = f"The baseline is {found.baseline.row.label}."
        untested = f"{text} It collapsed, so no gap is tested against it."
        notes.append(Footnote(untested if found.baseline.scores.collapsed else text, text, "key"))
    if any(set(keys.values()) - set(result.scores.cells) for result in frame.rows if result.scores.cells):
        notes.append(Footnote("n/a: some class has no test example with that combination of shortcuts.", "", "key"))
    columns: Columns = {column: partial(score_cell, frame, key, style) for column, key in keys.items()}
    return _score_table(frame, style, "gaps", "accuracy (%) and gaps", columns, notes)


def _on(distribution: str, group: str = "") -> Column:
    meaning = "‘all’ pools the test distributions." if distribution == ALL else ""
    return Column(distribution, group, is_distribution=True, meaning=meaning)


def _score_table(
    frame: Frame, style: Style, kind: str, what: str, columns: Columns, notes: Sequence[Footnote] = ()
) -> Table:
    body = sections([frame], frame.rows, columns, style, with_trades=kind == "gaps")
    what, protocol = f"test {what}, {captions.spread_clause([frame], style)}", captions.protocol([frame])
    return make_table(frame, style, kind, what, list(columns), body, [*notes, *notes_on(frame)], protocol)


def _beside_quotes(
    frame: Frame, style: Style, kind: str, metric: str, ours: dict[Column, Key], quoted: Columns
) -> Table:
    """The author may also name any metric on any distribution. Its heading names it, unless it is the table's own."""
    found, group = frame.found, "Ours" if quoted else ""
    names = [*frame.distributions, ALL] if found.headline[0] == ALL else frame.distributions
    offered = {_on(name): (name, metric) for name in names} | {Column(f"Worst {found.group_word}"): found.headline}
    for other in (other for other in METRICS if other != metric):
        offered |= {Column(f"{found.metric_title(other)} on {name}"): (name, other) for name in names}
    ours, offered = ({replace(column, group=group): key for column, key in each.items()} for each in (ours, offered))
    what = captions.metric_name(metric, found)
    if further := set(style.columns or []) - {key for column in [*ours, *quoted] for key in column.keys}:
        check_names("column", sorted(further), [key for c in [*ours, *quoted, *offered] for key in c.keys if key])
        ours |= {column: key for column, key in offered.items() if further & set(column.keys)}
        shown = (key[1] for column, key in ours.items() if set(style.columns or []) & set(column.keys))
        what = listed(dict.fromkeys(captions.metric_name(each, found) for each in shown))
    columns: Columns = {column: partial(score_cell, frame, key, style) for column, key in ours.items()}
    return _score_table(frame, style, kind, f"{what} (%)", columns | quoted)


def _quoted_columns(frame: Frame, quotes: list[Quoted], keys: dict[Column, Key], style: Style) -> Columns:
    """One for each of our columns in which a source has a figure for a row that is shown."""
    columns: Columns = {}
    for number, quote in enumerate(quotes, 1):
        group = "Quoted" if len(quotes) == 1 else f"Quoted ({number})"
        for column, (name, metric) in keys.items():
            if metric == quote.metric and any(name in quote.figures.get(result.row.name, ()) for result in frame.rows):
                columns[replace(column, group=group, source=quote.source)] = partial(_quoted_cell, quote, name, style)
    return columns


def _quoted_cell(quote: Quoted, distribution: str, style: Style, result: RowResult) -> Cell:
    """With no more decimals than were published."""
    if (figure := quote.figures.get(result.row.name, {}).get(distribution)) is None:
        return BLANK
    published = max(len(f"{f:g}".partition(".")[2]) for figures in quote.figures.values() for f in figures.values())
    return Cell(f"{figure:.{min(published, style.decimals)}f}", muted=True, value=figure)
