"""Which suites and rows the leaderboard has. No torch: `report` and `status` use this."""

import tomllib
from functools import cache
from pathlib import Path

import msgspec
from msgspec import Struct

BOARD = "board"
"""As a suite's name, it stands for all of the leaderboard's."""
PROTOCOL = {"preset": "quick", "seeds": 3, "search": "first_seed"}
"""The options that the published rows were trained with."""


class Track(Struct, frozen=True):
    title: str
    suites: dict[str, list[str]]
    """Each suite's rows, as for --methods."""


@cache
def tracks() -> dict[str, Track]:
    table = tomllib.loads(Path(__file__).with_name("tracks.toml").read_text(encoding="utf-8"))
    for track in table["tracks"].values():
        for suite, lists in track["suites"].items():
            track["suites"][suite] = [row for name in lists for row in table["rows"][name]]
    return msgspec.convert(table["tracks"], dict[str, Track])


def board_suites() -> dict[str, list[str]]:
    return {suite: rows for track in tracks().values() for suite, rows in track.suites.items()}


def command_for(suite: str, rows: list[str]) -> str:
    options = " ".join(f"--{option} {value}" for option, value in PROTOCOL.items())
    return f"python run_all.py --suite {suite} {options} --methods {','.join(rows)}"
