"""The built-in suites that are plain TOML on the general readers, on made-up files in the official layouts."""

from itertools import product

import numpy as np
import pytest
from PIL import Image

import shortcut_bench as sb


def write_images(folder, names):
    folder.mkdir(parents=True)
    random = np.random.default_rng(0)
    for name in names:
        Image.fromarray(random.integers(0, 256, (8, 8, 3), np.uint8)).save(folder / name)


def training_counts(suite, root):
    settings = {"shortcut.probability": 0.75}
    train = sb.load_splits(suite, data_root=root, cache=root / "cache", settings=settings)["train"]
    return train.classes, np.bincount(2 * train.labels + train.shortcuts).reshape(2, 2)


def test_dogs_and_cats_take_their_colour_from_the_list_that_names_them(tmp_path):
    names = [f"{animal}.{number}.jpg" for animal in ("cat", "dog") for number in range(80)]
    write_images(tmp_path / "dogs_cats" / "train", names)
    (tmp_path / "dogs_cats" / "list_bright.txt").write_text("\n".join(names[::2]))
    (tmp_path / "dogs_cats" / "list_dark.txt").write_text("\n".join(names[1::2]))
    classes, counts = training_counts("dogs_cats", tmp_path)
    assert classes == ["cat", "dog"] and counts.argmax(1).tolist() == [1, 0]  # dark cats and bright dogs


@pytest.mark.slow
def test_utkface_reads_its_labels_from_the_names_and_skips_a_misnamed_file(tmp_path):
    faces = product((5, 15, 30), (0, 1), (0, 1, 2), range(25))
    names = ["_".join(map(str, face)) + ".jpg.chip.jpg" for face in faces]
    write_images(tmp_path / "UTKFace", ["61_1_2017.jpg", *names])
    for suite in ("utkface_race", "utkface_age"):
        classes, counts = training_counts(suite, tmp_path)
        assert classes == ["female", "male"] and counts.argmax(1).tolist() == [0, 1]
