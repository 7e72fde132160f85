"""Logistic regression, for any number of classes.

scikit-learn has two solvers for an L1 penalty. liblinear is about as fast as this one, but fits only two classes. saga
fits any number, but on a network's nearly collinear features it is slower, and stops far from the optimum.
"""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from shortcut_bench.training.gpu.turns import off_the_gpu

_TOLERANCE = 1e-4
"""Of the mean loss's gradient."""
_MOST_STEPS = 2000


@off_the_gpu()
def logistic_regression(
    features: Tensor, labels: Tensor, weights: Tensor, l1: float = 0.0, l2: float = 0.0, start: Tensor | None = None
) -> Tensor:
    """Minimise the weighted sum of the cross-entropies + l1 * |coefficients| + l2 / 2 * coefficients^2.

    The result and `start` are (classes, features + 1), with the unpenalised biases last. Of two classes, the first
    stays at zero.
    """
    from scipy.optimize import Bounds, minimize

    n_classes, total = max(2, int(labels.max()) + 1), float(weights.sum())
    rows = 1 if n_classes == 2 else n_classes
    inputs, shares = F.pad(features, (0, 1), value=1.0).T.contiguous(), weights / total
    targets = F.one_hot(labels, n_classes).T * shares
    penalised = F.pad(torch.full((features.shape[1],), 1 / total), (0, 1)).double()

    # As the difference of two parts that are never negative, the coefficients have a smooth loss.
    def loss_and_gradient(flat: np.ndarray) -> tuple[float, np.ndarray]:
        plus, minus = torch.from_numpy(flat).view(2, rows, -1)
        layer = plus - minus
        log_p = F.pad(layer.float() @ inputs, (0, 0, n_classes - rows, 0)).log_softmax(0)
        loss = (penalised * (l1 * (plus + minus) + l2 / 2 * layer**2)).sum() - (targets * log_p).double().sum()
        slope = (log_p.exp() * shares - targets)[-rows:] @ inputs.T + l2 * penalised * layer
        return float(loss), (l1 * penalised + torch.stack([slope, -slope])).flatten().numpy()

    start = torch.zeros(rows, len(inputs)) if start is None else start[-rows:]
    parts = torch.stack([start, -start]).clamp_min(0).double().flatten().numpy()
    options = {"gtol": _TOLERANCE, "ftol": 0, "maxiter": _MOST_STEPS}
    found = minimize(loss_and_gradient, parts, jac=True, method="L-BFGS-B", bounds=Bounds(0), options=options)
    plus, minus = torch.from_numpy(found.x).view(2, rows, -1)
    return F.pad((plus - minus).float(), (0, 0, n_classes - rows, 0))


def standardiser(features: Tensor) -> tuple[Tensor, Tensor]:
    """Each feature's mean and scale. A constant one has the scale 1."""
    scale = features.std(0, correction=0)
    return features.mean(0), torch.where(scale > 1e-6, scale, 1.0)
