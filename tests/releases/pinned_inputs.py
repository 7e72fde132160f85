"""The data and plugins that the pins were made from. Changing a byte of what these write moves the pins."""

import struct
from pathlib import Path

import numpy as np
from PIL import Image

# A plugin's text is its version, so these are strings, out of a formatter's reach.
_METHOD = """\
from dataclasses import dataclass

import torch.nn.functional as F

import shortcut_bench as sb
{penalty}


class PenalisedLogits(sb.Objective):
    def __init__(self, nets, train, penalty):
        super().__init__()
        self.classifier, self.penalty = nets.classifier(), penalty

    def loss(self, batch):
        logits = self.classifier(batch.images)
        return F.cross_entropy(logits, batch.labels) + self.penalty * logits.square().mean()


@sb.register("{name}")
@dataclass(frozen=True)
class Penalised(sb.Method):
    search_space = dict(penalty=sb.LogUniform(0.001, 1))
    penalty: float = 0.1

    def fit(self, task, trainer):
        return trainer.stage(PenalisedLogits, task.train, penalty=SCALE * self.penalty).classifier
"""
_ENCODER = """\
from torch import nn

import shortcut_bench as sb


@sb.register_encoder("own_encoder")
def own_encoder(shape, settings):
    return nn.Sequential(nn.Conv2d(shape[0], 4, 3, stride=2), nn.ReLU(), nn.Flatten())
"""
_PLUGINS = {
    "own_method.py": _METHOD.format(name="own_method", penalty="SCALE = 2"),
    "own_importer.py": _METHOD.format(name="own_importer", penalty="from own_constants import SCALE"),
    "own_constants.py": "SCALE = 2\n",
    "own_encoder.py": _ENCODER,
}


def write_plugins(folder: Path) -> None:
    for name, text in _PLUGINS.items():
        _write_text(folder / name, [text])


def write_data(root: Path) -> Path:
    """Every source, in its official layout."""
    _write_idx(root / "MNIST/raw", seed=1)
    _write_idx(root / "FashionMNIST/raw", seed=2)
    _write_celeba(root / "celeba")
    _write_waterbirds(root / "waterbirds")
    _write_x_rays(root)
    _write_own(root / "own")
    return root


def _cells(count: int, seed: int):
    """(number, label, group, split). The group mostly follows the label, and the groups' sizes all differ."""
    random = np.random.RandomState(seed)
    for number in range(count):
        label = int(random.random_sample() < 0.4)
        yield number, label, label ^ int(random.random_sample() < 0.35), (0, 0, 1, 2)[number % 4]


def _write_image(path: Path, seed: int, shape=(8, 8, 3)) -> None:
    # PNG whatever the name says, since JPEG decoders differ. RandomState's stream is frozen, unlike Generator's.
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.random.RandomState(seed).randint(0, 256, shape, np.uint8)).save(path, "PNG")


def _write_text(path: Path, lines: list[str]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(("\n".join(lines).rstrip() + "\n").encode())


def _write_idx(folder: Path, seed: int) -> None:
    folder.mkdir(parents=True)
    random = np.random.RandomState(seed)
    for prefix, count in (("train", 600), ("t10k", 100)):
        images, labels = random.randint(0, 256, (count, 28, 28), np.uint8), (np.arange(count) % 10).astype(np.uint8)
        (folder / f"{prefix}-images-idx3-ubyte").write_bytes(struct.pack(">4I", 2051, count, 28, 28) + images.tobytes())
        (folder / f"{prefix}-labels-idx1-ubyte").write_bytes(struct.pack(">2I", 2049, count) + labels.tobytes())


def _write_celeba(home: Path) -> None:
    attributes, partition = ["170", "Blond_Hair Male Attractive Smiling"], []
    for number, label, group, split in _cells(170, seed=3):
        name = f"{number + 1:06d}.jpg"
        attributes.append(" ".join([name, *(str(2 * on - 1) for on in (label, 1 - group, group, 1 - label))]))
        partition.append(f"{name} {split}")
        if number < 160:  # the list names more faces than are on disk
            _write_image(home / "img_align_celeba" / name, number)
    _write_text(home / "list_attr_celeba.txt", attributes)
    _write_text(home / "list_eval_partition.txt", partition)


def _write_waterbirds(home: Path) -> None:
    lines = ["img_id,img_filename,y,split,place"]
    for number, label, group, split in _cells(160, seed=4):
        name = f"{number % 3:03d}.Bird/{number}.jpg"
        # As in the real set, the background follows the class only in training.
        lines.append(f"{number},{name},{label},{split},{label if split == 0 and number % 3 else group}")
        _write_image(home / name, 1000 + number, (16, 16, 3))
    _write_text(home / "metadata.csv", lines)


def _write_x_rays(root: Path) -> None:
    nih, chexpert = ["Image Index,Finding Labels,Patient ID"], ["Path,Frontal/Lateral,No Finding,Pneumonia"]
    for number in range(100):
        patient, ill = number // 2 + 1, number % 6 < 2
        name = f"{patient:08d}_{number % 2:03d}.png"
        nih.append(f"{name},{'Mass' if number % 17 == 0 else 'Edema|Pneumonia' if ill else 'No Finding'},{patient}")
        _write_image(root / "nih/images" / name, 2000 + number, (8, 8))

        name = f"NORMAL/IM-{patient:04d}-{number}.jpeg" if ill else f"PNEUMONIA/person{patient}_virus_{number}.jpeg"
        # The last image is a copy of the first.
        _write_image(root / "chest_xray" / ("train" if number % 5 else "test") / name, 3000 + number % 99, (8, 8))

        name = f"train/patient{patient:05d}/study{number}/view1.jpg"
        findings = ",-1.0" if number % 13 == 0 else "1.0," if ill else ",1.0"
        chexpert.append(f"CheXpert-v1.0/{name},{'Frontal' if number % 19 else 'Lateral'},{findings}")
        _write_image(root / "chexpert" / name, 4000 + number, (8, 8))
    _write_text(root / "nih/Data_Entry_2017_v2020.csv", nih)
    _write_text(root / "chexpert/train.csv", chexpert)


def _write_own(home: Path) -> None:
    """One set of images, which both `folders` and `table` can read."""
    lines = ["file,label,group,split,patient,kind"]
    for number, label, group, split in _cells(200, seed=5):
        animal, place = ("cat", "dog")[label], ("indoors", "outdoors")[group]
        name = f"images/{animal}/{place}/p{number // 2}_{number}.png"
        lines.append(f"{name},{animal},{place},{('train', 'val', 'test')[split]},p{number // 2},{number % 3}")
        _write_image(home / name, 5000 + number)
    _write_text(home / "labels.csv", lines)
