"""One attempt at a run: fit the method, then score its predictor on every validation and test split."""

import time
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import nn

from shortcut_bench.core.data import TEST_PREFIX, TRAIN, VALIDATION
from shortcut_bench.core.errors import NotApplicable, RunError
from shortcut_bench.core.hashing import seed_from
from shortcut_bench.core.needs import INFERRED_GROUPS
from shortcut_bench.core.picture import Picture
from shortcut_bench.core.settings import parse
from shortcut_bench.core.task import Task
from shortcut_bench.methods.shared.method import Method
from shortcut_bench.methods.shared.pairs import is_built_in, method_named
from shortcut_bench.models.files import encode_model, model_notes, why_not_reloadable
from shortcut_bench.nets.isolation import answering_each_alone, seed_everything
from shortcut_bench.nets.kinds.choosing import kind_of
from shortcut_bench.nets.networks import Networks
from shortcut_bench.nets.pixels import as_tensor
from shortcut_bench.nets.placement import place
from shortcut_bench.nets.settings import ModelSettings
from shortcut_bench.runs.context import Context
from shortcut_bench.runs.environment import processor
from shortcut_bench.runs.evaluation import predict_splits, predictor_pictures
from shortcut_bench.runs.group_match import match_groups
from shortcut_bench.runs.leakage import probe_codes
from shortcut_bench.runs.live_curves import OnCurves
from shortcut_bench.runs.own_parts import counting_own_steps, lacks_the_encoder
from shortcut_bench.runs.stopping import Validator, choose_stops
from shortcut_bench.runs.tasks import USUAL_BUDGET, Tasks, WatchedTask
from shortcut_bench.selection.rules import resolved
from shortcut_bench.store.plan import SEARCH_SEED, PlannedRun
from shortcut_bench.store.record import Predictions
from shortcut_bench.suites.plugins import method_version
from shortcut_bench.training.devices import describe_device
from shortcut_bench.training.gpu.turns import Turns
from shortcut_bench.training.replays import ReplayingTrainer
from shortcut_bench.training.settings import TrainingSettings
from shortcut_bench.training.trainer import Trainer

_IMAGES_FOR_A_RELOAD = 16


class Kept(NamedTuple):
    """A checkpoint that some rule chose. A search on its own seed keeps only the validation predictions."""

    predictions: dict[str, Predictions]
    model: bytes | None


@dataclass(frozen=True)
class Outcome:
    facts: dict[str, Any]
    """Fields of the record."""
    main: Kept
    pictures: list[Picture]
    other_steps: dict[int, Kept]
    """Where other rules than the row's would stop."""


def fit_and_evaluate(
    run: PlannedRun, tasks: Tasks, context: Context, turns: Turns | None, on_curves: OnCurves | None = None
) -> Outcome:
    started = time.monotonic()
    tasks = tasks.given_labels_of(run.row.group_labels)
    config, data, device = run.candidate.config, tasks.data, tasks.device
    kind = method_named(run.row.method)
    model = parse(ModelSettings, config["model"], "model")
    if method_version(kind) != run.row.version or kind_of(model).contents() != model.contents:
        raise RunError("its code or weights were edited after the sweep was planned. Run the same command again.")
    method = parse(kind, config["method"], f"methods.{kind.name}")
    pixel_shape = (tasks.pixels or data).info.image_shape
    nets = Networks(model, data.info.image_shape, len(data.info.class_names), pixel_shape, data.info.preprocessing)
    trainer = _trainer_for(run, kind, nets, tasks, context, turns)
    torch.set_num_threads(context.threads)

    task = task_for(method, tasks, trainer)
    for note in kind_of(model).notes_on(tasks.pixels or data, context.cache):
        trainer.note(note, in_terminal=True)
    trainer.on_curves = on_curves
    began = time.monotonic()
    with counting_own_steps() as own_steps:
        fitted = fit_method(method, tasks, trainer, task)
    fit_seconds = round(time.monotonic() - began - trainer.seconds_in_stages, 3)
    trainer.on_curves = None  # A replay adds nothing to the curves.
    validator = Validator(tasks, trainer, task.read_validation and not task.why_no_validation)

    def replay(step: int | None, both_halves: bool = False) -> nn.Module:
        with trainer.replaying(step, on_other_data=both_halves):
            return fit_method(method, tasks, trainer, task_for(method, tasks, trainer, both_halves))

    tests = {name: examples for name, examples in data.splits.items() if name.startswith(TEST_PREFIX)}
    facts: dict[str, Any] = {"read_validation": task.read_validation, "warnings": []}

    def keep(step: int | None, seen: dict[str, Predictions]) -> tuple[nn.Module, Kept]:
        if run.seed == SEARCH_SEED:
            return fitted, Kept(seen, None)
        predictor = replay(step, method.refit_on_both) if step or method.refit_on_both else fitted
        notes = model_notes(kind.name, config, data.info, trainer.origins.get(predictor), (tasks.pixels or data).info)
        is_users = notes["users_method"] or notes["users_encoder"]
        trainer.progress("testing", 0, 1)
        with answering_each_alone(predictor, [*tests.values()][-1].images, device) if is_users else nullcontext():
            seen |= predict_splits(predictor, tests, len(data.info.class_names), device)
        notes["n_shortcuts"] = trainer.inferred[0].n_values if trainer.inferred else tasks.n_shortcuts
        if is_users:
            images = as_tensor(data.splits[VALIDATION].images[:_IMAGES_FOR_A_RELOAD])
            notes["fault"] = why_not_reloadable(predictor, notes, images, device)
            facts["warnings"] = [notes["fault"]] if notes["fault"] else []
        return predictor, Kept(seen, encode_model(predictor, notes))

    validated, scores = {}, {}
    steps = trainer.stopping_steps()
    for step in trainer.tracked("scoring checkpoints", steps) if steps else [None]:
        validated[step], scores[step] = validator.validate(replay(step) if step else fitted)
    other_steps, main_step = {}, None
    if steps:
        rule = resolved(run.row.rule or context.rule, data.info)
        stopping = facts["stopping"] = choose_stops({step: scores[step] for step in steps}, rule)
        main_step = stopping.main_step
        for other in {stop.step for stop in stopping.best.values()} - {main_step}:
            other_steps[other] = keep(other, validated[other])[1]
    predictor, main = keep(main_step, validated[main_step])
    trainer.free_disk()
    pictures = []
    if main.model and not data.info.private:
        pictures = [*trainer.pictures, *(predictor_pictures(predictor, data, device) if nets.reads_pixels else [])]
    facts |= {
        "own_score": own.value if (own := scores[main_step].get(INFERRED_GROUPS)) else None,
        "labels_asked": len(tasks.asked),
        "parameters": sum(each.numel() for each in predictor.parameters()),
        "own_encoder": bool(main.model) and not is_built_in(kind.name) and lacks_the_encoder(predictor, nets),
        "own_steps": own_steps.total(),
        "leakage": probe_codes(predictor, data, device) if main.model else [],
        "group_match": match_groups(trainer.inferred[1], data.splits[TRAIN]) if trainer.inferred else None,
        "device": describe_device(device),
        "hardware": torch.cuda.get_device_name(device) if device.type == "cuda" else processor(),
        "fit_seconds": fit_seconds,
        "stages": trainer.logs,
        "notes": list(dict.fromkeys(trainer.notes)),
        "terminal_notes": [note for note in dict.fromkeys(trainer.notes) if note in trainer.terminal_notes],
        "wall_seconds": round(time.monotonic() - started, 3),
    }
    return Outcome(facts, main, pictures, other_steps)


def task_for(method: Method, tasks: Tasks, trainer: Trainer, both_halves: bool = False) -> WatchedTask:
    if method.needs_pixels and not trainer.nets.reads_pixels:
        has = "this data has texts" if (tasks.pixels or tasks.data).info.has_texts else "this data has features"
        raise NotApplicable(f"it needs pixels, and {'a frozen encoder gives features' if tasks.has_pixels else has}")
    return tasks.for_needs(method.needs, both_halves=both_halves, budget=getattr(method, "budget", USUAL_BUDGET))


def fit_method(method: Method, tasks: Tasks, trainer: Trainer, task: Task | None = None) -> nn.Module:
    task = task or task_for(method, tasks, trainer)
    seed_everything(seed_from(trainer.seed, "fit"))  # For a method that trains in a loop of its own.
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


def _trainer_for(
    run: PlannedRun, kind: type[Method], nets: Networks, tasks: Tasks, context: Context, turns: Turns | None
) -> ReplayingTrainer:
    return ReplayingTrainer(
        nets,
        parse(TrainingSettings, run.candidate.config["training"], "training"),
        run.seed,
        tasks.device,
        context.cache,
        capturable=kind.capturable,
        plugin_version=run.row.version,
        run_id=run.run_id,
        rerun_id=context.rerun_id,
        fast_path=context.fast_path,
        turns=turns,
        progress=partial(context.progress, run.run_id),
    )
