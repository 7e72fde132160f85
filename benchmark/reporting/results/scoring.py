"""Scores of runs, from their stored predictions."""

from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np

from shortcut_bench.core.data import TEST_PREFIX, VALIDATION, DataInfo
from shortcut_bench.core.needs import INFERRED_GROUPS
from shortcut_bench.core.phrases import some
from shortcut_bench.reporting.statistics import gaps
from shortcut_bench.reporting.statistics.estimates import Estimate, Evidence, Key, by_group, measure
from shortcut_bench.reporting.statistics.sampling import Sample
from shortcut_bench.selection import metrics
from shortcut_bench.selection.rules import RULES, Trial
from shortcut_bench.store.archive import Archive
from shortcut_bench.store.plan import IMPORTED
from shortcut_bench.store.record import Predictions, Record

ALL = "all"
"""The union of the test distributions."""
WORST_GROUP = "worst_group_accuracy"
RULE_KEYS: dict[str, Key] = {rule: (split, metric.__name__) for rule, (split, metric) in RULES.items()}
RULE_KEYS[INFERRED_GROUPS] = VALIDATION, INFERRED_GROUPS
Splits = dict[str, Predictions]


@dataclass
class Scores:
    """One setting's seeds, measured."""

    cells: dict[Key, Estimate] = field(default_factory=dict)
    evidence: dict[Key, Evidence] = field(default_factory=dict)
    groups: dict[tuple[int, int], Estimate] = field(default_factory=dict)
    collapsed: int = 0
    """In how many seeds."""
    group_sizes: dict[tuple[int, int], int] = field(default_factory=dict)
    """In patients, or else images."""

    def forget(self, metric: str) -> None:
        for key in [key for key in self.cells if key[1] == metric]:
            del self.cells[key], self.evidence[key]


class RunReader:
    """Reads and scores the runs on one data set. With `split="validation"`, it never scores a test split."""

    def __init__(self, archive: Archive, info: DataInfo | None, split: str = "test") -> None:
        self.archive, self.info, self.split = archive, info, split
        self.run = lru_cache(maxsize=10)(self._run)  # A row's seeds are read to choose, and at once again to score.
        self._samples: dict[tuple[str, int, str], Sample] = {}
        self._scores: dict[tuple[str, ...], Scores] = {}

    def _run(self, fingerprint: str, run_id: str, rule: str) -> tuple[Record | None, Splits]:
        record, splits = self.archive.run(fingerprint, run_id, rule)
        counted = {name: metrics.only(seen, seen.weights > 0) for name, seen in splits.items()}
        return record, {name: seen for name, seen in counted.items() if len(seen.labels)}

    def runs(self, trial: Trial, rule: str) -> list[Splits]:
        # A running sweep may have set a run aside since it was gathered.
        return [run for record in trial.records if (run := self.run(record.fingerprint, record.run_id, rule)[1])]

    def scores(self, trial: Trial | None, rule: str) -> Scores:
        """With each seed at the checkpoint that this rule chooses."""
        if trial is None or not trial.records:
            return Scores()
        key = tuple(record.run_id + record.ending("", rule) for record in trial.records)
        if key not in self._scores:
            is_test = self.split == "test"
            self._scores[key] = self.on_test(self.runs(trial, rule)) if is_test else self._on_validation(trial, rule)
            if trial.records[0].method == IMPORTED:  # It has classes, and no scores to rank the examples by.
                self._scores[key].forget("auroc")
        return self._scores[key]

    def on_test(self, runs: list[Splits]) -> Scores:
        scores, info = Scores(), self.info
        if info is None or not runs:
            return scores
        present = [name for name in info.distributions if all(TEST_PREFIX + name in run for run in runs)]
        splits = {name: [run[TEST_PREFIX + name] for run in runs] for name in present}
        if present == info.distributions:
            splits[ALL] = [metrics.union(run[TEST_PREFIX + name] for name in present) for run in runs]
            known = list(map(metrics.grouped, splits[ALL]))
            sample = self._sample(ALL, known[0])
            scores.groups = by_group(sample, known)
            scores.group_sizes = dict(zip(sample.group_keys, sample.groups.unit_counts.tolist(), strict=True))
            scores.collapsed = sum(map(metrics.is_collapsed, splits[ALL]))
        measured, lopsided = [], lacking_a_class(info)
        for name in (name for name in splits if name not in lopsided):
            for metric in metrics.METRICS:
                seeds = list(map(metrics.grouped, splits[name])) if metric == WORST_GROUP else splits[name]
                if len(seeds[0].labels) and (score := measure(metric, self._sample(name, seeds[0]), seeds)):
                    measured.append(((name, metric), score))
        if info.parts and ALL in splits:
            measured += gaps.measure_gaps(info, self._sample(ALL, splits[ALL][0]), splits[ALL])
            if "neutral" in splits:
                measured += gaps.measure_own_worst_groups(info.parts, splits["neutral"])
        for key, score in measured:
            scores.cells[key], scores.evidence[key] = score
        return scores

    def _on_validation(self, trial: Trial, rule: str) -> Scores:
        """Each rule's score is that of its own checkpoint."""
        runs = self.runs(trial, rule)
        scores = Scores(collapsed=sum(metrics.is_collapsed(run[VALIDATION]) for run in runs if VALIDATION in run))
        for name in RULES:
            split, metric = RULE_KEYS[name]
            stopped = self.runs(trial, name) if any(record.stopping for record in trial.records) else runs
            seeds = [run[split] for run in stopped if split in run]
            seeds = [seen for seen in seeds if len(seen.labels) == len(seeds[0].labels)]
            if seeds and (score := measure(metric, self._sample(split, seeds[0], trial.candidate.group_labels), seeds)):
                scores.cells[split, metric] = score[0]
        if values := trial.scores.get(INFERRED_GROUPS):
            scores.cells[RULE_KEYS[INFERRED_GROUPS]] = Estimate(tuple(100 * value for value in values), None, None)
        return scores

    def _sample(self, name: str, seen: Predictions, group_labels: str = "") -> Sample:
        """A method that fits on validation data, or has one shortcut's labels, is selected on other examples."""
        if (key := (name, len(seen.labels), group_labels)) not in self._samples:
            self._samples[key] = Sample(seen)
        return self._samples[key]


def lacking_a_class(info: DataInfo) -> dict[str, str]:
    """The distributions that get no figures, since a constant answer could earn them, each with the reason."""
    tests = {name: np.any(info.counts[TEST_PREFIX + name], axis=1) for name in info.distributions}
    tested = np.any(list(tests.values()), axis=0)
    if tested.sum() < 2:
        return dict.fromkeys([*tests, ALL], "The test images are all of one class.")
    lacking = {name: [repr(info.class_names[c]) for c in np.flatnonzero(tested & ~has)] for name, has in tests.items()}
    return {name: f"It has no image of {some(classes)}." for name, classes in lacking.items() if classes}
