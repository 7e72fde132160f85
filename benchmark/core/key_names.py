"""How a message names a setting: as a key of the suite file, or as the option that a command has for it."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_are_options = ContextVar("are_options", default=False)
_OTHER_NAMES = {"file": "table"}


@contextmanager
def naming_options() -> Iterator[None]:
    token = _are_options.set(True)
    try:
        yield
    finally:
        _are_options.reset(token)


def key(name: str, section: str = "data") -> str:
    """`data.label_column`, or `--label-column`."""
    if _are_options.get():
        return "--" + _OTHER_NAMES.get(name, name).replace("_", "-")
    return f"{section}.{name}" if section else name


def setting(name: str, toml: str = "true") -> str:
    """A key of `[data]` with a value, as the user would type it."""
    if _are_options.get():
        return key(name) if toml == "true" else f"{key(name)} {shlex.quote(toml.strip(chr(39)))}"
    return f"{key(name)} = {toml}"
