"""The candidate settings of a row: a full grid, or a quasi-random search."""

import math
from collections.abc import Iterator, Mapping
from itertools import product
from typing import Any

import torch
from torch.quasirandom import SobolEngine

from shortcut_bench.core.errors import InputError
from shortcut_bench.core.search import Range
from shortcut_bench.core.settings import is_grid, parse_field

Grid = dict[str, list[Any]]

_DISTINCT = (0, 1, 2, 3, 7, 9, 5, 19)
"""Over eight points, every other dimension of Sobol's sequence repeats one of these, and would tie two settings."""


def grid_of(kind: type, values: Mapping[str, Any], section: str, prefix: str = "") -> Grid:
    """Check every value, and return the fields that list several, without repeats."""
    grid = {}
    for name, value in values.items():
        if not is_grid(kind, name, value):
            parse_field(kind, name, value, section)
        elif not value:
            raise InputError(f"{section}.{name} is an empty list.\nGive it one value, or a list of values to try.")
        else:
            grid[prefix + name] = list({repr(parse_field(kind, name, each, section)): each for each in value}.values())
    return grid


def size(grid: Grid) -> int:
    return math.prod(map(len, grid.values()))


def points(grid: Grid) -> Iterator[dict[str, Any]]:
    for values in product(*grid.values()):
        yield dict(zip(grid, values, strict=True))


def trials(n: int, ranges: Mapping[str, Range], first: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """`first`, and then the points of a Sobol sequence, which cover each range more evenly than random draws do.

    A draw depends only on its number and on the range's place in `ranges`. So raising `n` keeps the earlier trials, and
    methods whose ranges start alike try the same values of those.
    """
    yield {name: first[name] for name in ranges}
    dimensions = [*_DISTINCT, *range(max(_DISTINCT) + 1, max(_DISTINCT) + len(ranges))][: len(ranges)]
    if ranges:
        for quantiles in SobolEngine(max(dimensions) + 1).draw(n, dtype=torch.float64)[1:, dimensions].tolist():
            yield {name: each.at(quantile) for (name, each), quantile in zip(ranges.items(), quantiles, strict=True)}
