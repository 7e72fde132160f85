"""From the `[slurm]` table to submitit's parameters, and so to an sbatch script."""

import math
import re
import shlex
import sys
from pathlib import Path
from typing import Any

from submitit.slurm.slurm import SlurmJobEnvironment, _make_sbatch_string

from shortcut_bench.core.errors import InputError
from shortcut_bench.launch.launch import Launch, is_light
from shortcut_bench.launch.settings import Options, SlurmSettings, long_name, minutes

_LEAST_MEMORY = "8G"
_GIGABYTES_A_WORKER = {"cuda": 12, "cpu": 4}
"""Under the `paper` presets. docs/speed.md has the measurements that these leave room above."""
_GIGABYTES_A_MEGAPIXEL = {"densenet121": 5, "resnet18": 4, "resnet50": 4}
"""On a CPU, for the activations of a batch in a method that trains two networks."""
_REQUEUES = 10
"""Few, so that a job that hangs does not hold a GPU for weeks."""
_REQUEUES_FOR_A_LARGE_ENCODER_ON_A_CPU = 100
_GPU_REQUESTS = ("gres", "gpus", "gpus-per-node", "gpus-per-task", "gpus-per-socket")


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
    return "exec " * (not job_parameters["use_srun"]) + shlex.join([sys.executable, "-u", str(start)])


def gpus_per_job(settings: SlurmSettings, device: str) -> int:
    options = _sbatch_options(settings, device, trains=True)
    requests = [str(options.get(name) or "") for name in _GPU_REQUESTS[1:]]
    requests += [item for item in str(options.get("gres", "")).split(",") if item.startswith("gpu")]
    return max(int(count) if (count := text.rpartition(":")[2]).isdigit() else int(bool(text)) for text in requests)


def worker_devices(launch: Launch) -> list[str]:
    """Of one training job."""
    if launch.device == "cuda":
        return [f"cuda:{index}" for index in range(max(1, gpus_per_job(launch.slurm, "cuda")))]
    return ["cpu"] * max(1, launch.slurm.cpus // launch.local.threads)


def usual_memory(launch: Launch) -> str:
    """For a training job whose user has not said."""
    if launch.plan.preset == "quick":
        return _LEAST_MEMORY
    if _trains_a_large_encoder_on_a_cpu(launch):
        size = launch.plan.variants[0].data["size"]
        each = max(_gigabytes_on_a_cpu(one.config, size) for row in launch.plan.rows for one in row.candidates)
    else:
        each = _GIGABYTES_A_WORKER[launch.device]
    return f"{max(8, math.ceil(each * len(worker_devices(launch))))}G"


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
    return _REQUEUES_FOR_A_LARGE_ENCODER_ON_A_CPU if _trains_a_large_encoder_on_a_cpu(launch) else _REQUEUES


def _trains_a_large_encoder_on_a_cpu(launch: Launch) -> bool:
    return launch.device == "cpu" and not launch.has_small_encoders


def parameters(
    settings: SlurmSettings, device: str, *, trains: bool, name: str, dependency: str, memory: str = ""
) -> dict[str, Any]:
    """`memory` is for a training job whose settings ask for none."""
    options = _sbatch_options(settings, device, trains)
    if not options.keys() & {"mem", "mem-per-cpu", "mem-per-gpu"}:
        options["mem"] = memory if trains and memory else _LEAST_MEMORY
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
    own = [argument for argument in settings.srun_args if trains or not _is_about_gpus(argument.partition("=")[0])]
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


def _sbatch_options(settings: SlurmSettings, device: str, trains: bool) -> Options:
    memory = settings.memory
    named = {
        "partition": settings.partition,
        "account": settings.account,
        "qos": settings.qos,
        "constraint": settings.constraint,
        "gres": settings.gres,
        "comment": settings.comment,
        "wckey": settings.wckey,
        # Left unsaid, SLURM starts a copy of the job for every few CPUs that it ends up with, as on a whole node.
        "ntasks": 1,
        "cpus-per-task": settings.cpus,
        "mem": f"{math.ceil(memory * 1024)}M" if isinstance(memory, int | float) else memory,
        "requeue": True,
    }
    options: Options = {name: value for name, value in named.items() if value is not None}
    options |= {long_name(name): value for name, value in settings.options.items()}
    if not trains:
        options = {name: value for name, value in options.items() if not _is_about_gpus(name)}
        options |= {long_name(name): value for name, value in settings.cpu_jobs.items()}
    elif not any(name in options and (name != "gres" or "gpu" in str(options[name])) for name in _GPU_REQUESTS):
        gpus = int(device == "cuda") if settings.gpus is None else settings.gpus
        if gpus:
            options["gpus-per-node"] = f"{settings.gpu_type}:{gpus}" if settings.gpu_type else gpus
    for ours, rival in (("cpus-per-task", "cpus-per-gpu"), ("requeue", "no-requeue")):
        if options.get(rival):
            options.pop(ours, None)
    return options
