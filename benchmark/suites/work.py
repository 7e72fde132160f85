"""Guessing how much work a run is, and which runs share a stage. It only guides how jobs are packed."""

from contextlib import suppress
from typing import NamedTuple

from shortcut_bench.core.hashing import digest
from shortcut_bench.methods.shared.method import Method
from shortcut_bench.methods.shared.rehearsal import TYPICAL_EXAMPLES, AskedStage, built_in_fit, stages_of
from shortcut_bench.nets.networks import TOO_LARGE
from shortcut_bench.training.settings import TrainingSettings


class Work(NamedTuple):
    """The fields of a `Candidate`."""

    shares: str
    shared_cost: float
    cost: float


class WorkEstimator:
    """For the candidates of one row."""

    def __init__(self) -> None:
        self._after_the_first_stage: float | None = None

    def work_of(self, method: Method, training: TrainingSettings) -> Work:
        steps = training.length(TYPICAL_EXAMPLES)
        has_own_guesses = type(method).cost is not Method.cost or type(method).shared_stage is not Method.shared_stage
        if has_own_guesses or built_in_fit(method) is None:
            stage, stage_cost = method.shared_stage() or (None, 0.0)
            shares = "" if stage is None else digest([stage, training.identity() | {"class_balanced": False}])
            return Work(shares, stage_cost * steps, method.cost() * steps)
        if self._after_the_first_stage is None:
            self._after_the_first_stage = 0.0
            with suppress(*TOO_LARGE):  # The run will say so.
                self._after_the_first_stage = sum(stage.cost for stage in stages_of(method, training)[1:]) / steps
        first = stages_of(method, training, only_the_first=True) or [AskedStage("", 0.0)]
        return Work(*first[0], self._after_the_first_stage * steps)
