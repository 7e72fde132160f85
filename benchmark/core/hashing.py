"""Stable names for settings and arrays."""

import hashlib
import json
from typing import Any

import numpy as np

_ROWS_AT_ONCE = 4096


def digest(value: Any) -> str:
    """Sixteen hex digits that depend on a JSON value, and not on the order of its keys."""
    return hashlib.sha256(json.dumps(value, sort_keys=True, separators=(",", ":")).encode()).hexdigest()[:16]


def array_digest(array: np.ndarray) -> str:
    state = hashlib.sha256(f"{array.dtype.str}{array.shape}".encode())
    for start in range(0, len(array), _ROWS_AT_ONCE):
        state.update(np.ascontiguousarray(array[start : start + _ROWS_AT_ONCE]).data)
    return state.hexdigest()[:16]


def seed_from(*parts: Any) -> int:
    """A 60-bit seed that is independent for each distinct list of JSON values."""
    return int(digest(parts)[:15], 16)
