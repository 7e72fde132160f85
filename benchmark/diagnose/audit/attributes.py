"""An attribute's groups: its values, or bins of its numbers or dates."""

import re
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from shortcut_bench.core.errors import InputError
from shortcut_bench.datasets.reading.cells import blanks_among, in_order, refuse_alike
from shortcut_bench.diagnose.audit.scales import Scale, position_of, scale_of

FEWEST_PATIENTS = 5
"""In a group that is named or compared. Fewer could identify someone, and give no usable interval."""
MOST_VALUES = 40
MISSING, OTHER = "(missing)", "(rare values)"
_MOST_UNBINNED = 10
_BINS = 4
_ROWS_IN_A_STEP, _MOST_STEPS = 200, 20
_PATIENT_ID = re.compile(r"(patient|subject|person)[\W_]*(id|no|number|name)?|p(at|t)?[\W_]*id|mrn", re.IGNORECASE)


@dataclass(frozen=True)
class Attribute:
    name: str
    codes: np.ndarray
    values: list[str]
    design: sparse.csr_array
    """The regression's columns, (rows, any). For numbers they are finer than the groups."""
    is_binned: bool = False


class _Named(NamedTuple):
    """A column as an index into its distinct cells. A cell with no value is empty."""

    codes: np.ndarray
    names: list[str]


def make_attribute(name: str, texts: pd.Series, patients: np.ndarray, may_bin: bool) -> Attribute:
    codes, names = pd.factorize(texts.mask(texts.isin(blanks_among(texts.unique(), and_programs=True)), ""))
    column = _Named(codes, names.tolist())
    if len(column.names) > _MOST_UNBINNED and _PATIENT_ID.fullmatch(name):
        raise InputError(
            f"the attribute {name!r} seems to name patients, and the page would show its values.\n"
            "Give it as --patient-column instead. If it is something else, rename the column."
        )
    if may_bin and len(column.names) > _MOST_UNBINNED:
        scale = scale_of(name, column.names)
        points = int(np.isfinite(scale.points).sum())
        words = np.isnan(scale.points) & np.array(
            [bool(text) and position_of(text)[0] == np.inf for text in column.names]
        )
        # Words and bounds, such as `unknown` or `>89`, are groups of their own. Among many words, numbers are codes.
        if points > _MOST_UNBINNED and (words.sum() < points or words[column.codes].mean() < 0.2):
            refuse_alike(texts, filter(None, names[~np.isfinite(scale.points)]))
            return _binned(name, column, scale, patients)
    codes, values = _common_values(column, patients, np.ones(len(column.names), bool))
    if len(column.names) > MOST_VALUES and values == [OTHER]:
        raise InputError(
            f"the attribute {name!r} has {len(column.names):,} values, and none that {FEWEST_PATIENTS} patients share."
            "\nIf it is an id or free text, leave it out of --attributes. Otherwise merge its values into fewer."
        )
    refuse_alike(texts, list(filter(None, column.names)))
    return Attribute(name, codes, values, _one_hot(codes))


def patients_in(codes: np.ndarray, patients: np.ndarray, count: int) -> np.ndarray:
    """How many distinct patients have each code."""
    return np.bincount(pd.unique(patients * count + codes) % count, minlength=count)


def _common_values(column: _Named, patients: np.ndarray, among: np.ndarray) -> tuple[np.ndarray, list[str]]:
    sizes = patients_in(column.codes, patients, len(column.names)) * among
    commonest = sorted(np.flatnonzero(sizes), key=lambda at: (-sizes[at], column.names[at]))[:MOST_VALUES]
    common = {column.names[at]: at for at in commonest}
    kept = sorted(
        in_order(text for text, at in common.items() if text and sizes[at] >= FEWEST_PATIENTS), key=position_of
    )
    kept += [""] if "" in common else []
    places = np.full(len(column.names), len(kept))
    places[[common[text] for text in kept]] = np.arange(len(kept))
    values = [text or MISSING for text in kept] + ([OTHER] if among.sum() > len(kept) else [])
    return places[column.codes], values


def _binned(name: str, column: _Named, scale: Scale, patients: np.ndarray) -> Attribute:
    word_codes, words = _common_values(column, patients, ~np.isfinite(scale.points))
    numbers = scale.points[column.codes]
    is_number = np.isfinite(numbers)
    known = numbers[is_number]

    def coded(edges: np.ndarray) -> np.ndarray:
        return np.where(is_number, np.searchsorted(edges, numbers, side="right"), len(edges) + 1 + word_codes)

    edges = _edges(known, _BINS)
    # Holding only the quartile fixed would leave age free to vary, and whatever goes with age would be blamed for it.
    steps = np.union1d(edges, _edges(known, min(_MOST_STEPS, max(_BINS, len(known) // _ROWS_IN_A_STEP))))
    low, high = np.quantile(known, [0.001, 0.999])
    slope = np.where(is_number, (numbers.clip(low, high) - low) / ((high - low) or 1), 0)
    design = sparse.hstack([_one_hot(coded(steps)), sparse.csr_array(slope[:, None])], format="csr")
    return Attribute(name, coded(edges), scale.bin_names(edges) + words, design, is_binned=True)


def _edges(numbers: np.ndarray, bins: int) -> np.ndarray:
    """No bin is empty, even if most of the numbers are the same."""
    edges = np.quantile(numbers, np.arange(1, bins) / bins, method="higher")
    return np.unique(np.maximum(edges, numbers[numbers > numbers.min()].min(initial=numbers.max())))


def _one_hot(codes: np.ndarray) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(codes)), codes, np.arange(len(codes) + 1)), (len(codes), codes.max() + 1))
