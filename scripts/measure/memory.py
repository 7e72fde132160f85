"""Train one method for a few steps under a suite's `paper` preset, to see that it learns and how much memory it takes.

    python scripts/measure/memory.py waterbirds naive_class 20 --data-root DIR --cache DIR

It prints the loss at the start and the end, balanced accuracy on some validation images, and the peak memory.
"""

import argparse
import json
import resource
import tempfile
from pathlib import Path
from statistics import fmean

import numpy as np
import torch
from sklearn.metrics import balanced_accuracy_score

from shortcut_bench.core.data import VALIDATION
from shortcut_bench.core.settings import parse
from shortcut_bench.datasets.preparation import prepare
from shortcut_bench.methods.shared.method import METHODS
from shortcut_bench.nets.networks import Networks
from shortcut_bench.nets.pixels import as_tensor
from shortcut_bench.nets.settings import ModelSettings
from shortcut_bench.runs.context import Context
from shortcut_bench.runs.execute import tasks_for
from shortcut_bench.runs.fitting import fit_method
from shortcut_bench.store.store import Store
from shortcut_bench.suites.planning import Request, make_plan
from shortcut_bench.training.batches import Batch
from shortcut_bench.training.optimisers import Loss
from shortcut_bench.training.settings import TrainingSettings
from shortcut_bench.training.step import Step
from shortcut_bench.training.trainer import Trainer

VALIDATION_IMAGES = 200
losses: list[float] = []


class WatchedStep(Step):
    def loss(self, batch: Batch, of: Loss | None = None) -> torch.Tensor:
        loss = super().loss(batch, of)
        losses.append(loss.item())
        return loss


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("suite")
    parser.add_argument("method")
    parser.add_argument("steps", type=int)
    parser.add_argument("--data-root", type=Path, default=Path("data"))
    parser.add_argument("--cache", type=Path, default=Path("results/.cache"))
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    arguments = parser.parse_args()
    torch.set_num_threads(1)

    overrides = [f"training.steps={arguments.steps}", "vae.length=1", *arguments.set]
    plan = make_plan(Request(arguments.suite, "paper", [arguments.method], 1, None, overrides, (), arguments.data_root))
    run = next(iter(plan.runs()))
    config = run.candidate.config
    pixels = prepare(run.variant.data, run.variant.shortcut, arguments.data_root, arguments.cache)
    method = parse(METHODS.get(run.row.method), config["method"], "method")
    with tempfile.TemporaryDirectory() as scratch:
        tasks = tasks_for(run, pixels, Context(Store(Path(scratch)), arguments.cache, plan.suite, "cpu"), {})
        info = tasks.data.info
        nets = Networks(parse(ModelSettings, config["model"], "model"), info.image_shape, len(info.class_names))
        training = parse(TrainingSettings, config["training"], "training")
        trainer = Trainer(nets, training, 0, torch.device("cpu"), Path(scratch), step_type=WatchedStep)
        predictor = fit_method(method, tasks, trainer)

    validation = tasks.data.splits[VALIDATION]
    chosen = np.sort(np.random.default_rng(0).permutation(len(validation.labels))[:VALIDATION_IMAGES])
    answers = trainer.predict(predictor, as_tensor(validation.images[chosen])).argmax(1)
    tenth = max(1, len(losses) // 10)
    found = {
        "first_loss": fmean(losses[:tenth]),
        "last_loss": fmean(losses[-tenth:]),
        "balanced_accuracy": 100 * balanced_accuracy_score(validation.labels[chosen], answers),
        "peak_gb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20,
    }
    rounded = {name: float(f"{value:.3g}") for name, value in found.items()}
    print(json.dumps({"suite": plan.suite, "method": arguments.method, "steps": len(losses), **rounded}))


if __name__ == "__main__":
    main()
