"""Running a predictor over prepared data."""

from collections.abc import Callable, Mapping

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from shortcut_bench.core.data import TRAIN, VALIDATION, Examples, PreparedData
from shortcut_bench.core.errors import Diverged, RunError
from shortcut_bench.core.indexed_images import IndexedImages
from shortcut_bench.core.picture import Picture
from shortcut_bench.nets.pixels import as_tensor, map_images, to_float
from shortcut_bench.store.record import Predictions

_MAX_PICTURE_ROWS = 8


def predict_splits(
    predictor: Callable[[Tensor], Tensor], splits: Mapping[str, Examples], n_classes: int, device: torch.device
) -> dict[str, Predictions]:
    """Of one data set. Splits that index its file share most of their examples, which are predicted once."""

    def scores_of(images: np.ndarray | IndexedImages) -> np.ndarray:
        scores = map_images(predictor, images, device).float().cpu().numpy()
        if scores.shape != (len(images), n_classes):
            raise RunError(
                f"the predictor gave scores of shape {scores.shape} for {len(images)} images. "
                f"It must give one score for each of the {n_classes} classes."
            )
        if np.isnan(scores).any() or np.isposinf(scores).any():
            raise Diverged("the predictor gave scores that are not finite. Lower training.learning_rate.")
        return np.maximum(scores, -1e30)  # A log probability may be minus infinity.

    if indexed := [each.images for each in splits.values() if isinstance(each.images, IndexedImages)]:
        positions, rows = pd.factorize(np.concatenate([each.rows for each in indexed]))
        distinct = scores_of(IndexedImages(indexed[0].file, rows))
        parts = np.split(distinct[positions], np.cumsum([len(each) for each in indexed[:-1]], dtype=int))
    else:
        parts = [scores_of(each.images) for each in splits.values()]
    return {
        name: Predictions(scores, own.labels, own.shortcuts, own.image_ids, own.patient_ids, own.weights)
        for (name, own), scores in zip(splits.items(), parts, strict=True)
    }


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
