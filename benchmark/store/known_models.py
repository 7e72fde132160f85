"""What each trained model answered to a few fixed images, which tells apart models that have one digest.

A digest of code and tensors misses quantized and frozen weights, and constants read from other files. The answers
cannot enter it, since CPUs round differently. So a model whose digest is taken gets a prefix, and is filed under that.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
import numpy as np

from shortcut_bench.core.files import write_atomically
from shortcut_bench.core.hashing import digest

FOLDER = "models"
_SAME_MODEL = 1e-3
"""Two models taken for one give wrong figures, and one taken for two only trains again, so this is tight."""


def are_close(answers: Sequence[float], others: Sequence[float], tolerance: float = _SAME_MODEL) -> bool:
    """Relative to the largest answer."""
    first, second = np.asarray(answers), np.asarray(others)
    return first.shape == second.shape and bool(abs(first - second).max() <= tolerance * abs(first).max() + 1e-6)


@dataclass
class KnownModels:
    """Those that these folders of results and of cached work have met, and those of the plan that is being made."""

    folders: Sequence[Path]
    _planned: list[tuple[str, Sequence[float]]] = field(default_factory=list)

    def told_apart(self, contents: str, answers: Sequence[float]) -> str:
        """The contents by which the model is known, or else unused ones."""
        paths = (path for folder in self.folders for path in (folder / FOLDER).glob(f"*{contents}.json"))
        met = [(path.stem, _read(path)) for path in paths] + [
            each for each in self._planned if each[0].endswith(contents)
        ]
        fits: dict[str, bool] = {}
        for name, theirs in sorted(met, key=lambda each: (len(each[0]), each[0])):
            fits[name] = fits.get(name, True) and are_close(answers, theirs)
        unused = digest([list(answers), sorted(fits)]) + contents if contents in fits else contents
        self._planned.append((next((name for name, is_same in fits.items() if is_same), unused), answers))
        return self._planned[-1][0]


def note_model(contents: str, answers: Sequence[float], folder: Path) -> None:
    """The first answers stay, so that small changes cannot add up unseen."""
    if answers and not (path := folder / FOLDER / f"{contents}.json").exists():
        write_atomically(path, msgspec.json.encode(answers))


def _read(path: Path) -> list[float]:
    try:
        return msgspec.json.decode(path.read_bytes(), type=list[float])
    except msgspec.DecodeError:  # It then fits no model.
        return []
