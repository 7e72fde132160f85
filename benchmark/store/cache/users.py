"""Who is using a cache, so that `clean` never pulls it from under a sweep."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path

from shortcut_bench.store.cache.live_processes import announced
from shortcut_bench.store.cache.locks import locked

USERS = "in-use"
"""The cache's folder for the notes of live processes, and for a file named after each SLURM job."""


def closed_to_newcomers(cache: Path) -> AbstractContextManager[None]:
    return locked(cache / USERS / "door.lock", "`clean` to finish")


@contextmanager
def using_cache(cache: Path, suite: str) -> Iterator[None]:
    with ExitStack() as stack:
        with closed_to_newcomers(cache):
            stack.enter_context(announced(cache / USERS, suite))
        yield


def note_job(cache: Path, job_name: str) -> None:
    (cache / USERS / f"{job_name}.job").touch()


def noted_jobs(cache: Path) -> dict[str, Path]:
    return {path.stem: path for path in (cache / USERS).glob("*.job")}
