"""A worker process: it trains the jobs that its parent sends, and tells it how they go."""

import faulthandler
import gc
import os
import signal
import socket
import sys
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection, Pipe
from typing import Any, NoReturn

from shortcut_bench.core.errors import DeviceLost, InputError, NewerFormat
from shortcut_bench.core.folders import Folders
from shortcut_bench.launchers.packing import Job
from shortcut_bench.records.store import Store

_SECONDS_BETWEEN_EVENTS = 0.2
# With the parent's path, a worker imports the same copy of the package: in a SLURM job, the one submitted.
_START = f"import sys; sys.path[:] = sys.argv[3:]; from {__name__} import main; main()"


@dataclass(frozen=True, kw_only=True)
class Setup:
    """What stays the same for all of a worker's jobs."""

    suite: str
    folders: Folders
    plugins: list[str]
    device: str
    threads: int = 1
    runs_at_once: int = 1
    in_slurm_job: bool = False

    @property
    def store(self) -> Store:
        return Store(self.folders.results / self.suite)


class Worker:
    """The parent's end. Messages are (kind, value): progress, record, idle, device_lost and error."""

    def __init__(self, setup: Setup, fork: bool) -> None:
        self.connection, theirs = Pipe()
        self.exit_status: int | None = None
        parent = os.getpid()
        if fork:
            sys.stdout.flush()
            sys.stderr.flush()
            self.pid = os.fork()
            if self.pid == 0:
                self.connection.close()
                _live(theirs, parent, forked=True)
        else:
            # multiprocessing's own spawn would run the user's script again, and needs it to have a __main__ guard.
            os.set_inheritable(theirs.fileno(), True)
            command = [sys.executable, "-c", _START, str(theirs.fileno()), str(parent), *map(str, sys.path)]
            # SLURM signals every process of a job, and only the main one may requeue it or decide that it is over.
            blocked = [signal.SIGUSR2, signal.SIGTERM] if setup.in_slurm_job else []
            self.pid = os.posix_spawn(sys.executable, command, os.environ, setsigmask=blocked)
        theirs.close()
        self.send(setup)

    def send(self, message: Setup | Job) -> None:
        with suppress(ConnectionError):  # The supervisor notices a death when it reads.
            self.connection.send(message)

    def has_ended(self) -> bool:
        if self.exit_status is None:
            pid, status = os.waitpid(self.pid, os.WNOHANG)
            if pid:
                self.exit_status = os.waitstatus_to_exitcode(status)
        return self.exit_status is not None

    def interrupt(self) -> None:
        if not self.has_ended():
            os.kill(self.pid, signal.SIGINT)

    def close(self, patience: float = 3.0) -> None:
        self.connection.close()
        deadline = time.monotonic() + patience
        while not self.has_ended():
            if time.monotonic() > deadline:
                os.kill(self.pid, signal.SIGKILL)
            time.sleep(0.005)


def train(job: Job, setup: Setup, tell: Callable[[str, Any], None]) -> None:
    from shortcut_bench.datasets.preparation import open_prepared, prepare
    from shortcut_bench.execution.context import Context
    from shortcut_bench.execution.execute import execute_runs

    variant, folders = job.runs[0].variant, setup.folders
    data = open_prepared(folders.cache, variant.data_key) or prepare(
        variant.data, variant.shortcut, folders.data_root, folders.cache, variant.data_key
    )
    if job.rerun_after:
        # Only now, so that a refused or cancelled --rerun loses nothing.
        for run in job.runs:
            path = setup.store.run_path(data.info.fingerprint, run.run_id)
            with suppress(FileNotFoundError):
                if path.stat().st_mtime < job.rerun_after:
                    path.unlink()
    last_told: dict[str, float] = {}

    def progress(event: Any) -> None:
        if time.monotonic() - last_told.get(event.run_id, -1.0) >= _SECONDS_BETWEEN_EVENTS:
            last_told[event.run_id] = time.monotonic()
            tell("progress", (event.run_id, event.stage, event.step, event.steps))

    context = Context(
        store=setup.store,
        cache=setup.folders.cache,
        suite=setup.suite,
        device=setup.device,
        threads=setup.threads,
        runs_at_once=setup.runs_at_once,
        rerun_after=job.rerun_after,
        progress=progress,
        on_record=lambda record: tell("record", record),
    )
    execute_runs(job.runs, data, context)


def _serve(connection: Connection, forked: bool) -> None:
    setup: Setup = connection.recv()
    sending = threading.Lock()

    def tell(kind: str, value: Any) -> None:
        with sending:
            connection.send((kind, value))

    try:
        if not forked:
            from shortcut_bench.plugins.loading import load_plugins

            load_plugins(setup.plugins)
            _check_device(setup)
        while True:
            train(connection.recv(), setup, tell)
            tell("idle", None)
    except DeviceLost as error:
        tell("device_lost", str(error))
    except ConnectionError:
        raise
    except (InputError, NewerFormat, OSError) as error:
        tell("error", error)


def _check_device(setup: Setup) -> None:
    from shortcut_bench.training.devices import choose_device

    try:
        if setup.in_slurm_job:  # Elsewhere the parent has checked.
            choose_device(setup.device.partition(":")[0])
    except InputError as error:
        raise InputError(
            f"this job asked for a GPU, but CUDA does not work on {socket.gethostname()} "
            f"({str(error).splitlines()[0].rstrip('.')}).\n"
            "Check slurm.setup and that PyTorch is a CUDA build, or train on CPUs with --device cpu."
        ) from None


def _live(connection: Connection, parent: int, forked: bool) -> NoReturn:
    """A forked child must never return into its parent's code, nor run its exit handlers."""
    status = 1
    try:
        gc.freeze()  # A collection would copy every page that a forked child shares with its parent.
        faulthandler.enable(2)  # A crash in native code then shows the line of Python that led to it.
        signal.signal(signal.SIGINT, _interrupt_once)
        threading.Thread(target=_die_with, args=(parent,), daemon=True).start()
        _serve(connection, forked)
        status = 0
    except (EOFError, ConnectionError, KeyboardInterrupt):
        status = 0
    except BaseException:
        traceback.print_exc()
    finally:
        with suppress(BaseException):
            sys.stdout.flush()
            sys.stderr.flush()
        os._exit(status)


def _interrupt_once(*_: object) -> None:
    """Ctrl-C arrives twice, from the terminal and from the parent. The second must not cut the tidying short."""
    signal.signal(signal.SIGINT, lambda *_: None)
    raise KeyboardInterrupt


def _die_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.25)
    os._exit(1)


def main() -> NoReturn:
    _live(Connection(int(sys.argv[1])), int(sys.argv[2]), forked=False)
