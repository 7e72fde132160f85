"""Write a small hospital's images, their table and a suite, and train a model that leans on a marker.

Each image shows a round lesion or none. Portable machines print a marker in the corner, and the ill get the portable
machine far more often in training. docs/audit.md finds that, mends it and exports the result. docs/discover.md
finds it with no table, in the folder photos.

python examples/own_model/make_example.py clinic
"""

import argparse
import runpy
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import torch
import torch.nn.functional as F
from PIL import Image

SIDE = 16
PATIENTS = {"train": 300, "val": 200, "test": 300}
MODEL = """\
from pathlib import Path

import torch
from torch import nn


def network():
    return nn.Sequential(
        nn.Conv2d(1, 16, 5, padding=2), nn.ReLU(), nn.AvgPool2d(4), nn.Flatten(), nn.Linear(256, 1)
    )


def load():
    model = network()
    model.load_state_dict(torch.load(Path(__file__).with_name("weights.pt")))
    return model
"""
SUITE = """\
[data]
source = "table"
file = "labels.csv"
images = "images"
label_column = "finding"
classes = ["healthy", "ill"]  # in the model's order
group_column = "machine"
patient_column = "patient"
split_column = "split"
size = 16
channels = 1

[model]
trained = "model.py:load"

[methods.dpe]  # Chosen on the validation set. At the default rate, its loss swings on these features.
refit_rate = 0.0001
refit_steps = 400
"""


def patients(random: np.random.Generator) -> pd.DataFrame:
    """Two images a patient. The ward goes with the machine, and leaves no trace in the image."""
    split = np.repeat(list(PATIENTS), list(PATIENTS.values()))
    ill = random.random(len(split)) < 0.5
    portable = ill ^ (random.random(len(split)) < np.where(split == "train", 0.02, 0.3))
    table = pd.DataFrame(
        {
            "patient": [f"P{number:04d}" for number in range(len(split))],
            "split": split,
            "finding": np.where(ill, "ill", "healthy"),
            "machine": np.where(portable, "portable", "fixed"),
            "ward": np.where(portable ^ (random.random(len(split)) < 0.2), "intensive", "general"),
            "sex": random.choice(["F", "M"], len(split)),
            "age": random.integers(20, 90, len(split)),
        }
    )
    return pd.concat([table.assign(file=table["patient"] + f"_{visit}.png") for visit in (1, 2)], ignore_index=True)


def pictures(table: pd.DataFrame, random: np.random.Generator) -> np.ndarray:
    rows, columns = np.mgrid[:SIDE, :SIDE]
    y, x = random.uniform(8, 11, (2, len(table), 1, 1))
    lesions = (
        np.exp(-((rows - y) ** 2 + (columns - x) ** 2) / 8) * (table["finding"] == "ill").to_numpy()[:, None, None]
    )
    images = random.normal(0.3, 0.08, lesions.shape) + 0.15 * lesions
    images[table["machine"] == "portable", :3, :3] = 1
    return (255 * images.clip(0, 1)).astype(np.uint8)


def train(folder: Path, images: np.ndarray, is_ill: np.ndarray) -> None:
    torch.manual_seed(0)
    model = runpy.run_path(str(folder / "model.py"))["network"]()
    inputs, labels = torch.tensor(images[:, None]) / 255, torch.tensor(is_ill).float()
    optimiser = torch.optim.Adam(model.parameters(), 0.01)
    for batch in torch.randint(len(labels), (60, 64)):
        optimiser.zero_grad()
        F.binary_cross_entropy_with_logits(model(inputs[batch])[:, 0], labels[batch]).backward()
        optimiser.step()
    torch.save(model.state_dict(), folder / "weights.pt")


def write_example(folder: Path) -> None:
    random = np.random.default_rng(0)
    table = patients(random)
    images = pictures(table, random)
    (folder / "images").mkdir(parents=True, exist_ok=True)
    for name, image in zip(table["file"], images, strict=True):
        Image.fromarray(image).save(folder / "images" / name)
    for row in table[table["split"] != "train"].itertuples():
        (folder / "photos" / row.finding).mkdir(parents=True, exist_ok=True)
        shutil.copy(folder / "images" / row.file, folder / "photos" / row.finding)
    table.to_csv(folder / "labels.csv", index=False)
    table[table["split"] == "val"].to_csv(folder / "val.csv", index=False)
    (folder / "model.py").write_text(MODEL)
    (folder / "clinic.toml").write_text(SUITE)
    trained_on = (table["split"] == "train").to_numpy()
    train(folder, images[trained_on], (table["finding"] == "ill").to_numpy()[trained_on])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    write_example(parser.parse_args().folder)
