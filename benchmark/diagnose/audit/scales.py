"""Where an ordered column's cells lie on a line, and how a point on that line is written."""

import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from shortcut_bench.core.errors import InputError
from shortcut_bench.datasets.own_data.categories import bin_names
from shortcut_bench.datasets.reading.cells import as_number

_DICOM_AGE = re.compile(r"[0-9]{3}[DWMY]")
_IN_A_YEAR = {"D": 365.25, "W": 365.25 / 7, "M": 12, "Y": 1}
_BOUND = re.compile(r"(?:(?P<below>[<≤]=?|under|below)|[>≥]=?|over|above) ?(?P<edge>\S+)|(?P<least>\S+?) ?\+", re.I)
_TIME = r"([ T].*)?"
_YEAR_FIRST = re.compile(rf"\d{{4}}([-/.:])\d\d?(\1\d\d?{_TIME})?")
_DURATION = re.compile(r"(-?\d+ days?,? \+?)?\d+:\d\d(:\d\d(\.\d+)?)?")
_MEASURE = re.compile(r"(?P<number>[-+]?\d([\d.,]*\d)?)(?P<unit> ?[^\d+.,]\D{0,9})")
# Not 3.1.28, which is a version.
_YEAR_LAST = re.compile(rf"(?!(?:\d\.\d\d?|\d\d\.\d)\.\d\d$)(\d\d?)([-/.])(\d\d?)\2(\d{{4}}|\d\d){_TIME}")
_NAMED_MONTH = re.compile(
    r"(?=.*\d\d)(.*[\W\d])?(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*([\W\d].*)?", re.I
)


class Scale(NamedTuple):
    points: np.ndarray
    """One for each distinct cell: NaN for a word or a bound. Dates and times are in seconds."""
    shown: Callable[[np.ndarray], list[str]]
    words: tuple[str, str] = ("under", "over")

    def bin_names(self, edges: np.ndarray) -> list[str]:
        return bin_names(self.shown(edges), *self.words)


def scale_of(name: str, cells: Sequence[str]) -> Scale:
    """Numbers, measures in one unit, dates or times: whichever most of the cells are."""
    numbers = np.array([_number(cell) for cell in cells], float)
    words = [cell for cell, number in zip(cells, numbers, strict=True) if np.isnan(number)]
    if len(words) <= len(cells) / 2:
        return Scale(numbers, _shown_numbers)

    def placed(own: list[str], points: Any) -> np.ndarray:
        return np.asarray(pd.Series(np.asarray(points, float), own).reindex(cells))

    dated = [cell for cell in words if any(form.fullmatch(cell) for form in (_YEAR_FIRST, _YEAR_LAST, _NAMED_MONTH))]
    if len(dated) > len(words) / 2:
        return Scale(placed(dated, _seconds(name, dated)), _shown_dates, ("before", "later"))
    if len(timed := list(filter(_DURATION.fullmatch, words))) > len(words) / 2:
        times = pd.to_timedelta([f"{cell}:00" if cell.count(":") == 1 else cell for cell in timed], errors="coerce")
        return Scale(placed(timed, times.total_seconds()), _shown_times)
    measures = [found for found in map(_MEASURE.fullmatch, words) if found]
    if len(measures) > len(words) / 2 and len(units := {found["unit"].strip() for found in measures}) == 1:
        points = placed([found[0] for found in measures], [as_number(found["number"]) for found in measures])
        return Scale(points, lambda edges: [f"{edge} {min(units)}" for edge in _shown_numbers(edges)])
    return Scale(numbers, _shown_numbers)


def position_of(cell: str) -> tuple[float, int]:
    """To sort by: numbers, with bounds such as `>89` among them, and then words."""
    if (number := _number(cell)) is not None:
        return number, 0
    if (bound := _BOUND.fullmatch(cell)) and (edge := _number(bound["edge"] or bound["least"])) is not None:
        return edge, -1 if bound["below"] else 1
    return np.inf, 0


def _number(cell: str) -> float | None:
    """DICOM's ages, such as 058Y and 006M, are read in years."""
    return int(cell[:3]) / _IN_A_YEAR[cell[3]] if _DICOM_AGE.fullmatch(cell) else as_number(cell)


def _seconds(name: str, cells: list[str]) -> np.ndarray:
    parts = [[int(found[at]) for at in (1, 3, 4)] for found in map(_YEAR_LAST.fullmatch, cells) if found]
    first, middle, last = (set(side) for side in zip(*parts, (1, 1, 1), strict=True))
    has_day_first = max(first) > 12
    may_start_with_year = max(middle) <= 12 and last <= set(range(1, 32)) and len(first) < len(last)
    if len(parts) > 10 and (has_day_first == (max(middle) > 12) or may_start_with_year):
        raise InputError(
            f"the dates in {name!r}, such as {next(filter(_YEAR_LAST.fullmatch, cells))}, could be read in several "
            "ways.\nWrite them like 2024-03-01. If they are not dates, name the column in --unbinned."
        )
    # As EXIF writes them, with colons.
    texts = pd.Series([re.sub(r"^(\d{4}):(\d\d):", r"\1-\2-", cell) for cell in cells], dtype=object)
    dates = pd.to_datetime(texts, format="ISO8601", errors="coerce", utc=True)
    others = pd.to_datetime(texts[dates.isna()], format="mixed", errors="coerce", utc=True, dayfirst=has_day_first)
    return np.asarray((dates.fillna(others) - pd.Timestamp(0, tz="UTC")).dt.total_seconds(), float)


def _shown_dates(edges: np.ndarray) -> list[str]:
    return pd.to_datetime(edges, unit="s").astype(str).tolist()


def _shown_times(edges: np.ndarray) -> list[str]:
    return [str(time).removeprefix("0 days ") for time in pd.to_timedelta(edges, "s")]


def _shown_numbers(edges: np.ndarray) -> list[str]:
    """With as few digits as tell them apart, and with whole numbers whole."""
    for digits in range(3, 18):
        shown = [f"{edge:.0f}" if edge.is_integer() else repr(float(f"{edge:.{digits}g}")) for edge in edges]
        if len(set(shown)) == len(shown):
            break
    return shown
