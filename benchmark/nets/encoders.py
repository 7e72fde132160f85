"""Our encoders, and the registry of all. An encoder maps float images in [0, 1] to one flat vector each."""

import re
from collections.abc import Callable, Sequence
from itertools import pairwise
from math import prod

import torch
from torch import Tensor, nn

from shortcut_bench.core.errors import InputError
from shortcut_bench.core.registry import Registry
from shortcut_bench.nets.settings import ModelSettings
from shortcut_bench.nets.weights import IMAGENET, find_weights, read_weights

ImageShape = tuple[int, ...]
"""Channels, height and width; or, after a frozen encoder, the number of features."""
EncoderFactory = Callable[[ImageShape, ModelSettings], nn.Module]

# The paper gives the depths; the widths are ours.
_FIXED_WIDTHS = {"conv2": (32, 64), "conv4": (32, 64, 128, 256), "conv4_narrow": (16, 32, 64, 128)}
ENCODERS: Registry[EncoderFactory] = Registry(
    "encoder",
    dict.fromkeys(("conv", *_FIXED_WIDTHS, "mlp", *IMAGENET), __name__)
    | dict.fromkeys(("timm:NAME", "hf:REPOSITORY"), "shortcut_bench.nets.hub_images"),
)


def register_encoder(name: str) -> Callable[[EncoderFactory], EncoderFactory]:
    """A decorator that makes a function `(shape, settings)` available as `model.encoder = NAME`.

    `shape` is (channels, height, width), and `settings` is `[model]`. The function returns a module that maps float
    images in [0, 1] to flat vectors.
    """
    return ENCODERS.register(name)


def is_from_hub(encoder: str) -> bool:
    return ":" in encoder and ENCODERS.is_ours(encoder)


def conv_widths(settings: ModelSettings) -> tuple[int, ...]:
    fixed = _FIXED_WIDTHS if ENCODERS.is_ours(settings.encoder) else {}
    return fixed.get(settings.encoder, settings.channels)


@register_encoder("conv")
@register_encoder("conv2")
@register_encoder("conv4")
@register_encoder("conv4_narrow")
def convolutions(shape: ImageShape, settings: ModelSettings) -> nn.Module:
    """Each layer halves the height and the width."""
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise((shape[0], *conv_widths(settings))):
        layers += [nn.Conv2d(inputs, outputs, kernel_size=4, stride=2, padding=1), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers, nn.Flatten())


@register_encoder("mlp")
def perceptron(shape: ImageShape, settings: ModelSettings) -> nn.Module:
    """Three hidden layers of 100, as in LfF's coloured MNIST."""
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise((prod(shape), 100, 100, 100)):
        layers += [nn.Linear(inputs, outputs), nn.ReLU(inplace=True)]
    return nn.Sequential(nn.Flatten(), *layers)


class Normalised(nn.Module):
    """A network that was trained on (image - mean) / std."""

    mean: Tensor
    std: Tensor

    def __init__(self, network: nn.Module, mean: Sequence[float], std: Sequence[float]) -> None:
        super().__init__()
        self.network = network
        self.register_buffer("mean", torch.tensor(mean, dtype=torch.float32).view(1, -1, 1, 1))
        self.register_buffer("std", torch.tensor(std, dtype=torch.float32).view(1, -1, 1, 1))

    def encode(self, normalised: Tensor) -> Tensor:
        features: Tensor = self.network(normalised)
        return features

    def forward(self, images: Tensor) -> Tensor:
        # Broadcasting repeats a grey image over the three channels.
        return self.encode((images - self.mean) / self.std).flatten(1)


@register_encoder("densenet121")
@register_encoder("resnet18")
@register_encoder("resnet50")
def backbone(shape: ImageShape, settings: ModelSettings) -> nn.Module:
    """One of torchvision's ImageNet architectures, without its last layer."""
    import torchvision

    if shape[0] not in (1, 3):
        raise InputError(f"{settings.encoder} takes 1 or 3 channels, not {shape[0]}.\nUse the encoder `conv`.")
    network = torchvision.models.get_model(settings.encoder, weights=None)
    setattr(network, "fc" if hasattr(network, "fc") else "classifier", nn.Identity())
    if settings.weights:
        wanted = {name: value for name, value in network.state_dict().items() if "num_batches" not in name}
        saved = read_weights(find_weights(settings, download=False), wanted)
        # torchvision's oldest DenseNet files spell "norm1" as "norm.1".
        saved = {re.sub(r"(?<=norm|conv)\.(?=[12]\.)", "", name): value for name, value in saved.items()}
        unfit = [name for name, value in wanted.items() if name not in saved or saved[name].shape != value.shape]
        extra = saved.keys() - network.state_dict().keys()
        unfit += sorted(name for name in extra if not name.startswith(("fc.", "classifier.")))
        if unfit:
            raise InputError(
                f"model.weights = {settings.weights!r} does not fit {settings.encoder}: {len(unfit)} tensors differ, "
                f"such as {unfit[0]}.\nGive weights of that architecture, with torchvision's or timm's names."
            )
        network.load_state_dict({name: saved[name] for name in wanted}, strict=False)
    return Normalised(network, (0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
