"""What the benchmark relies on in a method, checked on toy data in a few seconds."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from shortcut_bench.checks.contract.capture import CheckedStep
from shortcut_bench.checks.contract.toy_data import toy_data
from shortcut_bench.core.data import GROUP_SELECT, TRAIN, PreparedData
from shortcut_bench.core.errors import InputError, NotApplicable
from shortcut_bench.core.search import Multiples
from shortcut_bench.core.settings import as_table, parse, parse_field
from shortcut_bench.methods.shared.method import METHODS, Method, search_space_of
from shortcut_bench.models.files import model_notes, why_not_reloadable
from shortcut_bench.nets.networks import Networks
from shortcut_bench.nets.pixels import as_tensor, map_images
from shortcut_bench.nets.settings import ModelSettings
from shortcut_bench.runs.fitting import fit_method
from shortcut_bench.runs.tasks import Tasks
from shortcut_bench.training.gpu.drivers import usable_gpus
from shortcut_bench.training.gpu.graph import WARM_UP_STEPS
from shortcut_bench.training.loop import STEPS_BETWEEN_LOOKS
from shortcut_bench.training.settings import TrainingSettings
from shortcut_bench.training.trainer import Result, Trainer

_MODEL = ModelSettings(channels=(4, 8), head_width=16)
_TRAINING = TrainingSettings(steps=STEPS_BETWEEN_LOOKS + 3, batch_size=16, learning_rate=0.01, precision="fp32")


class _TellingOfStagesAlone(Trainer):
    """The checks take any progress for training."""

    def tracked(self, work: str, items: Sequence[Result]) -> Iterator[Result]:
        return iter(items)


class _Interruption(BaseException):
    pass


def check_method(method: str | type[Method], **settings: Any) -> None:
    """Train a registered method on toy data, and raise AssertionError if the benchmark could not rely on it.

    Import it from `shortcut_bench.testing`. `method` is a name or a class, and `settings` are its hyperparameters.
    """
    kind = METHODS.get(method) if isinstance(method, str) else method
    _require("name" in vars(kind), f"{kind.__name__} is not registered. Decorate it with @register(NAME).")
    instance = parse(kind, settings, f"methods.{kind.name}")
    _check_search_space(kind)
    applies = False
    with tempfile.TemporaryDirectory() as folder, torch.random.fork_rng([]):
        for n_classes, channels in ((3, 1), (2, 3)):
            trial = _ContractTrial(instance, toy_data(n_classes, channels), Path(folder) / str(n_classes))
            try:
                trial.check_predictor()
            except NotApplicable:
                continue
            if not applies:
                trial.check_randomness()
                trial.check_capture()
            applies = True
    _require(applies, "it applies to neither two nor three classes.")


class _ContractTrial:
    trainer: Trainer
    """Of the latest fit."""

    def __init__(self, method: Method, data: PreparedData, folder: Path) -> None:
        self.method, self.data, self.folder = method, data, folder
        self.images = as_tensor(data.splits[GROUP_SELECT].images)

    def check_predictor(self) -> None:
        pixels = np.array(self.data.splits[TRAIN].images)
        self.predictor = self._fit("first")
        self.scores = self._scores(self.predictor)
        wanted = (len(self.images), len(self.data.info.class_names))
        _require(self.scores.shape == wanted, f"its scores have shape {tuple(self.scores.shape)}, not {wanted}.")
        _require(not self.scores.isnan().any(), "its scores hold NaN.")
        _require((pixels == self.data.splits[TRAIN].images).all(), "it changed the training images. Clone them first.")
        alone = map_images(self.predictor, self.images[:1], torch.device("cpu"))
        _require(
            torch.allclose(alone, self.scores[:1], atol=1e-3, rtol=1e-3),
            "an image's scores depend on the rest of its batch, or are random.",
        )
        config = {"method": as_table(self.method), "training": as_table(_TRAINING), "model": as_table(_MODEL)}
        notes = model_notes(self.method.name, config, self.data.info, self.trainer.origins.get(self.predictor))
        fault = why_not_reloadable(self.predictor, notes, self.images, torch.device("cpu"))
        _require(not fault, fault)

    def check_randomness(self) -> None:
        def refuse(stage: str, step: int, steps: int) -> None:
            raise AssertionError(f"a second fit trained {stage} again. Its settings must be the same each time.")

        again = self._scores(self._fit("first", progress=refuse))
        _require(torch.equal(again, self.scores), "a second fit with the same seed gave other scores.")
        _require(
            torch.equal(self._scores(self._fit_with_interruptions()), self.scores),
            "an interrupted fit gave other scores. Keep a stage's changing state in buffers.",
        )
        if list(self.predictor.parameters()):
            _require(not torch.equal(self._scores(self._fit("first", seed=1)), self.scores), "it ignores the seed.")

    def check_capture(self) -> None:
        if not self.method.capturable:
            return
        self._fit("checked", step_type=CheckedStep)
        if usable_gpus():
            self.check_real_graph()

    def check_real_graph(self) -> None:
        eager, replayed = (
            self._scores(self._fit(f"graphs-{graphs}", "cuda", training=replace(_TRAINING, cuda_graphs=graphs)).cpu())
            for graphs in (False, True)
        )
        # A failed capture falls back to eager steps, which would agree with eager steps and prove nothing.
        for log in self.trainer.logs:
            is_captured = log.path == "cuda_graph" or log.steps <= WARM_UP_STEPS
            _require(is_captured, f"{log.name} could not be captured as a CUDA graph: {log.fallback_reason}")
        _require(torch.allclose(eager, replayed, atol=1e-2, rtol=1e-2), "as a CUDA graph it gave other scores.")

    def _fit_with_interruptions(self) -> nn.Module:
        """Stop each stage once, after its first checkpoint."""
        began_at = 0
        stage_is_new = True

        def interrupt(stage: str, step: int, steps: int) -> None:
            nonlocal began_at, stage_is_new
            began_at = step if stage_is_new else began_at
            stage_is_new = step == steps
            if began_at == 0 and step > STEPS_BETWEEN_LOOKS:
                stage_is_new = True
                raise _Interruption

        while True:
            with suppress(_Interruption):
                return self._fit("interrupted", progress=interrupt, checkpoint_seconds=0)

    def _fit(self, cache: str, device: str = "cpu", **changes: Any) -> nn.Module:
        nets = Networks(_MODEL, self.data.info.image_shape, len(self.data.info.class_names))
        tasks = Tasks(self.data, device)
        trainer = _TellingOfStagesAlone(nets, _TRAINING, 0, tasks.device, self.folder / cache, self.method.capturable)
        self.trainer = replace(trainer, **changes)
        return fit_method(self.method, tasks, self.trainer)

    def _scores(self, predictor: nn.Module) -> Tensor:
        return map_images(predictor, self.images, torch.device("cpu"))


def _check_search_space(kind: type[Method]) -> None:
    try:
        for name, values in search_space_of(kind).items():
            values = values.of(1.0) if isinstance(values, Multiples) else values
            owner = TrainingSettings if name.startswith("training.") else kind
            for quantile in (0.0, 0.999):
                parse_field(owner, name.removeprefix("training."), values.at(quantile), "search_space")
    except InputError as error:
        raise AssertionError(str(error)) from None


def _require(holds: Any, failure: str) -> None:
    if not holds:
        raise AssertionError(f"the method breaks the contract: {failure}")
