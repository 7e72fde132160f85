"""A tiny data set with a shortcut and an empty training group."""

from dataclasses import replace

import numpy as np

from shortcut_bench.core import data as names
from shortcut_bench.core.data import DataInfo, Examples, PreparedData

SIZE = 16


def toy_data(n_classes: int, channels: int, n: int = 96) -> PreparedData:
    """The class is which row is bright. The shortcut is a bright corner, which in training class 0 never has."""
    random = np.random.default_rng(0)

    def examples(biased: bool) -> Examples:
        labels = random.choice(n_classes, n, p=np.arange(n_classes, 0, -1) / sum(range(n_classes + 1)))
        shortcuts = ((labels > 0) & (random.random(n) < 0.8) if biased else random.random(n) < 0.5).astype(np.int64)
        images = random.integers(0, 96, (n, channels, SIZE, SIZE), dtype=np.uint8)
        images[np.arange(n), :, 2 * labels] = 200
        images[shortcuts == 1, :, -4:, -4:] = 255
        return Examples(images, labels, shortcuts, np.arange(n), np.arange(n), np.ones(n))

    unbiased = (names.SHORTCUT_FREE_TRAIN, names.GROUP_FIT, names.GROUP_SELECT, names.TEST_PREFIX + "neutral")
    splits = {name: examples(name not in unbiased) for name in (names.TRAIN, names.VALIDATION, *unbiased)}
    # The halves of the validation split follow these two's patients. A method that fits on one needs both.
    for half, name in enumerate((names.GROUP_FIT, names.GROUP_SELECT)):
        splits[name] = replace(splits[name], patient_ids=2 * np.arange(n) + half)
    info = DataInfo(
        fingerprint=f"toy-{n_classes}-{channels}-{n}",
        class_names=[f"class {label}" for label in range(n_classes)],
        shortcut_names=["plain", "marked"],
        image_shape=(channels, SIZE, SIZE),
        distributions=["neutral"],
        counts={
            name: np.bincount(2 * split.labels + split.shortcuts, minlength=2 * n_classes).reshape(-1, 2).tolist()
            for name, split in splits.items()
        },
        images_used=n * len(splits),
        images_listed=n * len(splits),
    )
    return PreparedData(info, splits)
