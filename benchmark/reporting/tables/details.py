"""The tables behind the scores: candidates, selection rules, settings, search spaces, probes and cost."""

from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from statistics import fmean
from typing import Any

import numpy as np

from shortcut_bench.core.needs import INFERRED_GROUPS, SELECTION_RULES
from shortcut_bench.core.phrases import counted, listed
from shortcut_bench.reporting.results.findings import RowResult
from shortcut_bench.reporting.results.frame import Frame
from shortcut_bench.reporting.results.scoring import RULE_KEYS, WORST_GROUP
from shortcut_bench.reporting.statistics.estimates import Estimate
from shortcut_bench.reporting.style import Style
from shortcut_bench.reporting.tables import captions, marks, notes
from shortcut_bench.reporting.tables.scores import BLANK, entry_cell, gaps_table, hole_cell, line_of, make_table
from shortcut_bench.reporting.tables.table import Cell, Column, Footnote, Line, Section, Table, number_cell
from shortcut_bench.selection.rules import Trial, choose
from shortcut_bench.store.record import Record, StageLog

_PROBES = {"linear": "linear", "nearest_neighbours": "neighbours"}
_OPTIMISERS = {"adam": "Adam", "adamw": "AdamW", "sgd": "SGD"}
_OPTIMISER_SETTINGS = {"learning_rate": "rate", "weight_decay": "decay", "batch_size": "batch"}
_OWN_VALUES = (
    "The optimiser is the last stage's. An ‘own’ value replaces the suite's or the search's there, "
    "though a method may derive it from that one, or apply the decay in its loss."
)


def validation_table(frame: Frame, style: Style) -> Table:
    """Every candidate under every rule."""
    rules = [rule for rule in RULE_KEYS if rule != INFERRED_GROUPS or any(r.rule == rule for r in frame.rows)]

    def line(result: RowResult, trial: Trial) -> Line:
        cells = [entry_cell(frame.entry(result, trial, result.rule, RULE_KEYS[rule]), style) for rule in rules]
        chosen = Cell(f"by {result.rule}" if result.selects and trial is result.chosen else "")
        cells = [Cell(captions.setting_text(trial.candidate.varied)), *cells, chosen]
        return line_of(result, cells, style, captions.row_marks(result, []), result.status_of(trial))

    runs = groupby(frame.rows, lambda result: result.selects and result.row.name)
    body = [Section([line(result, trial) for result in run for trial in result.trials]) for _, run in runs]
    columns = [Column("Setting", is_text=True), *map(Column, rules), Column("Chosen", is_text=True)]
    what = f"validation scores (%) of every candidate, {captions.spread_clause([frame], style)}"
    shown = [*notes.rule_notes(frame.found, rules), *notes.notes_on(frame)]
    return make_table(frame, style, "validation", what, columns, body, shown)


def rules_table(frame: Frame, style: Style) -> Table | None:
    """What each rule's choice scores on test data. None if no row has a choice to make."""
    found, rows = frame.found, [result for result in frame.rows if result.selects and not result.published]
    rules = [rule for rule in SELECTION_RULES if any(rule in trial.scores for r in rows for trial in r.trials)]
    if not rules or found.split != "test":
        return None
    key, lines, picks = found.hardest_key(style.metric or WORST_GROUP), [], []
    for result in rows:
        choices = {rule: choose(result.trials, rule) for rule in rules}
        cells = [entry_cell(frame.entry(result, trial, rule, key), style) for rule, trial in choices.items()]
        for at, trial in enumerate(choices.values()):
            if trial and 0 < len(trial.records) < len(trial.candidate.run_ids):  # As after a search on the first seed.
                cells[at] = replace(cells[at], marks=cells[at].marks + marks.PARTIAL)
        lines.append(line_of(result, [Cell(str(len(result.trials))), *cells], style))
        if own := [f"{rule} chose {captions.choice_text(trial, rule)}" for rule, trial in choices.items() if trial]:
            picks.append((result.row.label, f"{'; '.join(own)}."))
    where = "" if key[0] == found.headline[0] else f" on ‘{key[0]}’"
    what = f"test {captions.metric_name(key[1], found)} (%){where} of the setting that each rule chooses"
    what += f", {captions.spread_clause([replace(frame, rows=rows)], style)}"
    shown = [*map(Footnote, notes.said_once(picks)), *notes.rule_notes(found, rules), *notes.notes_on(frame)]
    return make_table(frame, style, "selection", what, [*map(Column, ["Candidates", *rules])], [Section(lines)], shown)


def settings_table(frame: Frame, style: Style) -> Table:
    def line(result: RowResult) -> Line:
        setting = Cell(captions.setting_text(result.trials[0].candidate.config.get("method", {})))
        if result.selects and result.chosen:
            setting = Cell(captions.choice_text(result.chosen, result.rule))
        elif result.selects:
            setting = hole_cell(result.status)
        given = Cell(result.given.replace("shortcut_", "shortcut-").replace("_", " "))
        return line_of(result, [given, Cell(", ".join(result.rules_used) or "none"), _count(result), setting], style)

    columns = [Column(name, is_text=name != "Candidates") for name in ("Given", "Rule", "Candidates", "Setting")]
    what, body = "each method's setting and how it was chosen", [Section(list(map(line, frame.rows)))]
    return make_table(frame, style, "settings", what, columns, body, [notes.provenance(frame)])


def search_table(frame: Frame, style: Style) -> Table:
    """For a paper's appendix. A row has a line for its optimiser, and one for each hyperparameter that it searched."""
    body = []
    for result in frame.rows:
        first, *others = [list(map(Cell, each)) for each in _searched(result, style)] or [[BLANK] * 3]
        lines = [Line("", [Cell(""), *cells], name=result.row.name) for cells in others]
        body.append(Section([line_of(result, [_count(result), *first], style), *lines]))
    columns = [Column("Candidates"), *(Column(name, is_text=True) for name in ("Hyperparameter", "Range", "Chosen"))]
    what, protocol = "each method's optimiser, search space and chosen values", captions.protocol([frame])
    shown, default = [notes.provenance(frame)], "A random search first tries the defaults, even outside the ranges."
    if any(result.row.ranges for result in frame.rows):
        shown.append(Footnote(default, default))
    if any(stage.own_training for result in frame.rows for run in result.chosen_records for stage in run.stages):
        shown.append(Footnote(_OWN_VALUES, _OWN_VALUES))
    return make_table(frame, style, "search", what, columns, body, shown, protocol)


def _count(result: RowResult) -> Cell:
    return Cell(str(result.candidates), value=result.candidates) if result.candidates else BLANK


def _searched(result: RowResult, style: Style) -> Iterator[tuple[str, str, str]]:
    """Each setting's name, range and chosen value. A method with no stage never meets the loop's optimiser."""
    varied, chosen = [trial.candidate.varied for trial in result.trials], result.chosen
    run = next(iter(result.chosen_records), None)
    if chosen and run and run.stages and "optimizer" in (training := chosen.candidate.config["training"]):
        *earlier, last = run.stages
        yield "optimiser", "", _optimiser(last, training, varied[0])
        others = (_optimiser(stage, training, varied[0]) for stage in earlier if "optimizer" in stage.own_training)
        for other in dict.fromkeys(others):
            yield "earlier stage", "", other
    for key in dict.fromkeys(key for each in varied for key in each):
        grid = ", ".join(dict.fromkeys(captions.value_text(each[key]) for each in varied if key in each))
        value = captions.value_text(chosen.candidate.varied.get(key, "default")) if chosen else "–"
        yield style.setting_labels.get(key, key.removeprefix("training.")), result.row.ranges.get(key, grid), value
    if chosen and run and run.stopping and result.stops:
        steps = [step for step, _ in run.stopping.curves[SELECTION_RULES[0]]]
        stops = " / ".join(f"{step:,}" for step in captions.stopped_at(chosen, result.rule))
        yield "step, by seed", f"{len(steps)} checkpoints, {steps[0]:,} to {steps[-1]:,}", stops


def _optimiser(stage: StageLog, training: Mapping[str, Any], searched: Container[str]) -> str:
    """As the stage ran. A searched value that it kept has a line of its own."""
    own, used = stage.own_training, {**training, **stage.own_training}
    values = {
        key: f"{'own ' * (key in own)}{word} {captions.value_text(used[key])}"
        for key, word in _OPTIMISER_SETTINGS.items()
        if key in own or f"training.{key}" not in searched
    }
    if stage.batch_size not in (0, training["batch_size"]):  # Its size may mislead: AFR's loss reads every example.
        values["batch_size"] = "own batches"
    return ", ".join([_OPTIMISERS.get(used["optimizer"], used["optimizer"]), *values.values()])


def leakage_table(frame: Frame, style: Style) -> Table | None:
    """None if no run was probed. Rows that share a model have the same readings, and share their lines."""
    keys, body = [(target, probe) for target in ("shortcut", "label") for probe in _PROBES], []
    models = {r: tuple(probe for record in r.chosen_records for probe in record.leakage) for r in frame.rows}
    for probes in filter(None, dict.fromkeys(models.values())):
        lines = []
        for code in dict.fromkeys(probe.code for probe in probes):
            own = [probe for probe in probes if probe.code == code]
            readings = ([probe.balanced_accuracy for probe in own if (probe.target, probe.probe) == k] for k in keys)
            in_math = {"z1": "from $z_1$", "z2": "from $z_2$", "z": "from $z$"}.get(code, "")
            lines.append(Line(f"from {code}", [_percent(values, style) for values in readings], label_latex=in_math))
        body.append(Section(lines, ", ".join(result.row.label for result in models if models[result] == probes)))
    if not body:
        return None
    chances = {p.target: f"{100 * p.chance:.0f} for the {p.target}" for probes in models.values() for p in probes}
    chance = f"Chance is {listed(chances.values())}."
    shown = [
        Footnote(f"{chance} A good split leaves the label in z2, and not the shortcut.", chance),
        *notes.notes_on(frame),
    ]
    columns = [Column(_PROBES[probe], target.capitalize()) for target, probe in keys]
    what = f"balanced validation accuracy (%) of probes on each code, {captions.spread_clause([frame], style)}"
    return make_table(frame, style, "leakage", what, columns, body, shown)


def group_match_table(frame: Frame, style: Style) -> Table | None:
    """None if no row inferred groups, or the data has none to compare them with."""
    lines, chance = [], ""
    for result in frame.rows:
        if matches := [record.group_match for record in result.chosen_records if record.group_match]:
            cells = [_percent([m.mean for m in matches], style), _percent([m.worst for m in matches], style)]
            lines.append(line_of(result, cells, style))
            chance = f"A guess has a mean of {100 * matches[0].chance:.0f}."
    if not lines:
        return None
    meaning = "An inferred group stands for the true group that it holds most of. No method sees these figures."
    what = "the percentage of each true training group that a method's inferred groups found"
    what += f", {captions.spread_clause([frame], style)}"
    columns, shown = [Column("Mean over groups"), Column("Worst group")], [Footnote(f"{meaning} {chance}", chance)]
    return make_table(frame, style, "groups", what, columns, [Section(lines)], [*shown, *notes.notes_on(frame)])


def _percent(shares: list[float], style: Style) -> Cell:
    return number_cell(Estimate(tuple(100 * share for share in shares), None, None), style) if shares else hole_cell("")


def cost_table(frame: Frame, style: Style) -> Table:
    """Seconds compare only within one machine and precision, so each has a section, with the runs that it made."""
    parts: dict[str, list[Line]] = {}
    for result in (result for result in frame.rows if not result.row.is_imported):
        for machine in dict.fromkeys(map(_machine, result.records)):
            every = [record for record in result.records if _machine(record) == machine]
            runs = [record for record in result.chosen_records if _machine(record) == machine] or every
            steps = fmean(sum(stage.steps for stage in record.stages) for record in runs)
            seconds = fmean(training_seconds([record]) for record in runs), training_seconds(every)
            ways = {f"{run.device}, {stage.precision}, {stage.path}" for run in runs for stage in run.stages}
            ran_on = machine if style.row_groups else "; ".join(sorted(ways)) or runs[0].device
            cells = [Cell(f"{steps:,.0f}", value=steps), *(Cell(f"{each:,.1f}", value=each) for each in seconds)]
            parts.setdefault(machine, []).append(line_of(result, [*cells, Cell(ran_on)], style))
    if unknown := [result for result in frame.rows if result.row.is_imported or not result.records]:
        parts[""] = [line_of(result, [hole_cell(result.status)] * 4, style) for result in unknown]
    columns = [Column("Steps"), Column("Seconds, one run"), Column("Seconds, all runs"), Column("Ran on", is_text=True)]
    meaning = "Compare seconds only under one heading. All runs: every candidate and seed, shared stages included."
    shown = [Footnote(meaning, meaning), Footnote(compute_statement([frame])), notes.provenance(frame)]
    body = [Section(lines, machine) for machine, lines in parts.items()]
    return make_table(frame, style, "cost", "training cost", columns, body, shown)


def training_seconds(records: Iterable[Record]) -> float:
    """In stages and outside them. A run or a stage that several rows share counts once."""
    runs = {(record.fingerprint, record.run_id): record for record in records}.values()
    stages = {(record.fingerprint, stage.key): stage.seconds for record in runs for stage in record.stages}
    return sum(stages.values()) + sum(record.fit_seconds for record in runs)


def compute_statement(frames: Sequence[Frame]) -> str:
    """Of the user's own runs, and apart from them of the published ones. The cost of imported rows is unknown."""
    every = [result for frame in frames for result in frame.rows]
    sentences = []
    for published, subject in ((False, "Training"), (True, "Training the published rows")):
        rows = [result for result in every if result.published == published and not result.row.is_imported]
        runs = {(record.fingerprint, record.run_id): record for result in rows for record in result.records}.values()
        if runs:
            total = f"summed over {counted(len(runs), 'run')}, which include any hyperparameter search"
            sentences.append(f"{subject} took {_hours(list(runs))}, {total}.")
    if not sentences:
        return "The cost of training is unknown, since no run of these results was trained here."
    sentences.append("Preparing and encoding the data, and testing, are not counted.")
    return " ".join(sentences) + " Nor are the imported rows." * any(result.row.is_imported for result in every)


def _hours(runs: list[Record]) -> str:
    parts = []
    for name in dict.fromkeys(record.hardware or record.device for record in runs):
        hours = training_seconds(record for record in runs if name == (record.hardware or record.device)) / 3600
        parts.append(f"{np.format_float_positional(hours, 2, fractional=False, trim='-')} hours on {name}")
    return listed(parts)


def _machine(record: Record) -> str:
    precisions = " and ".join(sorted({stage.precision for stage in record.stages}))
    return f"{record.hardware or record.device}, {precisions or 'outside the shared training loop'}"


DETAILS: dict[str, tuple[str, Callable[[Frame, Style], Table | None]]] = {
    "gaps": ("Gaps", gaps_table),
    "selection": ("Selection rules", rules_table),
    "leakage": ("Leakage", leakage_table),
    "groups": ("Inferred groups", group_match_table),
    "settings": ("Chosen settings", settings_table),
    "search": ("Search spaces", search_table),
    "cost": ("Cost", cost_table),
}
"""By the name of its file and its kind in a spec: each table's title, and what makes it."""
