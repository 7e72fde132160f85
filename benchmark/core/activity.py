"""What this process is doing, so that a worker can tell its supervisor. In any other process nobody listens."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Literal

Activity = Literal["stage_begins", "step", "stage_ends", "waiting_for_a_lock"]

listeners: list[Callable[[Activity], None]] = []


def note_activity(activity: Activity) -> None:
    for listener in listeners:
        listener(activity)


@contextmanager
def in_a_stage() -> Iterator[None]:
    note_activity("stage_begins")
    try:
        yield
    finally:
        note_activity("stage_ends")
