"""A sweep's plan: everything that one command set out to run. It is how a report knows what is missing."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from shortcut_bench.core.folders import paths_in
from shortcut_bench.core.hashing import digest
from shortcut_bench.core.notes import Note, as_notes
from shortcut_bench.store.record import FORMAT_VERSION

TRAINED_ROW = "my_model"
"""The row of the user's trained model itself, in a suite that names one."""

SEARCH_SEED = 1_000_000
"""The seed of a search that has its own. It is never reported, so its runs score no test set and save no model."""
BY_GROUPS = "_by_groups"
"""Under the leaderboard's protocol, it ends the name of a method's second row, which validation groups select."""
REGIMES = NO_GROUPS, VALIDATION_GROUPS = "no_groups", "validation_groups"
NO_OTHER_RULE = (
    "the leaderboard's protocol fixes each row's selection rule.\n"
    f"Leave the rule out. The rows whose names end in {BY_GROUPS} are selected by the worst validation group."
)
IMPORTED = "(imported)"
"""The method of a row that `import` made from predictions, and the origin of its plan. No plugin has this name."""


class Candidate(Struct, frozen=True, kw_only=True):
    """One setting of a row."""

    varied: dict[str, Any]
    """The values that set it apart in its row, such as `{"upweight": 5.0, "training.learning_rate": 0.01}`."""
    config: dict[str, Any]
    """`method`, `training` and `model`: each a table with every field resolved. Also any `group_labels`."""
    run_ids: list[str]
    """One for each of the row's seeds."""
    search_id: str = ""
    """Of its run with `SEARCH_SEED`."""
    shares: str
    """Runs with the same value here, the same seed and the same data may share stages, so they share a job."""
    cost: float
    """A rough guess at one run's work, in plain classifier steps."""

    @property
    def group_labels(self) -> str:
        """Of several shortcuts, the only one whose labels it may have. Empty for all."""
        return str(self.config.get("group_labels", ""))


class Row(Struct, frozen=True, kw_only=True):
    name: str
    """The `method` column of table.csv. It is the method's name, unless the suite defines more rows of it."""
    method: str
    label: str
    version: str
    """The method's version; for a plugin, a digest of its source."""
    needs: list[str]
    rule: str | None
    """The row's own selection rule; None if it follows the suite's, which `report` can switch."""
    candidates: list[Candidate]
    family: str = ""
    """Neighbouring rows of one family (Chroma-VAE's) are set off by a rule."""
    always_balanced: bool = False
    """Whether the method weighs the classes equally whatever its training settings are."""
    ranges: dict[str, str] = {}
    """For each setting that a random search drew, its range in words."""
    regime: str = ""
    """Under the leaderboard's protocol: `no_groups` or `validation_groups`."""
    chosen_by: str = ""
    """The rule that chose its settings in an earlier sweep, if it repeats one."""
    bibtex: str = ""
    """The entries that a plugin gives for references.bib."""

    @property
    def group_labels(self) -> str:
        return self.candidates[0].group_labels

    @property
    def stem(self) -> str:
        """The name that it shares with its twin in the other regime, if it has one."""
        return self.name.removesuffix(BY_GROUPS) if self.regime else self.name

    def named(self, stem: str) -> str:
        return stem + self.name.removeprefix(self.stem)

    @property
    def is_imported(self) -> bool:
        return self.method == IMPORTED

    @property
    def builds_on_trained_model(self) -> bool:
        return bool(self.candidates[0].config.get("model", {}).get("trained"))


class Variant(Struct, frozen=True, kw_only=True):
    """One data set, and so one table. A plan has several when a shortcut's setting is a grid."""

    varied: dict[str, Any]
    """Such as `{"shortcut.probability": 0.5}`; empty if it is the only variant."""
    data: dict[str, Any]
    shortcut: dict[str, Any]
    """The two tables of the suite, resolved."""
    data_key: str
    """A digest of these settings and of the files' sizes and times. The store maps it to a `DataInfo`."""
    path_keys: tuple[str, ...] = ()
    """Those of the data's settings that are paths."""

    @property
    def paths(self) -> dict[str, Any]:
        return {key: self.data[key] for key in self.path_keys if self.data.get(key)}


class Quoted(Struct, frozen=True, kw_only=True):
    """Figures that somebody else published."""

    source: str
    metric: str
    figures: dict[str, dict[str, float]]
    """figures[row name][distribution], in percent."""


class PlannedRun(NamedTuple):
    variant: Variant
    row: Row
    candidate: Candidate
    seed: int
    run_id: str
    awaits_choice: bool = False
    """It stands for this seed of whichever candidate the search chooses. No record has its id."""
    is_trial: bool = False
    """It competes with other candidates of its row."""


class Plan(Struct, frozen=True, kw_only=True):
    format_version: int = FORMAT_VERSION
    sweep_id: str
    """A digest of what the plan runs and how it selects: the same command gives the same id."""
    settings_id: str
    """The same for plans that differ only in their methods and seeds."""
    suite: str
    title: str
    preset: str
    seeds: list[int]
    rule: str
    variants: list[Variant]
    rows: list[Row]
    metric: str = "accuracy"
    """What the default table shows."""
    layout: str = "distributions"
    """Its columns: that metric on each distribution, or `average_and_worst` as papers on Waterbirds print."""
    also_show: list[str] = []
    """Further metrics that matter for this suite, such as `auroc`."""
    notes: list[str] = []
    quoted: list[Quoted] = []
    overrides: list[str] = []
    settings: dict[str, Any] = {}
    """The `--set` values that affect results, by their dotted keys."""
    plugins: list[str] = []
    """The files that a worker must load."""
    command: str = ""
    """How to run it again, without this machine's folders."""
    started: float = 0.0
    """When the command last ran, in Unix time: the latest sweep is the one that `report` rebuilds."""
    origin: str = ""
    """A digest of the host and the results folder, which tells the plans that were copied in from elsewhere."""
    shared: dict[str, Any] = {}
    """The suite's own `model`, `training` and `vae` tables, which any further row would start from."""
    search: str = "all_seeds"
    """`first_seed` tries a row's candidates on one seed, and repeats only the chosen one on the others.
    `own_seed` tries them on `SEARCH_SEED`."""
    protocol: int = 0
    """The version of the leaderboard's protocol, if the sweep follows it."""
    suite_version: int = 0
    """0 for a sweep from before suites had versions."""
    codes: dict[str, Note] = {}
    """Of the sentences in `notes` that have one."""
    suite_files: list[str] = []
    """The user's suite file, and those of the user's that it extends."""
    sources: list[tuple[str, str]] = []
    """Those files, the plugins and the user's files that they import, each with its `content_digest` as it ran."""

    @property
    def coded_notes(self) -> list[Note]:
        return as_notes(self.notes, self.codes)

    @property
    def is_import(self) -> bool:
        return self.origin == IMPORTED

    def users_files(self) -> list[str]:
        return paths_in([self.plugins, *(variant.paths for variant in self.variants)])

    def seeds_of(self, row: Row) -> list[int]:
        """A suite's `row_seeds` may give some rows more than others."""
        return self.seeds[: len(row.candidates[0].run_ids)]

    def compared(self, row: Row, candidate: Candidate) -> dict[int, str]:
        """By seed, the ids of the runs on which the candidate competes."""
        runs = dict(zip(self.seeds, candidate.run_ids, strict=False))
        if self.search == "all_seeds" or len(row.candidates) == 1:
            return runs
        return {SEARCH_SEED: candidate.search_id} if self.search == "own_seed" else {self.seeds[0]: runs[self.seeds[0]]}

    def repeated(self, row: Row, candidate: Candidate) -> dict[int, str]:
        """The same for the runs that it gets only if it is chosen."""
        compared = self.compared(row, candidate)
        return {seed: run for seed, run in zip(self.seeds, candidate.run_ids, strict=False) if seed not in compared}

    def runs(self) -> Iterator[PlannedRun]:
        """Every run. Two rows with equal settings yield the same run id."""
        for variant in self.variants:
            for row in self.rows:
                for candidate in row.candidates:
                    for seed, run_id in self.compared(row, candidate).items():
                        yield PlannedRun(variant, row, candidate, seed, run_id, is_trial=len(row.candidates) > 1)
                stand_in = replace(row.candidates[0], varied={}, shares="")
                for seed in self.repeated(row, stand_in):
                    run_id = digest([row.rule or self.rule, [each.run_ids[0] for each in row.candidates], seed])
                    yield PlannedRun(variant, row, stand_in, seed, run_id, awaits_choice=True)


RunKey = tuple[str, str]
"""The data key and the run id. Each variant of a plan has the same run ids."""


def key_of(run: PlannedRun) -> RunKey:
    return run.variant.data_key, run.run_id


def distinct_runs(plan: Plan) -> list[PlannedRun]:
    """Two rows with equal settings are one run."""
    runs: dict[tuple[str, str], PlannedRun] = {}
    for run in plan.runs():
        runs.setdefault(key_of(run), run)
    return list(runs.values())


def describe_run(run: PlannedRun) -> str:
    settings = "".join(f" {key}={value}" for key, value in (run.variant.varied | run.candidate.varied).items())
    return f"{run.row.name}{settings}{' (the chosen setting)' * run.awaits_choice} seed {run.seed}"
