"""One call to sbatch, through submitit."""

import io
import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stderr
from pathlib import Path
from typing import Any

import submitit
from submitit.core.utils import FailedJobError, FailedSubmissionError

from shortcut_bench.core.console import warn
from shortcut_bench.core.errors import InputError
from shortcut_bench.launch.slurm import script
from shortcut_bench.launch.slurm.code_copy import CodeCopy


class Refused(InputError):
    """sbatch did not take a job."""


class _Executor(submitit.SlurmExecutor):
    @classmethod
    def affinity(cls) -> int:
        """submitit would insist on srun, which a login node may lack."""
        return 2


def check_slurm(log_folder: Path) -> None:
    script.check_log_folder(log_folder)
    if missing := [name for name in ("sbatch", "squeue", "scontrol") if not shutil.which(name)]:
        raise InputError(f"SLURM's {missing[0]} is not on the PATH.\nUse a login node, or --launcher local.")
    if clusters := os.environ.get("SLURM_CLUSTERS"):
        warn(f"SLURM_CLUSTERS={clusters} is ignored: the jobs go to this login node's own cluster.")


def sbatch(
    function: Callable[..., None],
    calls: Sequence[tuple[Any, ...]],
    *,
    kind: str,
    folder: Path,
    code: CodeCopy,
    parameters: dict[str, Any],
    max_requeues: int = 0,
) -> str:
    """Submit a task for each call's arguments, and return the job's id. A refused job leaves no folder."""
    # AutoExecutor would fall back to this machine, and cannot drop the wckey.
    python = script.python_command(code.start, parameters)
    executor = _Executor(folder, max_num_timeout=max_requeues, python=python)
    executor.update_parameters(**parameters)
    try:
        with _submitting_environment(), redirect_stderr(io.StringIO()):
            tasks = executor.map_array(function, *zip(*calls, strict=True))
    except (FailedJobError, FailedSubmissionError) as error:
        shutil.rmtree(folder)
        raise Refused(
            f"sbatch refused the {kind} job:\n{str(error).strip()}\n"
            "Change the slurm.* settings, or wait if this is a limit on queued jobs. "
            "Then run the same command again."
        ) from error
    return tasks[0].job_id.split("_")[0]


@contextmanager
def _submitting_environment() -> Iterator[None]:
    """Hide an enclosing allocation's variables and SBATCH_*, which override the script, but keep the way to SLURM."""
    kept = {
        name: value for name, value in os.environ.items() if name in ("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_JWT")
    }
    with submitit.helpers.clean_env():
        os.environ.update(kept)
        yield
