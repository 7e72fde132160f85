"""Measure `discover` against groups that it never sees. CelebA and Waterbirds are read from SHORTCUT_BENCH_DATA.

python scripts/measure/discover.py marks FOLDER [KIND ...]   a small CNN, and 3,000 faces with a planted mark
python scripts/measure/discover.py null FOLDER TRIES         models whose mistakes have nothing to do with the images
python scripts/measure/discover.py waterbirds FOLDER         a linear model on a frozen ResNet-50
"""

import hashlib
import os
import resource
import runpy
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import torch
import torch.nn.functional as F
from PIL import Image
from sklearn.linear_model import LogisticRegression
from torch import Tensor, nn

import shortcut_bench as sb
from shortcut_bench.diagnose.discover.findings import Discovery

CNN = """from pathlib import Path
import torch
from torch import nn

def network():
    layers = [part for a, b in ((3, 16), (16, 32), (32, 32)) for part in (nn.Conv2d(a, b, 3, 2, 1), nn.ReLU())]
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(512, 64), nn.ReLU(), nn.Linear(64, 2))

def load():
    model = network()
    model.load_state_dict(torch.load(Path(__file__).with_name("weights.pt")))
    return model
"""
LINEAR = """from pathlib import Path
import timm, torch
from torchvision.transforms import Normalize

def load():
    model = timm.create_model("resnet50.a1_in1k", pretrained=True, num_classes=1)
    model.fc.load_state_dict(torch.load(Path(__file__).with_name("weights.pt")))
    return torch.nn.Sequential(Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)), model)
"""
KINDS = ("corner", "faint", "moving", "stripe", "frame", "tint", "dark", "blur", "vignette", "slope")
FACES = {"data.target": "Smiling", "shortcut.kind": "none"}


def planted(kind: str, images: Tensor) -> Tensor:
    if kind == "corner":
        images[:, :, :4, :4] = torch.tensor([1.0, 0, 0])[:, None, None]
    elif kind == "faint":
        images[:, :, -5:, -5:].lerp_(torch.tensor([0, 0, 1.0])[:, None, None], 0.4)
    elif kind == "moving":
        for image, (top, left) in zip(images, torch.randint(27, (len(images), 2)), strict=True):
            image[:, top : top + 5, left : left + 5] = torch.tensor([1.0, 1, 0])[:, None, None]
    elif kind == "stripe":
        images[:, :, 26:28].lerp_(torch.arange(32.0) // 2 % 2, 0.5)
    elif kind == "frame":
        images[:, :, [0, -1]] *= 0.3
        images[:, :, :, [0, -1]] *= 0.3
    elif kind == "tint":
        images += torch.tensor([-0.03, 0.07, 0])[:, None, None]
    elif kind == "dark":
        images *= 0.6
    elif kind == "vignette":
        across = torch.linspace(-1, 1, images.shape[-1]) ** 2
        images *= 1 - 0.3 * (across + across[:, None])
    elif kind == "slope":
        images *= torch.linspace(0.6, 1, images.shape[-1])
    elif kind == "blur":
        images = F.avg_pool2d(images, 3, 1, 1, count_include_pad=False)
    return (255 * images.clamp(0, 1)).round() / 255


def faces(folder: Path, count: int) -> tuple[Tensor, Tensor]:
    train = sb.load_splits("celeba_patch", settings=FACES, cache=os.environ.get("CACHE", folder / ".cache"))["train"]
    return torch.stack([train[at][0] for at in range(count)]), train.labels[:count]


def save(images: Tensor, labels: Tensor, folder: Path) -> None:
    for at, (image, label) in enumerate(zip(images, labels.tolist(), strict=True)):
        (folder / ("serious", "smiling")[label]).mkdir(parents=True, exist_ok=True)
        pixels = (255 * image).round().byte().permute(1, 2, 0).numpy()
        Image.fromarray(pixels).save(folder / ("serious", "smiling")[label] / f"{at}.png")


def matches(found: Discovery, truth: np.ndarray, rows: np.ndarray | slice = slice(None)) -> list[float]:
    """In percent, for each true group. The shortcut's value 1 speaks for the last class."""
    table = found.images.assign(truth=truth).iloc[rows]
    agrees = (table["group"] == f"like_{found.classes[1]}") == table["truth"].astype(bool)
    return (100 * (agrees & table["group"].notna()).groupby([table["label"], table["truth"]]).mean()).round(1).tolist()


def marks(folder: Path, kinds: list[str]) -> None:
    clean, labels = faces(folder, 15000)
    for kind in kinds or KINDS:
        torch.manual_seed(3)
        images, marked = clean.clone(), labels.bool() ^ (torch.rand(len(labels)) < 0.05)
        images[marked] = planted(kind, images[marked])
        save(images[:3000], labels[:3000], (home := folder / kind) / "photos")
        (home / "model.py").write_text(CNN)
        model = runpy.run_path(str(home / "model.py"))["network"]()
        optimiser = torch.optim.Adam(model.parameters(), 0.002)
        for batch in torch.randint(3000, len(labels), (600, 64)):
            optimiser.zero_grad()
            F.cross_entropy(model(images[batch]), labels[batch]).backward()
            optimiser.step()
        torch.save(model.state_dict(), home / "weights.pt")
        start = time.monotonic()
        found = sb.discover(
            model=f"{home}/model.py:load", images=home / "photos", out=home / "found", unseen=True, words=None
        )
        truth = marked[[int(Path(file).stem) for file in found.images["file"]]].numpy()
        memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        print(
            kind, matches(found, truth), f"{time.monotonic() - start:.0f} s, {memory:.1f} GB.", found.answer, flush=True
        )


class Unrelated(nn.Module):
    """It knows each image's class, and errs where a digest of the pixels tells it to."""

    def __init__(self, classes: dict[bytes, int], salt: int, rate: float) -> None:
        super().__init__()
        self.classes, self.salt, self.rate, self.last = classes, salt, rate, nn.Linear(2, 2)
        self.last.load_state_dict({"weight": 4 * torch.eye(2), "bias": torch.zeros(2)})

    def forward(self, images: Tensor) -> Tensor:
        keys = [(255 * image).round().byte().numpy().tobytes() for image in images]
        draws = torch.tensor([list(hashlib.sha256(key + str(self.salt).encode()).digest()[:3]) for key in keys]) / 256
        answers = torch.tensor([self.classes.get(key, 0) for key in keys]) ^ (draws[:, 0] < self.rate)
        return self.last(F.one_hot(answers, 2) + 0.2 * draws[:, 1:])


def null(folder: Path, tries: int) -> None:
    images, labels = faces(folder, 1000)
    images = F.avg_pool2d(images, 2)
    save(images, labels, folder / "null")
    classes = {(255 * x).round().byte().numpy().tobytes(): int(y) for x, y in zip(images, labels, strict=True)}
    models = (Unrelated(classes, salt, (0.05, 0.2, 0.4)[salt % 3]) for salt in range(tries))
    found = (sb.discover(model=model, images=folder / "null", words=None, cache=folder / ".cache") for model in models)
    print(f"Something was flagged in {sum(each.slices['flagged'].any() for each in found)} of {tries} tries.")


def waterbirds(folder: Path) -> None:
    from shortcut_bench.datasets.preparation import prepare
    from shortcut_bench.nets.features.frozen_data import as_features
    from shortcut_bench.nets.kinds.choosing import resolve_model
    from shortcut_bench.suites.planning import Request, make_plan

    root, cache = Path(os.environ["SHORTCUT_BENCH_DATA"]), Path(os.environ.get("CACHE", folder / ".cache"))
    plan = make_plan(Request("waterbirds_frozen", methods=["naive_class"], data_root=root))
    data, encoder = (
        prepare(plan.variants[0].data, plan.variants[0].shortcut, root, cache),
        resolve_model(plan.shared["model"], 224),
    )
    splits = as_features(data, encoder, cache, torch.device("cpu"), 2, lambda *_: None).splits
    features = {
        name: splits[name].images[np.arange(len(splits[name].labels))] for name in ("train", "validation", "test_test")
    }
    linear = LogisticRegression(C=0.1, max_iter=500).fit(features["train"], splits["train"].labels)
    folder.mkdir(parents=True, exist_ok=True)
    torch.save(
        {"weight": torch.tensor(linear.coef_).float(), "bias": torch.tensor(linear.intercept_).float()},
        folder / "weights.pt",
    )
    (folder / "model.py").write_text(LINEAR)
    table = pd.read_csv(root / "waterbirds/metadata.csv").sort_values("img_filename")
    table = table.iloc[splits["validation"].image_ids]
    table["bird"] = np.array(["landbird", "waterbird"])[table["y"]]
    found = sb.discover(
        table, model=f"{folder}/model.py:load", images=root / "waterbirds", label_column="bird",
        path_column="img_filename", size=224, crop=0.875, out=folder / "found",
    )  # fmt: skip
    print(matches(found, table["place"].to_numpy()), found.slices.to_string(), sep="\n")
    # DFR reads only the validation groups. The test rows keep their true ones, to be scored by.
    rows = [
        pd.DataFrame(
            {"split": name.removeprefix("test_"), "label": splits[name].labels, "true": splits[name].shortcuts}
        )
        for name in features
    ]
    rows[1]["inferred"] = (found.images["group"] == "like_waterbird").to_numpy().astype(int)
    assert (rows[1]["true"] == table["place"].to_numpy()).all()
    every = pd.concat(rows)
    every.assign(inferred=every["inferred"].fillna(every["true"]).astype(int)).to_csv(folder / "rows.csv", index=False)
    np.save(folder / "features.npy", np.concatenate(list(features.values())))
    for groups in ("true", "inferred"):
        own = f'file = "rows.csv"\nfeatures = "features.npy"\nsplit_column = "split"\ngroup_column = "{groups}"'
        (suite := folder / f"{groups}.toml").write_text(f'model.head_width = 0\n[data]\nsource = "table"\n{own}')
        scores = sb.run(suite, methods="dfr", seeds=3, results=folder / "results")
        print(
            groups,
            scores.query("distribution == 'all' and metric == 'worst_group_accuracy'")[["mean", "std"]].to_string(),
        )


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["marks", folder, *kinds]:
            marks(Path(folder), kinds)
        case ["null", folder, tries]:
            null(Path(folder), int(tries))
        case ["waterbirds", folder]:
            waterbirds(Path(folder))
        case _:
            sys.exit(__doc__)
