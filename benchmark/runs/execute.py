"""Taking planned runs to their records."""

import time
import traceback
from contextlib import nullcontext
from functools import partial
from pathlib import Path

import torch

from shortcut_bench.core.data import PreparedData
from shortcut_bench.core.errors import DeviceLost, Diverged, InputError, NotApplicable, RunError
from shortcut_bench.core.files import is_disk_full
from shortcut_bench.core.hidden_data import hiding_test_data
from shortcut_bench.core.machine import limiting_threads
from shortcut_bench.core.settings import parse
from shortcut_bench.core.user_mistakes import describe_mistake, users_line
from shortcut_bench.nets.features.frozen_data import as_features, features_folder
from shortcut_bench.nets.features.precision import encoding_precision
from shortcut_bench.nets.settings import ModelSettings
from shortcut_bench.runs.context import Context
from shortcut_bench.runs.fitting import fit_and_evaluate
from shortcut_bench.runs.live_curves import OnCurves, event_files, run_folder
from shortcut_bench.runs.recording import finished_record, new_record, record_failure
from shortcut_bench.runs.sharing import run_together
from shortcut_bench.runs.tasks import Tasks
from shortcut_bench.store.cache.locks import locked
from shortcut_bench.store.curves import curves_of
from shortcut_bench.store.plan import PlannedRun
from shortcut_bench.store.record import Record
from shortcut_bench.training.devices import start_gpu
from shortcut_bench.training.gpu.turns import Turns

_NEEDS_PIXELS = "\nThis data gives features, (n, d). If the method needs pixels, set `needs_pixels = True` on it."


def execute_runs(runs: list[PlannedRun], data: PreparedData, context: Context) -> list[Record]:
    """Finish each run, skipping those that are done. A run that fails is recorded as failed, and the rest go on."""
    if context.device.startswith("cuda"):
        start_gpu(torch.device(context.device))
    shared: dict[Path | None, Tasks] = {}
    with limiting_threads(context.threads):
        tasks = {run.run_id: tasks_for(run, data, context, shared) for run in runs}
        return run_together(runs, lambda run, turns: _execute(run, tasks[run.run_id], context, turns), context)


def tasks_for(run: PlannedRun, data: PreparedData, context: Context, shared: dict[Path | None, Tasks]) -> Tasks:
    """Runs with the same input share it. Features that the cache lacks are encoded here."""
    if not (precision := _feature_precision(run, context)):
        return shared.get(None) or shared.setdefault(None, Tasks(data, context.device))
    model = parse(ModelSettings, run.candidate.config["model"], "model")
    if (key := features_folder(context.cache, data.info, model, precision)) not in shared:
        device, progress = torch.device(context.device), partial(context.progress, run.run_id, "encoding images")
        features = as_features(data, model, context.cache, device, context.threads, progress, precision)
        shared[key] = Tasks(features, context.device, pixels=data)
    return shared[key]


def _feature_precision(run: PlannedRun, context: Context) -> str:
    """Empty unless the run's encoder is frozen."""
    model, requested = parse(ModelSettings, run.candidate.config["model"], "model"), run.candidate.config["training"]
    if not model.frozen:
        return ""
    device, doubt = torch.device(context.device), context.fast_path.doubt
    return encoding_precision(model, requested["precision"], device, context.store.folder, doubt)


def _execute(run: PlannedRun, tasks: Tasks, context: Context, turns: Turns | None) -> Record:
    fingerprint = tasks.data.info.fingerprint
    context.on_begin(run.run_id)
    lock = context.cache / "stages" / "locks" / f"{fingerprint}-{run.run_id}"
    with locked(lock, sleep=turns.sleep if turns else time.sleep):
        record = finished_record(context.store, fingerprint, run.run_id)
        if record and context.rerun_id not in (0.0, record.rerun_id):
            # Only now, so that a refused or cancelled --rerun loses nothing.
            context.store.run_path(fingerprint, run.run_id).unlink()
            record = None
        if record is None:
            folder = run_folder(context.store.folder, run, fingerprint)
            with event_files(folder) if context.log else nullcontext() as on_curves:
                record = _attempt(run, tasks, context, turns, on_curves)
                if on_curves:
                    for stage, curves in curves_of(record):
                        on_curves(stage, curves)
    context.on_record(record)
    return record


def _attempt(
    run: PlannedRun, tasks: Tasks, context: Context, turns: Turns | None, on_curves: OnCurves | None
) -> Record:
    store, fingerprint = context.store, tasks.data.info.fingerprint
    record = partial(new_record, context.suite, fingerprint, run, rerun_id=context.rerun_id)
    try:
        with hiding_test_data():
            outcome = fit_and_evaluate(run, tasks, context, turns, on_curves)
    except NotApplicable as reason:
        return store.write_record(record(status="not_applicable", reason=str(reason)))
    except Exception as error:
        if isinstance(error, Diverged) and run.is_trial:  # A search must be free to try rates that are too high.
            return store.write_record(record(status="not_applicable", reason=str(error)))
        if is_disk_full(error) or isinstance(error, DeviceLost):
            raise
        # A run that had too little memory beside others may have enough alone.
        marks = ("CUDA error", "CUBLAS_", "CUDNN_", *(["out of memory"] if turns else []))
        if context.device.startswith("cuda") and any(mark in str(error) for mark in marks):
            raise DeviceLost(str(error).splitlines()[0]) from error
        hint = _NEEDS_PIXELS if tasks.are_features and users_line(error) and not isinstance(error, RunError) else ""
        return record_failure(store, context.suite, fingerprint, run, _cause(error) + hint, traceback.format_exc())
    done = record(status="done", feature_precision=_feature_precision(run, context), **outcome.facts)
    return store.write_record(done, *outcome.main, outcome.pictures, outcome.other_steps)


def _cause(error: Exception) -> str:
    text = str(error)
    if isinstance(error, MemoryError) or "out of memory" in text or "can't allocate memory" in text:
        return "out of memory. Lower training.batch_size or data.size, or ask for more memory."
    place = users_line(error)
    if place is None:
        return text if isinstance(error, RunError | InputError) else describe_mistake(error)
    # Reports show the cause, so it names the file without its folder; the log has the whole traceback.
    return describe_mistake(error).replace(place.filename, Path(place.filename).name)
