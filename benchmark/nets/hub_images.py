"""Any pretrained image encoder of timm or transformers, fed as it was in its training."""

import inspect
import math
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor, nn

from shortcut_bench.nets.encoders import ImageShape, Normalised, register_encoder
from shortcut_bench.nets.hub_files import find_folder, load_transformer, refusing
from shortcut_bench.nets.settings import ModelSettings
from shortcut_bench.store.upgrade import first_feed

_SIDE = 224
_QUADRANTS = np.array([[(250, 30, 120), (10, 200, 60)], [(90, 140, 240), (170, 80, 5)]], np.uint8)


class Feed(NamedTuple):
    """The network gets (the image's channels in this order - mean) / std."""

    mean: tuple[float, ...]
    std: tuple[float, ...]
    order: tuple[int, ...] = (0, 1, 2)


class HubEncoder(Normalised):
    def __init__(self, network: nn.Module, feed: Feed, fixed_size: tuple[int, ...] | None) -> None:
        """`fixed_size` is for a network that takes only one, such as a ViT. Other images are resized to it."""
        super().__init__(network, feed.mean, feed.std)
        self.order, self.fixed_size = list(feed.order), fixed_size

    def forward(self, images: Tensor) -> Tensor:
        if self.fixed_size and images.shape[2:] != self.fixed_size:
            images = F.interpolate(images, self.fixed_size, mode="bilinear", antialias=True)
        if images.shape[1] == 3 and self.order != sorted(self.order):
            images = torch.stack([images[:, channel] for channel in self.order], 1)
        return super().forward(images)


class TransformersEncoder(HubEncoder):
    def __init__(self, folder: Path, contents: str) -> None:
        network, self.is_pooled = load_transformer(folder, "vision_model")  # CLIP also holds a text encoder.
        if hasattr(network.config, "mask_ratio"):
            network.config.mask_ratio = 0.0  # A masked autoencoder would go on hiding patches.
        size = None
        if "interpolate_pos_encoding" in inspect.signature(network.forward).parameters:
            size = tuple(np.broadcast_to(network.config.image_size, 2).tolist())
        stated = first_feed(folder, contents)
        super().__init__(network, Feed(*stated) if stated else processors_feed(folder), size)

    def encode(self, normalised: Tensor) -> Tensor:
        output = self.network(pixel_values=normalised)
        pooled: Tensor | None = getattr(output, "pooler_output", None)
        if pooled is not None and self.is_pooled:
            return pooled
        last: Tensor = output.last_hidden_state
        if last.ndim == 4:
            return last.mean((2, 3))
        return last.mean(1) if self.is_pooled else last[:, 0]  # The missing layer would have read the class token.


def _timm_encoder(folder: Path) -> HubEncoder:
    import timm

    network = timm.create_model(f"local-dir:{folder}", pretrained=True, num_classes=0)
    config: Any = network.pretrained_cfg
    size = tuple(config["input_size"][1:]) if config.get("fixed_input_size") else None
    return HubEncoder(network, Feed(config["mean"], config["std"]), size)


@register_encoder("timm:NAME")
@register_encoder("hf:REPOSITORY")
def hub_encoder(shape: ImageShape, settings: ModelSettings) -> nn.Module:
    name, folder = settings.encoder, find_folder(settings.encoder, download=False)
    with refusing(
        f"{name} does not encode images of shape {shape}",
        f"Name an image model of that library, with all its files in {folder}, and check data.size and data.channels.",
    ):
        encoder = _timm_encoder(folder) if name.startswith("timm:") else TransformersEncoder(folder, settings.contents)
        probe = torch.linspace(0, 1, math.prod(shape)).view(1, *shape)
        with torch.no_grad():
            if not torch.allclose(encoder.eval()(probe), encoder(probe), atol=1e-4):
                raise ValueError("it gives other features for the same image each time")
    return encoder


def processors_feed(folder: Path) -> Feed:
    """What the model's own image processor does, which we repeat on tensors."""
    return _measured(folder, tuple(path.read_bytes() for path in sorted(folder.glob("*config.json"))))


@cache
def _measured(folder: Path, configs: tuple[bytes, ...]) -> Feed:
    """Measured on flat colours, and refused unless it also gives what the processor does for a pattern."""
    from transformers import AutoImageProcessor

    with refusing(
        f"transformers finds no image processor in {folder}",
        "Name an image model. If you saved it yourself, save its image processor in the same folder.",
    ):
        processor = AutoImageProcessor.from_pretrained(folder, trust_remote_code=False)
    processor.do_pad = False  # Like its resizing and cropping, this gives way to the suite's.

    def processed(quadrants: np.ndarray) -> np.ndarray:
        image = Image.fromarray(np.broadcast_to(quadrants, (2, 2, 3)).astype(np.uint8)).resize((_SIDE, _SIDE), 0)
        pixels = processor(image, return_tensors="pt")["pixel_values"][0].double().numpy()
        _, height, width = pixels.shape
        return np.asarray(pixels[:, height // 4 :: height // 2, width // 4 :: width // 2].transpose(1, 2, 0))

    with refusing(
        f"the processor in {folder}, {type(processor).__name__}, does more than scale and order the colours",
        "Register an encoder of your own that prepares its input (docs/extending.md).",
    ):
        black, *primaries = (processed(colour)[0, 0] for colour in [np.zeros(3), *255 * np.eye(3)])
        gains = np.array(primaries) - black
        order = abs(gains).argmax(axis=0)
        spread = 1 / gains[order, range(3)]
        mean, std = (tuple(float(f"{x:.6g}") for x in each) for each in (-black * spread, spread))
        expected = processed(_QUADRANTS)
        if not abs((_QUADRANTS[..., order] / 255 - mean) / std - expected).max() <= 1e-4 * abs(expected).max():
            raise ValueError("a pattern comes out otherwise than flat colours do")
    return Feed(mean, std, tuple(order.tolist()))
