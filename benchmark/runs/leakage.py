"""How well probes read the shortcut and the label from each part of a predictor's code.

The benchmark does this after `fit`, so the method never sees the group labels that it takes. Probes are fitted on one
half of the validation set that has every group, and scored on the other. Groups weigh equally in both, so the label
says nothing about the shortcut.
"""

from collections.abc import Callable
from typing import Literal

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from shortcut_bench.core.data import GROUP_FIT, GROUP_SELECT, Examples, PreparedData
from shortcut_bench.methods.shared.regression import logistic_regression, standardiser
from shortcut_bench.nets.classifier import NearestNeighbours
from shortcut_bench.nets.pixels import as_tensor, map_images
from shortcut_bench.store.record import Probe
from shortcut_bench.training.gpu.turns import off_the_gpu

MAX_EXAMPLES = 3000
NEIGHBOURS = 25

Reader = Callable[[Tensor], Tensor]
"""From codes to answers."""


def probe_codes(predictor: nn.Module, data: PreparedData, device: torch.device) -> list[Probe]:
    codes = getattr(predictor, "codes", None)
    if not callable(codes) or not {GROUP_FIT, GROUP_SELECT} <= data.splits.keys() - data.info.ungrouped.keys():
        return []
    with torch.no_grad():
        widths = {
            name: code.shape[1] for name, code in codes(torch.zeros(1, *data.info.image_shape).to(device)).items()
        }
    if not widths:
        return []

    def half(examples: Examples) -> tuple[tuple[Tensor, ...], dict[str, Tensor], Tensor]:
        kept = np.sort(np.random.default_rng(0).permutation(len(examples.labels))[:MAX_EXAMPLES])
        joined = map_images(lambda x: torch.cat([*codes(x).values()], 1), as_tensor(examples.images[kept]), device)
        targets = {"shortcut": torch.tensor(examples.shortcuts[kept]), "label": torch.tensor(examples.labels[kept])}
        groups = targets["label"] * len(data.info.shortcut_names) + targets["shortcut"]
        return joined.cpu().split(list(widths.values()), 1), targets, 1 / torch.bincount(groups)[groups]

    fit_codes, fit_targets, fit_weights = half(data.splits[GROUP_FIT])
    held_codes, held_targets, held_weights = half(data.splits[GROUP_SELECT])
    targets: tuple[Literal["shortcut", "label"], ...] = ("shortcut", "label")
    probes = []
    for name, fit_code, held_code in zip(widths, fit_codes, held_codes, strict=True):
        for target in targets:
            truth = held_targets[target]
            if len(values := truth.unique()) < 2:
                continue
            for probe, fit in _PROBES.items():
                with off_the_gpu():
                    right = fit(fit_code, fit_targets[target], fit_weights)(held_code) == truth
                recalls = [(held_weights * right)[truth == v].sum() / held_weights[truth == v].sum() for v in values]
                score = float(torch.stack(recalls).mean())
                probes.append(
                    Probe(code=name, target=target, probe=probe, balanced_accuracy=score, chance=1 / len(values))
                )
    return probes


def fit_linear(codes: Tensor, targets: Tensor, weights: Tensor) -> Reader:
    """Logistic regression on standardised codes, so it finds a signal at any scale."""
    mean, scale = standardiser(codes)
    layer = logistic_regression((codes - mean) / scale, targets, weights / weights.mean(), l2=1.0)
    return lambda queries: F.linear((queries - mean) / scale, layer[:, :-1], layer[:, -1]).argmax(1)


def fit_neighbours(codes: Tensor, targets: Tensor, weights: Tensor) -> Reader:
    """On the codes as they are, so it finds only a signal that is large beside the rest.

    scikit-learn's neighbours cannot weigh their votes by group.
    """
    neighbours = NearestNeighbours(NEIGHBOURS, codes, F.one_hot(targets) * weights[:, None])
    return lambda queries: neighbours(queries).argmax(1)


_PROBES: dict[Literal["linear", "nearest_neighbours"], Callable[[Tensor, Tensor, Tensor], Reader]] = {
    "linear": fit_linear,
    "nearest_neighbours": fit_neighbours,
}
