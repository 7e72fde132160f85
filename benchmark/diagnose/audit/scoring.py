"""Running the user's torch model over the table's images. No other file of the audit imports torch."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from shortcut_bench.core.console import counting
from shortcut_bench.core.errors import InputError
from shortcut_bench.core.phrases import some
from shortcut_bench.core.settings import parse
from shortcut_bench.core.user_mistakes import describe_mistake
from shortcut_bench.datasets.reading.images import as_shown, name_of, read_images, shape_of
from shortcut_bench.datasets.reading.unreadable import Unreadable, unreadable_images
from shortcut_bench.datasets.sources.own_data.keys import OwnData
from shortcut_bench.diagnose.audit.images import Images
from shortcut_bench.nets.pixels import batch_size_for, map_images
from shortcut_bench.nets.scorer import Scorer
from shortcut_bench.nets.trained_files import load_trained, predicting
from shortcut_bench.training.devices import choose_device

_SHAPE_CURE = "Set --size and --channels to what it takes. It gets floats in [0, 1], and normalises them itself."


@dataclass(frozen=True)
class LoadedModel:
    scorer: Scorer
    preprocessing: dict[str, Any]
    device: torch.device
    note: str

    def apply(self, function: Callable[[Tensor], Tensor], pixels: np.ndarray, names: Sequence[str]) -> Tensor:
        """`function` runs the model, and gives a row for each image."""
        try:
            rows = map_images(function, pixels, self.device).cpu()
        except RuntimeError as error:
            cause = describe_mistake(error)
            raise InputError(f"the model fails on a batch of {len(pixels)}.\n{cause}\nMend that line.") from None
        for at in (~rows.isfinite().all(1)).nonzero()[:, 0].tolist():
            raise InputError(f"the model's scores for {names[at]} are not finite.\nCheck its weights.")
        return rows


def load_model(
    model: str | nn.Module,
    images: Images,
    classes: list[str],
    reading: dict[str, Any],
    device_name: str | None,
    outputs: str,
) -> LoadedModel:
    """`reading` holds the keys of a suite's `[data]` table that say how an image is read."""
    if not isinstance(model, str | nn.Module):
        raise InputError(f"the model is a {type(model).__name__}.\nGive a torch module, or FILE.py:FUNCTION.")
    device = torch.device(choose_device(device_name))
    network = (load_trained(model) if isinstance(model, str) else predicting(deepcopy(model))).to(device)
    preprocessing = preprocessing_for(next(iter(images)), reading)
    scorer = None
    if "channels" not in reading:  # Colour, unless the model fails on it and takes grey.
        for channels in (3, 1):
            with suppress(InputError):
                scorer = Scorer(network, shape_of(preprocessing | {"channels": channels}), outputs=outputs)
                preprocessing["channels"] = channels
                break
    channels, height, width = shape = shape_of(preprocessing)
    cure = "It fails on grey ones too. " * ("channels" not in reading) + _SHAPE_CURE
    scorer = scorer or Scorer(network, shape, cure, outputs)
    scorer.check_classes(len(classes), f"List the model's classes in --classes, in its order. Found: {some(classes)}.")
    own = "" if "size" in reading else ", the size of the first one (--size sets another)"
    note = f"The model saw {'grey' if channels == 1 else 'RGB'} images of {width} × {height}{own}."
    if scorer.has_sigmoids:
        note += " Each output was read as its own class's probability. If they are logits, add --outputs logits."
    return LoadedModel(scorer, preprocessing, device, note)


def score_images(model: LoadedModel, images: Images) -> np.ndarray:
    parts, step, in_turn = [], batch_size_for(shape_of(model.preprocessing), model.device), iter(images)
    with counting("Scoring images") as progress:
        for start in range(0, len(images), step):
            pixels = read_images(batch := list(islice(in_turn, step)), model.preprocessing)
            names = [name_of(image, at) for at, image in enumerate(batch, start)]
            parts.append(model.apply(model.scorer.probabilities, pixels, names).numpy())
            progress(start + len(pixels), len(images))
    return np.concatenate(parts)


def preprocessing_for(first: Any, reading: dict[str, Any]) -> dict[str, Any]:
    try:
        preprocessing = parse(OwnData, reading, "data").preprocessing()
    except InputError as error:
        raise InputError(str(error).replace("data.white_level", "--white-level").replace("data.", "--")) from None
    if "size" in reading:
        return preprocessing
    try:
        width, height = as_shown(first, preprocessing).size
    except Unreadable as cause:
        raise unreadable_images([f"{name_of(first, 0)}: {cause}"]) from None
    return preprocessing | {"height": height, "width": width}
