"""A user's trained model as a frozen encoder with a last layer."""

import threading
from typing import Any

import torch
from torch import Tensor, nn

from shortcut_bench.core.errors import InputError
from shortcut_bench.nets.encoders import ImageShape
from shortcut_bench.nets.scorer import Scorer, two_if_one
from shortcut_bench.nets.settings import ModelSettings
from shortcut_bench.nets.trained_files import contents_of, load_trained
from shortcut_bench.store.known_models import are_close

_ON_ANOTHER_MACHINE = 0.03
"""How far its answers may move: quantized and 16-bit arithmetic differ by more than rounding between CPUs."""
_seen = threading.local()
"""Several threads put batches through one model."""


class TrainedEncoder(nn.Module):
    """Gives what the model's last linear layer reads. Where there is no such layer, it gives the model's scores."""

    keeps_layout = True

    def __init__(self, settings: ModelSettings, shape: ImageShape) -> None:
        super().__init__()
        model = load_trained(settings.trained)
        is_same = settings.contents.endswith(contents_of(settings.trained, model))
        self.scorer = Scorer(model, shape, outputs=settings.outputs)
        if not is_same or (
            settings.answers and not are_close(settings.answers, self.scorer.answers(), _ON_ANOTHER_MACHINE)
        ):
            raise InputError(
                "the trained model is not the one that the sweep was planned with: its weights, or a file that it "
                "reads, have changed.\nPut them back or run the suite again, and check that its function gives the "
                "same model each time."
            )
        found = last_layer_of(self.scorer)
        self.has_last_layer = found is not None
        classes = self.scorer.n_classes
        self.layer_state = found[1] if found else {"weight": torch.eye(classes), "bias": torch.zeros(classes)}
        """Of the linear layer that turns this module's output into the model's scores."""
        if found:
            found[0].register_forward_pre_hook(_keep_input)

    def forward(self, images: Tensor) -> Tensor:
        scores: Tensor = self.scorer(images)
        return _seen.features.flatten(1).float() if self.has_last_layer else scores


def _keep_input(layer: nn.Module, inputs: tuple[Tensor, ...]) -> None:
    _seen.features = inputs[0]


@torch.no_grad()
def last_layer_of(scorer: Scorer) -> tuple[nn.Linear, dict[str, Tensor]] | None:
    """The linear layer that runs last, if nothing but a temperature, an offset or a softmax follows it."""
    called: list[nn.Linear] = []
    layers = [part for part in scorer.model.modules() if isinstance(part, nn.Linear)]
    hooks = [layer.register_forward_hook(lambda layer, *_: called.append(layer)) for layer in layers]
    scorer(scorer.probes)
    for hook in hooks:
        hook.remove()
    if not called or called.count(layer := called[-1]) > 1 or max(2, layer.out_features) != scorer.n_classes:
        return None

    # Outputs of our choosing show what follows the layer, however saturated the model is on the probes.
    planted = 2 * torch.randn(len(scorer.probes), layer.out_features, generator=torch.Generator().manual_seed(0))

    def plant(layer: nn.Module, inputs: Any, output: Tensor) -> Tensor:
        return planted.reshape(output.shape).to(output, copy=True) if output.numel() == planted.numel() else output

    with layer.register_forward_hook(plant):
        seen = scorer(scorer.probes).double()
    given, seen = (each - each.mean(1, keepdim=True) for each in (two_if_one(planted).double(), seen))
    spread = given - given.mean(0)
    scale = (spread * seen).sum() / spread.square().sum()
    offset = (seen - scale * given).mean(0)
    if not (scale.abs() > 1e-3 and torch.allclose(seen, scale * given + offset, atol=1e-3 * float(scale.abs()))):
        return None
    if abs(scale - 1) < 1e-4 and offset.abs().max() < 1e-4:
        scale, offset = torch.ones(()), torch.zeros_like(offset)
    bias: Tensor = torch.zeros(layer.out_features) if layer.bias is None else layer.bias
    weight, bias = (scale * two_if_one(each.double(), 0) for each in (layer.weight, bias))
    return layer, {"weight": weight.float(), "bias": (bias + offset).float()}
