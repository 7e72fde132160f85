"""Finding a suite's file and its name. No torch: `report` and `status` use this."""

import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from shortcut_bench.core.errors import InputError, unknown_name

DEFAULT_SUITE = "digits_patch"
MAX_SUITE_BYTES = 1_000_000
_BUILT_IN = Path(__file__).parent
DEFAULTS = _BUILT_IN / "_defaults.toml"


def built_in_suites() -> list[str]:
    return sorted(path.stem for path in _BUILT_IN.glob("[!_]*.toml"))


def default_suite(data_root: object, overrides: Iterable[str]) -> str:
    """For a user who names none. One who says where their data is does not mean ours."""
    if data_root and {text.partition("=")[0].strip() for text in overrides}.isdisjoint(["data", "data.source"]):
        raise InputError(
            f"--data-root is given with no --suite, and the default, {DEFAULT_SUITE}, reads nothing from there.\n"
            "Name a suite from `list`. For your own images, write a suite file as docs/own-data.md shows."
        )
    return DEFAULT_SUITE


def is_file_name(suite: str) -> bool:
    return suite.lower().endswith(".toml") or "/" in suite or "\\" in suite


def suite_path(suite: str, relative_to: Path = Path()) -> Path:
    if is_file_name(suite):
        return relative_to / Path(suite).expanduser()
    if suite not in built_in_suites():
        raise InputError(f"{unknown_name('suite', suite, built_in_suites())}\nOr give the path of a .toml file.")
    return _BUILT_IN / f"{suite}.toml"


def suite_name(suite: str) -> str:
    """The name of the folder of results. A bare name needs no suite file: the results may have come from elsewhere."""
    if not is_file_name(suite):
        return checked_name(suite)
    path = suite_path(suite)
    return checked_name(read_toml(path).get("name", path.stem))


def checked_name(name: object) -> str:
    is_folder_name = isinstance(name, str) and name.isprintable() and not any(mark in name for mark in "/\\")
    if not isinstance(name, str) or not is_folder_name or name[:1] in ("", ".") or len(name.encode()) > 200:
        raise InputError(
            f"a suite cannot be called {name!r}, since its name is also its folder's.\n"
            "Choose a short name with no slash and no leading dot."
        )
    if name == "published":
        raise InputError("a suite cannot be called 'published': that folder holds our tables.\nChoose another name.")
    return name


def read_toml(path: Path) -> dict[str, Any]:
    """Read a TOML file as editors save it."""
    from bs4 import UnicodeDammit

    try:
        with path.open("rb") as file:
            content = file.read(MAX_SUITE_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}.\nCheck the file's path.") from None
    if len(content) > MAX_SUITE_BYTES:
        raise InputError(f"{path} is larger than {MAX_SUITE_BYTES:,} bytes.\nCheck that it is a file of settings.")
    try:
        return tomllib.loads(UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"]).unicode_markup or "")
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(
            f"{path} is not valid TOML: {error}.\n"
            "Put text in straight quotes, and a Windows path in single ones: 'C:\\data'."
        ) from None
