"""What each flagged slice looks like: its pictures, and guesses at words for it."""

import numpy as np

from shortcut_bench.core.console import stepping
from shortcut_bench.datasets.reading.images import read_images
from shortcut_bench.datasets.splits.sampling import random_for
from shortcut_bench.diagnose.discover.pictures import Gallery, gallery
from shortcut_bench.diagnose.discover.searching import Search
from shortcut_bench.diagnose.discover.slices import Slice
from shortcut_bench.diagnose.discover.views import Viewer
from shortcut_bench.diagnose.discover.words import MOST_IMAGES, guess_words

_MOST_SLICES, _PICTURES, _MOST_FOR_WORDS = 6, 5, 40


def examples_of(search: Search, viewer: Viewer) -> dict[Slice, tuple[np.ndarray, np.ndarray]]:
    """For the first flagged slices: the pixels of random images in each, and of its classmates in no flagged slice."""
    flagged = [each for each in search.slices if each.flagged]
    random, shown = random_for(0, "examples"), flagged[:_MOST_SLICES]

    def drawn(positions: np.ndarray) -> np.ndarray:
        rows = random.permutation(search.rows[positions])[: min(_MOST_FOR_WORDS, MOST_IMAGES // (2 * len(shown)))]
        return random.permutation(read_images(viewer.photos.at(rows), viewer.preprocessing))

    def rest(label: int) -> np.ndarray:
        in_class = np.flatnonzero(viewer.photos.labels[search.rows] == label)
        return np.setdiff1d(in_class, np.concatenate([each.members for each in flagged]))

    return {each: (drawn(each.members), drawn(rest(each.label))) for each in shown}


def galleries_of(
    examples: dict[Slice, tuple[np.ndarray, np.ndarray]], viewer: Viewer, private: bool
) -> dict[Slice, tuple[Gallery, Gallery]]:
    galleries = {}
    with stepping("Finding where the model looks", len(examples)) as advance:
        for each, (inside, outside) in examples.items():
            # Each side is hidden behind the other's mean, so that what only one of them has goes away.
            first, second = (
                gallery(own[:_PICTURES], other.mean(0).astype(np.uint8), viewer.model, private)
                for own, other in ((inside, outside), (outside, inside))
            )
            galleries[each] = first, second
            advance()
    return galleries


def words_for(
    examples: dict[Slice, tuple[np.ndarray, np.ndarray]], encoder: str, viewer: Viewer
) -> dict[Slice, list[str]]:
    return dict(zip(examples, guess_words(encoder, list(examples.values()), viewer.device), strict=True))
