"""A worker process: it trains the jobs that its parent sends, and tells it how they go."""

import faulthandler
import gc
import os
import signal
import sys
import tempfile
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from multiprocessing.connection import Connection, Pipe
from typing import Any, NoReturn

import psutil

from shortcut_bench.core import activity
from shortcut_bench.core.errors import DeviceLost, InputError, NewerFormat
from shortcut_bench.core.package import python_calling
from shortcut_bench.launch.packing import Job
from shortcut_bench.launch.setups import Setup
from shortcut_bench.launch.workers.stalls import StallWatch, process_tree

_FREQUENT, _SECONDS_BETWEEN_EVENTS = ("progress", "step", "waiting_for_a_lock"), 0.2
_SECONDS_TO_PRINT_STACKS, _SECONDS_TO_TIDY, _SECONDS_TO_DIE = 1.0, 3.0, 10.0
"""A process that hangs in a driver or on a network disk can outlive SIGKILL."""

Tell = Callable[[str, str, Any], None]
"""Takes a message's kind, the id of the run that it is about, and a value.

The kinds are begun, progress and record; and, with no run, idle, error, crash and each `Activity`.
"""


class Worker:
    """The parent's end."""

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
        self.watch = StallWatch(self.pid, setup.stall_minutes)
        self.send(setup)

    def send(self, message: Setup | Job) -> None:
        self.watch.hear("job")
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

    def close(self) -> None:
        self.connection.close()
        self._stacks.close()
        deadline = time.monotonic() + _SECONDS_TO_TIDY
        while not self.has_ended() and time.monotonic() < deadline + _SECONDS_TO_DIE:
            if time.monotonic() > deadline:
                os.kill(self.pid, signal.SIGKILL)
            time.sleep(0.005)


def train(job: Job, setup: Setup, tell: Tell) -> None:
    from shortcut_bench.datasets.preparation import open_prepared, prepare
    from shortcut_bench.launch.gpu_check import open_checked
    from shortcut_bench.runs.context import Context
    from shortcut_bench.runs.execute import execute_runs
    from shortcut_bench.training.gpu.fast_path import FastPath

    variant, folders = job.runs[0].variant, setup.folders
    doubt = open_checked(setup.device, folders.cache)
    data = open_prepared(folders.cache, variant.data_key) or prepare(
        variant.data, variant.shortcut, folders.data_root, folders.cache, variant.data_key
    )
    context = Context(
        store=setup.store,
        cache=folders.cache,
        suite=setup.suite,
        device=setup.device,
        rule=setup.rule,
        threads=setup.threads,
        runs_at_once=setup.runs_at_once if setup.shares_unchecked or not doubt else 1,
        fast_path=FastPath(doubt, job.mishap),
        rerun_id=job.rerun_id,
        log=setup.log,
        progress=lambda run_id, *event: tell("progress", run_id, event),
        on_begin=lambda run_id: tell("begun", run_id, None),
        on_record=lambda record: tell("record", record.run_id, record),
    )
    execute_runs(job.runs, data, context)


def _with_one_gpu(setup: Setup) -> Setup:
    """A process can use only the first MIG slice that it is shown, so each worker is shown its own GPU alone."""
    if not setup.device.startswith("cuda"):
        return setup
    index = int(setup.device.partition(":")[2])
    entries = os.environ.get("CUDA_VISIBLE_DEVICES", str(index)).split(",")
    os.environ["CUDA_VISIBLE_DEVICES"] = entries[index % len(entries)].strip()
    return replace(setup, device="cuda:0")


def _serve(connection: Connection, forked: bool) -> None:
    setup, sending, last_told = _with_one_gpu(connection.recv()), threading.Lock(), dict[tuple[str, str], float]()

    def tell(kind: str, run_id: str = "", value: Any = None) -> None:
        with sending:
            if kind not in _FREQUENT or time.monotonic() - last_told.get((kind, run_id), -1) >= _SECONDS_BETWEEN_EVENTS:
                last_told[kind, run_id] = time.monotonic()
                try:
                    connection.send((kind, run_id, value))
                except ConnectionError:  # The supervisor is gone, which is no failure of the run.
                    raise KeyboardInterrupt from None

    activity.listeners.append(tell)
    try:
        if not forked:
            from shortcut_bench.suites.plugins import load_plugins

            load_plugins(setup.plugins)
        while True:
            train(connection.recv(), setup, tell)
            tell("idle")
    except DeviceLost as error:
        tell("crash", value=f"a CUDA error: {error}")
    except (InputError, NewerFormat, OSError) as error:
        tell("error", value=error)


def _live(connection: Connection, parent: int, stacks: int, forked: bool) -> NoReturn:
    """A forked child must never return into its parent's code, nor run its exit handlers."""
    try:
        gc.freeze()  # A collection would copy every page that a forked child shares with its parent.
        faulthandler.enable(2)  # A crash in native code then shows the line of Python that led to it.
        faulthandler.register(signal.SIGUSR1, stacks)
        signal.signal(signal.SIGINT, _interrupt_once)
        threading.Thread(target=_die_with, args=(parent,), daemon=True).start()
        _serve(connection, forked)
    except (EOFError, ConnectionError, KeyboardInterrupt):
        pass
    except BaseException as error:
        traceback.print_exc()
        with suppress(OSError):
            connection.send(("crash", "", f"its process ended before the run did ({type(error).__name__}: {error})"))
    finally:
        with suppress(BaseException):
            sys.stdout.flush()
            sys.stderr.flush()
        os._exit(0)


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
