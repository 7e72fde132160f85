"""How far the score moves with each attribute, among images of one true class, with the other attributes held fixed.

In each class the score is regressed on all the attributes. A gap is the difference that the fit gives between two of
an attribute's groups. With two classes, each gap's average over both is one more. An attribute's effect is the gap
that is surely largest. Bonferroni's correction makes all the intervals hold together, so choosing among them is safe.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse, special

from shortcut_bench.diagnose.audit.attributes import FEWEST_PATIENTS, Attribute
from shortcut_bench.diagnose.audit.regression import Contrasts, Regression, image_weights

FALSE_ALARMS = 0.05
"""The chance that a model which moves with no attribute has any flagged."""
BOTH_CLASSES = -1


class Gap(NamedTuple):
    size: float
    low: float
    high: float
    label: int
    higher: int
    lower: int
    """Indices into the attribute's values."""

    @property
    def is_sure(self) -> bool:
        return self.low > 0


@dataclass(frozen=True)
class Effect:
    attribute: Attribute
    held_fixed: Gap | None
    """None if no two groups can be compared."""
    alone: Gap | None
    """With no other attribute held fixed."""
    twins: list[str]
    """The attributes that settle this one's value, and so cannot be held fixed while it varies."""

    @property
    def flagged(self) -> bool:
        return bool(self.held_fixed and self.held_fixed.is_sure)


class _Gaps(NamedTuple):
    """In one class, for every pair of an attribute's groups."""

    size: np.ndarray
    variance: np.ndarray
    freedom: np.ndarray
    usable: np.ndarray


def find_effects(
    attributes: Sequence[Attribute],
    labels: np.ndarray,
    probabilities: np.ndarray,
    patients: np.ndarray,
    alone: bool = True,
    advance: Callable[[], None] = lambda: None,
) -> list[Effect]:
    """Strongest first. `alone` plays no part in that or in the flags, and takes half of the time."""
    fits = _Fits(attributes, labels, probabilities, patients)
    effects = []
    for at, attribute in enumerate(attributes):
        twins = [other for other, each in enumerate(attributes) if other != at and _settles(each, attribute, labels)]
        held = tuple(other for other in range(len(attributes)) if other not in twins)
        names = [attributes[other].name for other in twins]
        effects.append(
            Effect(attribute, fits.surest_gap(at, held), fits.surest_gap(at, (at,)) if alone else None, names)
        )
        advance()
    return sorted(effects, key=_strength, reverse=True)


def _strength(effect: Effect) -> tuple[bool, float]:
    """An unflagged gap counts by where its interval starts: the largest is mostly just that of the smallest group."""
    if (gap := effect.held_fixed) is None:
        return False, -np.inf
    return gap.is_sure, gap.size if gap.is_sure else gap.low


def _settles(cause: Attribute, attribute: Attribute, labels: np.ndarray) -> bool:
    """Whether, in each class, a value of `cause` has one value of `attribute`, as a site has one scanner."""
    width, values = len(cause.values), len(attribute.values)

    def kinds(codes: np.ndarray) -> int:
        return int(np.count_nonzero(np.bincount(codes)))

    def holds_in(rows: slice) -> bool:
        cells = labels[rows] * width + cause.codes[rows]
        return kinds(cells * values + attribute.codes[rows]) == kinds(cells)

    # The first rows refute nearly every pair.
    return holds_in(slice(200)) and holds_in(slice(None)) and kinds(labels * values + attribute.codes) > kinds(labels)


class _Fits:
    def __init__(
        self, attributes: Sequence[Attribute], labels: np.ndarray, probabilities: np.ndarray, patients: np.ndarray
    ) -> None:
        self.attributes, self.patients, self.is_binary = attributes, patients, probabilities.shape[1] == 2
        self.scores = audited_scores(labels, probabilities)
        self.rows = {int(label): np.flatnonzero(labels == label) for label in np.unique(labels)}
        self.weights = {label: image_weights(self.scores[rows], patients[rows]) for label, rows in self.rows.items()}
        self._everything: dict[int, Regression] = {}

    def surest_gap(self, at: int, included: tuple[int, ...]) -> Gap | None:
        first, second = np.triu_indices(len(self.attributes[at].values), 1)
        if not len(first):
            return None
        fits = {label: self._fit(label, included) for label in self.rows}
        start = sum(self.attributes[other].design.shape[1] for other in included if other < at)
        contrasts, gaps = {}, {}
        for label, fit in fits.items():
            profiles = self._profiles(at, label)
            contrasts[label] = Contrasts(profiles[first] - profiles[second], slice(start, start + profiles.shape[1]))
            gaps[label] = self._gaps(fit, contrasts[label], at, label, np.stack([first, second]))
        if self.is_binary and len(fits) == 2:
            gaps[BOTH_CLASSES] = _averaged(fits, contrasts, gaps)

        size, variance, freedom, usable = (np.stack(part) for part in zip(*gaps.values(), strict=True))
        if not usable.any():
            return None
        tail = FALSE_ALARMS / 2 / len(self.attributes) / usable.sum()
        # The constant keeps rounding errors from being flagged when the scores have no noise at all.
        margin = -special.stdtrit(freedom, tail) * np.sqrt(variance.clip(0)) + 1e-6
        row, pair = np.unravel_index(np.where(usable, abs(size) - margin, -np.inf).argmax(), size.shape)
        higher, lower = (first[pair], second[pair]) if size[row, pair] > 0 else (second[pair], first[pair])
        gap, half = abs(float(size[row, pair])), float(margin[row, pair])
        return Gap(gap, max(-1.0, gap - half), min(max(1.0, gap), gap + half), list(gaps)[row], int(higher), int(lower))

    def _fit(self, label: int, included: tuple[int, ...]) -> Regression:
        known = self._everything if len(included) == len(self.attributes) else {}
        if label not in known:
            rows = self.rows[label]
            design = sparse.hstack([self.attributes[at].design[rows] for at in included], format="csr")
            scores, patients = self.scores[rows], self.patients[rows]
            known[label] = Regression(design, scores, self.weights[label], patients, self.patients.max() + 1)
        return known[label]

    def _profiles(self, at: int, label: int) -> np.ndarray:
        """For each group, the mean of the attribute's own columns."""
        attribute, rows = self.attributes[at], self.rows[label]
        codes, count = attribute.codes[rows], len(attribute.values)
        shares = 1 / np.bincount(codes)[codes]
        means = sparse.csr_array((shares, (codes, np.arange(len(rows)))), (count, len(rows))) @ attribute.design[rows]
        return np.asarray(means.toarray())

    def _gaps(self, fit: Regression, contrasts: Contrasts, at: int, label: int, pairs: np.ndarray) -> _Gaps:
        rows, count = self.rows[label], len(self.attributes[at].values)
        codes, patients = self.attributes[at].codes[rows], self.patients[rows]
        visits, visit_of, sizes = np.unique(patients * count + codes, return_inverse=True, return_counts=True)
        groups, masses = visits % count, np.bincount(visit_of, self.weights[label])
        totals = np.bincount(groups, masses, count).clip(1e-12)
        # Kish's counts: a group that is mostly one patient's images is worth little more than one patient.
        worth = (totals**2 / np.bincount(groups, masses**2, count).clip(1e-12))[pairs].min(axis=0).clip(2)
        sandwich = fit.covariances(contrasts, fit, contrasts) * worth / (worth - 1)
        # Scores are skewed, so a small group often shows none of its rare errors. It gets at least the usual spread.
        inflation = np.bincount(groups, masses**2 * (fit.likeness + (1 - fit.likeness) / sizes), count) / totals
        usual = fit.variance * fit.unit_variances(contrasts) * inflation[pairs].mean(axis=0)
        is_large = np.bincount(groups, minlength=count)[pairs].min(axis=0) >= FEWEST_PATIENTS
        usable = is_large & fit.determines(contrasts)
        return _Gaps(fit.sizes(contrasts), np.maximum(sandwich, usual), worth - 1, usable)


def audited_scores(labels: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """The probability of the last of two classes, or of the true one of more."""
    return probabilities[:, 1] if probabilities.shape[1] == 2 else probabilities[np.arange(len(labels)), labels]


def _averaged(fits: dict[int, Regression], contrasts: dict[int, Contrasts], gaps: dict[int, _Gaps]) -> _Gaps:
    """Each class counts by how well its rows pin the gap down, and not by the spread of its scores."""
    spread_0, spread_1 = (fits[label].unit_variances(contrasts[label]).clip(1e-300) for label in (0, 1))
    share = spread_1 / (spread_0 + spread_1)
    parts = share**2 * gaps[0].variance, (1 - share) ** 2 * gaps[1].variance
    shared = 2 * share * (1 - share) * fits[0].covariances(contrasts[0], fits[1], contrasts[1])
    return _Gaps(
        share * gaps[0].size + (1 - share) * gaps[1].size,
        parts[0] + parts[1] + shared.clip(0),
        np.minimum(gaps[0].freedom, gaps[1].freedom),
        gaps[0].usable & gaps[1].usable,
    )
