"""Score Chroma-VAE's z2 on validation images, at several lengths of one VAE. It reads no test image.

    python scripts/measure/z2_search.py celeba_patch 1000 2000 3000 --set vae.beta=1 --data-root DIR --cache DIR

For each number of steps it prints a line of JSON: the accuracy of z1 and z2 with the validation groups mixed as in each
test distribution, and z2's balanced accuracy on anti. The VAE is cached, so a longer one goes on from a shorter.
"""

import argparse
import json
import time
from pathlib import Path

import numpy as np
import torch
from torch import nn

from shortcut_bench.core.data import GROUP_FIT, GROUP_SELECT, TEST_PREFIX, Examples, PreparedData
from shortcut_bench.core.settings import parse
from shortcut_bench.datasets.preparation import prepare
from shortcut_bench.methods.chroma_z2 import ChromaZ2
from shortcut_bench.methods.shared.chroma import SupervisedVae
from shortcut_bench.nets.networks import Networks
from shortcut_bench.nets.settings import ModelSettings
from shortcut_bench.runs.tasks import Tasks
from shortcut_bench.suites.planning import Request, make_plan
from shortcut_bench.training.settings import TrainingSettings
from shortcut_bench.training.trainer import Trainer


def mixed_scores(right: np.ndarray, groups: np.ndarray, data: PreparedData) -> dict[str, float]:
    """Each validation group's accuracy, weighted by that group's share of each distribution."""
    info = data.info
    shape = len(info.class_names), len(info.shortcut_names)
    by_group = np.array([right[groups == group].mean() for group in range(np.prod(shape))]).reshape(shape)
    shares = {name: group_shares(data.splits[TEST_PREFIX + name], shape) for name in info.distributions}
    scores = {name: np.average(by_group, weights=each) for name, each in shares.items()}
    scores["balanced"] = np.average(by_group, axis=1, weights=shares["anti"]).mean()
    return {name: round(100 * float(score), 1) for name, score in scores.items()}


def group_shares(examples: Examples, shape: tuple[int, int]) -> np.ndarray:
    shares = np.zeros(shape)
    np.add.at(shares, (examples.labels, examples.shortcuts), examples.weights)
    return shares


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("suite")
    parser.add_argument("steps", type=int, nargs="+")
    parser.add_argument("--preset", default="paper")
    parser.add_argument("--seed", type=int, default=100, help="by default, none that a table uses")
    parser.add_argument("--data-root", type=Path, default=Path("data"))
    parser.add_argument("--cache", type=Path, default=Path("results/.cache"))
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    given = parser.parse_args()
    torch.set_num_threads(1)

    run = next(
        iter(
            make_plan(Request(given.suite, given.preset, ["chroma_z2"], 1, None, given.set, (), given.data_root)).runs()
        )
    )
    config = run.candidate.config
    tasks = Tasks(prepare(run.variant.data, run.variant.shortcut, given.data_root, given.cache), "cpu")
    method, training = parse(ChromaZ2, config["method"], "vae"), parse(TrainingSettings, config["training"], "training")
    task, held_out = tasks.for_needs(()), tasks.split(f"{GROUP_FIT}/{GROUP_SELECT}", with_groups=True)
    nets = Networks(parse(ModelSettings, config["model"], "model"), tasks.data.info.image_shape, task.n_classes)
    trainer = Trainer(nets, training, given.seed, torch.device("cpu"), given.cache)

    for steps in given.steps:
        epochs = (steps - 0.5) * training.batch_size / len(task.train)
        first = trainer.stage(
            SupervisedVae,
            task.train,
            epochs=epochs,
            training={"class_balanced": False},
            **method.stage_settings(method.z1_dim),
        )
        heads: dict[str, tuple[nn.Module, slice]] = {
            "z1": (first.head, slice(method.z1_dim)),
            "z2": (method.fit_head(first, method.z2, task, trainer), method.z2),
        }
        codes = first.posterior_of(held_out).mean
        found = {
            name: mixed_scores(
                (head(codes[:, part]).argmax(1) == held_out.labels).numpy(), held_out.groups.numpy(), tasks.data
            )
            for name, (head, part) in heads.items()
        }
        about = {"suite": given.suite, "set": given.set, "seed": given.seed, "steps": steps}
        print(json.dumps({**about, **found, "cpu_seconds": round(time.process_time())}), flush=True)


if __name__ == "__main__":
    main()
