"""Choosing a row's setting. Nothing here is handed a test split."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean

from shortcut_bench.core.data import GROUP_SELECT, VALIDATION
from shortcut_bench.core.needs import INFERRED_GROUPS
from shortcut_bench.records.plan import Candidate
from shortcut_bench.records.record import Predictions, Record
from shortcut_bench.reporting.statistics import metrics

RULES = {
    "train_accuracy": (VALIDATION, metrics.accuracy),
    "worst_class": (VALIDATION, metrics.worst_class_accuracy),
    "worst_group": (GROUP_SELECT, metrics.worst_group_accuracy),
}
"""The split that each rule reads, and what it maximises there."""
RULE_MEANINGS = {
    "train_accuracy": "accuracy on training-like validation data",
    "worst_class": "the worst class on training-like validation data",
    "worst_group": "the worst group on validation data, which uses group labels",
    INFERRED_GROUPS: "the worst of the groups that the method infers in validation data",
}


@dataclass
class Trial:
    """One candidate of a row, with its finished runs."""

    candidate: Candidate
    records: list[Record] = field(default_factory=list)
    scores: dict[str, list[float]] = field(default_factory=dict)
    """By rule, one for each record, from 0 to 1. A rule whose split the data lacks has none."""

    def add(self, record: Record, validation: Mapping[str, Predictions]) -> None:
        self.records.append(record)
        for rule, (split, metric) in RULES.items():
            if split in validation:
                self.scores.setdefault(rule, []).append(metric(validation[split]))
        if record.own_score is not None:
            self.scores.setdefault(INFERRED_GROUPS, []).append(record.own_score)

    def score(self, rule: str) -> float | None:
        return fmean(self.scores[rule]) if rule in self.scores else None


def choose(trials: Sequence[Trial], rule: str) -> Trial | None:
    """The best mean over seeds; the first, of equals.

    Only the candidates with the most finished seeds compete, since a mean over fewer wins by luck too often.
    """
    if len(trials) == 1:
        return trials[0] if trials[0].records else None
    scored = [trial for trial in trials if rule in trial.scores]
    return max(scored, key=lambda trial: (len(trial.records), round(fmean(trial.scores[rule]), 12)), default=None)
