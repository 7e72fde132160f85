"""What one run leaves behind."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from msgspec import Struct

from shortcut_bench.core.hashing import array_digest, digest

FORMAT_VERSION = 2
"""Of records, plans and finished models. Every later release must read every earlier version."""


Curve = list[tuple[int, float]]
"""(step, value)."""


class StageLog(Struct, frozen=True, kw_only=True):
    name: str
    key: str
    steps: int
    seconds: float
    """The time that training took, even if this run found the stage in the cache."""
    reused: bool
    precision: str
    """`fp32`, `bf16`, or `tf32` if a GPU was told to round the inputs of fp32 products."""
    path: str
    """`eager` or `cuda_graph`."""
    threads: int = 1
    batch_size: int = 0
    augmentation: str = "none"
    own_training: dict[str, Any] = {}
    """Where the method gave this stage another optimiser, rate, decay or weighing of classes than the run's."""
    fallback_reason: str = ""
    """Why a step that should have been captured ran eagerly."""
    curve: Curve = []
    """The mean loss since the point before."""
    logged: dict[str, Curve] = {}
    """The same for each value that the objective gave to `batch.log`."""


class Stop(Struct, frozen=True, kw_only=True):
    """A rule's choice of a stopping point, and what that scored on validation data, from 0 to 1."""

    step: int
    score: float
    tie_break: float


class Stopping(Struct, frozen=True, kw_only=True):
    """The stopping points of a run's last stage. Only a rule's best is scored on test data and saved."""

    curves: dict[str, Curve]
    """Each rule's validation score at every stopping point."""
    best: dict[str, Stop]
    main_step: int
    """The one in the run's main files. Those of another are named after its step."""


class GroupMatch(Struct, frozen=True, kw_only=True):
    """How well the groups that a method inferred in its training data match the true ones, from 0 to 1.

    Each inferred group stands for the true group that it holds the largest share of.
    """

    mean: float
    """The share of a true group that was found, averaged over the groups."""
    worst: float
    chance: float
    """What `mean` is for a guess."""


class Probe(Struct, frozen=True, kw_only=True):
    """How well one probe reads one thing from one part of a model's code, on validation data."""

    code: str
    """`z1` or `z2`."""
    target: Literal["shortcut", "label"]
    probe: Literal["linear", "nearest_neighbours"]
    balanced_accuracy: float
    """From 0 to 1."""
    chance: float


class Record(Struct, frozen=True, kw_only=True):
    format_version: int = FORMAT_VERSION
    run_id: str
    fingerprint: str
    suite: str
    method: str
    label: str
    needs: list[str]
    seed: int
    config: dict[str, Any]
    """`method`, `training` and `model`: each a table with every field resolved."""
    status: Literal["done", "failed", "not_applicable"]
    reason: str = ""
    """Why it failed or does not apply."""
    log: str = ""
    """A failure's log, relative to the suite's folder."""
    versions: dict[str, str] = {}
    git_commit: str = ""
    device: str = ""
    hardware: str = ""
    """The name of the processor or the GPU."""
    wall_seconds: float = 0.0
    """Of the attempt that finished the run. Stages that it found in the cache are not in it."""
    fit_seconds: float = 0.0
    """What `fit` took outside its stages, as for a regression or a training loop of its own."""
    feature_precision: str = ""
    """`fp32` or `bf16`, if it trained on a frozen encoder's features."""
    stages: list[StageLog] = []
    notes: list[str] = []
    """Sentences for the table's notes, such as that a group was empty."""
    terminal_notes: list[str] = []
    """Those of them that the terminal always shows."""
    own_score: float | None = None
    """What the `inferred_groups` rule maximises."""
    leakage: list[Probe] = []
    stopping: Stopping | None = None
    group_match: GroupMatch | None = None
    labels_asked: int = 0
    """How many group labels a method that needs a few asked for."""
    parameters: int = 0
    """Of the predictor."""
    own_encoder: bool = False
    """Whether a plugin's predictor does without the suite's encoder."""
    own_steps: int = 0
    """Those that a plugin's `fit` took with an optimiser of its own, outside the shared training loop."""
    read_validation: bool = False
    """Whether the method itself read validation images."""
    warnings: list[str] = []
    """For whoever runs the sweep, such as that the saved model will not load."""
    rerun_id: float = 0.0
    """Of the --rerun that made it, if any."""
    checksums: dict[str, str] = {}
    """SHA-256 of the run's other files, by their ending."""

    def ending(self, usual: str, rule: str | None) -> str:
        """Of the file that holds the predictions or the model at this rule's stopping point."""
        stop = self.stopping.best.get(rule or "") if self.stopping else None
        return usual if stop is None or self.stopping is None else step_ending(usual, stop.step, self.stopping)


def step_ending(usual: str, step: int, stopping: Stopping | None) -> str:
    return usual if stopping is None or step == stopping.main_step else f".step-{step}{usual}"


@dataclass(frozen=True)
class Predictions:
    """One validation or test split, as one run saw it. The fields but `scores` are those of `Examples`."""

    scores: np.ndarray
    """float32, (n, classes): logits or log probabilities. The prediction is the largest."""
    labels: np.ndarray
    shortcuts: np.ndarray
    image_ids: np.ndarray
    patient_ids: np.ndarray
    weights: np.ndarray

    def examples_digest(self) -> str:
        """Of all but the scores."""
        columns = self.image_ids, self.patient_ids, self.labels, self.shortcuts, self.weights.round(6)
        return digest(list(map(array_digest, columns)))
