"""The tables behind the scores: candidates, rules, chosen settings, leakage and cost."""

from itertools import groupby
from statistics import fmean

from shortcut_bench.core.data import VALIDATION
from shortcut_bench.core.needs import INFERRED_GROUPS
from shortcut_bench.core.phrases import listed
from shortcut_bench.reporting.results.findings import ALL, Findings, Key, RowResult
from shortcut_bench.reporting.statistics.estimates import Estimate
from shortcut_bench.reporting.tables import brief, captions, footnotes, marks
from shortcut_bench.reporting.tables.finishing import finished
from shortcut_bench.reporting.tables.score_tables import metric_name, shown_rows, table_label
from shortcut_bench.reporting.tables.table import Cell, Column, Line, Section, Style, Table, number_cell
from shortcut_bench.selection.rules import RULES, Trial, choose

RULE_KEYS: dict[str, Key] = {
    **{rule: (split, metric.__name__) for rule, (split, metric) in RULES.items()},
    INFERRED_GROUPS: (VALIDATION, INFERRED_GROUPS),
}
_PROBES = {"linear": "linear", "nearest_neighbours": "neighbours"}


def trial_status(result: RowResult, trial: Trial) -> str:
    states = [record.status for record in result.unfinished if record.run_id in trial.candidate.run_ids]
    waiting = trial.expected - len(trial.records) - states.count("not_applicable")
    if trial.records:
        return "partial" if waiting else "done"
    return "failed" if "failed" in states else "missing" if waiting else "not_applicable"


def validation_table(found: Findings, style: Style) -> Table:
    """Every candidate under every rule."""
    rows = shown_rows(found, style)
    inferred = any(result.rule == INFERRED_GROUPS for result in rows)
    rules = [*RULES, *[INFERRED_GROUPS] * inferred]
    keys = [RULE_KEYS[rule] for rule in rules]

    def line(result: RowResult, trial: Trial) -> Line:
        scores, status = found.scores(trial, result.rule), trial_status(result, trial)
        hole = Cell(status if status in ("failed", "missing") else "n/a", muted=True)
        cells = [number_cell(scores.cells[key], style) if key in scores.cells else hole for key in keys]
        chosen = Cell(f"by {result.rule}" if result.selects and trial is result.chosen else "")
        setting = Cell(captions.setting_text(trial.candidate.varied))
        flags = ("collapsed",) * bool(scores.collapsed) + ("partial",) * (status == "partial")
        flags += captions.label_flags(result)
        return Line(result.row.label, [setting, *cells, chosen], marks.of_row(result), flags, result.row.name)

    runs = groupby(rows, key=lambda result: result.selects and result.row.name)
    body = [Section([line(result, trial) for result in run for trial in result.trials]) for _, run in runs]
    columns = [Column("Setting", is_text=True), *map(Column, rules), Column("Chosen", is_text=True)]
    caption = f"{captions.subject(found)}: every candidate's validation scores in percent, and no test figure."
    spread = "" if captions.seed_counts(found, rows) == [1] else f" {captions.spread_text(found, rows, style.spread)}"
    table = Table(
        table_label(found, "validation", style.label),
        f"{caption} {captions.provenance(found, rows)}{spread}",
        columns,
        body,
        warnings=footnotes.warnings(found),
        key_notes=footnotes.key_notes(found, rows),
        details=[*footnotes.rule_notes(found, rules), *footnotes.run_notes(found, rows)],
    )
    lead = brief.lead(found, rows, "validation scores (%) of every setting that was tried", style.spread)
    return finished(table, style, lead, brief.caveats(found, rows))


def rules_table(found: Findings, style: Style) -> Table | None:
    """What each rule's choice scores on test data. None if no row has a choice to make."""
    rows = [result for result in shown_rows(found, style) if result.selects and not result.published]
    if not rows or not found.switchable_rules:
        return None
    key = found.headline if style.metric in (None, "worst_group_accuracy") else (found.shifted, str(style.metric))
    lines, chosen = [], []
    for result in rows:
        choices = {rule: choose(result.trials, rule) for rule in found.switchable_rules}
        estimates = [found.scores(trial, rule).cells.get(key) for rule, trial in choices.items()]
        cells = [number_cell(e, style) if e else Cell(captions.hole_text(result), muted=True) for e in estimates]
        lines.append(_line(result, [Cell(str(len(result.trials))), *cells], captions.flags(result)))
        picks = [f"{rule} chose {captions.choice_text(found, t, rule)}" for rule, t in choices.items() if t]
        chosen += [(result.row.label, f"{'; '.join(picks)}.")] if picks else []
    columns = [Column("Candidates"), *map(Column, found.switchable_rules)]
    notes = [*footnotes.said_once(chosen), *footnotes.rule_notes(found, found.switchable_rules)]
    where = "" if len(found.distributions) == 1 or key[0] == ALL else f" on ‘{key[0]}’"
    what = f"test {metric_name(key[1], found)} (%){where} of the setting that each rule chooses"
    caption = f"{captions.subject(found)}: {what}. {captions.provenance(found, rows)}"
    caption = f"{caption} {captions.spread_text(found, rows, style.spread)}"
    label = table_label(found, "selection", style.label)
    table = Table(label, caption, columns, [Section(lines)], footnotes.warnings(found), details=notes)
    return finished(table, style, brief.lead(found, rows, what, style.spread), brief.caveats(found, rows))


def settings_table(found: Findings, style: Style) -> Table:
    rows, lines = shown_rows(found, style), []
    for result in rows:
        candidate = (result.chosen or result.trials[0]).candidate
        setting = captions.setting_text(candidate.config.get("method", {}))
        if result.selects:
            setting = (
                captions.choice_text(found, result.chosen, result.rule) if result.chosen else captions.hole_text(result)
            )
        cells = [
            Cell(result.given.replace("shortcut_", "shortcut-").replace("_", " ")),
            Cell(result.rule if result.selects else "none"),
            Cell(str(len(result.trials)), value=len(result.trials)),
            Cell(captions.without_paths(setting)),
        ]
        lines.append(_line(result, cells, ("partial",) * (result.status == "partial")))
    columns = [Column(name, is_text=name != "Candidates") for name in ("Given", "Rule", "Candidates", "Setting")]
    what = "each method's setting and how it was chosen"
    caption = f"{captions.subject(found)}: {what}. {captions.provenance(found, rows)}"
    table = Table(table_label(found, "settings", style.label), caption, columns, [Section(lines)])
    return finished(table, style, brief.lead(found, rows, what), [])


def leakage_table(found: Findings, style: Style) -> Table | None:
    """None if no run was probed."""
    rows = shown_rows(found, style)
    keys = [(target, probe) for target in ("shortcut", "label") for probe in _PROBES]
    models: dict[tuple[tuple[tuple[str, str, str], tuple[float, ...]], ...], list[str]] = {}
    chance = {}
    for result in rows:
        readings: dict[tuple[str, str, str], tuple[float, ...]] = {}
        for probe in [probe for record in (result.chosen.records if result.chosen else []) for probe in record.leakage]:
            at = probe.code, probe.target, probe.probe
            readings[at] = (*readings.get(at, ()), 100 * probe.balanced_accuracy)
            chance[probe.target] = f"{100 * probe.chance:.0f} for the {probe.target}"
        if readings:  # Rows that share a model have the same readings.
            models.setdefault(tuple(readings.items()), []).append(result.row.label)
    body = []
    for model, labels in models.items():
        estimates = {at: Estimate(values, None, None) for at, values in model}
        lines = []
        for code in dict.fromkeys(code for code, _, _ in estimates):
            found_here = [estimates.get((code, *key)) for key in keys]
            cells = [number_cell(e, style) if e else Cell("n/a", muted=True) for e in found_here]
            in_math = {"z1": "from $z_1$", "z2": "from $z_2$", "z": "from $z$"}.get(code, "")
            lines.append(Line(f"from {code}", cells, label_latex=in_math))
        body.append(Section(lines, ", ".join(labels)))
    if not body:
        return None
    caption = (
        f"{captions.subject(found)}: how well a probe reads the shortcut and the label from each part of the code, as "
        f"balanced accuracy in percent on validation data. {captions.provenance(found, rows)}"
    )
    by_chance = f"Chance is {listed(chance.values())}."
    notes = [f"{by_chance} A good split leaves the label in z2, and not the shortcut."]
    columns = [Column(_PROBES[probe], target.capitalize()) for target, probe in keys]
    label = table_label(found, "leakage", style.label)
    table = Table(label, caption, columns, body, footnotes.warnings(found), details=notes)
    lead = brief.lead(found, rows, "balanced validation accuracy (%) of probes on each part of the code", style.spread)
    return finished(table, style, lead, [by_chance, *brief.caveats(found, rows)])


def group_match_table(found: Findings, style: Style) -> Table | None:
    """None if no row inferred groups, or the data has none to compare them with."""
    rows, lines, chance = shown_rows(found, style), [], 0.0
    for result in rows:
        if matches := [run.group_match for run in (result.chosen.records if result.chosen else []) if run.group_match]:
            figures = zip(*((100 * match.mean, 100 * match.worst) for match in matches), strict=True)
            lines.append(_line(result, [number_cell(Estimate(each, None, None), style) for each in figures]))
            chance = matches[0].chance
    if not lines:
        return None
    what = "the percentage of each true training group that a method's inferred groups found"
    caption = f"{captions.subject(found)}: {what}. {captions.provenance(found, rows)}"
    notes = [
        f"An inferred group stands for the true group that it holds most of. A guess has a mean of {100 * chance:.0f}.",
        "The benchmark measures this after training. No method sees it.",
    ]
    columns = [Column("Mean over groups"), Column("Worst group")]
    table = Table(table_label(found, "groups", style.label), caption, columns, [Section(lines)], details=notes)
    by_chance = f"A guess has a mean of {100 * chance:.0f}."
    return finished(table, style, brief.lead(found, rows, what, style.spread), [by_chance, *brief.caveats(found, rows)])


def cost_table(found: Findings, style: Style) -> Table:
    lines = []
    for result in shown_rows(found, style):
        if result.chosen is None:
            lines.append(_line(result, [Cell(captions.hole_text(result), muted=True)] * 4))
            continue
        chosen, every = result.chosen.records, [record for trial in result.trials for record in trial.records]
        steps = fmean(sum(stage.steps for stage in record.stages) for record in chosen)
        one = fmean(sum(stage.seconds for stage in record.stages) for record in chosen)
        total = sum({stage.key: stage.seconds for record in every for stage in record.stages}.values())
        ways = {", ".join([r.device, s.precision, s.path]) for r in chosen for s in r.stages} or {chosen[0].device}
        cells = [Cell(f"{steps:,.0f}", value=steps), Cell(f"{one:,.1f}", value=one), Cell(f"{total:,.1f}", value=total)]
        lines.append(_line(result, [*cells, Cell("; ".join(sorted(ways)))]))
    columns = [Column("Steps"), Column("Seconds, one run"), Column("Seconds, all runs"), Column("Ran on", is_text=True)]
    notes = ["All runs: every candidate and seed. A stage that two rows share counts in both."]
    caption = f"{captions.subject(found)}: training cost. {captions.provenance(found, shown_rows(found, style))}"
    table = Table(table_label(found, "cost", style.label), caption, columns, [Section(lines)], details=notes)
    return finished(table, style, brief.lead(found, found.rows, "training cost"), notes)


def _line(result: RowResult, cells: list[Cell], flags: tuple[str, ...] = ()) -> Line:
    return Line(result.row.label, cells, flags=flags + captions.label_flags(result), name=result.row.name)
