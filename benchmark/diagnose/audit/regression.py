"""Least squares within one true class, with errors that allow for patients who have several images."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

_ROWS_AT_ONCE = 20_000


def image_weights(scores: np.ndarray, patients: np.ndarray) -> np.ndarray:
    """The more alike one patient's scores are, the less each further image of theirs tells, and the less it counts."""
    spread = scores - scores.mean()
    return np.asarray(1 / (1 + _likeness(spread, spread.var(), patients) * (np.bincount(patients)[patients] - 1)))


def _likeness(residuals: np.ndarray, variance: float, patients: np.ndarray) -> float:
    sizes = np.bincount(patients).astype(float)
    together = np.square(np.bincount(patients, residuals)).sum() - residuals @ residuals
    pairs = variance * (sizes @ (sizes - 1))
    return float(np.clip(together / pairs, 0, 1)) if pairs else 0.0


class Contrasts(NamedTuple):
    """Each is a row of weights on one stretch of the coefficients."""

    weights: np.ndarray
    columns: slice


class Regression:
    """The columns may be redundant."""

    def __init__(
        self, design: sparse.csr_array, scores: np.ndarray, weights: np.ndarray, patients: np.ndarray, n_patients: int
    ) -> None:
        self.token = object()
        self._sandwiches: dict[object, np.ndarray] = {}
        """With each other fit, by its token."""
        roots = np.sqrt(weights)
        scaled = design.data * roots.repeat(np.diff(design.indptr))
        design, scores = sparse.csr_array((scaled, design.indices, design.indptr), design.shape), scores * roots
        gram = (design.T @ design).toarray()
        values, vectors = np.linalg.eigh(gram)
        is_kept = values > 1e-11 * values.max()
        rank, self._undetermined = is_kept.sum(), vectors[:, ~is_kept]
        self.inverse = (vectors[:, is_kept] / values[is_kept]) @ vectors[:, is_kept].T
        self.coefficients: np.ndarray = self.inverse @ (design.T @ scores)
        residuals = scores - design @ self.coefficients
        self.variance = residuals @ (residuals / weights) / max(1, len(scores) - rank)
        self.likeness = _likeness(residuals / roots, self.variance, patients)
        """The correlation between the residuals of one patient's images."""

        # HC3: a row that pulls the fit towards itself hides part of its own error.
        parts = (design[start : start + _ROWS_AT_ONCE] for start in range(0, len(scores), _ROWS_AT_ONCE))
        leverage = np.concatenate([part.multiply(part @ self.inverse).sum(axis=1) for part in parts])
        honest = residuals / np.maximum(1 - leverage, 1e-3)
        rows = np.arange(len(scores))
        self._pulls = sparse.csr_array((honest, (patients, rows)), shape=(n_patients, len(scores))) @ design

    def determines(self, contrasts: Contrasts) -> np.ndarray:
        return np.asarray(abs(contrasts.weights @ self._undetermined[contrasts.columns]).max(axis=1, initial=0) < 1e-5)

    def sizes(self, contrasts: Contrasts) -> np.ndarray:
        return np.asarray(contrasts.weights @ self.coefficients[contrasts.columns])

    def unit_variances(self, contrasts: Contrasts) -> np.ndarray:
        """If every row had an independent error of variance 1 / its weight."""
        weights, columns = contrasts
        return np.asarray(((weights @ self.inverse[columns, columns]) * weights).sum(axis=1))

    def covariances(self, contrasts: Contrasts, other: "Regression", others_contrasts: Contrasts) -> np.ndarray:
        """The sandwich estimate, with a patient as a cluster. A patient may have images in both classes."""
        if other.token not in self._sandwiches:
            self._sandwiches[other.token] = self.inverse @ (self._pulls.T @ other._pulls).toarray() @ other.inverse
        sandwich = self._sandwiches[other.token][contrasts.columns, others_contrasts.columns]
        return np.asarray(((contrasts.weights @ sandwich) * others_contrasts.weights).sum(axis=1))
