"""MaskTune (Asgari Taghanaki et al., 2022): blank what a plain classifier looks at, and fine-tune it on the rest."""

from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from shortcut_bench.core.errors import NotApplicable
from shortcut_bench.core.search import Choice, LogUniform, tuned
from shortcut_bench.core.settings import NonNegative, Positive
from shortcut_bench.core.task import Split, Task
from shortcut_bench.methods.shared.method import Method, register
from shortcut_bench.nets.classifier import Classifier
from shortcut_bench.nets.networks import Networks
from shortcut_bench.training.batches import Batch
from shortcut_bench.training.objective import CrossEntropy, Objective
from shortcut_bench.training.settings import EARLIER_STAGE
from shortcut_bench.training.trainer import Trainer


def last_spatial_layer(classifier: Classifier, image: Tensor) -> nn.Module:
    """The last part of the encoder whose output has the grid of its last convolution, passing over 1 x 1 grids."""
    seen: list[tuple[nn.Module, torch.Size]] = []

    def note(layer: nn.Module, inputs: Any, output: Any) -> None:
        if isinstance(output, Tensor) and output.ndim == 4:
            seen.append((layer, output.shape[2:]))

    hooks = [layer.register_forward_hook(note) for layer in classifier.encoder.modules()]
    classifier(image)
    for hook in hooks:
        hook.remove()
    grids = [grid for layer, grid in seen if isinstance(layer, nn.Conv2d)]
    if not grids:
        raise NotApplicable("its saliency maps need an encoder with a convolution")
    wanted = ([grid for grid in grids if grid.numel() > 1] or grids)[-1]
    return [layer for layer, grid in seen if grid == wanted][-1]


def xgrad_cam(classifier: Classifier, images: Tensor) -> Tensor:
    """(n, 1, rows, columns), for the predicted class. A channel weighs sum(gradient * activation) / sum(activation)."""
    kept: list[Tensor] = []

    def start_the_graph(layer: nn.Module, inputs: Any, output: Tensor) -> Tensor:
        kept.append(output.detach().requires_grad_())
        return kept[-1].clone()  # The next layer may work in place.

    with last_spatial_layer(classifier, images[:1]).register_forward_hook(start_the_graph), torch.enable_grad():
        (gradients,) = torch.autograd.grad(classifier(images).max(1).values.sum(), kept[-1])
    activations = kept[-1].detach()
    weights = (gradients * activations).sum((2, 3), keepdim=True) / (activations.sum((2, 3), keepdim=True) + 1e-7)
    return (weights * activations).sum(1, keepdim=True).relu()


def masked(images: Tensor, maps: Tensor, deviations: float) -> Tensor:
    """Blank the pixels where the stretched map is above the mean of its positive values, by so many deviations."""
    maps = F.interpolate(maps, images.shape[2:], mode="bilinear")
    positive = maps > 0
    count = positive.sum((2, 3), keepdim=True).clamp_min(1)
    mean = maps.sum((2, 3), keepdim=True) / count
    deviation = ((positive * (maps - mean)).square().sum((2, 3), keepdim=True) / count).sqrt()
    return images * (maps <= mean + deviations * deviation)


class MaskedImages(Objective):
    maps: Tensor

    def __init__(self, nets: Networks, train: Split, first: CrossEntropy, maps: Tensor, deviations: float) -> None:
        super().__init__()
        self.classifier, self.deviations = deepcopy(first.classifier).requires_grad_(), deviations
        # The maps are small, where masked images would be a second copy of the data.
        self.register_buffer("maps", maps, persistent=False)

    def loss(self, batch: Batch) -> Tensor:
        images = masked(batch.unaugmented(batch.indices), self.maps[batch.indices], self.deviations)
        return F.cross_entropy(self.classifier(*batch.augment_alike(images)), batch.labels)


@register("masktune", label="MaskTune")
@dataclass(frozen=True)
class MaskTune(Method):
    capturable = True
    needs_pixels = True

    deviations: NonNegative = tuned(2.0, Choice(1, 2, 3))
    """How far above its map's mean a pixel must be to be blanked."""
    tune_epochs: Positive = 1.0
    """How long the classifier is fine-tuned on the blanked images."""
    tune_rate: Positive = tuned(0.1, LogUniform(0.01, 1))
    """The fine-tuning rate, as a multiple of the learning rate. The authors keep their schedule's last rate."""

    def fit(self, task: Task, trainer: Trainer) -> nn.Module:
        first = trainer.stage(CrossEntropy, task.train, training=EARLIER_STAGE)
        maps = trainer.once(lambda: trainer.predict(partial(xgrad_cam, first.classifier), task.train.images))
        rate = self.tune_rate * trainer.training.learning_rate
        tuning = {"epochs": self.tune_epochs, "learning_rate": rate, "schedule": "constant"}
        return trainer.stage(
            MaskedImages, task.train, training=tuning, first=first, maps=maps, deviations=self.deviations
        ).classifier
