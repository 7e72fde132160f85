"""Finding the pixels that give a biased classifier's answers away. A shortcut is what needs the least context."""

import numpy as np

COLOUR_STEPS = (64, 16, 4)
"""Colours are told apart coarsely, for a cue that is noisy, and finely, for one that is faint."""
SMOOTHING = 1e-3
SEED_LEVEL, SHARP_LEVEL, SOFT_LEVEL = 0.8, 0.4, 0.2
"""Of the peak. The region starts where the evidence is strongest, and takes in the weaker evidence near it."""
NEAR = 1 / 16
"""What counts as near, as a share of the image's shorter side."""
SOFT_EDGE = 0.35
"""Evidence just outside the region above this share of that inside: it fades, so follow it further, with a margin."""


def pixel_evidence(images: np.ndarray, answers: np.ndarray) -> np.ndarray:
    """How well each pixel's colour alone tells the answers apart. `images` is uint8, in random order."""
    evidence = np.zeros(images.shape[2:])
    for row in range(images.shape[2]):
        for step in COLOUR_STEPS:
            colours = np.zeros((len(images), images.shape[3]), np.int64)
            for channel in images[:, :, row].swapaxes(0, 1):
                colours = colours * 256 + channel // step
            # Rare colours tell any answers apart by chance; mismatched answers measure by how much.
            surplus = divergence(colours, answers) - divergence(colours, np.roll(answers, 1))
            evidence[row] = np.maximum(evidence[row], surplus)
    return evidence


def divergence(colours: np.ndarray, answers: np.ndarray) -> np.ndarray:
    """For each column, the Jeffreys divergence between its colours under one answer and under the others, averaged.

    It is largest for a colour that occurs under one answer only, as a marker's does.
    """
    width = colours.shape[1]
    cells, cell_of = np.unique(colours * width + np.arange(width), return_inverse=True)
    cell_of = cell_of.reshape(colours.shape)
    given = np.unique(answers)
    total = np.zeros(width)
    if len(given) == 1:
        return total
    for answer in given:
        sides = (answers == answer, answers != answer)
        p, q = (np.bincount(cell_of[side].ravel(), minlength=len(cells)) / side.sum() for side in sides)
        total += np.bincount(cells % width, (p - q) * np.log((p + SMOOTHING) / (q + SMOOTHING)))
    return total / len(given)


def strongest_region(evidence: np.ndarray) -> np.ndarray:
    """A boolean mask around the strongest evidence; empty if there is none."""
    from scipy import ndimage

    if evidence.max() <= 0:
        return np.zeros(evidence.shape, bool)
    square, radius = np.ones((3, 3)), max(1, round(NEAR * min(evidence.shape)))

    def near_the_peak(level: float) -> np.ndarray:
        near = ndimage.binary_dilation(evidence >= level * evidence.max(), square, radius)
        return np.asarray(ndimage.binary_propagation(evidence >= SEED_LEVEL * evidence.max(), square, mask=near))

    region = near_the_peak(SHARP_LEVEL) & (evidence >= SHARP_LEVEL * evidence.max())
    rim = ndimage.binary_dilation(region, square) & ~region
    if rim.any() and evidence[rim].mean() > SOFT_EDGE * evidence[region].mean():
        region = ndimage.binary_dilation(near_the_peak(SOFT_LEVEL), square, radius)
    return np.asarray(ndimage.binary_fill_holes(region))
