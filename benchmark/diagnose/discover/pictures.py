"""Examples in and outside a slice, and where the model looks in them."""

import base64
import io
from dataclasses import dataclass
from itertools import product

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from shortcut_bench.diagnose.audit.scoring import LoadedModel
from shortcut_bench.nets.pixels import map_images, to_uint8

_WINDOWS, _WINDOW_SHARE, _SHOWN_SIDE = 6, 0.28, 160
_HEAT = torch.tensor([1.0, 0.15, 0.0])[:, None, None]


@dataclass(frozen=True)
class Gallery:
    """Each picture is a PNG in base64."""

    pictures: list[str]
    looks: list[str]
    mean_look: str
    """Without the images, so that a private page can show it."""


def gallery(pixels: np.ndarray, cover: np.ndarray, model: LoadedModel | None, private: bool) -> Gallery:
    """`cover` is the image whose parts stand in for those that are hidden."""
    images = torch.from_numpy(pixels) / 255
    pictures = [] if private else list(map(_png, images))
    if model is None:
        return Gallery(pictures, [], "")
    heat = torch.stack([occlusion(model, image, torch.from_numpy(cover)) for image in torch.from_numpy(pixels)])[
        :, None
    ]
    looks = [] if private else list(map(_png, torch.lerp(0.15 + 0.6 * images.mean(1, True), _HEAT, 0.8 * heat)))
    mean = heat.mean(0) / heat.mean(0).max().clamp_min(1e-6)
    return Gallery(pictures, looks, _png(torch.lerp(torch.full_like(mean, 0.92), _HEAT, mean)))


def occlusion(model: LoadedModel, image: Tensor, cover: Tensor) -> Tensor:
    """From 0 to 1 for each pixel: how far the lead of the model's answer falls when the window around it is hidden."""
    height, width = image.shape[1:]
    tall, wide = (max(1, round(_WINDOW_SHARE * side)) for side in (height, width))
    starts = (np.linspace(0, room, _WINDOWS).round().astype(int) for room in (height - tall, width - wide))
    hidden = torch.zeros(1 + _WINDOWS**2, 1, height, width, dtype=torch.bool)
    for at, (top, left) in enumerate(product(*starts), 1):
        hidden[at, :, top : top + tall, left : left + wide] = True
    logits = map_images(model.scorer, torch.where(hidden, cover, image), model.device).cpu()
    answer, rival = logits[0].topk(2).indices
    lead = logits[:, answer] - logits[:, rival]
    falls = (lead[0] - lead).nan_to_num(0, 0, 0).clamp_min(0)
    heat = torch.einsum("n,nhw->hw", falls, hidden[:, 0].float()) / hidden.sum(0)[0].clamp_min(1)
    return heat / heat.max().clamp_min(1e-6)


def _png(image: Tensor) -> str:
    scale = _SHOWN_SIDE / max(image.shape[1:])
    if scale < 1:
        image = F.interpolate(image[None], scale_factor=scale, mode="bilinear", antialias=True)[0]
    buffer = io.BytesIO()
    Image.fromarray(to_uint8(image.expand(3, -1, -1)).transpose(1, 2, 0)).save(buffer, "png")
    return base64.b64encode(buffer.getvalue()).decode()
