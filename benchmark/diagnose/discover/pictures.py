"""Examples in and outside each flagged slice, and where the model looks in them."""

import base64
import io
from dataclasses import dataclass
from itertools import product

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from shortcut_bench.core.console import stepping
from shortcut_bench.datasets.splits.sampling import random_for
from shortcut_bench.diagnose.discover.search import Search
from shortcut_bench.diagnose.discover.slices import Slice
from shortcut_bench.diagnose.discover.views import Viewer
from shortcut_bench.diagnose.loaded_model import LoadedModel
from shortcut_bench.nets.pixels import map_images, to_uint8

_WINDOWS, _WINDOW_SHARE, _SHOWN_SIDE = 6, 0.28, 160
_MOST_SLICES, _PICTURES, _MOST_FOR_WORDS = 6, 5, 40
_HEAT = torch.tensor([1.0, 0.15, 0.0])[:, None, None]


@dataclass(frozen=True)
class Gallery:
    """Each picture is a PNG in base64."""

    pictures: list[str]
    looks: list[str]
    mean_look: str
    """Without the images, so that a private page can show it."""


def gallery(pixels: np.ndarray, cover: np.ndarray, model: LoadedModel, private: bool) -> Gallery:
    """`cover` is the image whose parts stand in for those that are hidden."""
    images = torch.from_numpy(pixels) / 255
    pictures = [] if private else list(map(as_png, images))
    if model.scorer is None:
        return Gallery(pictures, [], "")
    heat = torch.stack([occlusion(model, torch.from_numpy(image), torch.from_numpy(cover)) for image in pixels])
    heat = heat[:, None]
    looks = [] if private else list(map(as_png, torch.lerp(0.15 + 0.6 * images.mean(1, True), _HEAT, 0.8 * heat)))
    mean = heat.mean(0) / heat.mean(0).max().clamp_min(1e-6)
    return Gallery(pictures, looks, as_png(torch.lerp(torch.full_like(mean, 0.92), _HEAT, mean)))


def occlusion(model: LoadedModel, image: Tensor, cover: Tensor) -> Tensor:
    """From 0 to 1 for each pixel: how far the lead of the model's answer falls when the window around it is hidden."""
    height, width = image.shape[1:]
    tall, wide = (max(1, round(_WINDOW_SHARE * side)) for side in (height, width))
    starts = (np.linspace(0, room, _WINDOWS).round().astype(int) for room in (height - tall, width - wide))
    hidden = torch.zeros(1 + _WINDOWS**2, 1, height, width, dtype=torch.bool)
    for at, (top, left) in enumerate(product(*starts), 1):
        hidden[at, :, top : top + tall, left : left + wide] = True
    assert model.scorer
    logits = map_images(model.scorer, torch.where(hidden, cover, image), model.device).cpu()
    answer, rival = logits[0].topk(2).indices
    lead = logits[:, answer] - logits[:, rival]
    falls = (lead[0] - lead).nan_to_num(0, 0, 0).clamp_min(0)
    heat = torch.einsum("n,nhw->hw", falls, hidden[:, 0].float()) / hidden.sum(0)[0].clamp_min(1)
    return heat / heat.max().clamp_min(1e-6)


def as_png(image: Tensor, side: int = _SHOWN_SIDE) -> str:
    scale = side / max(image.shape[1:])
    if scale < 1:
        image = F.interpolate(image[None], scale_factor=scale, mode="bilinear", antialias=True)[0]
    buffer = io.BytesIO()
    Image.fromarray(to_uint8(image.expand(3, -1, -1)).transpose(1, 2, 0)).save(buffer, "png")
    return base64.b64encode(buffer.getvalue()).decode()


def examples_of(search: Search, viewer: Viewer, most: int = 200) -> dict[Slice, tuple[np.ndarray, np.ndarray]]:
    """For the first flagged slices: the pixels of random images in each, and of its classmates in no flagged slice.

    There are at `most` so many in all, or else just those to be shown.
    """
    flagged = [each for each in search.slices if each.flagged]
    random, shown = random_for(0, "examples"), flagged[:_MOST_SLICES]

    def drawn(positions: np.ndarray) -> np.ndarray:
        count = np.clip(most // (2 * len(shown)), _PICTURES, _MOST_FOR_WORDS)
        return random.permutation(viewer.pixels(np.sort(random.permutation(search.rows[positions])[:count])))

    def rest(label: int) -> np.ndarray:
        in_class = np.flatnonzero(viewer.model.subject.rows.labels[search.rows] == label)
        return np.setdiff1d(in_class, np.concatenate([each.members for each in flagged]))

    return {each: (drawn(each.members), drawn(rest(each.label))) for each in shown}


def galleries_of(
    examples: dict[Slice, tuple[np.ndarray, np.ndarray]], viewer: Viewer, private: bool
) -> dict[Slice, tuple[Gallery, Gallery]]:
    galleries = {}
    with stepping("Finding where the model looks", len(examples)) as advance:
        for each, (inside, outside) in examples.items():
            # Each side is hidden behind the other's mean, so that what only one of them has goes away.
            first, second = (
                gallery(own[:_PICTURES], other.mean(0).astype(np.uint8), viewer.model, private)
                for own, other in ((inside, outside), (outside, inside))
            )
            galleries[each] = first, second
            advance()
    return galleries
