"""A labelled grid of images, which a run saves and a report draws."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Picture:
    name: str
    """The start of the figure's file name: `reconstructions`, `swaps`, `data`."""
    title: str
    images: np.ndarray
    """uint8, (rows, columns, channels, height, width)."""
    row_labels: list[str]
    column_labels: list[str]
    """A run of equal labels is drawn once, across its columns."""
