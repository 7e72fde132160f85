"""A search on one seed: which candidate it chose, and so which runs the other seeds are."""

from collections.abc import Iterable
from typing import NamedTuple

from shortcut_bench.core.data import GROUP_SELECT, VALIDATION
from shortcut_bench.selection.rules import Trial, choose, resolved
from shortcut_bench.store.archive import Archive
from shortcut_bench.store.plan import Candidate, Plan, PlannedRun, Row, Variant, key_of
from shortcut_bench.store.store import Store


class _Choice(NamedTuple):
    candidate: Candidate | None
    """None until every candidate has a record, or if all of them failed."""
    is_final: bool
    """False if a candidate failed, since the same command tries it again."""


class Choices:
    """As the records stand when each row is first asked about."""

    def __init__(self, store: Store, plan: Plan) -> None:
        self._archive, self._plan = Archive([store]), plan
        self._choices: dict[tuple[str, str], _Choice] = {}

    def settled(self, run: PlannedRun) -> PlannedRun | None:
        """The run that this one stands for. None if the search is not over."""
        if not run.awaits_choice:
            return run
        if (chosen := self._choice(run.variant, run.row).candidate) is None:
            return None
        return PlannedRun(run.variant, run.row, chosen, run.seed, chosen.run_ids[self._plan.seeds.index(run.seed)])

    def all_settled(self, runs: Iterable[PlannedRun]) -> list[PlannedRun]:
        """Without those that still wait, and with each run once."""
        return list({key_of(run): run for run in map(self.settled, runs) if run}.values())

    def is_final(self, run: PlannedRun) -> bool:
        return not run.awaits_choice or self._choice(run.variant, run.row).is_final

    def _choice(self, variant: Variant, row: Row) -> _Choice:
        if (key := (variant.data_key, row.name)) not in self._choices:
            self._choices[key] = self._choose(variant, row)
        return self._choices[key]

    def _choose(self, variant: Variant, row: Row) -> _Choice:
        info = self._archive.data_info(variant.data_key)
        trials, is_final = [Trial(candidate) for candidate in row.candidates], True
        for trial in trials:
            (run_id,) = self._plan.compared(row, trial.candidate).values()
            record, splits = self._archive.run(info.fingerprint, run_id) if info else (None, {})
            if record is None:
                return _Choice(None, False)
            if record.status == "done":
                trial.add(record, {name: splits[name] for name in (VALIDATION, GROUP_SELECT) if name in splits})
            is_final &= record.status != "failed"
        # If none applies, the other seeds record that too. If none works, there is nothing to repeat.
        chosen = choose(trials, resolved(row.rule or self._plan.rule, info)) or (trials[0] if is_final else None)
        return _Choice(chosen.candidate if chosen else None, is_final)
