"""Compares a few steps of the plain way and the fast way. `launch.gpu_check` runs it as a program."""

import faulthandler
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from shortcut_bench.core.task import Split
from shortcut_bench.launch.gpu_check import PLAIN_WAY_WORKS, VERDICT
from shortcut_bench.nets.networks import Networks
from shortcut_bench.nets.settings import ModelSettings
from shortcut_bench.store.record import StageLog
from shortcut_bench.training.batches import Batch
from shortcut_bench.training.devices import own_stream, start_gpu
from shortcut_bench.training.gpu.turns import Turns
from shortcut_bench.training.objective import Objective, ParameterGroup
from shortcut_bench.training.settings import TrainingSettings
from shortcut_bench.training.trainer import Trainer

SECONDS_FOR_THE_FAST_WAYS = 120
_NETS = Networks(ModelSettings(channels=(8, 16), head_width=32), (3, 16, 16), n_classes=2)
_ADAM = TrainingSettings(steps=30, batch_size=16, augmentation="flip", schedule="cosine", stops=0)
_SGD = replace(_ADAM, optimizer="sgd", learning_rate=0.05, weight_decay=0.01, clip=0.1, augmentation="flip_crop")
_LOSS_TOLERANCE = 0.05
_LEAST_COSINE = 0.5
"""Between the directions in which fp32 and bf16 move the weights."""
_WEIGHT_TOLERANCE = 0.1
"""As a share of how far training moved that part. Another sequence of batches gives several times this."""
_Trained = tuple[dict[str, Tensor], StageLog]
"""How far each part moved, and the log."""


class _VaeWithHead(Objective):
    """Both kinds of convolution, random draws, and the two losses that most built-in methods have."""

    def __init__(self, nets: Networks, train: Split) -> None:
        super().__init__()
        self.vae, self.head = nets.vae(8), nets.head(8)
        self.start = _parts_of(self)

    def loss(self, batch: Batch) -> Tensor:
        posterior = self.vae.encode(batch.images)
        z = posterior.sample(batch.noise_like(posterior.mean))
        return self.vae.loss(batch.images, posterior, z, 1.0).mean() + 10 * F.cross_entropy(self.head(z), batch.labels)


class _NormalisedWithAdversary(Objective):
    """Batch normalisation, and a second optimiser with a loss of its own."""

    def __init__(self, nets: Networks, train: Split) -> None:
        super().__init__()
        self.encoder = nn.Sequential(nn.Conv2d(3, 8, 4, 4, bias=False), nn.BatchNorm2d(8), nn.ReLU(), nn.Flatten())
        self.head, self.adversary = nets.head(128), nets.head(128)
        self.start = _parts_of(self)

    def loss(self, batch: Batch) -> Tensor:
        return F.cross_entropy(self.head(self.encoder(batch.images)), batch.labels)

    def adversarys_loss(self, batch: Batch) -> Tensor:
        return F.cross_entropy(self.adversary(self.encoder(batch.images).detach()), batch.labels)

    def parameter_groups(self) -> list[ParameterGroup]:
        own = ParameterGroup(self.adversary, rate=0.02, optimizer="adamw", loss=self.adversarys_loss, repeats=2)
        return [own, ParameterGroup([self.encoder, self.head])]


def _parts_of(stage: Objective) -> dict[str, Tensor]:
    """Each network's weights, and the running statistics. Each is compared by itself, so none hides behind another."""
    parts: dict[str, list[Any]] = {name: list(network.parameters()) for name, network in stage.named_children()}
    parts |= {name: [value] for name, value in stage.named_buffers() if "running" in name}
    return {name: torch.cat([each.detach().cpu().reshape(-1) for each in part]) for name, part in parts.items()}


def first_difference(device: torch.device, plain_way_works: Callable[[], None] = lambda: None) -> str:
    """Empty if bf16, a CUDA graph and sharing the device each give what the way before them gave."""
    for objective, training in ((_VaeWithHead, _ADAM), (_NormalisedWithAdversary, _SGD)):
        if difference := _difference(device, partial(_train, device, objective, training), plain_way_works):
            return f"{difference}, under {training.optimizer}"
    return ""


def _difference(device: torch.device, train: Callable[..., _Trained], plain_way_works: Callable[[], None]) -> str:
    plain, plain_log = train("fp32", graphs=False)
    plain_way_works()
    eager, eager_log = train("bf16", graphs=False)
    for (_, expected), (_, loss) in zip(plain_log.curve, eager_log.curve, strict=True):
        if not abs(loss - expected) <= _LOSS_TOLERANCE * expected:
            return f"bf16 gave a loss of {loss:.4g} where fp32 gave {expected:.4g}"
    if not all(F.cosine_similarity(eager[part], plain[part], dim=0) >= _LEAST_COSINE for part in plain):
        return "bf16 moved the weights in another direction than fp32 did"

    def take_turns(turns: Turns) -> _Trained:
        with turns.held(), own_stream(device):
            return train("bf16", graphs=True, turns=turns)

    with ThreadPoolExecutor(2) as threads:
        ways = [("a CUDA graph", train("bf16", graphs=True))]
        ways += [("sharing the GPU", shared) for shared in threads.map(take_turns, [Turns()] * 2)]
    for way, (moved, log) in ways:
        if device.type == "cuda" and log.path != "cuda_graph":
            return f"a step could not be captured ({log.fallback_reason})"
        for part in eager:
            if not (moved[part] - eager[part]).norm() <= _WEIGHT_TOLERANCE * eager[part].norm():
                return f"{way} gave other weights than eager steps did ({part})"
    return ""


def _train(
    device: torch.device, kind: type[Objective], training: TrainingSettings, precision: Any, graphs: bool, **more: Any
) -> _Trained:
    coarse = torch.randint(256, (256, 3, 2, 2), generator=torch.Generator().manual_seed(0), dtype=torch.uint8)
    images, labels = coarse.repeat_interleave(8, 2).repeat_interleave(8, 3), (coarse[:, 0, 0, 0] > 127).long()
    training = replace(training, precision=precision, cuda_graphs=graphs)
    with tempfile.TemporaryDirectory() as cache:
        trainer = Trainer(_NETS, training, 0, device, Path(cache), capturable=True, **more)
        stage: Any = trainer.stage(kind, Split(images.to(device), labels.to(device), n_classes=2))
    return {name: end - stage.start[name] for name, end in _parts_of(stage).items()}, trainer.logs[0]


def main(name: str) -> None:
    device = torch.device(name)
    if device.type == "cuda":
        start_gpu(device)

    def start_the_clock() -> None:
        print(PLAIN_WAY_WORKS, flush=True)
        faulthandler.dump_traceback_later(SECONDS_FOR_THE_FAST_WAYS, exit=True)

    print(VERDICT + first_difference(device, start_the_clock), flush=True)
