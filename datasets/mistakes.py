"""Showing a mistake in a user's own source or shortcut at the user's line."""

import linecache
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from shortcut_bench.core.errors import InputError


def users_classes(kind: type) -> list[type]:
    """The class and its bases, without ours and Python's."""
    return [base for base in kind.__mro__ if base.__module__.split(".")[0] not in ("shortcut_bench", "builtins", "abc")]


@contextmanager
def at_the_users_line(*parts: object) -> Iterator[None]:
    """Turn an exception that passed through the code of one of these objects into an InputError."""
    owners = {kind.__module__ for part in parts for kind in users_classes(type(part))}
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        theirs = [
            step for step in traceback.walk_tb(error.__traceback__) if step[0].f_globals.get("__name__") in owners
        ]
        if not theirs:
            raise
        frame, line = theirs[-1]
        file = frame.f_code.co_filename
        raise InputError(
            f"{file}, line {line}, in {frame.f_code.co_name}:\n    {linecache.getline(file, line).strip()}\n"
            f"{type(error).__name__}: {error}\nMend that line, or supply what it needs."
        ) from error
