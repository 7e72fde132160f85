"""`--dry-run`: what the command would do, and what that would cost. It writes nothing."""

from contextlib import suppress

from rich.filesize import decimal

from shortcut_bench.core.errors import InputError, NotApplicable
from shortcut_bench.core.phrases import counted
from shortcut_bench.core.settings import parse
from shortcut_bench.core.user_mistakes import describe_mistake
from shortcut_bench.datasets.preparation import cache_bytes, gives_features
from shortcut_bench.launch.packing import Job, grouped, pack_by_cost
from shortcut_bench.launch.setups import Launch
from shortcut_bench.launch.slurm import script
from shortcut_bench.launch.slurm.queue import SlurmUnreachable, largest_array
from shortcut_bench.launch.slurm.sbatch import CodeCopy
from shortcut_bench.launch.states import QUEUED, RunState, counts, run_states, submitted_and_queued
from shortcut_bench.methods.shared.pairs import is_built_in, method_named
from shortcut_bench.nets.networks import TOO_LARGE, Networks
from shortcut_bench.nets.settings import ModelSettings
from shortcut_bench.reporting.escaping import plain
from shortcut_bench.runs.recording import known_fingerprint
from shortcut_bench.store.plan import PlannedRun, describe_run

_TYPICAL_FEATURES = 2048


def print_dry_run(launch: Launch) -> None:
    if launch.launcher == "slurm":
        script.check_log_folder(launch.store.folder)
    states = run_states(launch.store, launch.plan, *submitted_and_queued(launch.store))
    to_train = []
    for seen in states:
        again = seen.state == "done" and seen.run.run_id in launch.rerun
        print(f"{'rerun' if again else seen.state:8} {seen.run.run_id}  {plain(describe_run(seen.run))}")
        if again or seen.state not in ("done", *QUEUED):
            to_train.append(seen.run)
    print(f"\n{counted(len(states), 'run')}: {counts(states)}. This command would train {len(to_train):,}.")
    done = [seen for seen in states if seen.state == "done" and not seen.run.awaits_choice]
    if to_train:
        print(_disk_estimate(launch, done, to_train), _time_estimate(launch, done, to_train), sep="\n")
    if to_train and launch.launcher == "slurm":
        _print_script(launch, to_train)


def _print_script(launch: Launch, runs: list[PlannedRun]) -> None:
    tasks = chunk = len(pack_by_cost(grouped(runs, launch.rerun, launch.plan.started), launch.slurm.job_steps))
    with suppress(SlurmUnreachable):
        chunk = min(tasks, largest_array())
    name = script.job_name(launch.slurm, launch.plan.suite, "train", "ID")
    parameters = script.parameters_of(launch, "train", name, "afterok:PREPARE")
    arrays = counted(-(-tasks // chunk), "array")
    print(f"It would submit a prepare job, {counted(tasks, 'training task')} in {arrays}, and a report job.")
    hours = round(parameters["time"] * (script.requeues(launch) + 1) / 60, 1)
    print(f"With its requeues, a task may run for {hours:,g} hours in all (slurm.time, slurm.max_requeues).")
    print("The first array's script:\n")
    start = CodeCopy(launch.folders.cache).start
    print(script.script(launch.store.folder / "jobs" / "ID" / "train", start, parameters, chunk))


def _time_estimate(launch: Launch, done: list[RunState], to_train: list[PlannedRun]) -> str:
    """Scales the finished runs' time by the planner's costs. Another kind of device would say nothing about it."""
    device = launch.training_device
    unit = "GPU hours" if device == "cuda" else f"hours on one {device.upper()} worker"
    alike = [seen for seen in done if seen.device.startswith(device)]
    if not (measured := Job([seen.run for seen in alike]).cost):
        return f"Time: no estimate of {unit} until a run of this sweep has finished on {device}."
    hours = sum(seen.seconds for seen in alike) / 3600 * Job(to_train).cost / measured
    figure = f"{hours:,.0f}" if hours >= 10 else f"{hours:.2g}"
    return f"Time: about {figure} {unit}, from {counted(len(alike), 'finished run')}."


def _disk_estimate(launch: Launch, done: list[RunState], to_train: list[PlannedRun]) -> str:
    shortcuts = {run.variant.data_key: run.variant.shortcut for run in to_train}
    data = cache_bytes(to_train[0].variant.data, list(shortcuts.values()), launch.folders.data_root)
    finished, rows = {seen.run.row.name: seen.run for seen in done}, {run.row.name: run for run in to_train}
    each = {row: _bytes_on_disk(launch, finished[row]) if row in finished else _model_bytes(rows[row]) for row in rows}
    runs = decimal(sum(each[run.row.name] for run in to_train))
    return f"Disk: about {runs} of results. The cache needs as much for stages, and {decimal(data)} for the data."


def _bytes_on_disk(launch: Launch, run: PlannedRun) -> int:
    record = launch.store.run_path(known_fingerprint(launch.store, run.variant) or "", run.run_id)
    return sum(path.stat().st_size for path in record.parent.glob(f"{run.run_id}.*"))


def _model_bytes(run: PlannedRun) -> int:
    """Before a row has a finished run, its weights are all that is known. A user's method counts as a classifier."""
    config, data, kind = run.candidate.config, run.variant.data, method_named(run.row.method)
    settings = parse(ModelSettings, config["model"], "model")
    shape = (_TYPICAL_FEATURES,) if settings.frozen or gives_features(data) else (3, data["size"], data["size"])
    nets = Networks(settings, shape, 2)
    is_known = is_built_in(kind.name) and not (nets.reads_features and kind.needs_pixels)
    try:
        model = parse(kind, config["method"], "methods").blank(nets) if is_known else nets.classifier()
    except NotApplicable:
        return 0
    except TOO_LARGE as error:
        raise InputError(
            f"the networks of {run.row.name} cannot be built here ({describe_mistake(error).splitlines()[0][:200]}).\n"
            "If they are too large, lower model.head_width, model.channels or vae.latent_dim."
        ) from None
    return sum(tensor.nbytes for tensor in model.state_dict().values())
