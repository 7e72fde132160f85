"""Time each command and Python function on a small input and on ten times as much, beside the work it cannot avoid.

python scripts/measure/timings.py [NAME ...] [--only small|large] [--folder DIR]

Times are CPU seconds on one thread, child processes included. A command is a new process, so its bare work includes
importing the libraries that it needs. A function is called as in a notebook, after all imports.
All inputs are made up. `discover-words` and `texts` download models, and are timed only when named. Linux only.
"""

import argparse
import hashlib
import io
import json
import lzma
import os
import runpy
import shlex
import shutil
import sys
import tempfile
import traceback
import zipfile
from collections.abc import Callable, Sequence
from functools import cache, partial
from importlib import import_module
from itertools import product
from pathlib import Path
from typing import NamedTuple

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", CUDA_VISIBLE_DEVICES="")
os.environ.update(SHORTCUT_BENCH_LAUNCHER="local")
sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "tests" / "support"))

import made_up_records
import msgspec
import numpy as np
import pandas as pd
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor, nn

import shortcut_bench as sb
from shortcut_bench.diagnose.frozen_encoder import frozen_encoder
from shortcut_bench.methods.shared.shallow_network import ShallowNetwork
from shortcut_bench.nets.pixels import to_float
from shortcut_bench.nets.placement import keep_freed_memory
from shortcut_bench.nets.settings import ModelSettings
from shortcut_bench.store.store import Store
from shortcut_bench.testing import check_method
from shortcut_bench.training.optimisers import Optimiser
from shortcut_bench.training.settings import TrainingSettings

CHECKOUT = Path(__file__).resolve().parents[2]
TORCH, TABLES = "torch", "numpy, pandas"
SIDE, FEATURES, STEPS = 32, 2048, TrainingSettings.steps
MARK_READER = """import torch
from torch import nn

def load():
    torch.manual_seed(0)
    model = nn.Sequential(nn.AdaptiveAvgPool2d(8), nn.Conv2d(3, 16, 1), nn.Flatten(), nn.Linear(1024, 2))
    model[1].weight.data[0, :, 0, 0], model[1].bias.data[0] = torch.tensor([1.0, -0.5, -0.5]), 0
    model[3].weight.data[1, 0], model[3].bias.data[1] = 12, -5
    return model
"""
"""A model that has learnt nothing but the red mark."""

Work = Callable[[], object]


class Case(NamedTuple):
    ours: str | Work
    """A command's words, or a call."""
    bare: Work = lambda: None
    libraries: Sequence[str] = ()
    """What a command must import, beside what its bare work imports by itself."""


def cpu_seconds(work: Work) -> float:
    """In a child process, so that nothing it imports or keeps helps the next."""
    if (child := os.fork()) == 0:
        try:
            with Path("log.txt").open("w") as log:
                os.dup2(log.fileno(), 1)
                os.dup2(log.fileno(), 2)
            work()
            os._exit(0)
        except BaseException:
            traceback.print_exc()
        os._exit(1)
    _, status, usage = os.wait4(child, 0)
    if status:
        sys.exit(Path("log.txt").read_text())
    return usage.ru_utime + usage.ru_stime


def python(*words: str) -> Work:
    return partial(os.execv, sys.executable, [sys.executable, *words])


def command(words: str) -> Work:
    return python(str(CHECKOUT / "run_all.py"), *shlex.split(words))


@cache
def import_seconds(*libraries: str) -> float:
    return min(cpu_seconds(python("-c", f"import {', '.join(['sys', *libraries])}")) for _ in range(2))


# The inputs. Each is made once, in the folder above the one in which a case works.


def made_once(make: Callable[..., None]) -> Callable[..., Path]:
    def folder_of(*sizes: int) -> Path:
        folder = Path("..", "-".join([make.__name__, *map(str, sizes)])).resolve()
        if not folder.exists():
            (unfinished := Path(tempfile.mkdtemp(dir=".."))).chmod(0o755)
            cpu_seconds(partial(make, unfinished.resolve(), *sizes))
            unfinished.rename(folder)
        return folder

    return folder_of


def examples(count: int) -> pd.DataFrame:
    """The group agrees with the label in 90% of the rows, which are split 40/10/50% as Waterbirds' are."""
    random = np.random.default_rng(0)
    labels = random.integers(0, 2, count)
    splits = np.resize(np.repeat(["train", "val", "test"], [4, 1, 5]), count)
    return pd.DataFrame({"label": labels, "group": labels ^ (random.random(count) < 0.1), "split": splits})


@made_once
def photos(folder: Path, count: int, side: int = SIDE) -> None:
    """Smooth blobs, since JPEG decodes noise more slowly than photographs. The group is a red mark."""
    random, table = np.random.default_rng(0), examples(count).assign(file=[f"images/{at}.jpg" for at in range(count)])
    (folder / "images").mkdir()
    for row in table.itertuples():
        coarse = random.integers(0, 200, (6, 6, 1)) + random.integers(0, 30, (6, 6, 3)) + 25 * row.label
        image = Image.fromarray(coarse.astype(np.uint8)).resize((side, side), Image.Resampling.BICUBIC)
        image.paste("red", (0, 0, side // 8 * row.group, side // 8))
        image.save(folder / row.file)
    table.to_csv(folder / "table.csv", index=False)
    (folder / "model.py").write_text(MARK_READER)
    write_suite(folder, f'path_column = "file"\nsize = {side}')


@made_once
def features(folder: Path, count: int) -> None:
    (table := examples(count)).to_csv(folder / "table.csv", index=False)
    rows = np.random.default_rng(0).standard_normal((count, FEATURES), np.float32)
    rows[:, :2] += table[["label", "group"]].to_numpy() * (2, 4)
    np.save(folder / "features.npy", rows)
    write_suite(folder, 'features = "features.npy"\n[model]\nhead_width = 0\n[training]\noptimizer = "sgd"')


def write_suite(folder: Path, rest: str) -> None:
    keys = 'source = "table"\nfile = "table.csv"\ngroup_column = "group"\nsplit_column = "split"'
    (folder / "own.toml").write_text(f'default_methods = ["naive_class"]\nseeds = 1\n[data]\n{keys}\n{rest}\n')


@made_once
def trained(folder: Path) -> None:
    sb.run(photos(1000) / "own.toml", settings={"training.steps": 20}, results=folder)


@made_once
def records(folder: Path, seeds: int, test_size: int) -> None:
    models = [made_up_records.Model(f"method_{number}") for number in range(5)]
    made_up_records.write_sweep(Store(folder / "made_up"), models, seeds, test_size)


@made_once
def scores(folder: Path, count: int) -> None:
    simulated = runpy.run_path(str(Path(__file__).with_name("audit.py")))["simulated"]
    simulated(np.random.default_rng(0), count, view=0.5, visits=3).to_csv(folder / "table.csv", index=False)


# The bare work, as a short script would do it with the same libraries and no checks.


def decoded(folder: Path) -> Tensor:
    files = pd.read_csv(folder / "table.csv")["file"]
    return torch.from_numpy(
        np.stack([np.asarray(Image.open(folder / file)).transpose(2, 0, 1).copy() for file in files])
    )


@torch.no_grad()
def outputs(network: Callable[[Tensor], Tensor], inputs: Tensor, batch: int = 64) -> Tensor:
    return torch.cat([network(to_float(part)) for part in inputs.split(batch)])


def classifier() -> nn.Module:
    return sb.Networks(ModelSettings(), (3, SIDE, SIDE), 2).classifier().to(memory_format=torch.channels_last)


def descend(network: nn.Module, inputs: Tensor, steps: int, batch: int = 128) -> None:
    """With torch's fused updates, as a function: its optimiser classes take seconds to import."""
    labels, kind = torch.arange(len(inputs)) % 2, "sgd" if inputs.ndim == 2 else "adam"
    optimiser = Optimiser(sb.ParameterGroup(network), TrainingSettings(kind, weight_decay=0.01), inputs.device)
    for drawn in torch.randint(len(inputs), (steps, batch)):
        network.zero_grad()
        F.cross_entropy(network(to_float(inputs.index_select(0, drawn))), labels[drawn]).backward()
        optimiser.step()


def train_and_score(network: nn.Module, inputs: Tensor, steps: int, batch: int = 64, is_kept: bool = True) -> None:
    """Score validation at each checkpoint. Of a search's candidates, only one is tested and saved."""
    train, validation, test = inputs.tensor_split([len(inputs) * 4 // 10, len(inputs) // 2])
    for length in np.diff([0, *TrainingSettings().stopping_steps(steps)]):
        descend(network, train, length)
        outputs(network, validation, batch)
    if is_kept:
        np.save("scores.npy", outputs(network, test, batch))
        torch.save(network.state_dict(), "model.pt")


def draw(results: Path) -> None:
    """For each figure that we wrote, one plain chart in the same formats."""
    from matplotlib.figure import Figure

    for picture in results.rglob("figures/*.png"):
        (figure := Figure((4, 3), dpi=220)).subplots().plot(range(10))
        for file in picture.parent.glob(f"{picture.stem}.p??"):
            figure.savefig(io.BytesIO(), format=file.suffix[1:])


def read_records(results: Path) -> None:
    for file in results.rglob("*.json"):
        json.loads(file.read_bytes())


def score(margins: np.ndarray, labels: np.ndarray, groups: np.ndarray) -> tuple[np.ndarray, float]:
    """Each group's accuracy, and the sum of ranks behind the AUROC."""
    return np.bincount(2 * labels + groups, (margins > 0) == labels), labels[margins.argsort()] @ np.arange(len(labels))


def score_records(results: Path) -> None:
    """On each test distribution, and on their union."""
    read_records(results)
    for file in results.rglob("runs/*/*.npz"):
        arrays = dict(np.load(file))
        tests = [name.removesuffix("scores") for name in arrays if name.startswith("test_") and "scores" in name]
        parts = [(np.diff(arrays[f"{t}scores"])[:, 0], arrays[f"{t}labels"], arrays[f"{t}shortcuts"]) for t in tests]
        for part in [*parts, map(np.concatenate, zip(*parts, strict=True))] if parts else []:
            score(*part)


def regress(table: pd.DataFrame, attributes: list[str]) -> None:
    """One regression of the score on the attributes in each class, and each group's accuracy and AUROC."""
    table = table.assign(age=pd.qcut(table["age"], 4))
    for _, rows in table.groupby("y"):
        np.linalg.lstsq(pd.get_dummies(rows[attributes].astype("category"), dtype=float), rows["p"])
    for name in attributes:
        for _, rows in table.groupby(name, observed=True):
            score(rows["p"].to_numpy() - 0.5, rows["y"].to_numpy(), 0)


def look(folder: Path) -> None:
    """The model's pass, and two shallow networks, each trained on half of the searched images and applied to all."""
    images = decoded(folder)
    outputs(runpy.run_path(str(folder / "model.py"))["load"](), images)
    for half in images.chunk(4)[:2]:
        split = sb.Split(half, torch.zeros(len(half)), 2)
        shallow = ShallowNetwork(sb.Networks(ModelSettings(), half.shape[1:], 2), split, 16, 0.7)
        shallow.to(memory_format=torch.channels_last).forward = lambda x, own=shallow: own.head(own.features(x))
        descend(shallow, half, 400, 64)
        outputs(shallow, images)


def export(network: nn.Module) -> None:
    images, batch = torch.rand(2, 3, SIDE, SIDE), [{0: torch.export.Dim.DYNAMIC}]
    torch.export.save(torch.export.export(network, (images,), dynamic_shapes=batch), "bare.pt2")


def both(*works: Work) -> Work:
    return lambda: [work() for work in works]


# The cases. Each takes the size of its input.

CASES: dict[str, tuple[Callable[[int], Case], str, int]] = {}


def case(name: str, unit: str = "", small: int = 0) -> Callable[[Callable[[int], Case]], None]:
    """With no size, it has only one input."""
    return lambda make: CASES.update({name: (make, unit, small)})


@case("run", "steps", 100)
def _(steps: int) -> Case:
    folder = photos(3000)
    bare = both(lambda: train_and_score(classifier(), decoded(folder), steps), partial(draw, Path("results")))
    return Case(f"--suite {folder}/own.toml --set training.steps={steps}", bare, [TORCH, TABLES])


@case("search", "candidates on features", 2)
def _(trials: int) -> Case:
    folder = features(12_000)

    def bare() -> None:
        rows = torch.from_numpy(np.load(folder / "features.npy"))
        rows = (rows - rows.mean(0)) / rows.std(0)
        for trial in range(trials):
            train_and_score(nn.Linear(FEATURES, 2), rows, STEPS, batch=2048, is_kept=trial == 0)
        draw(Path("results"))

    return Case(f"--suite {folder}/own.toml --trials {trials}", bare, [TORCH, TABLES])


@case("dry-run", "runs", 1000)
def _(runs: int) -> Case:
    grid = list(range(2, 2 + runs // 10))
    words = f"--dry-run --launcher slurm --methods jtt --seeds 10 --set 'methods.jtt.upweight={grid}'"

    def bare() -> None:
        for run in product(grid, range(10)):
            Path(hashlib.sha256(json.dumps([run, vars(TrainingSettings())]).encode()).hexdigest()).exists()

    return Case(f"{words} --set methods.jtt.identify_epochs=1", bare, [TORCH])


@case("prepare", "images", 2000)
def _(count: int) -> Case:
    folder = photos(count)
    return Case(f"prepare --suite {folder}/own.toml", lambda: np.save("x.npy", decoded(folder)), [TORCH, TABLES])


@case("encode", "images, ResNet-50", 20)
def _(count: int) -> Case:
    """Encoding alone. The bare network is in fp32, so on a CPU with bf16 the gain is the inverse of the ratio."""
    images = decoded(photos(count, 128))
    encoder = frozen_encoder("resnet50", (3, 128, 128), Path("cache"), torch.device("cpu"))
    network = encoder.network.to(memory_format=torch.channels_last)
    batches = [part.numpy() for part in images.split(16)]
    return Case(lambda: encoder.encode(batches), lambda: np.save("x.npy", outputs(network, images, 16)))


@case("report", "test images", 5000)
def _(size: int) -> Case:
    folder = records(5, size)
    bare = both(partial(score_records, folder), partial(draw, Path("out")))
    return Case(f"report --suite made_up --results {folder} --out out", bare, [TABLES])


@case("status", "runs", 200)
def _(runs: int) -> Case:
    folder = records(runs // 5, 20)
    return Case(f"status --suite made_up --results {folder}", partial(read_records, folder))


@case("cancel", "runs", 200)
def _(runs: int) -> Case:
    folder = records(runs // 5, 20)
    return Case(f"cancel --suite made_up --results {folder}", partial(read_records, folder / "made_up" / "sweeps"))


@case("pack", "test images", 5000)
def _(size: int) -> Case:
    folder = records(5, size)

    def bare() -> None:
        with zipfile.ZipFile("bare.zip", "w", zipfile.ZIP_DEFLATED) as pack:
            for file in folder.rglob("*.*"):
                pack.write(file, compress_type=zipfile.ZIP_STORED if file.suffix == ".npz" else None)

    return Case(f"pack --results {folder} --out ours.zip", bare)


@case("clean", "stages", 30)
def _(stages: int) -> Case:
    for home, stage, stop in product(("ours", "bare"), range(stages), range(4)):
        (folder := Path(home, "stages", f"CrossEntropy-{stage:016x}")).mkdir(parents=True, exist_ok=True)
        (folder / f"stop-{stop}.safetensors").write_bytes(bytes(1000))
    return Case("clean --cache ours", partial(shutil.rmtree, "bare"))


@case("predict", "images", 2000)
def _(count: int) -> Case:
    folder = photos(count)

    def bare() -> None:
        pd.DataFrame(outputs(classifier(), decoded(folder)).softmax(1)).to_csv("bare.csv")

    return Case(f"predict {folder}/images --suite own --method naive_class --results {trained()}", bare, [TORCH])


@case("audit", "rows", 20_000)
def _(count: int) -> Case:
    file, attributes = scores(count) / "table.csv", ["sex", "age", "site", "view"]
    words = f"--label-column y --score-column p --patient-column patient --attributes {','.join(attributes)} --out out"
    return Case(f"audit --table {file} {words}", lambda: regress(pd.read_csv(file), attributes), [TABLES])


def discover(folder: Path) -> str:
    return f"discover --table {folder}/table.csv --path-column file --model {folder}/model.py:load --unseen --out out"


@case("discover", "images", 300)
def _(count: int) -> Case:
    folder = photos(count)
    return Case(f"{discover(folder)} --encoder none --words none", partial(look, folder), [TORCH, TABLES])


@case("discover-words", "3,000 images")
def _(_: int) -> Case:
    from shortcut_bench.diagnose.discover.discover import ENCODER
    from shortcut_bench.diagnose.discover.words import WORDS, vocabulary

    folder = photos(3000, 64)

    @torch.no_grad()
    def pretrained() -> None:
        """The encoder sees the 60% that are searched, and SigLIP 40 images on each side of two slices."""
        import timm
        from transformers import AutoModel

        images, encoder = decoded(folder), timm.create_model(ENCODER.removeprefix("timm:"), pretrained=True)
        outputs(encoder.eval().to(memory_format=torch.channels_last), images[:1800])
        siglip = AutoModel.from_pretrained(WORDS.removeprefix("hf:"))
        outputs(lambda x: siglip.get_image_features(F.interpolate(x, 224)).pooler_output, images[:160], 8)
        for tokens in torch.ones(len(vocabulary()), 64, dtype=torch.int64).split(8):
            siglip.get_text_features(tokens)

    return Case(discover(folder), both(partial(look, folder), pretrained), [TORCH, TABLES])


def mend(folder: Path) -> None:
    """The search's networks, five plain and five adjusted heads on a frozen encoder's features, and the export."""
    from sklearn.linear_model import LogisticRegression

    look(folder)
    features = outputs((network := classifier()).encoder, decoded(folder)).numpy()
    labels = pd.read_csv(folder / "table.csv")["label"].to_numpy()
    for fold in range(10):
        own = np.arange(len(labels)) % 5 != fold % 5
        LogisticRegression().fit(features[own], labels[own]).predict(features[~own])
    export(network)


@case("fix", "images", 300)
def _(count: int) -> Case:
    folder = photos(count)
    words = f"fix {folder}/table.csv --no-ask --encoder conv --size {SIDE} --text-encoder none --out out"
    return Case(words, partial(mend, folder), [TORCH, TABLES])


@case("few_labels", "rows of features", 1200)
def _(count: int) -> Case:
    folder = features(count)

    def bare() -> None:
        from sklearn.linear_model import LogisticRegression

        rows, groups = torch.from_numpy(np.load(folder / "features.npy")), examples(count)["group"]
        rows = (rows - rows.mean(0)) / rows.std(0)
        reduced = rows[: count // 2] @ torch.svd_lowrank(rows[: count * 4 // 10], 256, niter=3)[2]
        for asked in range(25, 201, 25):
            LogisticRegression().fit(reduced[:asked], groups[:asked]).predict_proba(reduced)
        train_and_score(nn.Linear(FEATURES, 2), rows, STEPS, batch=2048)
        draw(Path("results"))

    return Case(f"--suite {folder}/own.toml --methods few_labels", bare, [TORCH, TABLES])


@case("texts", "sentences, MiniLM", 400)
def _(count: int) -> Case:
    words = np.random.default_rng(0).choice(sorted(set((CHECKOUT / "LICENSE").read_text().split())), (count, 12))
    examples(count).assign(text=(texts := list(map(" ".join, words)))).to_csv("table.csv", index=False)
    write_suite(Path(), 'text_column = "text"')

    @torch.no_grad()
    def bare() -> None:
        from transformers import AutoModel, AutoTokenizer

        name = "sentence-transformers/all-MiniLM-L6-v2"
        model, tokenizer = AutoModel.from_pretrained(name), AutoTokenizer.from_pretrained(name)
        batches = (tokenizer(texts[at : at + 64], padding=True, return_tensors="pt") for at in range(0, count, 64))
        np.save("x.npy", torch.cat([model(**batch).last_hidden_state.mean(1) for batch in batches]))

    return Case("prepare --suite own.toml", bare, [TORCH, TABLES])


@case("export")
def _(_: int) -> Case:
    words = f"export --suite own --method naive_class --results {trained()}"
    return Case(words, lambda: export(classifier()), [TORCH])


@case("leaderboard")
def _(_: int) -> Case:
    files = list(CHECKOUT.glob("benchmark/leaderboard/published/**/*.xz"))
    return Case(
        "leaderboard", lambda: [msgspec.msgpack.decode(lzma.decompress(f.read_bytes())) for f in files], [TABLES]
    )


@case("import", "images", 2000)
def _(count: int) -> Case:
    suite = photos(count) / "own.toml"

    def write_predictions() -> None:
        tests = {name: split for name, split in sb.load_splits(suite).items() if name.startswith("test_")}
        tables = ({"distribution": name, "id": own.ids, "prediction": own.shortcuts} for name, own in tests.items())
        for seed, table in enumerate([pd.concat(map(pd.DataFrame, tables))] * 5):
            table.to_csv(f"{seed}.csv")

    def bare() -> None:
        for seed in range(5):
            pd.read_csv(f"{seed}.csv").groupby("distribution")["prediction"].mean()

    cpu_seconds(write_predictions)
    return Case(f"import --suite {suite} --name mine {' '.join(f'{seed}.csv' for seed in range(5))}", bare, [TORCH])


@case("list")
def _(_: int) -> Case:
    return Case("list", libraries=[TORCH])


@case("doctor")
def _(_: int) -> Case:
    return Case("doctor", libraries=[TORCH, "torchvision"])


@case("sb.run", "examples", 1000)
def _(count: int) -> Case:
    images, table = to_float(decoded(photos(count))), examples(count)
    splits = {name: torch.tensor(rows.index) for name, rows in table.groupby("split")}
    labels, groups = torch.tensor(table["label"]), torch.tensor(table["group"])
    data = {name: torch.utils.data.TensorDataset(images[at], labels[at], groups[at]) for name, at in splits.items()}

    def bare() -> None:
        read = torch.stack([(255 * example[0]).byte() for dataset in data.values() for example in dataset])
        train_and_score(classifier(), read.contiguous(), 300)
        draw(Path("results"))

    return Case(lambda: sb.run(data=data, methods="naive_class", seeds=1, settings={"training.steps": 300}), bare)


@case("sb.load_results", "test images", 5000)
def _(size: int) -> Case:
    folder = records(5, size)
    return Case(lambda: sb.load_results(folder), partial(score_records, folder))


@case("sb.load_splits", "images", 2000)
def _(count: int) -> Case:
    folder = photos(count)
    return Case(lambda: sb.load_splits(folder / "own.toml"), lambda: np.save("x.npy", decoded(folder)))


@case("sb.evaluate", "images", 2000)
def _(count: int) -> Case:
    folder = photos(count)
    cpu_seconds(lambda: sb.load_splits(folder / "own.toml"))
    test = decoded(folder)[: count // 2]
    return Case(lambda: sb.evaluate(classifier(), folder / "own.toml"), lambda: outputs(classifier(), test))


@case("sb.load_model", "images", 2000)
def _(count: int) -> Case:
    folder, results = photos(count), trained() / "own"
    files = list(folder.glob("images/*"))
    return Case(
        lambda: sb.load_model(results, "naive_class").predict(files), lambda: outputs(classifier(), decoded(folder))
    )


@case("sb.audit", "rows", 20_000)
def _(count: int) -> Case:
    table, attributes = pd.read_csv(scores(count) / "table.csv"), ["sex", "age", "site", "view"]
    columns = {"label_column": "y", "score_column": "p", "patient_column": "patient"}
    return Case(lambda: sb.audit(table, attributes=attributes, **columns), partial(regress, table, attributes))


@case("sb.discover", "images", 300)
def _(count: int) -> Case:
    folder = photos(count)
    options = {"path_column": "file", "model": f"{folder}/model.py:load", "encoder": None, "words": None}
    return Case(lambda: sb.discover(folder / "table.csv", unseen=True, **options), partial(look, folder))


@case("sb.fix", "images", 300)
def _(count: int) -> Case:
    folder, options = photos(count), {"encoder": "conv", "size": SIDE, "text_encoder": None}
    return Case(lambda: sb.fix(folder / "table.csv", ask=False, **options), partial(mend, folder))


@case("check_method")
def _(_: int) -> Case:
    return Case(partial(check_method, "jtt"))


def timed(name: str, size: int, folder: Path) -> tuple[float, float]:
    os.chdir(tempfile.mkdtemp(prefix=f"{name}-{size}-", dir=folder))
    ours, bare, libraries = CASES[name][0](size)
    bare = both(keep_freed_memory, bare)
    if isinstance(ours, str):
        return cpu_seconds(command(ours)), import_seconds(*libraries) + cpu_seconds(bare)
    return cpu_seconds(ours), cpu_seconds(bare)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(CASES))
    parser.add_argument("--only", choices=["small", "large"])
    parser.add_argument("--folder", type=Path, help="keeps the inputs for the next time, and each case's files")
    options = parser.parse_args()
    if unknown := set(options.names) - set(CASES):
        parser.error(f"there is no case {min(unknown)}")
    for module in ("api", "diagnose.audit.audit", "diagnose.fix.fix"):
        import_module(f"shortcut_bench.{module}")
    print("| Case | Large input | Small/bare | Large/bare | Ratio |\n| --- | --- | --: | --: | --: |", flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        (folder := (options.folder or Path(scratch)).resolve()).mkdir(exist_ok=True)
        for name in options.names or [name for name in CASES if name not in ("discover-words", "texts")]:
            _, unit, small = CASES[name]
            cells = {"name": f"`{name}`", "input": "", "small": "", "large": "", "ratio": ""}
            cells["input"] = f"{10 * small:,} {unit}" if small else unit
            for which, size in ({"small": small, "large": 10 * small} if small else {"large": 0}).items():
                if options.only in (None, which):
                    ours, bare = timed(name, size, folder)
                    cells[which] = f"{ours:.1f}/{bare:.1f}"
                    cells["ratio"] = f"{ours / bare:.1f}" if which == "large" and bare >= 0.05 else ""
            print(f"| {' | '.join(cells.values())} |", flush=True)


if __name__ == "__main__":
    main()
