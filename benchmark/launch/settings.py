"""The `[local]` and `[slurm]` tables: the user's own file, under the suite's, under --set. None enters a run's id."""

import math
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from msgspec import Meta

from shortcut_bench.core.errors import InputError, unknown_name
from shortcut_bench.core.folders import absolute
from shortcut_bench.core.settings import Count, Natural, NonNegative, Positive, parse, parse_field
from shortcut_bench.suites.loading import launch_tables, merge
from shortcut_bench.suites.names import read_toml

Options = dict[str, str | int | float | bool]
Parallel = Annotated[int, Meta(ge=1, le=1024)]

# These are written into the script's header, where a newline, a quote or a backslash would break out of the line.
_HEADER_VALUE = re.compile(r"[A-Za-z0-9 _.,:;=@/+*&|()\[\]%~!?<>^-]*")
_OPTION_NAME = re.compile(r"[a-z][a-z0-9]+(-[a-z0-9]+)*")
_OUR_OPTIONS = {
    "job-name": "Set slurm.job_name.",
    "time": "Set slurm.time.",
    "array": "Set slurm.array_parallelism to limit how many jobs run at once.",
    **dict.fromkeys(("output", "error", "open-mode"), "Logs go to the suite's jobs folder."),
    "nodes": "A job is one task on one node.",
    **dict.fromkeys(("clusters", "cluster"), "Submit from the cluster that runs the jobs."),
    **dict.fromkeys(
        ("dependency", "kill-on-invalid-dep", "signal", "wrap", "wait", "parsable", "quiet", "test-only"),
        "The chain of jobs depends on it.",
    ),
}
_ALWAYS_ONE = ("ntasks", "ntasks-per-node")


@dataclass(frozen=True)
class LocalSettings:
    workers: Parallel | None = None
    """Processes on a CPU (default: the cores divided by `threads`), or the number of GPUs to use (default: all)."""
    threads: Parallel = 1
    """For each run. Numbers on a CPU depend on it, so it is not taken from the machine."""
    runs_per_gpu: Parallel | Literal["auto"] = "auto"
    stall_minutes: NonNegative = 30.0
    """A run that makes no progress for this long is stopped, and recorded as failed. 0 turns that off."""


@dataclass(frozen=True)
class SlurmSettings:
    partition: str | None = None
    account: str | int | None = None
    qos: str | None = None
    constraint: str | None = None
    gpus: Natural | None = None
    """For each training job. The default is one, or none with --device cpu."""
    gpu_type: str | None = None
    gres: str | None = None
    """Such as "gpu:a100:1", for clusters that want --gres in place of --gpus-per-node."""
    cpus: Count | None = None
    """For each job. The default is 4 for each of its GPUs, or 2 if it has none."""
    memory: str | Positive | None = None
    """Such as "16G"; a number is gigabytes. The default suits the preset and the encoder."""
    time: str | Positive = 240
    """Minutes, or any of sbatch's formats, such as "1-12:00:00"."""
    array_parallelism: Count | None = None
    """How many training jobs may run at once."""
    setup: list[str] | str = field(default_factory=list)
    """Shell lines that each job runs first, such as "module load cuda"."""
    options: Options = field(default_factory=dict)
    """Any other sbatch option, by its long name; true is a flag, and false leaves an option out."""
    cpu_jobs: Options = field(default_factory=dict)
    """sbatch options that differ for the jobs with no GPU, prepare and report, such as their partition."""
    use_srun: bool = True
    """False starts each job's program from the batch script itself."""
    srun_args: list[str] = field(default_factory=list)
    """Further arguments for srun, such as "--cpu-bind=none". The jobs with no GPU leave out those about GPUs."""
    job_name: str | None = None
    comment: str | None = None
    wckey: str | None = None
    job_steps: Count = 100_000
    """Runs are packed into jobs of about this many plain classifier steps."""
    runs_per_gpu: Parallel | Literal["auto"] = "auto"
    max_requeues: Natural | None = None
    """How often a job may requeue itself at its time limit. The default suits the device and the encoder."""
    stall_minutes: NonNegative = LocalSettings.stall_minutes

    def __post_init__(self) -> None:
        for name in ("partition", "account", "qos", "constraint", "gpu_type", "gres", "job_name", "comment", "wckey"):
            _check_header_value(f"slurm.{name}", getattr(self, name))
        for table in ("options", "cpu_jobs"):
            for name, value in getattr(self, table).items():
                _check_option(f"slurm.{table}.{name}", long_name(name), value, is_cpu_job=table == "cpu_jobs")
                _check_header_value(f"slurm.{table}.{name}", value)
        if self.srun_args and not self.use_srun:
            raise InputError("slurm.srun_args is set, and slurm.use_srun is false.\nRemove one of them.")
        for argument in self.srun_args:
            if not argument.startswith("-") or not argument.isprintable():
                raise InputError(
                    f'slurm.srun_args cannot hold {argument!r}.\nWrite each as one text, like "--mpi=none".'
                )
        if count_gpus(self.gres or "") and (self.gpus is not None or self.gpu_type):
            raise InputError(
                "slurm.gres and slurm.gpus or slurm.gpu_type both ask for GPUs.\n"
                'Keep one: the type and the number go in slurm.gres as "gpu:a100:1".'
            )
        if isinstance(self.memory, str) and not re.fullmatch(r"\d+([KMGT]B?)?", self.memory, re.IGNORECASE):
            raise InputError(f'slurm.memory cannot be {self.memory!r}.\nSet it to a size such as "16G" or "500M".')
        minutes(self.time, "slurm.time")
        minutes(self.cpu_jobs.get("time", 1), "slurm.cpu_jobs.time")


def long_name(option: str) -> str:
    return option.removeprefix("--").replace("_", "-")


def count_gpus(gres: str) -> int:
    """How many GPUs a list of `name[[:type]:count]` gives a job. MPS and shards are parts of one."""
    total = 0
    for name, *rest in (re.sub(r"^gres[:/]", "", entry.strip()).split(":") for entry in gres.split(",")):
        if name in ("gpu", "mps", "shard"):
            total += int(rest[-1]) if name == "gpu" and rest and rest[-1].isdecimal() else 1
    return total


def minutes(time: str | float, key: str) -> int:
    """A time limit in whole minutes, rounded up, which is all that submitit takes."""
    seconds = 0.0
    if not isinstance(time, str):
        seconds = time * 60
    elif match := re.fullmatch(r"(?:(\d{1,4})-)?(\d{1,7}(?::\d{1,7}){0,2})", time.strip()):
        parts = [int(part) for part in match[2].split(":")]
        units = (3600, 60, 1) if match[1] or len(parts) == 3 else (60, 1)
        seconds = int(match[1] or 0) * 86400 + sum(part * unit for part, unit in zip(parts, units, strict=False))
    if not 0 < seconds <= 365 * 86400:
        raise InputError(
            f'{key} cannot be {time!r}.\nSet it to minutes, "HH:MM:SS" or "DAYS-HH:MM:SS", above 0 and at most a year.'
        )
    return math.ceil(seconds / 60)


def _check_header_value(key: str, value: object) -> None:
    if value is not None and not _HEADER_VALUE.fullmatch(str(value)):
        mark = next(mark for mark in str(value) if not _HEADER_VALUE.fullmatch(mark))
        raise InputError(f"{key} cannot hold {mark!r}, since it goes into the sbatch script's header.\nRemove it.")


def _check_option(key: str, name: str, value: object, is_cpu_job: bool) -> None:
    if not _OPTION_NAME.fullmatch(name):
        raise InputError(f"{key!r} is not the long name of an sbatch option.\nWrite it as in slurm.options.mail-type.")
    if name in _ALWAYS_ONE and value is not False and str(value) != "1":
        raise InputError(f"{key} cannot be {value!r}. A job is one task on one node.\nSet it to 1, or to false.")
    if name in _OUR_OPTIONS and not (is_cpu_job and name == "time"):
        raise InputError(f"{key} cannot be set. {_OUR_OPTIONS[name]}\nRemove it.")


def load_launch_settings(suite: str, preset: str, overrides: Sequence[str]) -> tuple[LocalSettings, SlurmSettings]:
    tables = merge(_user_tables(), launch_tables(suite, preset, list(overrides)))
    local = parse(LocalSettings, tables.get("local", {}), "local")
    return local, parse(SlurmSettings, tables.get("slurm", {}), "slurm")


def _user_tables() -> dict[str, Any]:
    chosen, home = os.environ.get("SHORTCUT_BENCH_CONFIG"), os.environ.get("XDG_CONFIG_HOME") or "~/.config"
    path = absolute(chosen or f"{home}/shortcut-bench/config.toml")
    if not chosen and not os.path.exists(path):  # noqa: PTH110 (never raises)
        return {}
    tables = read_toml(path)
    kinds: dict[str, type] = {"local": LocalSettings, "slurm": SlurmSettings}
    for section, table in tables.items():
        if section not in kinds or not isinstance(table, dict):
            raise InputError(f"{unknown_name('table', section, kinds, str(path))}\nPut keys under [slurm] or [local].")
        for name, value in table.items():
            try:
                parse_field(kinds[section], name, value, section)
            except InputError as error:
                raise InputError(f"in {path}: {error}") from None
    return tables
