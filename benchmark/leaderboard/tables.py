"""A panel's tables: a short one, a full one, and one for a paper with the two regimes' means side by side."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import groupby

from shortcut_bench.core.needs import Need
from shortcut_bench.core.phrases import counted, listed, subjects_by_text
from shortcut_bench.leaderboard.standings import BASELINE, Standing, Standings, figure_of
from shortcut_bench.reporting.results.findings import NOTHING, RowResult
from shortcut_bench.reporting.style import Style
from shortcut_bench.reporting.tables import captions, marks
from shortcut_bench.reporting.tables.notes import sentence
from shortcut_bench.reporting.tables.scores import BLANK, hole_cell
from shortcut_bench.reporting.tables.table import Cell, Column, Footnote, Line, Section, Table, arranged, number_cell
from shortcut_bench.store.plan import NO_GROUPS, SEARCH_SEED, VALIDATION_GROUPS

REGIME_TITLES = {NO_GROUPS: "No group labels", VALIDATION_GROUPS: "Validation groups"}
_TRAINED_ON = {NOTHING: "Trained without group labels", Need.VALIDATION_GROUPS: "Fitted on validation groups"}
_LEADERS = 3
STYLE = Style(decimals=1, spread="interval")
Method = dict[str, Standing]
"""By regime."""


def short_table(standings: Standings) -> Table:
    """Under each heading the leaders, the baseline and the user's rows."""
    rows = [
        row
        for _, run in _by_heading(standings.rows)
        for at, row in enumerate(run)
        if (at < _LEADERS and row.mean) or row.method == BASELINE or not row.is_verified
    ]
    table = _table(standings, rows, Style(decimals=1, spread="none"))
    return replace(table, notes=[note for note in table.notes if note.kind != "detail"])


def full_table(standings: Standings) -> Table:
    return _table(standings, standings.rows, STYLE)


def paper_table(standings: Standings) -> Table:
    """A line for each method, with marks in place of headings. The larger half of an interval stands for both.

    A page is too narrow for each suite twice, so a method's second regime has only its means.
    """
    decimals = 1 if len(standings.suites) <= 2 else 0

    def means(row: Standing | None) -> list[Cell]:
        return [_with_margin(row, standings, "", 1), _train_cell(row, decimals)] if row else [Cell("")] * 2

    def line(method: Method) -> Line:
        cells = [_with_margin(_first(method), standings, suite, decimals) for suite in standings.suites]
        cells += [cell for regime in REGIME_TITLES for cell in means(method.get(regime))]
        return _line(_first(method), cells, is_titled=False)

    body = [Section(list(map(line, own)), _first(own[0]).result.apart) for own in by_method(standings).values()]
    *columns, mean, train = _columns(standings)
    columns += [replace(each, group=title) for title in REGIME_TITLES.values() for each in (mean, train)]
    lead = f"{standings.panel.title}: worst-group test accuracy (%) ± the longer side of its 95% interval."
    lead += " The suites' columns are in the regime of a row's leftmost mean."
    return replace(_arranged(standings, standings.rows, lead, columns, body), is_compact=True)


def by_method(standings: Standings) -> dict[str, list[Method]]:
    """By heading, in the order of each method's first regime."""
    methods: dict[tuple[str, str], Method] = {}
    for row in standings.rows:
        methods.setdefault((row.result.apart, row.method), {})[row.regime] = row
    sections: dict[str, list[Method]] = {}
    for method in methods.values():
        result = _first(method).result
        title = result.apart or _TRAINED_ON.get(result.given, captions.given_title(result))
        sections.setdefault(title, []).append(method)
    return sections


def _first(method: Method) -> Standing:
    return next(iter(method.values()))


def row_name(row: Standing) -> str:
    return f"{row.method}-{row.regime}"


def _by_heading(rows: list[Standing]) -> Iterable[tuple[str, Iterable[Standing]]]:
    return groupby(rows, lambda row: captions.heading(row.result))


def _table(standings: Standings, rows: list[Standing], style: Style) -> Table:
    def line(row: Standing) -> Line:
        figures = [_cell(row, standings, suite, style) for suite in standings.suites]
        return _line(row, [*figures, _cell(row, standings, "", STYLE), _train_cell(row, 1)], not row.result.apart)

    body = [Section(list(map(line, run)), title) for title, run in _by_heading(rows)]
    lead = f"{standings.panel.title}: worst-group test accuracy (%), with 95% intervals."
    return _arranged(standings, rows, lead, _columns(standings), body)


def _columns(standings: Standings) -> list[Column]:
    return [*(Column(standings.panel.suites[suite]) for suite in standings.suites), Column("Mean"), Column("Train")]


def _line(row: Standing, cells: list[Cell], is_titled: bool) -> Line:
    flags = () if row.is_verified else (marks.SELF_REPORTED,)
    signs = "" if is_titled else captions.GIVEN_MARKS[row.result.given]
    return Line(row.result.row.label, cells, signs, flags, row_name(row))


def _cell(row: Standing, standings: Standings, suite: str, style: Style) -> Cell:
    """With no suite, the mean of all."""
    if not suite:
        sign = (marks.ABOVE if (row.difference or 0) > 0 else marks.BELOW) if row.is_told_apart else ""
        return replace(number_cell(row.mean, style), marks=sign) if row.mean else BLANK
    if estimate := standings.estimate(row, suite):
        return replace(number_cell(estimate, style), marks=marks.COLLAPSED * bool(row.results[suite].scores.collapsed))
    return hole_cell(row.results[suite].status) if suite in row.results else Cell("not run", muted=True)


def _with_margin(row: Standing, standings: Standings, suite: str, decimals: int) -> Cell:
    cell = _cell(row, standings, suite, Style(decimals=decimals, spread="none"))
    estimate = standings.estimate(row, suite) if suite else row.mean
    if estimate is None or estimate.low is None or estimate.high is None:
        return cell
    return replace(cell, spread=f"±{max(estimate.high - estimate.mean, estimate.mean - estimate.low):.{decimals}f}")


def _train_cell(row: Standing, decimals: int) -> Cell:
    return BLANK if row.train_accuracy is None else Cell(f"{row.train_accuracy:.{decimals}f}", value=row.train_accuracy)


def _arranged(
    standings: Standings, rows: list[Standing], lead: str, columns: list[Column], body: list[Section]
) -> Table:
    first = next(iter(standings.suites.values()))
    verified = "All rows are verified" if all(row.is_verified for row in rows) else "Unflagged rows are verified"
    protocol = f"{verified}. Protocol {first.plan.protocol}."
    label = f"tab:leaderboard-{standings.name}".replace("_", "-")
    return arranged(Table(label, lead, protocol, columns, body, list(_notes(standings, rows))), STYLE)


def _notes(standings: Standings, rows: list[Standing]) -> Iterable[Footnote]:
    titles, suites = standings.panel.suites, standings.suites
    if waiting := [suite for suite in titles if suite not in suites]:
        text = f"This panel is incomplete: {listed(waiting)} {'are' if waiting[1:] else 'is'} not yet trained."
        yield Footnote(text, text, "warning")
    for suite, found in suites.items():
        if (key := figure_of(found)) != found.headline:
            text = f"{titles[suite]} has {captions.metric_name(key[1], found)} on ‘{key[0]}’, as its papers do."
            yield Footnote(text, text, "key")
    train = "Train: accuracy where groups are mixed as in training."
    yield Footnote(train, train, "key")
    yield Footnote(standings.panel.caveat, standings.panel.caveat, "key")
    yield Footnote("A cell's interval is cautious about which group is the worst, so a mean's is narrower.")
    cells = [(titles[suite], result) for row in rows for suite, result in row.results.items()]
    remarks = subjects_by_text((title, remark) for title, result in cells if (remark := _remark(result)))
    for remark, where in remarks.items():
        yield Footnote(text := f"{listed(where)}: {remark}", text, "key")
    for suite, found in suites.items():
        plan, seeds = found.plan, max(len(result.chosen_records) for result in found.rows if result.published)
        yield Footnote(f"{titles[suite]} is {suite}, version {plan.suite_version}, with {seeds} seeds: {plan.title}.")


def _remark(result: RowResult) -> str:
    """Why it lacks a rank, a figure or a seed. A candidate that diverged in the search needs none."""
    label, runs = result.row.label, result.chosen_records
    lost = [record for record in result.unfinished if not runs or record.seed != SEARCH_SEED]
    if result.differs:
        return f"{label} is not ranked: {'; '.join(result.differs)}."
    if lost and runs:
        return f"{label} has {counted(len(runs), 'seed')}, as the others diverged."
    return f"{label} has no figure: {sentence(lost[0].reason)}" if lost else ""
