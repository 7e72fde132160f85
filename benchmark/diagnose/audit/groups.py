"""How well the model does in each group, with the intervals that the benchmark's tables have."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from shortcut_bench.diagnose.audit.attributes import FEWEST_PATIENTS, Attribute
from shortcut_bench.diagnose.audit.effects import audited_scores
from shortcut_bench.reporting.statistics.estimates import measure
from shortcut_bench.reporting.statistics.sampling import Sample, Strata, bounds_of_lowest, lower_bound, upper_bound
from shortcut_bench.store.record import Predictions

METRICS = ("accuracy", "sensitivity", "specificity", "auroc")
EVERYONE = "(all)"
_NO_FIGURE = (np.nan, np.nan, np.nan)


class GroupFigures(NamedTuple):
    """The images of one true class in one group."""

    attribute: str
    value: str
    label: int
    images: int
    patients: int
    right: float
    worth: float
    """In independent images."""
    mean_score: float


@dataclass(frozen=True)
class Answers:
    """One row an image."""

    labels: np.ndarray
    probabilities: np.ndarray
    predicted: np.ndarray
    patients: np.ndarray

    def of(self, rows: np.ndarray) -> "Answers":
        return Answers(self.labels[rows], self.probabilities[rows], self.predicted[rows], self.patients[rows])


def score_groups(
    attributes: Sequence[Attribute], answers: Answers, classes: list[str], advance: Callable[[], None] = lambda: None
) -> tuple[pd.DataFrame, list[GroupFigures]]:
    """All the images come first. With more than two classes, a group has a row for each class against the rest."""
    rows = [{"attribute": EVERYONE, "value": EVERYONE} | row for row in _rows(answers, classes)]
    cells = []
    for each in attributes:
        for at, value in enumerate(each.values):
            own = answers.of(np.flatnonzero(each.codes == at))
            rows += [{"attribute": each.name, "value": value} | row for row in _rows(own, classes)]
            cells += _cells(each.name, value, own)
        advance()
    return pd.DataFrame(rows), cells


def overall_and_rest(groups: pd.DataFrame, classes: list[str]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """By position, since an attribute may have any name."""
    count = 1 if len(classes) == 2 else len(classes)
    return groups[:count], groups[count:]


def worst_of(cells: list[GroupFigures]) -> tuple[GroupFigures, float, float]:
    """Among those that are large enough to mean something, if any is. Its interval allows for its being the lowest."""
    cells = [cell for cell in cells if cell.patients >= FEWEST_PATIENTS] or cells
    low, high, _ = bounds_of_lowest(*np.array([(cell.right, cell.worth) for cell in cells]).T)
    return min(cells, key=lambda cell: (cell.right, -cell.worth)), low, high


def _rows(own: Answers, classes: list[str]) -> Iterator[dict[str, Any]]:
    ones = np.ones(len(own.labels))
    for label in [1] if len(classes) == 2 else range(len(classes)):
        is_in = (own.labels == label).astype(np.int64)
        scores = np.column_stack([0 * ones, own.probabilities[:, label]])
        seen = Predictions(scores, is_in, 0 * is_in, own.patients, own.patients, ones)
        sample = Sample(seen)
        by_side = _shares(sample.classes, (own.predicted == label) == is_in)
        sides = dict(zip(is_in[sample.classes.first].tolist(), by_side, strict=True))
        auroc = measure("auroc", sample, [seen])
        figures = {
            "accuracy": _shares(sample.whole, own.predicted == own.labels)[0],
            "sensitivity": sides.get(1, _NO_FIGURE),
            "specificity": sides.get(0, _NO_FIGURE),
            "auroc": np.array([auroc[0].mean, auroc[0].low, auroc[0].high]) / 100 if auroc else _NO_FIGURE,
        }
        counts = {"count": len(ones), "patients": int(sample.whole.unit_counts[0]), "in_class": int(is_in.sum())}
        yield {"class": classes[label], **counts} | {
            metric + ending: figure
            for metric in METRICS
            for ending, figure in zip(("", "_low", "_high"), figures[metric], strict=True)
        }


def _cells(name: str, value: str, own: Answers) -> list[GroupFigures]:
    strata = Strata(own.labels, own.patients, np.ones(len(own.labels)))
    right, scores = own.predicted == own.labels, audited_scores(own.labels, own.probabilities)
    counts = own.labels[strata.first], strata.examples, strata.unit_counts
    columns = (each.tolist() for each in (*counts, strata.means(right), strata.sizes(right), strata.means(scores)))
    return [GroupFigures(name, value, *row) for row in zip(*columns, strict=True)]


def _shares(strata: Strata, right: np.ndarray) -> np.ndarray:
    """(strata, 3): the share that is right, and its 95% interval."""
    means, sizes = strata.means(right), strata.sizes(right)
    return np.column_stack([means, lower_bound(means, sizes), upper_bound(means, sizes)])
