"""What is timed: the networks of `celeba_patch`, on made-up images of its size."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import torch
import torch.nn.functional as F

from shortcut_bench.core.settings import parse
from shortcut_bench.core.task import Split
from shortcut_bench.methods.chroma_z2 import ChromaZ2
from shortcut_bench.methods.shared.chroma import SupervisedVae
from shortcut_bench.nets.networks import Networks
from shortcut_bench.nets.settings import ModelSettings
from shortcut_bench.suites.loading import load_suite
from shortcut_bench.training.objective import CrossEntropy, Objective
from shortcut_bench.training.settings import TrainingSettings

N_IMAGES = 8192


@dataclass(frozen=True)
class Workload:
    name: str
    objective: type[Objective]
    settings: dict[str, Any]
    nets: Networks
    training: TrainingSettings

    def split(self, device: torch.device) -> Split:
        return _made_up_split(self.nets.image_shape[1], device)

    def build(self, split: Split) -> Objective:
        return self.objective(self.nets, split, **self.settings)


def workloads(preset: str, device: torch.device) -> list[Workload]:
    suite, _ = load_suite("celeba_patch", preset)
    size = suite.data["size"]
    nets = Networks(parse(ModelSettings, suite.model, "model"), (3, size, size), n_classes=2)
    fast_path = {"cuda_graphs": True, "precision": "bf16"} if device.type == "cuda" else {}
    training = parse(TrainingSettings, suite.training | fast_path | {"epochs": 0}, "training")
    chroma = parse(ChromaZ2, suite.vae, "vae")
    vae = {name: value for name, value in chroma.stage_settings(chroma.z1_dim).items() if name != "length"}
    return [
        Workload("classifier", CrossEntropy, {}, nets, training),
        Workload("chroma_vae", SupervisedVae, vae, nets, training),
    ]


@cache
def _made_up_split(size: int, device: torch.device) -> Split:
    """Smooth blobs of colour, since JPEG decodes noise more slowly than it does photographs."""
    generator = torch.Generator().manual_seed(0)
    coarse = torch.randint(256, (N_IMAGES, 3, 6, 6), generator=generator, dtype=torch.uint8)
    images = F.interpolate(coarse, size=size, mode="bilinear").contiguous()
    split = Split(images.to(device), torch.randint(2, (N_IMAGES,), generator=generator).to(device), n_classes=2)
    split.digest()  # prepared data comes with its digest, so this is no part of a run's time
    return split
