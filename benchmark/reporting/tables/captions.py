"""A table's caption, which says what holds for every row, and the words and marks of each row."""

import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from shortcut_bench.core.folders import without_folders
from shortcut_bench.core.needs import INFERRED_GROUPS, Need
from shortcut_bench.core.phrases import counted, listed, subjects_by_text
from shortcut_bench.core.wordings import SHORT_TITLES
from shortcut_bench.reporting.results.findings import NOTHING, Findings, RowResult
from shortcut_bench.reporting.results.frame import Frame
from shortcut_bench.reporting.style import Style
from shortcut_bench.reporting.tables import marks
from shortcut_bench.selection.rules import Trial
from shortcut_bench.store.plan import IMPORTED, TRAINED_ROW

GIVEN_TITLES = {
    NOTHING: "Given no group labels",
    Need.SHORTCUT_DESCRIPTION.value: "Given a description of the shortcut",
    Need.FEW_LABELS.value: "Given a few group labels",
    Need.VALIDATION_GROUPS.value: "Given validation groups",
    Need.TRAINING_GROUPS.value: "Given training groups",
    Need.SHORTCUT_FREE_DATA.value: "Given shortcut-free data (oracle)",
}
GIVEN_MARKS = dict(zip(GIVEN_TITLES, ["", *marks.GIVEN], strict=True))
_RULE_WORDS = {
    "train_accuracy": "validation accuracy",
    "worst_class": "worst-class validation accuracy",
    "worst_group": "worst-group validation accuracy",
    INFERRED_GROUPS: "inferred validation groups",
}
_SHARED: dict[str, tuple[Callable[[RowResult], bool], str]] = {
    marks.CLASS_BALANCED: (lambda result: result.class_balanced, "Training is class-balanced."),
    marks.TRAINING_GROUPS: (lambda result: result.given == Need.TRAINING_GROUPS, "Training uses group labels."),
    marks.VALIDATION_GROUPS: (lambda result: result.uses_validation_groups, "Validation uses group labels."),
    marks.BALANCED_VALIDATION: (lambda result: result.uses_balanced_validation, "Its groups are balanced."),
}
"""The marks that give way to a sentence where they would be on every row."""
_SPREADS = {"std": "mean ± standard deviation", "interval": "mean and 95% interval", "none": "mean"}


def value_text(value: Any) -> str:
    """A path is cut to its last name."""
    if isinstance(value, float):
        return f"{value:.6g}"
    return without_folders(value) if isinstance(value, str) else json.dumps(without_folders(value), ensure_ascii=False)


def setting_text(values: Mapping[str, Any]) -> str:
    return ", ".join(f"{key} = {value_text(value)}" for key, value in values.items())


def stopped_at(trial: Trial, rule: str) -> list[int]:
    """For each seed that chose a checkpoint."""
    stoppings = [record.stopping for record in trial.records if record.stopping]
    return [each.best[rule].step if rule in each.best else each.main_step for each in stoppings]


def choice_text(trial: Trial, rule: str) -> str:
    steps = " / ".join(f"{step:,}" for step in stopped_at(trial, rule))
    parts = [setting_text(trial.candidate.varied), steps and f"stopping at step {steps}"]
    text = ", ".join(filter(None, parts)) or "one setting"
    return f"{text} (not repeated)" if len(trial.candidate.run_ids) > trial.expected else text


def subject(found: Findings, is_short: bool = False) -> str:
    """A short one heads a column."""
    title, varied = found.plan.title or found.plan.suite, found.variant.varied
    if is_short:
        title, varied = SHORT_TITLES.get(title, title), {key.removeprefix("shortcut."): varied[key] for key in varied}
    return f"{title} ({setting_text(varied)})" if varied else title


def metric_name(metric: str, found: Findings) -> str:
    return "AUROC" if metric == "auroc" else found.metric_title(metric).lower()


def seed_counts(frames: Sequence[Frame]) -> list[int]:
    """In rising order: of the rows that have figures, or else as planned."""
    finished = {len(result.chosen_records) for frame in frames for result in frame.rows} - {0}
    return sorted(finished or {len(frame.found.plan.seeds) for frame in frames})


def seeds_text(frames: Sequence[Frame]) -> str:
    counts = seed_counts(frames)
    return counted(counts[0], "seed") if len(counts) == 1 else f"{counts[0]} to {counts[-1]} seeds"


def spread_clause(frames: Sequence[Frame], style: Style) -> str:
    if seed_counts(frames) == [1]:
        return "one seed, with 95% intervals" if style.spread == "interval" else "one seed"
    return f"{_SPREADS[style.spread]} over {seeds_text(frames)}"


def trained_rows(frames: Sequence[Frame]) -> list[RowResult]:
    """Those with figures. No fact about training holds or fails for a constant answer or the user's finished model,
    and none is known of imported predictions."""
    untrained = "majority", TRAINED_ROW, IMPORTED
    return [r for frame in frames for r in frame.rows if r.chosen and r.row.method not in untrained]


def shared_marks(frames: Sequence[Frame]) -> list[str]:
    rows = trained_rows(frames)
    return [mark for mark, (holds, _) in _SHARED.items() if rows and all(map(holds, rows))]


def protocol(frames: Sequence[Frame]) -> str:
    """How the rows were selected, and what else holds for all of them."""
    shared, rows = shared_marks(frames), trained_rows(frames)
    if marks.BALANCED_VALIDATION not in shared and all(result.selects_by_groups for result in rows):
        shared = [mark for mark in shared if mark != marks.VALIDATION_GROUPS]  # The rule says as much.
    parts = {"": rows}
    methods = min(len({r.row.stem for r in rows}), len({r.row.label for r in rows}))
    if methods < len({r.row.name for r in rows}):  # A method has a row under each of two rules.
        parts = {"Without group labels: ": [r for r in rows if r.given == NOTHING]}
        parts["With group labels: "] = [r for r in rows if r.given != NOTHING]
    selections = [opening + text for opening, own in parts.items() if (text := _selection(own))]
    sentences = [*selections, *(_SHARED[mark][1] for mark in shared)]
    if sentences and any(result.row.is_imported for frame in frames for result in frame.rows):
        sentences.append("That need not hold for imported rows.")
    return " ".join(sentences)


def _selection(rows: list[RowResult]) -> str:
    """The rule of most rows needs no names. Empty if nothing was selected."""
    rules: dict[str, list[str]] = {}
    for result in rows:
        words = _RULE_WORDS if result.selects_by_groups else _RULE_WORDS | {"worst_group": _RULE_WORDS["worst_class"]}
        rules.setdefault(result.row.label, []).extend(words.get(rule, rule) for rule in result.rules_used)
    labels = subjects_by_text((label, " or ".join(sorted(set(own)))) for label, own in rules.items())
    if not any(labels):
        return ""
    steps = {
        "tuning": any(len(result.trials) > 1 or result.row.chosen_by for result in rows),
        "early stopping": any(result.stops for result in rows),
    }
    what = listed(step for step, is_taken in steps.items() if is_taken).capitalize()
    usual, *others = sorted(labels, key=lambda rule: (-len(labels[rule]), not rule))
    exceptions = [f"{f'by {rule}' if rule else 'none'} for {listed(labels[rule])}" for rule in others]
    return f"{what} {'; '.join([f'by {usual}', *exceptions] if usual else [*exceptions, 'none for the others'])}."


def given_title(result: RowResult) -> str:
    title = GIVEN_TITLES[result.given]
    return f"{title} of {result.group_labels} only" if result.group_labels else title


def heading(result: RowResult) -> str:
    return result.apart or given_title(result)


def given_words(result: RowResult) -> str:
    """For the middle of a sentence. A shortcut's name keeps its capitals."""
    title = given_title(result)
    return title[0].lower() + title[1:]


def row_marks(result: RowResult, shared: Sequence[str], is_titled: bool = False) -> str:
    """Without those that the caption has, or a heading."""
    signs = {
        GIVEN_MARKS[result.given]: not is_titled,
        marks.BALANCED_VALIDATION: only_balanced_validation(result),
        marks.CLASS_BALANCED: result.class_balanced,
        marks.PUBLISHED: result.published,
    }
    return "".join(sign for sign, applies in signs.items() if applies and sign not in shared)


def only_balanced_validation(result: RowResult) -> bool:
    """Whether that is the only way in which group labels helped the row."""
    return result.uses_balanced_validation and not result.selects_by_groups and not result.row.needs
