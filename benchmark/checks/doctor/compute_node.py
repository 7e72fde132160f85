"""The same checks from a compute node, in one short job with the user's settings."""

import os
import shlex
import shutil
import socket
import sys
import time
import uuid
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import msgspec

from shortcut_bench.checks.doctor.check import Check
from shortcut_bench.checks.doctor.examination import Examination
from shortcut_bench.core.console import say
from shortcut_bench.core.errors import InputError
from shortcut_bench.core.files import write_atomically
from shortcut_bench.core.machine import OFFLINE
from shortcut_bench.launch.launching import launch_at
from shortcut_bench.launch.settings import minutes
from shortcut_bench.launch.slurm import script
from shortcut_bench.launch.slurm.code_copy import CodeCopy
from shortcut_bench.launch.slurm.commands import cancel_jobs, read_queue
from shortcut_bench.launch.slurm.sbatch import check_slurm, sbatch
from shortcut_bench.store.cache.locks import is_held, locked
from shortcut_bench.store.cache.users import using_cache

_JOB_MINUTES = 15
_SECONDS_BETWEEN_LOOKS = 2.0
_UNSEEN = "shortcut-bench-cannot-see"
_CURES = {
    "environment": "Install it on a file system that all nodes share, or load it with slurm.setup.",
    "cache": "Give --cache a folder on a file system that all nodes share.",
    "results": "Give --results a folder on a file system that all nodes share.",
}


def examine_a_node(examination: Examination, minutes_in_queue: float) -> Iterator[Check]:
    folders, token = examination.site.folders, uuid.uuid4().hex[:10]
    folder, lock = folders.results / ".doctor" / token, folders.cache / f"doctor-{token}.lock"
    code = CodeCopy(folders.cache)
    places = {"environment": Path(sys.executable), "cache": code.start, "results": folder}
    try:
        check_slurm(folder)
        with using_cache(folders.cache, "doctor"), locked(lock):
            code.write()
            name, job_id = _submit(examination, token, code, places, lock)
            _wait(name, job_id, minutes_in_queue)
    except InputError as error:
        yield Check("slurm", False, str(error))
        return
    except OSError as error:
        yield Check("slurm", False, f"cannot write {error.filename}: {error.strerror}.\nMend `disk` first.")
        return
    yield Check("slurm", True, f"sbatch took job {job_id} with your settings.")
    checks = list(_findings(folder, job_id, places))
    if all(check.ok for check in checks):
        shutil.rmtree(folder)
    yield from (msgspec.structs.replace(check, check=f"node: {check.check}") for check in checks)


def on_the_node(examination: Examination, folder: Path, lock: Path) -> None:
    os.environ[OFFLINE] = "1"  # As in a sweep's jobs.
    if is_held(lock):
        checks = [Check("shared locks", True, f"{socket.gethostname()} sees a lock that the login node holds.")]
    else:
        cause = f"{socket.gethostname()} does not see a lock that the login node holds in the cache."
        checks = [Check("shared locks", False, f"{cause}\n{_CURES['cache']}")]
    write_atomically(folder / "checks.json", msgspec.json.encode([*checks, *examination.of_everything()]))


def _submit(
    examination: Examination, token: str, code: CodeCopy, places: dict[str, Path], lock: Path
) -> tuple[str, str]:
    site, folder, memory = examination.site, places["results"], ""
    with suppress(InputError):  # An earlier check has said why the suite cannot be planned.
        memory = script.usual_memory(launch_at(site, examination.request))
    limit = min(_JOB_MINUTES, minutes(site.slurm.time, "slurm.time"))
    name = script.job_name(site.slurm, "shortcut_bench", "doctor", token)
    settings = replace(site.slurm, time=limit)
    parameters = script.parameters(settings, site.device, trains=True, name=name, dependency="", memory=memory)
    # In the shell, since Python cannot start on a node that lacks one of these.
    looks = [f"test -e {shlex.quote(str(path))} || echo {_UNSEEN} {what}" for what, path in places.items()]
    parameters["setup"] = [*parameters["setup"], *looks]
    calls = [(examination, folder, lock)]
    return name, sbatch(on_the_node, calls, kind="doctor's", folder=folder, code=code, parameters=parameters)


def _wait(name: str, job_id: str, minutes_in_queue: float) -> None:
    say(f"Waiting for job {job_id}, which checks a compute node.")
    deadline = time.monotonic() + 60 * minutes_in_queue
    try:
        while tasks := read_queue().get(name):
            if tasks[0].state == "PENDING" and time.monotonic() > deadline:
                raise InputError(
                    f"job {job_id} is cancelled after {minutes_in_queue:g} minutes in the queue ({tasks[0].reason}).\n"
                    "Wait longer with --minutes, or choose a less busy slurm.partition."
                )
            time.sleep(_SECONDS_BETWEEN_LOOKS)
    except BaseException:
        with suppress(InputError):
            cancel_jobs([job_id])
        raise


def _findings(folder: Path, job_id: str, places: dict[str, Path]) -> Iterator[Check]:
    log = folder / f"{job_id}_0_log.out"
    if not log.exists():
        cause = f"job {job_id} left no log in {folder}. Unless it was cancelled, the node cannot write there."
        yield Check("results", False, f"{cause}\n{_CURES['results']}")
        return
    text = log.read_text(errors="replace")
    unseen = [what for what in places if f"{_UNSEEN} {what}" in text]
    for what, path in places.items():
        found = f"The node cannot see {path}.\n{_CURES[what]}" if what in unseen else f"The node sees the {what}."
        yield Check(what, what not in unseen, found)
    if (folder / "checks.json").exists():
        yield from msgspec.json.decode((folder / "checks.json").read_bytes(), type=list[Check])
    elif not unseen:
        ending = "\n".join(text.strip().splitlines()[-4:])
        cure = f"Check slurm.setup, slurm.memory and that this environment works on the nodes. The whole log is {log}."
        yield Check("job", False, f"job {job_id} ended before its checks did:\n{ending}\n{cure}")
