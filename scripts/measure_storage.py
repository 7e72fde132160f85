"""Measure what storing splits as indices saves in the cache, and what it costs in training.

python scripts/measure_storage.py --data-root DIR --cache DIR [celeba_blond_gender:paper waterbirds:quick ...]

Each case has a folder of its own under --cache. Steps of the suite's classifier are timed on one thread, in turns:
on the gathered training set, and on a memory map of a copy, which is how a drawn split is read.
"""

import argparse
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F

from shortcut_bench.core.data import PreparedData
from shortcut_bench.core.task import Split
from shortcut_bench.datasets.preparation import prepare, resolve
from shortcut_bench.execution.tasks import Tasks
from shortcut_bench.nets.networks import Networks
from shortcut_bench.nets.pixels import as_tensor
from shortcut_bench.suites.loading import load_suite
from shortcut_bench.suites.models import resolve_model
from shortcut_bench.training.batches import Batch, Sampler
from shortcut_bench.training.devices import keep_freed_memory, place

CASES = ["celeba_blond_gender:quick", "celeba_blond_gender:paper", "waterbirds:quick"]
SECONDS, BATCH_SIZE = 12, 128


def step_seconds(classifier: torch.nn.Module, splits: list[Split]) -> list[float]:
    """The CPU time of the fastest step on each split. Other work on the machine only ever adds to it."""
    optimizer, generator = torch.optim.Adam(classifier.parameters()), torch.Generator()

    def step(split: Split) -> float:
        started = time.process_time()
        batch = Batch(Sampler(split).draw(BATCH_SIZE, generator), torch.tensor(0), generator, split)
        optimizer.zero_grad()
        F.cross_entropy(classifier(batch.images), batch.labels).backward()
        optimizer.step()
        return time.process_time() - started

    rounds: list[list[float]] = []
    while np.sum(rounds) < SECONDS:
        rounds.append([step(split) for split in splits])
    return list(np.min(rounds, axis=0))


def sizes(data: PreparedData, cache: Path) -> str:
    decoded = data.info.images_used * int(np.prod(data.info.image_shape))
    stored = sum(path.stat().st_size for path in (cache / "data").rglob("*") if path.is_file())
    with_copies = stored + sum(split.images.nbytes for split in data.splits.values())
    return f"{decoded / 1e6:.0f} | " + " | ".join(f"{n / 1e6:.0f} ({n / decoded:.2f}×)" for n in (stored, with_copies))


def measure(name: str, preset: str, data_root: Path, cache: Path) -> str:
    suite, folder = load_suite(name, preset, [])
    data = prepare(*resolve(suite.data, suite.shortcut, folder), data_root, cache)
    started = time.process_time()
    train = Tasks(data, "cpu").for_needs(()).train
    gathering = time.process_time() - started
    nets = Networks(resolve_model(suite.model, data.info.image_shape[-1]), data.info.image_shape, train.n_classes)
    with tempfile.TemporaryDirectory() as scratch:
        np.save(Path(scratch, "copy.npy"), train.images.numpy())
        mapped = replace(train, images=as_tensor(np.load(Path(scratch, "copy.npy"), mmap_mode="r")))
        mapped.images.max()  # A long run has touched every page.
        ours, copied = step_seconds(place(nets.classifier(), torch.device("cpu")), [train, mapped])
    return f"| `{name}`, {preset} | {sizes(data, cache)} | {gathering:.2f} | {ours * 1e3:.1f} | {copied * 1e3:.1f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", default=CASES, metavar="SUITE:PRESET")
    parser.add_argument("--data-root", type=Path, required=True)
    parser.add_argument("--cache", type=Path, required=True)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    keep_freed_memory()
    print(
        "| Suite | Decoded pixels, MB | Data cache, MB | With a copy of each set, MB | Gathering, s | Step, ms "
        "| Step on a mapped copy, ms |\n" + "| --- " * 7 + "|"
    )
    for name, _, preset in (case.partition(":") for case in arguments.cases):
        print(measure(name, preset, arguments.data_root, arguments.cache / f"{name}-{preset}"), flush=True)


if __name__ == "__main__":
    main()
