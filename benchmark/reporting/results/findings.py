"""A sweep's findings: for each data set and row, what ran, what was chosen and how it scored."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property

from shortcut_bench.core.data import GROUP_SELECT, VALIDATION, DataInfo
from shortcut_bench.core.errors import InputError, check_names
from shortcut_bench.core.needs import AUTO, SELECTION_RULES, Need
from shortcut_bench.core.parts import Part
from shortcut_bench.reporting.results.scoring import ALL, WORST_GROUP, RunReader, Scores, lacking_a_class
from shortcut_bench.reporting.results.sweeps import Sweep
from shortcut_bench.reporting.statistics.estimates import Key
from shortcut_bench.selection.metrics import METRICS
from shortcut_bench.selection.rules import Trial, choose, resolved
from shortcut_bench.store.archive import Archive
from shortcut_bench.store.plan import (
    BY_GROUPS,
    NO_GROUPS,
    NO_OTHER_RULE,
    SEARCH_SEED,
    TRAINED_ROW,
    VALIDATION_GROUPS,
    Plan,
    Row,
    Variant,
)
from shortcut_bench.store.record import Record

NOTHING = "nothing"
GIVEN = (NOTHING, *(need.value for need in Need))
USUAL_DISTRIBUTIONS = ["train", "neutral", "anti"]


@dataclass(eq=False)
class RowResult:
    """One row under one selection rule. It is plain data, so a row may come from elsewhere than the records."""

    row: Row
    rule: str
    trials: list[Trial]
    info: DataInfo | None
    command: str
    """That trains it."""
    protocol: int
    """The version of the leaderboard's protocol under which it ran, or 0."""
    runs: Counter[str] = field(default_factory=Counter)
    """How many are `done`, `failed`, `not_applicable`, `unreadable` and `missing`."""
    unfinished: list[Record] = field(default_factory=list)
    """The records of runs that failed or do not apply."""
    chosen: Trial | None = None
    scores: Scores = field(default_factory=Scores)
    published: bool = False
    among_published: bool = False
    """Whether it is a user's row that is shown beside the published ones."""
    differs: tuple[str, ...] = ()
    """How it left the protocol of the published rows. It is then tested, but not ranked."""

    @property
    def apart(self) -> str:
        """The heading under which it is shown after the others, if it is."""
        return "Not ranked, as outside the protocol" if self.differs else ""

    @property
    def is_self_reported(self) -> bool:
        """Whether tables must say so."""
        return self.among_published or self.row.is_imported

    @property
    def records(self) -> list[Record]:
        return [record for trial in self.trials for record in (*trial.unreported, *trial.records)]

    @property
    def chosen_records(self) -> list[Record]:
        return self.chosen.records if self.chosen else []

    @property
    def stops(self) -> bool:
        """Whether the rule chooses a checkpoint. A method with no stage has none, whatever its settings say."""
        if self.records:
            return any(run.stopping and len(run.stopping.curves[SELECTION_RULES[0]]) > 1 for run in self.records)
        return any(trial.candidate.config.get("training", {}).get("stops") for trial in self.trials)

    @property
    def selects(self) -> bool:
        return len(self.trials) > 1 or self.stops

    @property
    def rules_used(self) -> list[str]:
        """Here, or in the earlier sweep whose choice it repeats."""
        return list(dict.fromkeys(filter(None, [self.row.chosen_by, self.rule if self.selects else ""])))

    @property
    def selects_by_groups(self) -> bool:
        """Without groups in the data, the worst group is only the worst class."""
        return "worst_group" in self.rules_used and (self.info is None or self.info.has_groups)

    @property
    def uses_balanced_validation(self) -> bool:
        """Someone needed group labels to balance it, so this counts as being given them."""
        uses = self.rules_used or any(record.read_validation for record in self.records)
        return bool(self.info and self.info.balanced_validation and uses)

    @property
    def uses_validation_groups(self) -> bool:
        return self.selects_by_groups or self.uses_balanced_validation or Need.VALIDATION_GROUPS in self.row.needs

    @cached_property
    def given(self) -> str:
        """The most privileged information that the row had, in training or in selection."""
        least = Need.VALIDATION_GROUPS.value if self.uses_validation_groups else NOTHING
        return max([least, *(need for need in self.row.needs if need in GIVEN)], key=GIVEN.index)

    @property
    def regime(self) -> str:
        """A row from outside the protocol has the one that fits what it was given."""
        has_groups = GIVEN.index(self.given) >= GIVEN.index(Need.VALIDATION_GROUPS)
        return self.row.regime or (VALIDATION_GROUPS if has_groups else NO_GROUPS)

    @property
    def candidates(self) -> int | None:
        """How many settings were tried, which an imported row does not say."""
        return None if self.row.is_imported else len(self.trials)

    @property
    def group_labels(self) -> str:
        """The one of several shortcuts whose labels the row had. Empty if it had those of all, or of none."""
        return self.row.group_labels if self.given in (Need.VALIDATION_GROUPS, Need.TRAINING_GROUPS) else ""

    @property
    def privilege(self) -> tuple[str, int, bool, str]:
        """Rows with the same are peers. It sorts from the least information to the most."""
        return self.apart, GIVEN.index(self.given), not self.group_labels, self.group_labels

    @property
    def is_oracle(self) -> bool:
        return self.given == Need.SHORTCUT_FREE_DATA

    @property
    def competes(self) -> bool:
        return not (self.is_oracle or self.apart)

    @property
    def class_balanced(self) -> bool:
        """The setting reaches only the shared training loop, which a method with no stage never enters."""
        asked = (self.chosen or self.trials[0]).candidate.config.get("training", {}).get("class_balanced")
        return self.row.always_balanced or bool(asked and all(record.stages for record in self.chosen_records))

    @property
    def status(self) -> str:
        """`done`, `partial`, `failed`, `missing` or `not_applicable`."""
        waiting = self.runs["missing"] + self.runs["unreadable"] + self.runs["failed"]
        return _status(bool(self.chosen_records), self.runs["failed"], waiting)

    @property
    def is_complete(self) -> bool:
        return self.status in ("done", "not_applicable")

    def status_of(self, trial: Trial) -> str:
        own, finished = {*trial.candidate.run_ids, trial.candidate.search_id}, len(trial.records + trial.unreported)
        states = Counter(record.status for record in self.unfinished if record.run_id in own)
        return _status(bool(finished), states["failed"], trial.expected - finished - states["not_applicable"])


def _status(has_figures: bool, failed: int, waiting: int) -> str:
    if has_figures:
        return "partial" if waiting else "done"
    return "failed" if failed else "missing" if waiting else "not_applicable"


@dataclass(eq=False)
class Findings:
    """The rows of one data set."""

    sweep: Sweep
    variant: Variant
    rule: str
    """For the rows that have none of their own."""
    reader: RunReader
    rows: list[RowResult]
    known_p_values: dict[Key, dict[frozenset[str], list[float]]] = field(default_factory=dict)
    """By Student and by Welch, for the pairs of rows that were tested elsewhere."""
    most_pairs_for_holm: float = float("inf")
    """A larger family of tests bounds its share of false differences, and not the chance of any."""

    def __post_init__(self) -> None:
        self.plan, self.info, self.split = self.sweep.plan, self.reader.info, self.reader.split
        self.private = self.info is None or self.info.private
        self.has_groups = self.info is None or self.info.has_groups
        self.group_word = "group" if self.has_groups else "class"
        self.parts: list[Part] = self.info.parts if self.info else []
        self.chance = 100 / len(self.info.class_names) if self.info else 50.0
        self.distributions = self.info.distributions if self.info else USUAL_DISTRIBUTIONS
        self.lopsided = lacking_a_class(self.info) if self.info else {}
        sound = [name for name in self.distributions if name not in self.lopsided] or self.distributions
        self.shifted = "anti" if "anti" in sound else sound[-1]
        """The distribution that is furthest from training."""
        self.headline: Key = ALL if len(self.distributions) > 1 else self.distributions[0], WORST_GROUP
        """A single distribution may hold only some of the groups; their union holds them all."""

    def metric_title(self, metric: str) -> str:
        return METRICS[metric].replace("group", self.group_word)

    def hardest_key(self, metric: str) -> Key:
        return self.headline if metric == WORST_GROUP else (self.shifted, metric)

    @property
    def baseline(self) -> RowResult | None:
        """The row that the others must beat: the user's trained model if it has figures, or else a plain classifier."""
        scored = {result.row.name: result for result in self.rows if self.headline in result.scores.cells}
        own = scored.get(TRAINED_ROW)
        if own and own.row.method == TRAINED_ROW and own.row.builds_on_trained_model:
            return own
        plain = (result for result in scored.values() if result.row.method == "naive_class")
        return scored.get("naive_class") or next(plain, None)

    def baseline_for(self, result: RowResult) -> RowResult | None:
        """Under the leaderboard's protocol, the baseline has a row in each regime."""
        if (usual := self.baseline) and usual.row.regime and result.regime == VALIDATION_GROUPS:
            twins = (r for r in self.rows if r.row.name == usual.row.name + BY_GROUPS and r.scores.cells)
            return next(twins, usual)
        return usual

    @property
    def own_rows(self) -> list[RowResult]:
        return [result for result in self.rows if not result.published]


def gather(archive: Archive, sweep: Sweep, rule: str | None = None, split: str = "test") -> list[Findings]:
    """One for each of the sweep's data sets."""
    check_names("selection rule", filter(None, [rule]), (AUTO, *SELECTION_RULES))
    check_names("split", [split], ("test", "validation"))
    if rule and sweep.plan.protocol:
        raise InputError(NO_OTHER_RULE)
    findings = []
    for variant in sweep.plan.variants:
        info = archive.data_info(variant.data_key)
        reader, usual = RunReader(archive, info, split), resolved(rule or sweep.plan.rule, info)
        rows = [read_row(reader, sweep.plan, row, resolved(row.rule or usual, info)) for row in sweep.plan.rows]
        findings.append(Findings(sweep, variant, usual, reader, rows))
    return findings


def read_row(reader: RunReader, plan: Plan, row: Row, rule: str) -> RowResult:
    """Read the row's runs, choose among its candidates by this rule, and score the choice."""
    trials, info = [Trial(candidate) for candidate in row.candidates], reader.info
    result = RowResult(row, rule, trials, info, plan.command, plan.protocol)
    fingerprint = info.fingerprint if info else ""

    def read(trial: Trial, run_ids: Collection[str], is_compared: bool) -> None:
        trial.expected += len(run_ids)
        for run_id in run_ids:
            record, splits = reader.run(fingerprint, run_id, rule) if info else (None, {})
            absence = "unreadable" if (fingerprint, run_id) in reader.archive.unreadable else "missing"
            result.runs[record.status if record else absence] += 1
            if record and record.status != "done":
                result.unfinished.append(record)
            elif record and is_compared:
                trial.add(record, {name: splits[name] for name in (VALIDATION, GROUP_SELECT) if name in splits})
            elif record and result.chosen:
                trial.records.append(record)

    for trial in trials:
        read(trial, plan.compared(row, trial.candidate).values(), is_compared=True)
        if reader.split == "test" and SEARCH_SEED in plan.compared(row, trial.candidate):
            trial.unreported, trial.records = trial.records, []
    result.chosen = choose(trials, rule)
    repeated = result.chosen or trials[0]
    read(repeated, plan.repeated(row, repeated.candidate).values(), is_compared=False)
    result.scores = reader.scores(result.chosen, rule)
    return result
