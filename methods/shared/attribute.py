"""Inferring an attribute that images of any class may have, such as a mark or a background, from a rough guess.

An image's features are taken to be its class's mean, plus its value's, plus noise. So a value is what sets images apart
within their classes, and the real cue, which sets the classes apart, drops out.
"""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

_DIRECTIONS, _RIDGE, _LOWEST_SHARE = 100, 1e-3, 0.1
_LEAST_GROUP, _CLEARLY_APART = 10, 3.5


@dataclass(frozen=True, eq=False)
class LinearAttribute:
    weight: Tensor
    """(values, features)."""
    bias: Tensor
    log_shares: Tensor
    """Both (classes, values). The second says how common each value is in each class."""
    separation: float
    """Between the nearest two values, in standard deviations."""

    def evidence(self, points: Tensor, labels: Tensor) -> Tensor:
        """(n, values): how much each point looks like each value, however rare that is in its class."""
        return F.linear(points, self.weight) + self.bias[labels]

    def scores(self, points: Tensor, labels: Tensor) -> Tensor:
        return self.evidence(points, labels) + self.log_shares[labels]


def class_means(points: Tensor, labels: Tensor, n_classes: int = -1) -> Tensor:
    """(classes, features), with zeros for a class that has no point."""
    classes = F.one_hot(labels, n_classes).to(points)
    return classes.T @ points / classes.sum(0).clamp_min(1)[:, None]


def less_class_means(points: Tensor, labels: Tensor) -> Tensor:
    return points - class_means(points, labels)[labels]


def seeded_svd(centred: Tensor, rank: int) -> tuple[Tensor, Tensor]:
    """The leading singular values, and their directions as columns. The same points give the same answer."""
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(0)
        _, spreads, directions = torch.svd_lowrank(centred, min(rank, *centred.shape), niter=3)
    return spreads, directions


def equal_group_weights(groups: Tensor) -> Tensor:
    """Each group weighs the same, but for the tiny ones."""
    return 1 / torch.bincount(groups).clamp_min(_LEAST_GROUP)[groups]


def leading_directions(points: Tensor, labels: Tensor) -> Tensor:
    """(features, at most 100): those along which the points differ most within their classes, at a common scale."""
    spreads, directions = seeded_svd(less_class_means(points, labels), 2 * _DIRECTIONS)
    scale = (spreads[:_DIRECTIONS].square().mean() / len(points)).sqrt()
    return directions[:, :_DIRECTIONS] / scale.clamp_min(1e-12)


def settled_attribute(
    points: Tensor, labels: Tensor, guess: Tensor, n_classes: int, rounds: int = 20
) -> LinearAttribute:
    """By expectation and maximisation. `guess` is (n, values), and each of its rows adds up to 1."""
    points, classes, members = points.double(), F.one_hot(labels, n_classes).double(), guess.double()
    products, ridge = points.T @ points, _RIDGE * torch.eye(points.shape[1])
    for _ in range(rounds):
        counts, sums = classes.T @ members, torch.cat([classes, members], 1).T @ points
        expected = torch.block_diag(classes.sum(0).diag(), members.sum(0).diag())
        expected[:n_classes, n_classes:], expected[n_classes:, :n_classes] = counts, counts.T
        means = torch.linalg.pinv(expected, rtol=1e-9, hermitian=True) @ sums
        of_class, of_value = means[:n_classes], means[n_classes:]
        weight = torch.linalg.solve((products - means.T @ sums) / len(points) + ridge, of_value.T).T
        bias = -of_class @ weight.T - (weight * of_value).sum(1) / 2
        log_shares = F.normalize(counts + 0.5, 1).log()
        members = (F.linear(points, weight) + (bias + log_shares)[labels]).softmax(1)
    apart = ((weight[:, None] - weight) * (of_value[:, None] - of_value)).sum(2).fill_diagonal_(torch.inf)
    return LinearAttribute(weight.float(), bias.float(), log_shares.float(), float(apart.min().clamp_min(0).sqrt()))


def guesses_from(logits: Tensor, labels: Tensor) -> list[Tensor]:
    """What a model's scores suggest of an attribute that it leans on: for each image, the class that it speaks for.

    Its answers will do if it leans hard. Its scores less their class's mean suit an attribute that often misleads, and
    each class's least sure tenth one that seldom does.
    """
    classes = F.one_hot(labels, logits.shape[1]).to(logits)
    centred = less_class_means(logits, labels)
    best_other, rival = logits.masked_fill(classes.bool(), -torch.inf).max(1)
    margins, doubtful = (logits * classes).sum(1) - best_other, torch.zeros_like(labels, dtype=torch.bool)
    for label in labels.unique():
        doubtful |= (labels == label) & (margins < margins[labels == label].quantile(_LOWEST_SHARE))
    return [logits.argmax(1), centred.argmax(1), torch.where(doubtful, rival, labels)]


def is_clear(evidence: Tensor, values: Tensor, labels: Tensor) -> bool:
    """Whether the values lie well apart, and so the attribute is either there or not.

    The halves of one bell curve lie 2.7 standard deviations apart. A class's rare values count as much as its others.
    """
    groups, chosen = labels * evidence.shape[1] + values, F.one_hot(values, evidence.shape[1]).bool()
    weights = equal_group_weights(groups)
    lead = evidence[chosen] - evidence.masked_fill(chosen, -torch.inf).amax(1)
    usual = torch.bincount(values, weights * lead) / torch.bincount(values, weights)
    spread = (weights @ (lead - usual[values]).square() / weights.sum()).sqrt()
    return len(values.unique()) > 1 and bool(2 * usual.nanmean() > _CLEARLY_APART * spread)
