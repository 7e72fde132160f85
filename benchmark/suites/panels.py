"""Which suites and rows the leaderboard has. No torch: `report` and `status` use this."""

import tomllib
from functools import cache
from pathlib import Path

import msgspec
from msgspec import Struct

BOARD = "board"
"""As a suite's name, it stands for all of the leaderboard's."""


class Panel(Struct, frozen=True, kw_only=True):
    title: str
    suites: dict[str, str]
    """Each with the title of its column."""
    rows: list[str]
    """As for --methods."""
    caveat: str
    """What a reader must know to trust those rows."""
    figures: dict[str, tuple[str, str]] = {}
    """The distribution and the metric, for a suite that is not ranked by its worst group."""
    same_test_images: list[str] = []


@cache
def panels() -> dict[str, Panel]:
    table = tomllib.loads(Path(__file__).with_name("_panels.toml").read_text(encoding="utf-8"))
    listed = {name: panel | table["rows"][panel["rows"]] for name, panel in table["panels"].items()}
    return msgspec.convert(listed, dict[str, Panel])


def board_suites() -> dict[str, list[str]]:
    """Each with its rows."""
    return {suite: panel.rows for panel in panels().values() for suite in panel.suites}


def command_for(suite: str, methods: list[str]) -> str:
    return f"python run_all.py --suite {suite} --protocol {BOARD} --methods {','.join(dict.fromkeys(methods))}"
