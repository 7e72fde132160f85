"""Showing a mistake at the user's own line."""

import traceback
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from shortcut_bench.core.errors import InputError
from shortcut_bench.core.package import is_users, users_classes


def describe_mistake(error: BaseException) -> str:
    """The error, after the last line of the user's code that it passed through."""
    message = f"{type(error).__name__}: {getattr(error, 'msg', None) or error}"
    if isinstance(error, SyntaxError) and error.filename:
        return f"{error.filename}, line {error.lineno}: {message}\n    {(error.text or '').strip()}"
    place = users_line(error)
    return f"{place.filename}, line {place.lineno}: {message}\n    {place.line}" if place else message


def users_line(error: BaseException, modules: Collection[str] = ()) -> traceback.FrameSummary | None:
    """The last line that the error passed through in a user's file, or in one of `modules`, wherever that lies."""
    frames = zip(traceback.walk_tb(error.__traceback__), traceback.extract_tb(error.__traceback__), strict=True)
    users = [
        place
        for (frame, _), place in frames
        if frame.f_globals.get("__name__") in modules
        or (not place.filename.startswith("<") and is_users(Path(place.filename).resolve()))
    ]
    return users[-1] if users else None


@contextmanager
def at_the_users_line(*parts: object) -> Iterator[None]:
    """Turn an exception that passed through the code of one of these objects into an InputError."""
    modules = {kind.__module__ for part in parts for kind in users_classes(type(part))}
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        if not modules or not (place := users_line(error, modules)):
            raise
        raise InputError(
            f"{place.filename}, line {place.lineno}, in {place.name}:\n    {place.line}\n"
            f"{type(error).__name__}: {error}\nFix that line, or supply what it needs."
        ) from error
