"""From a sweep's records to its findings: for each data set and row, what ran, what was chosen and how it scored."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from shortcut_bench.core.data import GROUP_SELECT, TEST_PREFIX, VALIDATION, DataInfo
from shortcut_bench.core.needs import INFERRED_GROUPS, SELECTION_RULES, Need
from shortcut_bench.core.parts import Part
from shortcut_bench.core.phrases import some
from shortcut_bench.reporting.results.sweeps import Sweep
from shortcut_bench.reporting.statistics import gaps
from shortcut_bench.reporting.statistics.comparisons import Comparison, corrected, p_values
from shortcut_bench.reporting.statistics.estimates import Estimate, Evidence, by_group, measure
from shortcut_bench.reporting.statistics.sampling import Sample
from shortcut_bench.selection import metrics
from shortcut_bench.selection.rules import RULES, Trial, choose
from shortcut_bench.store.archive import Archive
from shortcut_bench.store.plan import TRAINED_ROW, Plan, Row, Variant
from shortcut_bench.store.record import Predictions, Record

SPLITS = ("test", "validation")
ALL = "all"
NOTHING = "nothing"
GIVEN = (NOTHING, *(need.value for need in Need))
USUAL_DISTRIBUTIONS = ["train", "neutral", "anti"]
Key = tuple[str, str]
"""(distribution, metric)."""


@dataclass
class Scores:
    """One setting's seeds, measured."""

    cells: dict[Key, Estimate] = field(default_factory=dict)
    evidence: dict[Key, Evidence] = field(default_factory=dict)
    groups: dict[tuple[int, int], Estimate] = field(default_factory=dict)
    collapsed: int = 0
    """In how many seeds."""


@dataclass
class RowResult:
    row: Row
    rule: str
    trials: list[Trial]
    runs: Counter[str]
    """How many are `done`, `failed`, `not_applicable`, `unreadable` and `missing`."""
    unfinished: list[Record]
    """The records of runs that failed or do not apply."""
    chosen: Trial | None = None
    scores: Scores = field(default_factory=Scores)
    info: DataInfo | None = None
    published: bool = False
    """It comes from the leaderboard, and not from the user's records."""
    marks: str = ""
    command: str = ""
    """That trains it."""

    @property
    def records(self) -> list[Record]:
        return [record for trial in self.trials for record in trial.records]

    @property
    def stops(self) -> bool:
        """Whether the rule chooses a stopping point. A method with no stage has none, whatever its settings say."""
        if self.records:
            return any(
                record.stopping and len(record.stopping.curves[SELECTION_RULES[0]]) > 1 for record in self.records
            )
        return any(trial.candidate.config.get("training", {}).get("stops") for trial in self.trials)

    @property
    def selects(self) -> bool:
        return len(self.trials) > 1 or self.stops

    @property
    def reads_validation_groups(self) -> bool:
        """To choose. Without groups in the data, the worst group is only the worst class."""
        has_groups = self.info is None or self.info.has_groups
        return has_groups and "worst_group" in (self.selects and self.rule, self.row.chosen_by)

    @property
    def uses_balanced_validation(self) -> bool:
        """Someone needed group labels to balance it, so this counts as being given them."""
        uses = self.selects or self.row.chosen_by or any(record.read_validation for record in self.records)
        return bool(self.info and self.info.balanced_validation and uses)

    @property
    def given(self) -> str:
        """The most privileged information that the row had, in training or in selection."""
        by_rule = [Need.VALIDATION_GROUPS.value] * (self.reads_validation_groups or self.uses_balanced_validation)
        return max([NOTHING, *by_rule, *(need for need in self.row.needs if need in GIVEN)], key=GIVEN.index)

    @property
    def group_labels(self) -> str:
        """The one of several shortcuts whose labels the row had. Empty if it had those of all, or of none."""
        has_labels = self.given in (Need.VALIDATION_GROUPS, Need.TRAINING_GROUPS)
        return self.row.group_labels if has_labels else ""

    @property
    def privilege(self) -> tuple[int, bool, str]:
        """Rows with the same were given the same information. It sorts from the least to the most."""
        return GIVEN.index(self.given), not self.group_labels, self.group_labels

    @property
    def is_oracle(self) -> bool:
        return self.given == Need.SHORTCUT_FREE_DATA

    @property
    def class_balanced(self) -> bool:
        training = (self.chosen or self.trials[0]).candidate.config.get("training", {})
        return self.row.always_balanced or bool(training.get("class_balanced"))

    @property
    def status(self) -> str:
        """`done`, `partial`, `failed`, `missing` or `not_applicable`."""
        waiting = self.runs["missing"] + self.runs["unreadable"] + self.runs["failed"]
        if self.chosen:
            return "partial" if waiting else "done"
        return "failed" if self.runs["failed"] else "missing" if waiting else "not_applicable"


class Findings:
    """One data set's table. With `split="validation"`, no test split is ever scored."""

    most_pairs_for_holm = float("inf")
    """A larger family of tests bounds its share of false differences, and not the chance of any."""

    def __init__(
        self,
        archive: Archive,
        sweep: Sweep,
        variant: Variant,
        rule: str | None,
        split: str,
        info: DataInfo | None = None,
    ) -> None:
        self.archive, self.sweep, self.variant, self.split = archive, sweep, variant, split
        self.plan: Plan = sweep.plan
        self.rule = rule or self.plan.rule
        self.info = info or archive.data_info(variant.data_key)
        self.distributions = list(self.info.distributions if self.info else USUAL_DISTRIBUTIONS)
        self.parts: list[Part] = self.info.parts if self.info else []
        self.lopsided = _lacking_a_class(self.info) if self.info else {}
        """The distributions that get no figures, with the reason. The first release could prepare such ones."""
        self._samples: dict[tuple[str, int, str], Sample] = {}
        self._scores: dict[tuple[str, ...], Scores] = {}
        self._tests: dict[tuple[Key, tuple[tuple[str, str], ...]], list[Comparison]] = {}
        self.rows = [self._gather(row) for row in self.plan.rows]

    @property
    def private(self) -> bool:
        return self.info is None or self.info.private

    @property
    def shifted(self) -> str:
        """The distribution that is furthest from training."""
        sound = [name for name in self.distributions if name not in self.lopsided] or self.distributions
        return "anti" if "anti" in sound else sound[-1]

    @property
    def headline(self) -> Key:
        """A single distribution may hold only some of the groups; their union holds them all."""
        return ALL if len(self.distributions) > 1 else self.distributions[0], "worst_group_accuracy"

    @property
    def group_word(self) -> str:
        """Without groups in the data, the worst group is only the worst class."""
        return "group" if self.info is None or self.info.has_groups else "class"

    def metric_title(self, metric: str) -> str:
        return metrics.METRICS[metric].replace("group", self.group_word)

    @property
    def chance(self) -> float:
        """In percent."""
        return 100 / len(self.info.class_names) if self.info else 50.0

    @property
    def baseline(self) -> RowResult | None:
        """The row that the others must beat: the user's trained model if it has figures, or else a plain classifier."""
        scored = {result.row.name: result for result in self.rows if self.headline in result.scores.cells}
        own = scored.get(TRAINED_ROW)
        if own and own.row.method == TRAINED_ROW and own.row.builds_on_trained_model:
            return own
        plain = (result for result in scored.values() if result.row.method == "naive_class")
        return scored.get("naive_class") or next(plain, None)

    @property
    def own_rows(self) -> list[RowResult]:
        return [result for result in self.rows if not result.published]

    @property
    def mixes_own_and_published(self) -> bool:
        return 0 < len(self.own_rows) < len(self.rows)

    @cached_property
    def switchable_rules(self) -> list[str]:
        scored = {rule for result in self.rows for trial in result.trials for rule in trial.scores}
        return [rule for rule in SELECTION_RULES if rule in scored]

    def scores(self, trial: Trial | None, rule: str) -> Scores:
        """With each seed stopped where this rule would stop it."""
        if trial is None or not trial.records:
            return Scores()
        key = tuple(record.run_id + record.ending("", rule) for record in trial.records)
        if key not in self._scores:
            if self.split == "test":
                self._scores[key] = self.measure_test(runs) if (runs := self.runs(trial, rule)) else Scores()
            else:
                self._scores[key] = self._measure_validation(trial, rule)
        return self._scores[key]

    def group_sizes(self, distribution: str) -> dict[tuple[int, int], int]:
        """How many units (images, or patients) each (label, shortcut) has, in a distribution that was scored."""
        own = (sample for (name, *_), sample in self._samples.items() if name == distribution)
        sample = min(own, key=lambda sample: len(sample.labels))  # Without the examples that have no group.
        return dict(zip(sample.group_keys, sample.groups.unit_counts.tolist(), strict=True))

    def comparisons(self, key: Key, pairs: list[tuple[str, str]]) -> list[Comparison]:
        """Of these pairs of rows, as one family."""
        if (key, tuple(pairs)) not in self._tests:
            means = {r.row.name: r.scores.cells[key].mean for r in self.rows if key in r.scores.cells}
            fdr = self.bounds_false_share(pairs)
            self._tests[key, tuple(pairs)] = corrected(pairs, means, self.p_values(key, pairs), fdr)
        return self._tests[key, tuple(pairs)]

    def bounds_false_share(self, pairs: list[tuple[str, str]]) -> bool:
        return len(pairs) > self.most_pairs_for_holm

    def p_values(self, key: Key, pairs: list[tuple[str, str]]) -> np.ndarray:
        return p_values({r.row.name: r.scores.evidence[key] for r in self.rows if key in r.scores.evidence}, pairs)

    def _gather(self, row: Row) -> RowResult:
        trials = [Trial(candidate) for candidate in row.candidates]
        result = RowResult(row, row.rule or self.rule, trials, Counter(), [], info=self.info, command=self.plan.command)
        compared = 1 if self.plan.searches(row) else len(row.candidates[0].run_ids)
        for trial in trials:
            for record, splits in self._finished(result, trial, trial.candidate.run_ids[:compared]):
                trial.add(record, {name: splits[name] for name in (VALIDATION, GROUP_SELECT) if name in splits})
        result.chosen = choose(trials, result.rule)
        if self.plan.searches(row):
            repeated = result.chosen or trials[0]
            later = [record for record, _ in self._finished(result, repeated, repeated.candidate.run_ids[1:])]
            repeated.records += later if result.chosen else []
        result.scores = self.scores(result.chosen, result.rule)
        return result

    def _finished(
        self, result: RowResult, trial: Trial, run_ids: list[str]
    ) -> Iterator[tuple[Record, dict[str, Predictions]]]:
        """Those of these runs that are done. All are counted."""
        fingerprint = self.info.fingerprint if self.info else ""
        trial.expected += len(run_ids)
        for run_id in run_ids:
            record, splits = self._read(fingerprint, run_id, result.rule) if self.info else (None, {})
            if record is None:
                result.runs["unreadable" if (fingerprint, run_id) in self.archive.unreadable else "missing"] += 1
                continue
            result.runs[record.status] += 1
            if record.status == "done":
                yield record, splits
            else:
                result.unfinished.append(record)

    def runs(self, trial: Trial, rule: str) -> list[dict[str, Predictions]]:
        # A running sweep may have set a run aside since it was gathered.
        return [run for record in trial.records if (run := self._read(record.fingerprint, record.run_id, rule)[1])]

    def _read(self, fingerprint: str, run_id: str, rule: str) -> tuple[Record | None, dict[str, Predictions]]:
        record, splits = self.archive.run(fingerprint, run_id, rule)
        counted = {name: metrics.only(seen, seen.weights > 0) for name, seen in splits.items()}
        return record, {name: seen for name, seen in counted.items() if len(seen.labels)}

    def _sample(self, name: str, seen: Predictions, group_labels: str = "") -> Sample:
        """A method that fits on validation data, or has one shortcut's labels, is selected on other examples."""
        if (key := (name, len(seen.labels), group_labels)) not in self._samples:
            self._samples[key] = Sample(seen)
        return self._samples[key]

    def measure_test(self, runs: list[dict[str, Predictions]]) -> Scores:
        scores = Scores()
        present = [name for name in self.distributions if all(TEST_PREFIX + name in run for run in runs)]
        splits = {name: [run[TEST_PREFIX + name] for run in runs] for name in present}
        if present == self.distributions:
            splits[ALL] = [metrics.union(run[TEST_PREFIX + name] for name in present) for run in runs]
            known = list(map(metrics.grouped, splits[ALL]))
            scores.groups = by_group(self._sample(ALL, known[0]), known)
            scores.collapsed = sum(map(metrics.is_collapsed, splits[ALL]))
        for name, seeds in splits.items():
            for metric in () if name in self.lopsided else metrics.METRICS:
                own = list(map(metrics.grouped, seeds)) if metric == self.headline[1] else seeds
                if len(own[0].labels) and (measured := measure(metric, self._sample(name, own[0]), own)):
                    scores.cells[name, metric], scores.evidence[name, metric] = measured
        if self.info and self.parts and ALL in splits:
            several = [*gaps.measure_gaps(self.info, self._sample(ALL, splits[ALL][0]), splits[ALL])]
            several += gaps.measure_own_worst_groups(self.parts, splits["neutral"]) if "neutral" in splits else []
            for key, measured in several:
                scores.cells[key], scores.evidence[key] = measured
        return scores

    def _measure_validation(self, trial: Trial, rule: str) -> Scores:
        """Each rule's score is that of its own stopping point."""
        runs = self.runs(trial, rule)
        scores = Scores(collapsed=sum(metrics.is_collapsed(run[VALIDATION]) for run in runs if VALIDATION in run))
        own = trial.candidate.group_labels
        for name, (split, metric) in RULES.items():
            stopped = self.runs(trial, name) if any(record.stopping for record in trial.records) else runs
            seeds = [run[split] for run in stopped if split in run]
            seeds = [seen for seen in seeds if len(seen.labels) == len(seeds[0].labels)]
            if seeds and (measured := measure(metric.__name__, self._sample(split, seeds[0], own), seeds)):
                scores.cells[split, metric.__name__] = measured[0]
        if INFERRED_GROUPS in trial.scores:
            values = tuple(100 * value for value in trial.scores[INFERRED_GROUPS])
            scores.cells[VALIDATION, INFERRED_GROUPS] = Estimate(values, None, None)
        return scores


def gather(archive: Archive, sweep: Sweep, rule: str | None = None, split: str = "test") -> list[Findings]:
    return [Findings(archive, sweep, variant, rule, split) for variant in sweep.plan.variants]


def _lacking_a_class(info: DataInfo) -> dict[str, str]:
    tests = {name: np.any(info.counts[TEST_PREFIX + name], axis=1) for name in info.distributions}
    tested = np.any(list(tests.values()), axis=0)
    if tested.sum() < 2:
        return dict.fromkeys([*tests, ALL], "The test images are all of one class.")
    lacking = {name: [repr(info.class_names[c]) for c in np.flatnonzero(tested & ~has)] for name, has in tests.items()}
    return {name: f"It has no image of {some(classes)}." for name, classes in lacking.items() if classes}
