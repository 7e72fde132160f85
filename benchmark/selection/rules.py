"""Choosing a row's setting. Nothing here is handed a test split."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import NamedTuple

from shortcut_bench.core.data import GROUP_SELECT, VALIDATION, DataInfo
from shortcut_bench.core.needs import AUTO, INFERRED_GROUPS, Need
from shortcut_bench.selection import metrics
from shortcut_bench.store.plan import Candidate
from shortcut_bench.store.record import Predictions, Record

RULES = {
    "train_accuracy": (VALIDATION, metrics.accuracy),
    "worst_class": (VALIDATION, metrics.worst_class_accuracy),
    "worst_group": (GROUP_SELECT, metrics.worst_group_accuracy),
}
"""The split that each rule reads, and what it maximises there."""
RULE_MEANINGS = {
    "train_accuracy": "accuracy on validation data",
    "worst_class": "the worst class on validation data",
    "worst_group": "the worst group on validation data, which uses group labels",
    INFERRED_GROUPS: "the worst of the groups that the method infers in validation data",
}


_TIE_BREAKS = {
    "train_accuracy": metrics.mean_class_accuracy,
    "worst_class": metrics.mean_class_accuracy,
    "worst_group": metrics.mean_group_accuracy,
}


def resolved(rule: str, info: DataInfo | None) -> str:
    """The rule that is really used on this data."""
    if rule != AUTO:
        return rule
    if info is None:
        return "worst_group"
    if not info.has_groups or Need.VALIDATION_GROUPS in info.unavailable:
        return "worst_class"
    # The worst group would not see a class whose validation examples have no group.
    blanks = zip(info.ungrouped.get(VALIDATION, []), info.counts.get(GROUP_SELECT, []), strict=False)
    return "worst_class" if any(blank and not any(grouped) for blank, grouped in blanks) else "worst_group"


class Score(NamedTuple):
    """From 0 to 1."""

    value: float
    tie_break: float
    """Many models share a worst group of 0. The mean over the groups still tells them apart."""


def rule_scores(validation: Mapping[str, Predictions]) -> dict[str, Score]:
    """A rule whose split the data lacks has none. Rounding keeps equal scores equal."""
    return {
        rule: Score(round(metric(validation[split]), 12), round(_TIE_BREAKS[rule](validation[split]), 12))
        for rule, (split, metric) in RULES.items()
        if split in validation
    }


@dataclass
class Trial:
    """One candidate of a row, with its finished runs."""

    candidate: Candidate
    records: list[Record] = field(default_factory=list)
    scores: dict[str, list[float]] = field(default_factory=dict)
    """By rule, one for each run that takes part in the choice."""
    tie_breaks: dict[str, float] = field(default_factory=dict)
    """Summed over those runs. Only runs with stopping points have them: among other equals, the first wins."""
    expected: int = 0
    """How many runs the sweep means it to have."""
    unreported: list[Record] = field(default_factory=list)
    """Its run with the search's own seed, in a report of test scores."""

    def add(self, record: Record, validation: Mapping[str, Predictions]) -> None:
        self.records.append(record)
        if record.stopping:
            scores = {rule: Score(stop.score, stop.tie_break) for rule, stop in record.stopping.best.items()}
        else:
            scores = {rule: Score(score.value, 0.0) for rule, score in rule_scores(validation).items()}
            scores |= {} if record.own_score is None else {INFERRED_GROUPS: Score(record.own_score, 0.0)}
        for rule, score in scores.items():
            self.scores.setdefault(rule, []).append(score.value)
            self.tie_breaks[rule] = self.tie_breaks.get(rule, 0.0) + score.tie_break

    def score(self, rule: str) -> float | None:
        return fmean(self.scores[rule]) if rule in self.scores else None


def choose(trials: Sequence[Trial], rule: str) -> Trial | None:
    """The best mean over seeds; the first, of equals.

    Only the candidates with the most finished seeds compete, since a mean over fewer wins by luck too often.
    """

    def standing(trial: Trial) -> tuple[int, float, float]:
        return len(trial.scores[rule]), round(fmean(trial.scores[rule]), 11), round(trial.tie_breaks[rule], 11)

    if len(trials) == 1:
        return trials[0] if trials[0].records else None
    return max((trial for trial in trials if rule in trial.scores), key=standing, default=None)
