"""Spreading a few labels of an attribute to every example, with a linear probe that chooses which to ask for."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from shortcut_bench.core.data import NO_GROUP
from shortcut_bench.methods.shared.attribute import class_means, seeded_svd
from shortcut_bench.training.gpu.turns import off_the_gpu

_DIRECTIONS, _RIDGE = 256, 1e-3
_FEATURES_VARIANCE, _CLASS_VARIANCE, _MARGIN_VARIANCE = 10.0, 10.0, 2.0
"""Of the probe's Gaussian prior: how much the features, a class's own threshold and the margin may move its logits."""
ROUNDS = 8
_DOUBTFUL_SHARE, _DOUBTFUL_ASKED = 0.05, 0.7
"""The first round asks mostly about each class's least sure examples, where its rare groups are."""


class Spreader:
    """Ask for the values of `next_questions`, give them to `learn`, and repeat. `values` then labels any example."""

    def __init__(self, points: Tensor, labels: Tensor, n_classes: int, generator: torch.Generator) -> None:
        self.labels, self._n_classes, self._generator = labels, n_classes, generator
        self.answers = torch.full_like(labels, NO_GROUP)
        self.may_ask = torch.ones_like(labels, dtype=torch.bool)
        self._mean = points.mean(0)
        spreads, directions = _principal_components(points - self._mean)
        reduced = (points - self._mean) @ directions
        ridge, held_out = _ridge_regression(reduced / spreads.norm(), labels, n_classes)
        self._class_weights, self._class_biases = directions @ ridge[:-1] / spreads.norm(), ridge[-1]
        self._margins = _margins(held_out, labels)
        self._usual_margins = class_means(self._margins[:, None], labels, n_classes)[:, 0]
        self._margin_spread = (self._margins - self._usual_margins[labels]).std().clamp_min(1e-12)

        # Halfway to whitening: an attribute need not lie along the leading directions, and the last are mostly noise.
        halved = reduced / spreads.sqrt()
        means = class_means(halved, labels, n_classes)
        scale = (_FEATURES_VARIANCE / (halved - means[labels]).square().sum(1).mean().clamp_min(1e-12)).sqrt()
        self._along, self._class_means = scale * directions / spreads.sqrt(), scale * means
        self._inputs = self._probe_inputs(points, labels, self._margins)
        self._probe: Any = None

    def ask_in_rounds(self, ask: Callable[[Tensor], Tensor], budget: int) -> None:
        """`ask` gives the values of the examples with these indices."""
        for count in np.diff(np.linspace(0, budget, ROUNDS + 1).round()).astype(int).tolist():
            if len(indices := self.next_questions(count)):
                self.learn(indices, ask(indices))

    def next_questions(self, count: int) -> Tensor:
        """The indices of the examples whose values would teach the most. The classes take turns."""
        doubts = self._doubts()
        turns = torch.full((len(self.labels),), torch.inf)
        for label in self.labels[self.may_ask].unique():
            own = (self.may_ask & (self.labels == label)).nonzero()[:, 0]
            # Sorting by weight over an exponential draw samples in proportion to the weights, without replacement.
            keys = doubts[own] / torch.empty(len(own), dtype=doubts.dtype).exponential_(generator=self._generator)
            turns[own[keys.argsort(descending=True)]] = torch.arange(len(own)) + self._random(len(own))
        return turns.argsort()[: min(count, int(self.may_ask.sum()))]

    @off_the_gpu()
    def learn(self, indices: Tensor, values: Tensor) -> None:
        """`NO_GROUP` stands for an example whose value could not be told."""
        self.answers[indices], self.may_ask[indices] = values, False
        known = self.answers != NO_GROUP
        self._probe = None
        if len(self.answers[known].unique()) > 1:
            self._probe = _fitted_probe(self._inputs[known], self.answers[known])

    @property
    def has_learnt(self) -> bool:
        """False until the answers hold two different values."""
        return self._probe is not None

    def lead_over_the_class(self) -> float:
        """The log Bayes factor of the probe over a guess from the class alone.

        Cross-validation would be biased, since each question was chosen from the earlier answers. A likelihood is not.
        """
        known = self.answers != NO_GROUP
        within_class, classes, margins = self._inputs[known].tensor_split([-2 * self._n_classes, -self._n_classes], 1)
        # Noisy answers make the images tell less than the probe's prior expects.
        weakened = (torch.cat([scale * within_class, classes, scale * margins], 1) for scale in (1, 0.5, 0.25))
        evidence = torch.tensor([_log_evidence(inputs, self.answers[known]) for inputs in weakened])
        return float(evidence.logsumexp(0) - np.log(len(evidence))) - _log_evidence(classes, self.answers[known])

    def values(self, points: Tensor, labels: Tensor) -> Tensor:
        """The probe's guesses."""
        assert self._probe
        margins = _margins((points - self._mean) @ self._class_weights + self._class_biases, labels)
        return torch.from_numpy(self._probe.predict(self._probe_inputs(points, labels, margins).numpy()))

    def own_values(self) -> Tensor:
        """Of the examples that it was built on: the answers, and the probe's guesses for the rest."""
        assert self._probe
        guesses = torch.from_numpy(self._probe.predict(self._inputs.numpy()))
        return torch.where(self.answers == NO_GROUP, guesses, self.answers)

    def _probe_inputs(self, points: Tensor, labels: Tensor, margins: Tensor) -> Tensor:
        """An example that breaks the shortcut has a low margin, which few answers teach sooner than a direction."""
        within_class = (points - self._mean) @ self._along - self._class_means[labels]
        standard = (margins - self._usual_margins[labels]) / self._margin_spread
        classes = F.one_hot(labels, self._n_classes)
        own = _CLASS_VARIANCE**0.5 * classes, _MARGIN_VARIANCE**0.5 * standard[:, None] * classes
        return torch.cat([within_class, *own], 1)

    def _doubts(self) -> Tensor:
        """Each example's weight in the draw of the next questions."""
        if self._probe:
            chances = torch.from_numpy(self._probe.predict_proba(self._inputs.numpy())).double()
            return (1 - chances.square().sum(1)) ** 4 + 1e-20
        weights = torch.empty(len(self.labels), dtype=torch.float64)
        for label in self.labels.unique():
            own = self.labels == label
            is_doubtful = self._margins[own] <= self._margins[own].quantile(_DOUBTFUL_SHARE)
            weights[own] = (1 - _DOUBTFUL_ASKED) + is_doubtful.double() * _DOUBTFUL_ASKED / _DOUBTFUL_SHARE
        return weights

    def _random(self, count: int) -> Tensor:
        return torch.rand(count, generator=self._generator)


def _fitted_probe(inputs: Tensor, answers: Tensor) -> Any:
    from sklearn.linear_model import LogisticRegression  # It would add seconds to `list`.

    return LogisticRegression(fit_intercept=False, max_iter=1000).fit(inputs.numpy(), answers.numpy())


def _log_evidence(inputs: Tensor, answers: Tensor) -> float:
    """By Laplace's approximation. With two values, the probe has one row of weights."""
    probe = _fitted_probe(inputs := inputs.double(), answers)
    chances, weights = torch.from_numpy(probe.predict_proba(inputs.numpy())), torch.from_numpy(probe.coef_)
    fit = chances.gather(1, answers.unique(return_inverse=True)[1][:, None]).log().sum() - weights.square().sum() / 2
    free = chances[:, -len(weights) :]
    across = (free[:, :, None] * inputs[:, None]).flatten(1)
    curvature = torch.block_diag(*((inputs.T * each) @ inputs for each in free.T)) - across.T @ across
    return float(fit - (curvature + torch.eye(len(curvature))).logdet() / 2)


def _principal_components(centred: Tensor) -> tuple[Tensor, Tensor]:
    """The standard deviations, and the directions as columns."""
    spreads, directions = seeded_svd(centred, _DIRECTIONS + 44)
    kept = int((spreads[:_DIRECTIONS] >= 1e-4 * spreads[0]).sum())
    return spreads[:kept].clamp_min(1e-12) / len(centred) ** 0.5, directions[:, :kept]


def _ridge_regression(points: Tensor, labels: Tensor, n_classes: int) -> tuple[Tensor, Tensor]:
    """Class-balanced: its weights, with the biases last, and each example's scores from a fit that leaves it out."""
    inputs, is_own = F.pad(points, (0, 1), value=1.0).double(), F.one_hot(labels, n_classes).bool()
    weights = 1 / torch.bincount(labels)[labels].double() / n_classes
    solved = torch.linalg.solve((inputs.T * weights) @ inputs + _RIDGE * torch.eye(inputs.shape[1]), inputs.T).T
    leverages, targets = ((solved * inputs).sum(1) * weights)[:, None], weights[:, None] * is_own
    layer = solved.T @ targets
    return layer.to(points), ((inputs @ layer - leverages * is_own) / (1 - leverages)).to(points)


def _margins(scores: Tensor, labels: Tensor) -> Tensor:
    """How far each example's class leads."""
    is_own = F.one_hot(labels, scores.shape[1]).bool()
    return scores[is_own] - scores.masked_fill(is_own, -torch.inf).amax(1)
