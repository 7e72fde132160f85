"""One call to sbatch, through submitit, and the copy of the package that the job runs."""

import hashlib
import io
import os
import shutil
from collections.abc import Callable, Sequence
from contextlib import redirect_stderr
from pathlib import Path
from typing import Any

import submitit
from submitit.core.utils import FailedJobError, FailedSubmissionError

from shortcut_bench.core.console import warn
from shortcut_bench.core.errors import InputError
from shortcut_bench.core.files import write_atomically
from shortcut_bench.core.hashing import digest
from shortcut_bench.core.package import PACKAGES, folder_of
from shortcut_bench.launch.slurm import script
from shortcut_bench.launch.slurm.queue import PROGRAMS
from shortcut_bench.runs import environment

_ENDINGS = {".py", ".toml", ".html", ".css", ".js", ".bib"}
_START = b'''"""Stands in for `python -u -m MODULE ...`, and so puts this folder first on the path."""

import runpy
import sys

del sys.argv[: sys.argv.index("-m") + 1]
runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
'''


class CodeCopy:
    """Editing or upgrading the package then cannot change a job that waits."""

    def __init__(self, cache: Path) -> None:
        self._files = {"start.py": _START}
        for package, root in zip(PACKAGES, map(folder_of, PACKAGES), strict=True):
            for path in root.rglob("[!.]*"):
                if path.suffix in _ENDINGS and path.is_file():
                    self._files[str(Path(*package.split("."), path.relative_to(root)))] = path.read_bytes()
        # The copy is in no checkout, so it is told the commit that it was taken from.
        stamp = f"\n\ndef git_commit() -> str:\n    return {environment.git_commit()!r}\n"
        self._files[f"{environment.__name__.replace('.', '/')}.py"] += stamp.encode()
        name = digest({name: hashlib.sha256(content).hexdigest() for name, content in self._files.items()})
        self.folder, self.start = cache / "code" / name, cache / "code" / name / "start.py"

    def write(self) -> None:
        """Only what is missing or differs: scratch file systems purge old files one by one."""
        for name, content in self._files.items():
            if not (path := self.folder / name).is_file() or path.read_bytes() != content:
                write_atomically(path, content)


class Refused(InputError):
    """sbatch did not take a job."""


class _Executor(submitit.SlurmExecutor):
    @classmethod
    def affinity(cls) -> int:
        """submitit would insist on srun, which a login node may lack."""
        return 2


def check_slurm(log_folder: Path) -> None:
    script.check_log_folder(log_folder)
    if missing := [name for name in PROGRAMS if not shutil.which(name)]:
        raise InputError(f"SLURM's {missing[0]} is not on the PATH.\nUse a login node, or --launcher local.")
    if clusters := os.environ.get("SLURM_CLUSTERS"):
        warn(f"SLURM_CLUSTERS={clusters} is ignored: the jobs go to this login node's own cluster.")


def sbatch(
    function: Callable[..., None],
    calls: Sequence[tuple[Any, ...]],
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
        # Hide an enclosing allocation's variables and SBATCH_*, which override the script, but keep the way to SLURM.
        kept = {name: os.environ[name] for name in os.environ.keys() & {"SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_JWT"}}
        with submitit.helpers.clean_env(), redirect_stderr(io.StringIO()):
            os.environ.update(kept)
            tasks = executor.map_array(function, *zip(*calls, strict=True))
    except (FailedJobError, FailedSubmissionError) as error:
        shutil.rmtree(folder)
        raise Refused(
            f"sbatch refused the {kind} job:\n{str(error).strip()}\n"
            "Change the slurm.* settings, or wait if this is a limit on queued jobs. "
            "Then run the same command again."
        ) from error
    return tasks[0].job_id.split("_")[0]
