"""What `sb.run(data=...)` makes of torch Datasets."""

import tomllib

import numpy as np
import pytest
import torch
from PIL import Image
from small_sets import prepared, write_image
from torch.utils.data import ConcatDataset, Dataset, Subset, TensorDataset
from torchvision.datasets import ImageFolder

import shortcut_bench as sb
from shortcut_bench.suites.given_data import suite_for


class Wrapped(Dataset):
    def __init__(self, inner):
        self.inner = inner

    def __len__(self):
        return len(self.inner)

    def __getitem__(self, index):
        return self.inner[index]


def made(folder, **data):
    suite = suite_for(data, None, folder / "cache")
    return prepared(suite.parent, tomllib.loads(suite.read_text())["data"])


@pytest.fixture
def folders(tmp_path):
    """The test folder lacks the first class."""
    for number, place in enumerate(["train/a", "train/b", "train/c", "test/b", "test/c"] * 8):
        write_image(tmp_path / place / f"{number}.png", number)
    return ImageFolder(tmp_path / "train"), ImageFolder(tmp_path / "test")


@pytest.mark.parametrize("wrap", [lambda own: own, lambda own: ConcatDataset([Subset(own, range(16))])])
def test_a_folder_that_lacks_a_class_keeps_the_others_names(tmp_path, folders, wrap):
    info = made(tmp_path, train=folders[0], test=wrap(folders[1])).info
    assert info.class_names == ["a", "b", "c"] and info.counts["test_test"] == [[0], [8], [8]]


@pytest.mark.parametrize(("first", "second"), [(None, Wrapped), (Wrapped, Wrapped), (Wrapped, None), (None, list)])
def test_a_wrapper_that_hides_the_missing_class_is_refused(tmp_path, folders, first, second):
    train, test = (wrap(own) if wrap else own for wrap, own in zip((first, second), folders, strict=True))
    with pytest.raises(sb.InputError, match="may number its classes otherwise"):
        made(tmp_path, train=train, test=test)


@pytest.mark.parametrize("mark", [-1, -100])
def test_torchs_mark_for_no_label_is_no_class(tmp_path, mark):
    x, labels = torch.randn(60, 4), torch.tensor([0, 1, mark] * 20)
    with pytest.raises(sb.InputError, match=f"the label {mark}"):
        made(tmp_path, train=TensorDataset(x, labels))
    assert made(tmp_path, train=TensorDataset(x, torch.tensor([1, -1] * 30))).info.class_names == ["-1", "1"]


def test_a_test_set_that_is_the_training_set_is_refused(tmp_path):
    own = TensorDataset(torch.randn(60, 4), torch.arange(60) % 2)
    with pytest.raises(sb.InputError, match="copies of held-out examples"):
        made(tmp_path, train=own, test=own)


def test_large_doubles_keep_their_differences(tmp_path):
    x = 1e12 + torch.arange(60.0, dtype=torch.float64)[:, None]
    assert made(tmp_path, train=TensorDataset(x, torch.arange(60) % 2)).splits["train"].images[
        :
    ].std() == pytest.approx(1)


def test_the_test_set_decides_neither_the_size_nor_the_channels(tmp_path):
    def examples(*shape):
        pixels = np.random.default_rng(0).integers(256, size=(20, *shape), dtype=np.uint8)
        return [(Image.fromarray(image), at % 2) for at, image in enumerate(pixels)]

    assert made(tmp_path, train=examples(12, 12), test=examples(20, 20, 3)).info.image_shape == (1, 12, 12)
