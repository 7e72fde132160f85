"""One attempt at a run: fit the method, then score its predictor on every validation and test split."""

import random
import time
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import nn

from shortcut_bench.core.data import VALIDATION
from shortcut_bench.core.errors import RunError
from shortcut_bench.core.hashing import seed_from
from shortcut_bench.core.picture import Picture
from shortcut_bench.core.settings import parse
from shortcut_bench.execution.context import Context, ProgressEvent
from shortcut_bench.execution.evaluation import predict_splits, predictor_pictures
from shortcut_bench.execution.leakage import probe_codes
from shortcut_bench.execution.model_files import encode_model, model_notes, why_not_reloadable
from shortcut_bench.execution.tasks import Tasks
from shortcut_bench.methods.shared.method import METHODS, Method
from shortcut_bench.nets.networks import Networks
from shortcut_bench.nets.pixels import as_tensor
from shortcut_bench.nets.settings import ModelSettings
from shortcut_bench.plugins.loading import method_version
from shortcut_bench.records.plan import PlannedRun
from shortcut_bench.records.record import Predictions
from shortcut_bench.suites.models import model_contents
from shortcut_bench.training.devices import describe_device, place
from shortcut_bench.training.gpu.turns import Turns
from shortcut_bench.training.settings import TrainingSettings
from shortcut_bench.training.trainer import Trainer

_IMAGES_FOR_A_RELOAD = 16


@dataclass(frozen=True)
class Outcome:
    facts: dict[str, Any]
    """Fields of the record."""
    predictions: dict[str, Predictions]
    model: bytes
    pictures: list[Picture]


def fit_and_evaluate(run: PlannedRun, tasks: Tasks, context: Context, turns: Turns | None) -> Outcome:
    started = time.monotonic()
    config, data = run.candidate.config, tasks.data
    kind = METHODS.get(run.row.method)
    model = parse(ModelSettings, config["model"], "model")
    if method_version(kind) != run.row.version or model_contents(model, download=False) != model.contents:
        raise RunError("its code or weights were edited after the sweep was planned. Run the same command again.")
    method = parse(kind, config["method"], f"methods.{kind.name}")

    def progress(stage: str, step: int, steps: int) -> None:
        if context.progress:
            context.progress(ProgressEvent(run.run_id, stage, step, steps))

    trainer = Trainer(
        Networks(model, data.info.image_shape, len(data.info.class_names)),
        parse(TrainingSettings, config["training"], "training"),
        run.seed,
        tasks.device,
        context.cache,
        capturable=kind.capturable,
        plugin_version=run.row.version,
        run_id=run.run_id,
        rerun_id=context.rerun_id,
        fast_path=context.fast_path,
        turns=turns,
        progress=progress,
    )
    torch.set_num_threads(context.threads)
    predictor = fit_method(method, tasks, trainer)
    predictions = predict_splits(predictor, data, tasks.device)
    pictures = [] if data.info.private else [*trainer.pictures, *predictor_pictures(predictor, data, tasks.device)]
    notes = model_notes(kind.name, config, data.info, trainer.origins.get(predictor))
    fault = ""
    if notes["users_method"] or notes["users_encoder"]:
        images = as_tensor(data.splits[VALIDATION].images[:_IMAGES_FOR_A_RELOAD])
        fault = notes["fault"] = why_not_reloadable(predictor, notes, images, tasks.device)
    facts = {
        "warnings": [fault] if fault else [],
        "leakage": probe_codes(predictor, data, tasks.device),
        "device": describe_device(tasks.device),
        "stages": trainer.logs,
        "notes": list(dict.fromkeys(trainer.notes)),
        "own_score": trainer.own_score,
        "wall_seconds": round(time.monotonic() - started, 3),
    }
    return Outcome(facts, predictions, encode_model(predictor, notes), pictures)


def fit_method(method: Method, tasks: Tasks, trainer: Trainer) -> nn.Module:
    task = tasks.for_needs(method.needs)
    # For a method that trains in a loop of its own.
    random.seed(trainer.seed)
    np.random.seed(trainer.seed)
    torch.manual_seed(seed_from(trainer.seed, "fit"))
    try:
        predictor = method.fit(task, trainer)
    finally:
        overwritten = tasks.discard_overwritten()
    if overwritten:
        raise RunError("the method changed the images in place. It must work on a copy: images.clone().")
    if not isinstance(predictor, nn.Module):
        raise RunError(
            f"{type(method).__name__}.fit returned {type(predictor).__name__}. Return the trained nn.Module."
        )
    return place(predictor, trainer.device).eval()
