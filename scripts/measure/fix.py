"""Measure `fix` against groups that it never sees. CelebA and Waterbirds are read from SHORTCUT_BENCH_DATA.

python scripts/measure/fix.py marks FOLDER [CASE ...]   3,000 faces of 64 pixels with a mark, under --no-ask
python scripts/measure/fix.py waterbirds FOLDER         the training folder, with 200 answers given through the page

A case is `none`, one of discover.py's kinds, or such a kind and `-alone`, which puts it on one class only.
"""

import json
import os
import re
import runpy
import subprocess
import sys
import time
from pathlib import Path
from urllib.request import urlopen

import numpy as np
import pandas as pd
import torch
from PIL import Image
from torch import Tensor

import shortcut_bench as sb
from shortcut_bench.diagnose.fix.start import DEFAULT_ENCODER
from shortcut_bench.diagnose.frozen_encoder import frozen_encoder
from shortcut_bench.nets.pixels import map_images, to_uint8

CHECKOUT = Path(__file__).resolve().parents[2]
OF_DISCOVER = runpy.run_path(str(Path(__file__).with_name("discover.py")))
CASES = ("corner", "corner-alone", "moving", "none")
TRAIN, TEST = 3000, 1200
SUITE = """default_methods = ["logit_adjustment", "group_dro", "rwg", "dfr"]
seeds = 3
trials = 8
search = "own_seed"
model.head_width = 0
training = { optimizer = "sgd", learning_rate = 0.01, weight_decay = 0.01 }
data = { source = "table", file = "rows.csv", features = "features.npy", group_column = "mark", split_column = "split" }
"""


def by_group(model: Path, images: Tensor, labels: Tensor, values: Tensor) -> list[float]:
    """In percent, from the exported model."""
    right = map_images(torch.export.load(model).module(), images, torch.device("cpu")).argmax(1) == labels
    groups = 2 * labels + values
    return [round(100 * float(right[groups == group].float().mean()), 1) for group in groups.unique()]


def marks(folder: Path, cases: list[str]) -> None:
    settings = OF_DISCOVER["FACES"] | {"data.size": 64}
    faces = sb.load_splits("celeba_patch", settings=settings, cache=os.environ.get("CACHE", folder / ".cache"))["train"]
    clean, labels = torch.stack([faces[at][0] for at in range(TRAIN + TEST)]), faces.labels[: TRAIN + TEST]
    for case in cases or CASES:
        torch.manual_seed(0)
        kind, _, alone = case.partition("-")
        draws = torch.rand(len(labels))
        marked = labels.bool() & (draws < 0.9) if alone else labels.bool() ^ (draws < 0.05)
        marked[TRAIN:] = torch.rand(TEST) < 0.5
        images, home = clean.clone(), folder / case
        images[marked] = OF_DISCOVER["planted"](kind, images[marked])
        OF_DISCOVER["save"](images[:TRAIN], labels[:TRAIN], home / "photos")
        started, used = time.monotonic(), time.process_time()
        found = sb.fix(home / "photos", out=home / "fixed", ask=False, text_encoder=None)
        print(f"{case}, {time.monotonic() - started:.0f} s, {time.process_time() - used:.0f} CPU s. {found.answer}")
        test = images[TRAIN:], labels[TRAIN:], marked[TRAIN:].long()
        print("  True groups:", by_group(home / "fixed/model.pt2", *test), flush=True)
        if kind != "none":
            print("  Given the true groups:", with_true_groups(images, labels, marked, home), flush=True)


def with_true_groups(images: Tensor, labels: Tensor, marked: Tensor, home: Path) -> dict[str, float]:
    """Worst groups of tuned rows on the same features. A fifth of the training images validate them."""
    encoder = frozen_encoder(DEFAULT_ENCODER, (3, 128, 128), home / "fixed/.cache", torch.device("cpu"))
    np.save(home / "features.npy", encoder.features(encoder.encode(map(to_uint8, images.split(16)))))
    rows = pd.DataFrame({"label": labels, "mark": marked.long(), "split": "train"})
    rows.loc[TRAIN * 4 // 5 :, "split"], rows.loc[TRAIN:, "split"] = "val", "test"
    rows.to_csv(home / "rows.csv", index=False)
    (home / "true.toml").write_text(SUITE)
    scores = sb.run(home / "true.toml", results=home / "results")
    worst = scores.query("distribution == 'all' and metric == 'worst_group_accuracy'")
    return dict(zip(worst["method"], worst["mean"].round(1), strict=True))


def waterbirds(folder: Path) -> None:
    root = Path(os.environ["SHORTCUT_BENCH_DATA"]).resolve() / "waterbirds"
    table = pd.read_csv(root / "metadata.csv")
    train, test = table.query("split == 0"), table.query("split == 2")
    places = {}
    for row in train.itertuples():
        link = folder / "photos" / ("landbird", "waterbird")[row.y] / Path(row.img_filename).name
        link.parent.mkdir(parents=True, exist_ok=True)
        if not link.exists():
            link.symlink_to(root / row.img_filename)
        places[link.parent.name, link.name] = ("land", "water")[row.place]
    truth = [places[name] for name in sorted(places)]
    command = [sys.executable, CHECKOUT / "run_all.py", "fix", folder / "photos", "--out", folder / "fixed", "--ask"]
    with subprocess.Popen([*command, "--text-encoder", "none"], stderr=subprocess.PIPE, text=True) as fix:
        assert fix.stderr
        for line in fix.stderr:
            print(line, end="", file=sys.stderr)
            if address := re.search(r"http://127\S+", line):
                state, waits = json.load(urlopen(address[0], b'{"names": ["land", "water"]}')), []
                while not state["over"]:
                    message, started = {"row": state["row"], "value": truth[state["row"]]}, time.monotonic()
                    state = json.load(urlopen(address[0], json.dumps(message).encode()))
                    waits.append(time.monotonic() - started)
                print(f"The page waited {np.median(waits):.3f} s for most images, and {max(waits):.3f} s at most.")
    files = pd.read_csv(folder / "fixed/images.csv")["file"]
    assert [tuple(file.split("/")) for file in files] == sorted(places)
    sized = (Image.open(root / file).resize((224, 224), Image.Resampling.BILINEAR) for file in test["img_filename"])
    images = torch.from_numpy(np.stack([np.asarray(image.convert("RGB")).transpose(2, 0, 1) for image in sized]))
    labels, values = torch.tensor(test[["y", "place"]].to_numpy().T)
    print("True test groups:", by_group(folder / "fixed/model.pt2", images, labels, values))


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["marks", folder, *cases]:
            marks(Path(folder), cases)
        case ["waterbirds", folder]:
            waterbirds(Path(folder))
        case _:
            sys.exit(__doc__)
