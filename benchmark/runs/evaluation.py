"""Running a predictor over prepared data."""

from collections.abc import Callable, Mapping

import numpy as np
import torch
from torch import Tensor, nn

from shortcut_bench.core.data import TRAIN, VALIDATION, Examples, PreparedData
from shortcut_bench.core.errors import Diverged, RunError
from shortcut_bench.core.picture import Picture
from shortcut_bench.nets.pixels import as_tensor, map_images, to_float
from shortcut_bench.store.record import Predictions

_MAX_PICTURE_ROWS = 8


def predict_splits(
    predictor: Callable[[Tensor], Tensor], splits: Mapping[str, Examples], n_classes: int, device: torch.device
) -> dict[str, Predictions]:
    """Examples that go by two names are predicted once."""
    distinct = {id(examples): examples for examples in splits.values()}
    seen = {key: predict_split(predictor, examples, n_classes, device) for key, examples in distinct.items()}
    return {name: seen[id(examples)] for name, examples in splits.items()}


@torch.no_grad()
def predictor_pictures(predictor: nn.Module, data: PreparedData, device: torch.device) -> list[Picture]:
    """Offer the predictor one validation image of each group that occurs in training."""
    draw = getattr(predictor, "pictures", None)
    if draw is None:
        return []
    examples, info = data.splits[VALIDATION], data.info
    chosen: dict[str, int] = {}
    for label, shortcut in np.argwhere(info.counts[TRAIN]):
        members = np.flatnonzero((examples.labels == label) & (examples.shortcuts == shortcut))
        if len(members) and len(chosen) < _MAX_PICTURE_ROWS:
            chosen[f"{info.class_names[label]}, {info.shortcut_names[shortcut]}"] = members[0]
    if not chosen:
        return []
    images = as_tensor(examples.images[list(chosen.values())])
    return list(draw(to_float(images.to(device)), list(chosen)))


def predict_split(
    predictor: Callable[[Tensor], Tensor], examples: Examples, n_classes: int, device: torch.device
) -> Predictions:
    scores = map_images(predictor, examples.images, device).float().cpu().numpy()
    if scores.shape != (len(examples.labels), n_classes):
        raise RunError(
            f"the predictor gave scores of shape {scores.shape} for {len(examples.labels)} images. "
            f"It must give one score for each of the {n_classes} classes."
        )
    if np.isnan(scores).any() or np.isposinf(scores).any():
        raise Diverged("the predictor gave scores that are not finite. Lower training.learning_rate.")
    # A log probability may be minus infinity.
    scores = np.maximum(scores, -1e30)
    return Predictions(
        scores, examples.labels, examples.shortcuts, examples.image_ids, examples.patient_ids, examples.weights
    )
