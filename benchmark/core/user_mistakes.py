"""Showing a mistake at the user's own line."""

import traceback
from pathlib import Path

from shortcut_bench.core.package import is_users


def describe_mistake(error: BaseException) -> str:
    """The error, after the last line of the user's code that it passed through."""
    message = f"{type(error).__name__}: {getattr(error, 'msg', None) or error}"
    if isinstance(error, SyntaxError) and error.filename:
        return f"{error.filename}, line {error.lineno}: {message}\n    {(error.text or '').strip()}"
    place = users_line(error)
    return f"{place.filename}, line {place.lineno}: {message}\n    {place.line}" if place else message


def users_line(error: BaseException) -> traceback.FrameSummary | None:
    frames = traceback.extract_tb(error.__traceback__)
    users = [
        frame for frame in frames if not frame.filename.startswith("<") and is_users(Path(frame.filename).resolve())
    ]
    return users[-1] if users else None
