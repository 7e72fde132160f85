"""Freeing a cache. Only names that we give are deleted, so a --cache that holds other things loses none of them."""

import re
import shutil
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path

from shortcut_bench.core.errors import InputError
from shortcut_bench.core.phrases import counted
from shortcut_bench.store.cache.locks import locked
from shortcut_bench.store.cache.users import CLEANING_LOCK, USERS, processes_in

_DIGEST = "[0-9a-f]{16}"
_OURS = {
    "data": rf"(decoded|prepared|encoded|given|cut)-{_DIGEST}(\.lock|\.partial)?"
    r"|given-\w{8}\.partial|unreadable-images\.txt",
    "stages/locks": rf"{_DIGEST}-{_DIGEST}",
    "stages": rf"\w+-{_DIGEST}",
    "features": _DIGEST,
    "models": rf"({_DIGEST})+\.json",
    "code": _DIGEST,
    "gpus": rf"{_DIGEST}\.(json|lock)",
    USERS: r"process-[0-9a-f]{12}\.(json|lock)|.+-[0-9a-f]{10}\.job",
}


def cached_entries(cache: Path) -> list[Path]:
    return [
        path
        for folder, pattern in _OURS.items()
        for path in sorted((cache / folder).glob("*"))
        if re.fullmatch(pattern, path.name.removesuffix(".lease")) and not path.is_symlink()
    ]


def size_of(entries: list[Path]) -> int:
    return sum(path.lstat().st_size for entry in entries for path in (entry, *entry.rglob("*")) if not path.is_dir())


def clean(cache: Path, queued_jobs: Callable[[], Collection[str]]) -> int:
    """Returns the bytes freed. `queued_jobs` names the SLURM jobs in the queue, or raises InputError."""
    with locked(cache / CLEANING_LOCK, "another `clean` to finish"):
        _check_unused(cache, queued_jobs)
        entries = cached_entries(cache)
        freed = size_of(entries)
        for entry in entries:
            if entry.is_dir():
                shutil.rmtree(entry)
            else:
                entry.unlink()
        for folder in _OURS:
            with suppress(OSError):  # It is absent, or holds something else.
                (cache / folder).rmdir()
    return freed


def _check_unused(cache: Path, queued_jobs: Callable[[], Collection[str]]) -> None:
    if processes := processes_in(cache / USERS):
        raise InputError(
            f"{cache} is in use: process {processes[0].pid} is working on {processes[0].suite}.\n"
            "Wait for it or stop it, then clean again."
        )
    if not (noted := {path.stem for path in (cache / USERS).glob("*.job")}):
        return
    try:
        queued = sorted(noted.intersection(queued_jobs()))
    except InputError as error:
        raise InputError(
            f"SLURM jobs were given {cache}, and whether they are over is unknown: {str(error).splitlines()[0]}\n"
            f"Clean it from a login node. If you know that they are over, delete {cache / USERS} and clean again."
        ) from None
    if queued:
        raise InputError(
            f"{cache} is in use by {counted(len(queued), 'SLURM job')}, such as {queued[0]}.\n"
            "Wait for them or stop them with `cancel`, then clean again."
        )
