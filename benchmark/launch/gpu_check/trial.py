"""Trains a few steps the plain way and the fast way, and compares them. It runs in a process of its own."""

import faulthandler
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.utils import parameters_to_vector

from shortcut_bench.core.task import Split
from shortcut_bench.nets.networks import Networks
from shortcut_bench.nets.settings import ModelSettings
from shortcut_bench.store.record import StageLog
from shortcut_bench.training.batches import Batch
from shortcut_bench.training.devices import own_stream, start_gpu
from shortcut_bench.training.gpu.turns import Turns
from shortcut_bench.training.objective import Objective
from shortcut_bench.training.settings import TrainingSettings
from shortcut_bench.training.trainer import Trainer

PLAIN_WAY_WORKS, VERDICT = "the plain way works", "verdict: "
"""The lines that it prints."""
SECONDS_FOR_THE_FAST_WAYS = 120
_NETS = Networks(ModelSettings(channels=(8, 16), head_width=32), (3, 16, 16), n_classes=2)
_PLAIN = TrainingSettings(
    steps=30, batch_size=16, augmentation="flip", schedule="cosine", precision="fp32", cuda_graphs=False
)
_LOSS_TOLERANCE = 0.05
_LEAST_COSINE = 0.5
"""Between the directions in which fp32 and bf16 move the weights."""
_WEIGHT_TOLERANCE = 0.1
"""As a share of how far training moved the weights. Another sequence of batches gives several times this."""


class _VaeWithHead(Objective):
    """Both kinds of convolution, random draws, and the two losses that most built-in methods have."""

    def __init__(self, nets: Networks, train: Split) -> None:
        super().__init__()
        self.vae, self.head = nets.vae(8), nets.head(8)
        self.start = parameters_to_vector(self.parameters()).detach().clone()

    def loss(self, batch: Batch) -> Tensor:
        posterior = self.vae.encode(batch.images)
        z = posterior.sample(batch.noise_like(posterior.mean))
        return self.vae.loss(batch.images, posterior, z, 1.0).mean() + 10 * F.cross_entropy(self.head(z), batch.labels)


class _Trained(NamedTuple):
    movement: Tensor
    log: StageLog


def first_difference(device: torch.device, plain_way_works: Callable[[], None] = lambda: None) -> str:
    """Empty if bf16, a CUDA graph and sharing the device each give what the way before them gave."""
    plain = _train(device, _PLAIN)
    plain_way_works()
    fast = replace(_PLAIN, precision="bf16")
    eager = _train(device, fast)
    for (_, expected), (_, loss) in zip(plain.log.curve, eager.log.curve, strict=True):
        if not abs(loss - expected) <= _LOSS_TOLERANCE * expected:
            return f"bf16 gave a loss of {loss:.4g} where fp32 gave {expected:.4g}"

    if not F.cosine_similarity(eager.movement, plain.movement, dim=0) >= _LEAST_COSINE:
        return "bf16 moved the weights in another direction than fp32 did"

    fast = replace(fast, cuda_graphs=True)
    turns = Turns()

    def take_turns(_: int) -> _Trained:
        with turns.held(), own_stream(device):
            return _train(device, fast, turns)

    with ThreadPoolExecutor(2) as threads:
        ways = [("a CUDA graph", _train(device, fast))]
        ways += [("sharing the GPU", shared) for shared in threads.map(take_turns, range(2))]
    for way, trained in ways:
        if device.type == "cuda" and trained.log.path != "cuda_graph":
            return f"a step could not be captured ({trained.log.fallback_reason})"
        if not (trained.movement - eager.movement).norm() <= _WEIGHT_TOLERANCE * eager.movement.norm():
            return f"{way} gave other weights than eager steps did"
    return ""


def _train(device: torch.device, training: TrainingSettings, turns: Turns | None = None) -> _Trained:
    generator = torch.Generator().manual_seed(0)
    coarse = torch.randint(256, (256, 3, 2, 2), generator=generator, dtype=torch.uint8)
    images, labels = coarse.repeat_interleave(8, 2).repeat_interleave(8, 3), (coarse[:, 0, 0, 0] > 127).long()
    split = Split(images.to(device), labels.to(device), n_classes=2)
    with tempfile.TemporaryDirectory() as cache:
        trainer = Trainer(_NETS, training, 0, device, Path(cache), capturable=True, turns=turns)
        stage = trainer.stage(_VaeWithHead, split.balanced_over(split.labels))
    end = torch.cat([parameter.cpu().reshape(-1) for parameter in stage.parameters()])
    return _Trained(end - stage.start, trainer.logs[0])


def main(name: str) -> None:
    device = torch.device(name)
    if device.type == "cuda":
        start_gpu(device)

    def start_the_clock() -> None:
        print(PLAIN_WAY_WORKS, flush=True)
        faulthandler.dump_traceback_later(SECONDS_FOR_THE_FAST_WAYS, exit=True)

    print(VERDICT + first_difference(device, start_the_clock), flush=True)
