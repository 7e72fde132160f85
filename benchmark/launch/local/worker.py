"""A worker process: it trains the jobs that its parent sends, and tells it how they go."""

import faulthandler
import gc
import os
import signal
import socket
import sys
import tempfile
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from typing import Any, NoReturn

import psutil

from shortcut_bench.core.console import warn
from shortcut_bench.core.errors import DeviceLost, InputError, NewerFormat
from shortcut_bench.core.package import python_calling
from shortcut_bench.launch.launch import Setup
from shortcut_bench.launch.local.vitals import Vitals, process_tree
from shortcut_bench.launch.packing import Job
from shortcut_bench.store.cache import locks

_SECONDS_BETWEEN_EVENTS = 0.2
_SECONDS_TO_PRINT_STACKS = 1.0
_SECONDS_TO_DIE = 10.0
"""A process that hangs in a driver or on a network disk can outlive SIGKILL."""


class Worker:
    """The parent's end. Messages are (kind, value).

    The kinds are gpu, begun, progress, waiting, record, idle, device_lost, error and exception.
    """

    def __init__(self, setup: Setup, fork: bool) -> None:
        self.connection, theirs = Pipe()
        self.exit_status: int | None = None
        self._stacks = tempfile.TemporaryFile()  # noqa: SIM115 (`close` closes it)
        parent, stacks = os.getpid(), self._stacks.fileno()
        if fork:
            sys.stdout.flush()
            sys.stderr.flush()
            self.pid = os.fork()
            if self.pid == 0:
                self.connection.close()
                _live(theirs, parent, stacks, forked=True)
        else:
            # multiprocessing's own spawn would run the user's script again, and needs it to have a __main__ guard.
            os.set_inheritable(theirs.fileno(), True)
            os.set_inheritable(stacks, True)
            command = python_calling(__name__, str(theirs.fileno()), str(parent), str(stacks))
            # SLURM signals every process of a job, and only the main one may requeue it or decide that it is over.
            blocked = [signal.SIGUSR2, signal.SIGTERM] if setup.in_slurm_job else []
            self.pid = os.posix_spawn(sys.executable, command, os.environ, setsigmask=blocked)
        theirs.close()
        self.vitals = Vitals(self.pid, setup.stall_minutes)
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

    def kill(self) -> str:
        """End it and whatever it started. Returns the stacks of its threads, if it could still print them."""
        processes = process_tree(self.pid)
        os.kill(self.pid, signal.SIGUSR1)
        time.sleep(_SECONDS_TO_PRINT_STACKS)
        for process in processes:
            with suppress(psutil.Error):
                process.kill()
        self._stacks.seek(0)
        return self._stacks.read().decode(errors="replace")

    def close(self, patience: float = 3.0) -> None:
        self.connection.close()
        self._stacks.close()
        deadline = time.monotonic() + patience
        while not self.has_ended() and time.monotonic() < deadline + _SECONDS_TO_DIE:
            if time.monotonic() > deadline:
                os.kill(self.pid, signal.SIGKILL)
            time.sleep(0.005)


def train(job: Job, setup: Setup, tell: Callable[[str, Any], None]) -> None:
    from shortcut_bench.datasets.preparation import open_prepared, prepare
    from shortcut_bench.runs.context import Context
    from shortcut_bench.runs.execute import execute_runs
    from shortcut_bench.training.gpu.drivers import gpu_uuid
    from shortcut_bench.training.gpu.fast_path import FastPath

    fast_path = FastPath(_open_device(setup.device, setup.folders.cache, setup.in_slurm_job), job.mishap)
    if setup.device.startswith("cuda"):
        tell("gpu", gpu_uuid(setup.device))
    variant, folders = job.runs[0].variant, setup.folders
    data = open_prepared(folders.cache, variant.data_key) or prepare(
        variant.data, variant.shortcut, folders.data_root, folders.cache, variant.data_key
    )
    last_told: dict[tuple[str, str], float] = {}

    def progress(event: Any) -> None:
        if time.monotonic() - last_told.get((event.run_id, event.stage), -1.0) >= _SECONDS_BETWEEN_EVENTS:
            last_told[event.run_id, event.stage] = time.monotonic()
            tell("progress", (event.run_id, event.stage, event.step, event.steps))

    context = Context(
        store=setup.store,
        cache=setup.folders.cache,
        suite=setup.suite,
        device=setup.device,
        rule=setup.rule,
        threads=setup.threads,
        runs_at_once=setup.runs_at_once if setup.shares_unchecked or not fast_path.doubt else 1,
        fast_path=fast_path,
        rerun_id=job.rerun_id,
        log=setup.log,
        progress=progress,
        on_begin=lambda run_id: tell("begun", run_id),
        on_record=lambda record: tell("record", record),
    )
    execute_runs(job.runs, data, context)


def _serve(connection: Connection, forked: bool) -> None:
    setup: Setup = connection.recv()
    sending = threading.Lock()

    def tell(kind: str, value: Any) -> None:
        with sending:
            connection.send((kind, value))

    locks.on_waiting.append(lambda: tell("waiting", None))
    try:
        if not forked:
            from shortcut_bench.suites.plugins import load_plugins

            load_plugins(setup.plugins)
        while True:
            train(connection.recv(), setup, tell)
            tell("idle", None)
    except DeviceLost as error:
        tell("device_lost", str(error))
    except ConnectionError:
        raise
    except (InputError, NewerFormat, OSError) as error:
        tell("error", error)


@cache
def _open_device(device: str, cache: Path, in_slurm_job: bool) -> str:
    """Raise InputError unless the device works. Returns why the fast path is not to be used on it, if it is a GPU."""
    if not device.startswith("cuda"):
        return ""

    import torch

    from shortcut_bench.launch.gpu_check.verdicts import doubt_about
    from shortcut_bench.training.gpu.drivers import usable_gpus, why_no_cuda

    asked = "this job asked for a GPU, but " if in_slurm_job else ""
    if not usable_gpus():
        raise InputError(asked + why_no_cuda())
    if doubt := doubt_about(device, cache):
        warn(f"{doubt}. Training goes on without the GPU speed-ups. Run `doctor` to check again.")
    try:
        torch.ones(1, device=device).add(1).item()
    except RuntimeError as error:
        fault = f"{asked}CUDA does not work on {socket.gethostname()} ({device}: {str(error).splitlines()[0]})"
        raise InputError(f"{fault}.\nSee with nvidia-smi whether another process has it.") from None
    return doubt


def _live(connection: Connection, parent: int, stacks: int, forked: bool) -> NoReturn:
    """A forked child must never return into its parent's code, nor run its exit handlers."""
    status = 1
    try:
        gc.freeze()  # A collection would copy every page that a forked child shares with its parent.
        faulthandler.enable(2)  # A crash in native code then shows the line of Python that led to it.
        faulthandler.register(signal.SIGUSR1, stacks)
        signal.signal(signal.SIGINT, _interrupt_once)
        threading.Thread(target=_die_with, args=(parent,), daemon=True).start()
        _serve(connection, forked)
        status = 0
    except (EOFError, ConnectionError, KeyboardInterrupt):
        status = 0
    except BaseException as error:
        traceback.print_exc()
        with suppress(OSError):
            connection.send(("exception", f"{type(error).__name__}: {error}"))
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


def main(pipe: str, parent: str, stacks: str) -> NoReturn:
    _live(Connection(int(pipe)), int(parent), int(stacks), forked=False)
