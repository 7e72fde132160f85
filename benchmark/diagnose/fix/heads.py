"""Linear heads on frozen features, cross-fitted so that every image is scored by a head that never saw it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
import torch.nn.functional as F
from scipy.optimize import minimize
from torch import Tensor, nn

from shortcut_bench.datasets.splits.sampling import divide, random_for
from shortcut_bench.methods.shared.attribute import seeded_svd

FOLDS = 5
_DIRECTIONS, _MOST_ITERATIONS = 512, 200
_PENALTIES = (1.0, 0.1, 0.01, 0.001)
FEWEST_IN_A_GROUP = 10
"""A smaller group's accuracy is too unsure to decide anything."""


@dataclass(frozen=True)
class FittedHead:
    layer: nn.Linear
    """The mean of the folds' heads."""
    held_out: Tensor
    """Each image's logits, from the head of the other folds."""


@dataclass(frozen=True)
class Heads:
    features: Tensor
    labels: Tensor
    units: np.ndarray
    """Images with the same number stay in one fold."""
    n_classes: int

    def fit(self, values: Tensor | None = None) -> FittedHead:
        """By logit adjustment, with the penalty that is best held out, by the worst group plus the groups' mean.

        Without the attribute's `values` the groups are the classes, and this is class-balanced ERM.
        """
        values = torch.zeros_like(self.labels) if values is None else values
        groups = values * self.n_classes + self.labels
        counts = torch.bincount(groups, minlength=(int(values.max()) + 1) * self.n_classes).view(-1, self.n_classes)
        offsets, sizes = F.normalize(counts + 1.0, 1).log()[values], torch.bincount(groups)
        counted = sizes >= min(FEWEST_IN_A_GROUP, int(sizes.max()))
        folds = torch.from_numpy(divide(groups.numpy(), self.units, [1] * FOLDS, random_for(0, "folds")))
        (points, along), tried = self._reduced, []
        weights = {fold: torch.zeros(points.shape[1], self.n_classes) for fold in folds.unique().tolist()}
        for penalty in _PENALTIES:
            held_out = torch.empty_like(offsets)
            for fold, start in weights.items():
                own = folds != fold
                weights[fold] = _solved(points[own], self.labels[own], offsets[own], penalty, start)
                held_out[~own] = points[~own] @ weights[fold]
            right = (torch.bincount(groups, (held_out.argmax(1) == self.labels).float()) / sizes)[counted]
            tried.append((float(right.min() + right.mean()), torch.stack(list(weights.values())).mean(0), held_out))
            if len(tried) > 1 and tried[-1][0] < tried[-2][0]:  # Weaker penalties take longer.
                break
        _, mean, held_out = max(tried, key=lambda each: each[0])
        layer, weight = nn.Linear(len(along), self.n_classes), (along @ mean[:-1]).T
        layer.load_state_dict({"weight": weight, "bias": mean[-1] - weight @ self.features.mean(0)})
        return FittedHead(layer.requires_grad_(False), held_out)

    @cached_property
    def _reduced(self) -> tuple[Tensor, Tensor]:
        """The features along their leading directions, at a mean variance of 1, with a constant; and those."""
        centred = self.features - self.features.mean(0)
        along = seeded_svd(centred, _DIRECTIONS)[1]
        along = along / (centred @ along).square().mean().sqrt().clamp_min(1e-12)
        return F.pad(centred @ along, (0, 1), value=1.0), along


def _solved(points: Tensor, labels: Tensor, offsets: Tensor, penalty: float, start: Tensor) -> Tensor:
    """Softmax regression with offsets, which scikit-learn lacks. The last weight is the bias, and is free."""
    targets = F.one_hot(labels, offsets.shape[1])
    penalties = torch.tensor([penalty] * (len(start) - 1) + [0])[:, None]

    def loss_and_gradient(flat: np.ndarray) -> tuple[float, np.ndarray]:
        weights = torch.from_numpy(flat).float().view(start.shape)
        logits = torch.addmm(offsets, points, weights)
        loss = F.cross_entropy(logits.double(), labels) + (penalties * weights**2).sum() / 2
        gradient = points.T @ (logits.softmax(1) - targets) / len(points) + penalties * weights
        return float(loss), gradient.double().flatten().numpy()

    options = {"maxiter": _MOST_ITERATIONS, "ftol": 1e-6}
    found = minimize(loss_and_gradient, start.double().flatten().numpy(), method="L-BFGS-B", jac=True, options=options)
    return torch.from_numpy(found.x).float().view(start.shape)
