"""From the `[slurm]` table to submitit's parameters, and so to an sbatch script."""

import math
import re
import shlex
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

from submitit.slurm.slurm import SlurmJobEnvironment, _make_sbatch_string

from shortcut_bench.core.errors import InputError
from shortcut_bench.launch.settings import Options, SlurmSettings, count_gpus, long_name, minutes
from shortcut_bench.launch.setups import Launch, is_light
from shortcut_bench.launch.slurm.submissions import Kind

_LEAST_MEMORY = "8G"
_GIGABYTES_A_WORKER = {"cuda": 12.0, "cpu": 4.0}
"""Under the `paper` presets. docs/cluster.md has the measurements that these leave room above."""
_GIGABYTES_A_MEGAPIXEL = {"densenet121": 5, "resnet18": 4, "resnet50": 4}
"""On a CPU, for the activations of a batch in a method that trains two networks."""
_REQUEUES = 10
"""Few, so that a job that hangs does not hold a GPU for weeks."""
_REQUEUES_FOR_A_LARGE_ENCODER_ON_A_CPU = 100
_CPUS, _CPUS_A_GPU = 2, 4
"""One core feeds a GPU. The others fit regressions and clusters for the runs that share it."""
_AS_IN_SBATCH = ("partition", "account", "qos", "constraint", "gres", "comment", "wckey")
_GPU_COUNTS = ("gpus", "gpus-per-node", "gpus-per-task", "gpus-per-socket")

_SIZES = ("time", "mem", "cpus-per-task")


def check_log_folder(folder: Path) -> None:
    """SLURM accepts a job whose log is in such a folder, and then fails to start it."""
    for mark in str(folder):
        if mark in "%\\" or not mark.isprintable():
            raise InputError(
                f"SLURM cannot write logs under {str(folder)!r}, since the path holds {mark!r}.\n"
                "Choose a --results folder and a suite name without it."
            )


def job_name(settings: SlurmSettings, suite: str, kind: str, token: str) -> str:
    return f"{re.sub(r'[^A-Za-z0-9_.]+', '_', settings.job_name or suite)[:60]}-{kind}-{token}"


def python_command(start: Path, job_parameters: dict[str, Any]) -> str:
    """Without srun it takes the batch shell's place, and so gets the signal that comes before the time limit."""
    command = shlex.join([sys.executable, "-u", str(start)])
    return command if job_parameters["use_srun"] else f"exec {command}"


def gpus_asked(options: Options) -> int:
    counts = [re.sub(r"^|(?<=,)", "gpu:", str(options[name])) for name in _GPU_COUNTS if options.get(name)]
    return max(map(count_gpus, [str(options.get("gres", "")), *counts]))


def worker_devices(launch: Launch, kind: Kind) -> list[str]:
    if (launch.training_device if kind == "train" else launch.device) == "cuda":
        return [f"cuda:{index}" for index in range(max(1, gpus_asked(sbatch_options(launch.slurm, "cuda"))))]
    return ["cpu"] * max(1, (launch.slurm.cpus or _CPUS) // launch.local.threads)


def usual_memory(launch: Launch, kind: Kind) -> str:
    """For a job whose user has not said."""
    if launch.plan.preset == "quick" or kind in ("prepare", "report"):
        return _LEAST_MEMORY
    devices, each = worker_devices(launch, kind), _GIGABYTES_A_WORKER["cuda"]
    if devices[0] == "cpu":
        size = launch.plan.variants[0].data.get("size", 0)
        each = max(_gigabytes_on_a_cpu(one.config, size) for row in launch.plan.rows for one in row.candidates)
    return f"{max(8, math.ceil(each * len(devices)))}G"


def _gigabytes_on_a_cpu(config: dict[str, Any], size: int) -> float:
    batch, encoder = config["training"]["batch_size"], config["model"]["encoder"]
    if is_light(config["model"]):
        return _GIGABYTES_A_WORKER["cpu"]
    if encoder in _GIGABYTES_A_MEGAPIXEL:
        return float(_GIGABYTES_A_WORKER["cpu"] + _GIGABYTES_A_MEGAPIXEL[encoder] * batch * size**2 / 1e6)
    return float(max(16, batch / 4))  # A guess: we have not measured it, and it may enlarge its images.


def requeues(launch: Launch) -> int:
    if launch.slurm.max_requeues is not None:
        return launch.slurm.max_requeues
    is_slow = launch.device == "cpu" and not all(map(is_light, launch.models))
    return _REQUEUES_FOR_A_LARGE_ENCODER_ON_A_CPU if is_slow else _REQUEUES


def parameters_of(launch: Launch, kind: Kind, name: str, dependency: str) -> dict[str, Any]:
    uses_the_device = kind == "encode" or (kind == "train" and launch.training_device == launch.device)
    device = launch.device if uses_the_device else None
    settings = launch.slurm
    if kind == "train":  # The size of a prepare or report job says nothing of training's.
        own = {name: value for name, value in settings.cpu_jobs.items() if not long_name(name).startswith(_SIZES)}
        settings = replace(settings, cpu_jobs=own)
    return parameters(settings, device, name, dependency, usual_memory(launch, kind))


def parameters(
    settings: SlurmSettings, device: str | None, name: str, dependency: str = "", memory: str = _LEAST_MEMORY
) -> dict[str, Any]:
    """With no device, it is one of the `cpu_jobs`. `memory` is for settings that ask for none."""
    options = sbatch_options(settings, device)
    if not options.keys() & {"mem", "mem-per-cpu", "mem-per-gpu"}:
        options["mem"] = memory
    options = {name: value for name, value in options.items() if value is not False and value != ""}
    limit = options.pop("time", None)
    time = minutes(settings.time, "slurm.time") if limit is None else minutes(limit, "slurm.cpu_jobs.time")
    if dependency:
        options |= {"dependency": dependency, "kill-on-invalid-dep": "yes"}
    warning = min(60, 10 * time)
    if not settings.use_srun:
        options["signal"] = f"B:{SlurmJobEnvironment.USR_SIG}@{warning}"
    repeated = [
        f"--{name}={options[name]}" for name in ("ntasks", "ntasks-per-node", "cpus-per-task") if name in options
    ]
    own = [argument for argument in settings.srun_args if device or not _is_about_gpus(argument.partition("=")[0])]
    return {
        "job_name": name,
        "time": time,
        "signal_delay_s": warning,
        "array_parallelism": settings.array_parallelism or sys.maxsize,
        "setup": [settings.setup] if isinstance(settings.setup, str) else settings.setup,
        "stderr_to_stdout": True,
        "wckey": None,  # submitit's default is one that some clusters refuse.
        # Some releases of srun do not inherit the CPUs, and after --export=NONE it would drop what `setup` exports.
        "srun_args": ["--export=ALL", *repeated, *own],
        "use_srun": settings.use_srun,
        "additional_parameters": options,
    }


def script(folder: Path, start: Path, job_parameters: dict[str, Any], tasks: int) -> str:
    """What submitit will write. It has no public way to show a script without submitting it."""
    command = f"{python_command(start, job_parameters)} -u -m submitit.core._submit {shlex.quote(str(folder))}"
    return _make_sbatch_string(command, folder, map_count=tasks if tasks > 1 else None, **job_parameters)


def _is_about_gpus(option: str) -> bool:
    return "gpu" in option or "gres" in option


def sbatch_options(settings: SlurmSettings, device: str | None) -> Options:
    memory = settings.memory
    named = {name: getattr(settings, name) for name in _AS_IN_SBATCH} | {
        # Left unsaid, SLURM starts a copy of the job for every few CPUs that it ends up with, as on a whole node.
        "ntasks": 1,
        "cpus-per-task": settings.cpus,
        "mem": f"{math.ceil(memory * 1024)}M" if isinstance(memory, int | float) else memory,
        "requeue": True,
    }
    options: Options = {name: value for name, value in named.items() if value is not None}
    options |= {long_name(name): value for name, value in settings.options.items()}
    resources = [entry for each in (settings.gres, options.pop("gres", "")) if each for entry in str(each).split(",")]
    if not device:
        options = {name: value for name, value in options.items() if not _is_about_gpus(name)}
        resources = [entry for entry in resources if not (count_gpus(entry) or "gpu" in entry)]
    options |= {"gres": ",".join(dict.fromkeys(resources))} if resources else {}
    if not device:
        options |= {long_name(name): value for name, value in settings.cpu_jobs.items()}
    elif not (gpus_asked(options) or options.keys() & set(_GPU_COUNTS)):
        gpus = int(device == "cuda") if settings.gpus is None else settings.gpus
        if gpus:
            options["gpus-per-node"] = f"{settings.gpu_type}:{gpus}" if settings.gpu_type else gpus
    options.setdefault("cpus-per-task", _CPUS_A_GPU * gpus_asked(options) or _CPUS)
    for ours, rival in (("cpus-per-task", "cpus-per-gpu"), ("requeue", "no-requeue")):
        if options.get(rival):
            options.pop(ours, None)
    return options
