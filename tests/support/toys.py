"""Small networks, data and trainers for tests."""

import torch

from shortcut_bench.checks.contract.toy_data import toy_data
from shortcut_bench.core.needs import Need
from shortcut_bench.methods.shared.method import METHODS
from shortcut_bench.nets.networks import Networks
from shortcut_bench.nets.settings import ModelSettings
from shortcut_bench.runs.tasks import Tasks
from shortcut_bench.training.batches import Batch
from shortcut_bench.training.settings import TrainingSettings
from shortcut_bench.training.trainer import Trainer

ANY_ENCODER = [name for name in METHODS.built_in if name not in ("my_model", "zero_shot", "orth_cali")]
"""The built-in methods that need neither a trained model nor a text half."""
NETS = Networks(ModelSettings(channels=(4, 8), head_width=16), (3, 16, 16), 2)
TINY = {"training.steps": 8, "training.batch_size": 16, "data.train_size": 128, "data.eval_copies": 1}
TINY_SETS = [f"{key}={value}" for key, value in TINY.items()]


def toy_task(*needs: Need, device="cpu"):
    return Tasks(toy_data(2, 3), device).for_needs(needs)


def toy_trainer(cache, seed=0, nets=NETS, device="cpu", **training):
    plain = {"steps": 10, "batch_size": 16, "learning_rate": 0.01, "precision": "fp32"}
    settings = TrainingSettings(**plain | {"class_balanced": False, "stops": 0} | training)
    return Trainer(nets, settings, seed, torch.empty(0, device=device).device, cache, capturable=True)


def first_batch(split, n=16):
    return Batch(torch.arange(n), torch.tensor(0), torch.Generator().manual_seed(0), split)


def same_weights(one, other):
    return all(torch.equal(a, b) for a, b in zip(one.state_dict().values(), other.state_dict().values(), strict=True))
