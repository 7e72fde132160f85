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
from typing import Any

import msgspec

from shortcut_bench.checks.doctor.examination import Check, all_checks
from shortcut_bench.core.console import say
from shortcut_bench.core.errors import InputError
from shortcut_bench.core.files import write_atomically
from shortcut_bench.core.machine import OFFLINE
from shortcut_bench.launch.planning import launch_at
from shortcut_bench.launch.settings import minutes
from shortcut_bench.launch.setups import Site
from shortcut_bench.launch.slurm import script
from shortcut_bench.launch.slurm.queue import cancel_jobs, read_queue
from shortcut_bench.launch.slurm.sbatch import CodeCopy, check_slurm, sbatch
from shortcut_bench.store.cache.locks import is_held, locked
from shortcut_bench.store.cache.users import using_cache
from shortcut_bench.suites.planning import Request

_JOB_MINUTES, _SECONDS_BETWEEN_LOOKS = 15, 2.0
_UNSEEN = "shortcut-bench-cannot-see"
_CURES = {
    "environment": "Install it on a file system that all nodes share, or load it with slurm.setup.",
    "cache": "Give --cache a folder on a file system that all nodes share.",
    "results": "Give --results a folder on a file system that all nodes share.",
}


def node_checks(site: Site, request: Request, minutes_in_queue: float) -> Iterator[Check]:
    folders, token = site.folders, uuid.uuid4().hex[:10]
    folder, lock = folders.results / ".doctor" / token, folders.cache / f"doctor-{token}.lock"
    code, name = CodeCopy(folders.cache), script.job_name(site.slurm, "shortcut_bench", "doctor", token)
    places = {"environment": Path(sys.executable), "cache": code.start, "results": folder}
    try:
        check_slurm(folder)
        with using_cache(folders.cache, "doctor"), locked(lock):
            code.write()
            parameters = _parameters(site, request, name, places)
            job_id = sbatch(on_the_node, [(site, request, folder, lock)], "doctor's", folder, code, parameters)
            _wait(name, job_id, minutes_in_queue)
    except InputError as error:
        yield Check("slurm", False, str(error))
    except OSError as error:
        yield Check("slurm", False, f"cannot write {error.filename}: {error.strerror}.\nFix `disk` first.")
    else:
        yield Check("slurm", True, f"sbatch took job {job_id} with your settings.")
        checks = [Check(f"node: {each.check}", each.ok, each.detail) for each in _findings(folder, job_id, places)]
        if all(check.ok for check in checks):
            shutil.rmtree(folder)
        yield from checks


def on_the_node(site: Site, request: Request, folder: Path, lock: Path) -> None:
    os.environ[OFFLINE] = "1"  # As in a sweep's jobs.
    is_seen = is_held(lock)
    found = f"{socket.gethostname()} {'sees' if is_seen else 'does not see'} a lock that the login node holds."
    checks = [Check("shared locks", is_seen, found if is_seen else f"{found}\n{_CURES['cache']}")]
    write_atomically(folder / "checks.json", msgspec.json.encode([*checks, *all_checks(site, request)]))


def _parameters(site: Site, request: Request, name: str, places: dict[str, Path]) -> dict[str, Any]:
    site = replace(site, slurm=replace(site.slurm, time=min(_JOB_MINUTES, minutes(site.slurm.time, "slurm.time"))))
    parameters = script.parameters(site.slurm, site.device, name)
    with suppress(InputError):  # An earlier check has said why the suite cannot be planned.
        parameters = script.parameters_of(launch_at(site, request), "encode", name, "")  # The sweep's largest request.
    # In the shell, since Python cannot start on a node that lacks one of these.
    looks = [f"test -e {shlex.quote(str(path))} || echo {_UNSEEN} {what}" for what, path in places.items()]
    return parameters | {"setup": [*parameters["setup"], *looks]}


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
