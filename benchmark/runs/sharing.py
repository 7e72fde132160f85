"""Several runs at once on one GPU: a thread and a stream each, taking turns."""

import threading
from collections import deque
from collections.abc import Callable

import torch

from shortcut_bench.core.errors import InputError
from shortcut_bench.core.machine import limiting_threads
from shortcut_bench.methods.shared.pairs import method_named
from shortcut_bench.runs.context import Context
from shortcut_bench.store.plan import PlannedRun
from shortcut_bench.store.record import Record
from shortcut_bench.training.devices import own_stream
from shortcut_bench.training.gpu.turns import Stopped, Turns

Execute = Callable[[PlannedRun, Turns | None], Record]


def run_together(runs: list[PlannedRun], execute: Execute, context: Context) -> list[Record]:
    """The runs' records, in order. Only capturable methods share: the others may draw from a global generator."""
    sharers = [index for index, run in enumerate(runs) if context.runs_at_once > 1 and _is_capturable(run)]
    records = _in_threads({index: runs[index] for index in sharers}, execute, context) if len(sharers) > 1 else {}
    return [records.get(index) or execute(run, None) for index, run in enumerate(runs)]


def _is_capturable(run: PlannedRun) -> bool:
    try:
        return method_named(run.row.method).capturable
    except InputError:  # The run itself will say so.
        return False


def _in_threads(runs: dict[int, PlannedRun], execute: Execute, context: Context) -> dict[int, Record]:
    device, turns, waiting = torch.device(context.device), Turns(), deque(runs.items())
    records: dict[int, Record] = {}
    errors: list[BaseException] = []

    def work() -> None:
        try:
            # OpenMP counts its threads for each thread that calls it.
            with turns.held(), own_stream(device), limiting_threads(context.threads):
                while waiting and not turns.stop.is_set():
                    index, run = waiting.popleft()
                    records[index] = execute(run, turns)
        except Stopped:
            pass
        except BaseException as error:  # raised again in the main thread
            errors.append(error)
            turns.stop.set()

    threads = [threading.Thread(target=work, daemon=True) for _ in range(min(context.runs_at_once, len(runs)))]
    try:
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    finally:
        # Signals reach only the main thread, which must then stop the others.
        turns.stop.set()
        for thread in threads:
            if thread.is_alive():
                thread.join()
    if errors:
        raise errors[0]
    return records
