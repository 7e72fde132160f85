"""Rules that pick images out by how they look. Each is fitted twice, on one half of the images, for the other half."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import torch
import torch.nn.functional as F
from torch import Tensor

from shortcut_bench.diagnose.discover.views import OWN, PRETRAINED
from shortcut_bench.methods.shared.attribute import (
    LinearAttribute,
    equal_group_weights,
    guesses_from,
    is_clear,
    less_class_means,
    settled_attribute,
)

_MOST_VALUES, _CLASSES_TRIED, _FEWEST_IN_A_HALF = 32, 8, 5
_LEAST_OVERLAP, _LEAST_BLIND, _LEAST_ABOVE_CHANCE, _DEEP_DISCOUNT = 0.5, 0.7, 0.1, 0.75
Guessing = Callable[[Tensor, Tensor, Tensor], list[list[Tensor]]]
"""From points, logits and labels to guesses, by kind, of the class that each image's attribute speaks for."""


@dataclass(frozen=True)
class Searched:
    """Every tensor has a row for each image."""

    labels: Tensor
    logits: Tensor
    units: Tensor
    halves: Tensor
    views: Mapping[str, list[Tensor]]
    """For each half's rule: the images' features, along their leading directions."""

    @cached_property
    def right(self) -> Tensor:
        return self.logits.argmax(1) == self.labels


@dataclass(frozen=True, eq=False)
class Rule:
    view: str
    fits: Sequence[LinearAttribute]
    usual: Tensor
    """For each class, the value that speaks for it. The class's images with any other are its slice."""
    is_shared: bool
    """Whether its values look the same in every class."""
    among: Tensor
    """The images that it is about."""
    values: Tensor
    """Of each image, by the fit that did not see it."""
    is_clear: bool

    @property
    def separation(self) -> float:
        """A deep network's many features flatter a fit, so their separation counts for less."""
        return sum(fit.separation for fit in self.fits) / 2 * (_DEEP_DISCOUNT if self.view in (OWN, PRETRAINED) else 1)

    def values_of(self, points: list[Tensor], labels: Tensor) -> Tensor:
        """By both fits together."""
        first, second = (fit.scores(own, labels) for fit, own in zip(self.fits, points, strict=True))
        return (first + second).argmax(1)

    def value_names(self, classes: list[str]) -> list[str]:
        """After the class that the model takes each value to speak for."""
        if len(self.usual.unique()) == len(classes):
            return [f"like_{name}" for name in classes]
        return [f"{word}_{classes[int(self.usual.argmax())]}" for word in ("unlike", "like")]


def rules_among(searched: Searched, left: Tensor) -> Iterator[Rule]:
    """Attributes that all classes share, and within each class the images that look like the model's mistakes."""
    labels, k = searched.labels, searched.logits.shape[1]
    mistakes = left & ~searched.right
    taken_for, hardest = (
        [c for c in counts.argsort(descending=True, stable=True)[:_CLASSES_TRIED].tolist() if counts[c]]
        for counts in (torch.bincount(each[mistakes], minlength=k) for each in (searched.logits.argmax(1), labels))
    )
    classes = torch.arange(k)
    # With more than two classes, an attribute may have a value for each, or speak for one against the rest.
    shared = ([classes] if k <= _MOST_VALUES else []) + [(classes == c).long() for c in taken_for if k > 2]
    for view in searched.views:
        for usual in shared:
            yield from _rules(searched, view, left, usual, _shared_guesses, rounds=20)
        for label in hardest:
            # Without settling, a rule in the model's own features would only repeat its mistakes.
            for rounds in (20,) if view == OWN else (20, 1):
                yield from _rules(searched, view, left & (labels == label), (classes != label).long(), _answers, rounds)


def _answers(points: Tensor, logits: Tensor, labels: Tensor) -> list[list[Tensor]]:
    return [[logits.argmax(1)]]


def _shared_guesses(points: Tensor, logits: Tensor, labels: Tensor) -> list[list[Tensor]]:
    """Those that the scores suggest, and then each of two kinds of mistake, in case there are two causes."""
    answers, *others = guesses_from(logits, labels)
    wrong = (answers != labels).nonzero()[:, 0]
    if len(wrong) < 2 * _FEWEST_IN_A_HALF:
        return [[guess] for guess in (answers, *others)] + [[]]
    offsets = less_class_means(points, labels)[wrong]
    # Turned, so that a mark that is missing in one class matches the same mark added in the other.
    offsets = offsets * (answers - labels)[wrong, None].sign()
    side = torch.linalg.svd(offsets - offsets.mean(0), full_matrices=False).U[:, 0] > 0
    return [[guess] for guess in (answers, *others)] + [
        [labels.index_copy(0, wrong[own], answers[wrong[own]]) for own in (side, ~side)]
    ]


def _rules(
    searched: Searched, view: str, among: Tensor, usual: Tensor, guessing: Guessing, rounds: int
) -> Iterator[Rule]:
    """Each of one half's fits goes with each of the other half's from the same kind of guess."""
    halves = []
    for half, points in enumerate(searched.views[view]):
        if (own := among & (searched.halves == half)).sum() < _FEWEST_IN_A_HALF:
            return
        labels, n_values = searched.labels[own], int(usual.max()) + 1
        halves.append(
            [
                [
                    settled_attribute(points[own], labels, F.one_hot(usual[guess], n_values), len(usual), rounds)
                    for guess in kind
                ]
                for kind in guessing(points[own], searched.logits[own], labels)
            ]
        )
    for first, second in zip(*halves, strict=True):
        yield from (_held_out(searched, view, among, usual, fits) for fits in product(first, second))


def _held_out(searched: Searched, view: str, among: Tensor, usual: Tensor, fits: Sequence[LinearAttribute]) -> Rule:
    labels, in_second = searched.labels, searched.halves == 1

    def by_other_half(read: Callable[[LinearAttribute, Tensor], Tensor]) -> Tensor:
        first, second = map(read, fits, searched.views[view])
        return torch.where(in_second[:, None], first, second)

    values = by_other_half(lambda fit, points: fit.scores(points, labels)).argmax(1)
    evidence = by_other_half(lambda fit, points: fit.evidence(points, labels))
    blind = by_other_half(lambda fit, points: F.linear(points, fit.weight, fit.bias.mean(0))).argmax(1)
    first, second = (
        among & (fit.scores(points, labels).argmax(1) != usual[labels])
        for fit, points in zip(fits, searched.views[view], strict=True)
    )
    agree = bool((first & second).sum() >= _LEAST_OVERLAP * (first | second).sum())
    # Images that are hard in every class lie midway, and get their value only from their label.
    exceptions = among & (values != usual[labels])
    is_shared = len(labels[among].unique()) > 1 and bool((blind == values)[exceptions].float().mean() >= _LEAST_BLIND)
    return Rule(
        view, fits, usual, is_shared, among, values, agree and is_clear(evidence[among], values[among], labels[among])
    )


def tells_classes_apart(searched: Searched, rule: Rule) -> bool:
    """Whether any view can, among images with the same value. If not, the attribute may be the class itself."""
    labels, values, k = searched.labels, rule.values, len(rule.usual)
    # A value that only one class has, such as a stamp, gives the class away.
    counts = torch.bincount(values * k + labels, minlength=(int(values.max()) + 1) * k).view(-1, k)
    is_mixed = (counts >= _FEWEST_IN_A_HALF).sum(1) > 1
    weights, accuracies = equal_group_weights(labels * k + values) * is_mixed[values], []
    for view in searched.views.values():
        right = torch.zeros(len(labels))
        for half, points in enumerate(view):
            own = searched.halves == half
            fit = settled_attribute(points[own], values[own], F.one_hot(labels[own], k), int(rule.usual.max()) + 1, 1)
            right[~own] = (fit.evidence(points, values).argmax(1) == labels)[~own].float()
        accuracies.append(float(weights @ right / weights.sum()))
    return max(accuracies) > 1 / k + _LEAST_ABOVE_CHANCE
