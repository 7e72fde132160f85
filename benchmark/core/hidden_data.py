"""While a method's code runs, the functions that hand out test data refuse."""

from collections.abc import Iterator
from contextlib import contextmanager

from shortcut_bench.core.errors import RunError

_attempts: dict[object, list[RunError]] = {}
"""For each open block. They are the whole process's, since a method may start threads."""


@contextmanager
def hiding_test_data() -> Iterator[None]:
    attempts = _attempts[block := object()] = []
    try:
        yield
    finally:
        del _attempts[block]
    if attempts:  # The method may have caught it.
        raise attempts[0]


def check_not_hidden(function: str) -> None:
    if _attempts:
        error = RunError(f"a method may not call sb.{function}, which reads test data. Use what `task` holds.")
        for attempts in list(_attempts.values()):
            attempts.append(error)
        raise error
