"""Whether the retrained model is better on held-out images, and what `fix` says about it."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
from torch import Tensor

from shortcut_bench.diagnose.fix.heads import FEWEST_IN_A_GROUP
from shortcut_bench.reporting.statistics.comparisons import Comparison, compare
from shortcut_bench.reporting.statistics.estimates import Estimate, by_group, measure, weighted_sum
from shortcut_bench.reporting.statistics.sampling import Sample
from shortcut_bench.selection.metrics import group_codes, only
from shortcut_bench.store.record import Predictions

BEFORE, AFTER, WORST, AVERAGE = "before", "after", "worst group", "average"
RETRAINED = "The model is retrained."
_WORST_LEVEL, _MEAN_LEVEL = 0.04, 0.01
"""Of two one-sided tests, which share 5%. With many small groups, only their mean can show even a large gain."""


@dataclass(frozen=True)
class Scores:
    """Of one set of images."""

    lines: list[tuple[str, int, dict[str, Estimate]]]
    """The worst group, the average and then each group: its name, its size, and each model's accuracy."""
    has_tiny_groups: bool
    doubt: str
    """Why the retrained model is not shown to be better. Empty if it is."""


def scores_of(
    logits: dict[str, Tensor], labels: np.ndarray, values: np.ndarray, units: np.ndarray, names: list[list[str]]
) -> Scores:
    """`names` has each group's, by class and value."""
    ones = np.ones(len(labels))
    seen = {model: Predictions(own.numpy(), labels, values, units, units, ones) for model, own in logits.items()}
    sizes = np.bincount(codes := group_codes(seen[BEFORE]))
    is_counted = sizes[codes] >= min(FEWEST_IN_A_GROUP, sizes.max())
    counted = {model: only(own, is_counted) for model, own in seen.items()}
    sample, of_counted = Sample(seen[BEFORE]), Sample(counted[BEFORE])
    worst = {m: found for m, own in counted.items() if (found := measure("worst_group_accuracy", of_counted, [own]))}
    average = {model: found[0] for model, own in seen.items() if (found := measure("accuracy", sample, [own]))}
    groups = {model: by_group(sample, [own]) for model, own in seen.items()}
    lines = [(WORST, 0, {model: found[0] for model, found in worst.items()}), (AVERAGE, len(labels), average)]
    for (label, value), size in zip(sample.group_keys, sample.groups.examples.tolist(), strict=True):
        lines.append((names[label][value], size, {model: own[label, value] for model, own in groups.items()}))
    if AFTER not in seen:
        return Scores(lines, not is_counted.all(), "nothing was retrained")
    equal = np.full(len(of_counted.group_keys), 1 / len(of_counted.group_keys))
    mean = {model: weighted_sum(equal, of_counted, [own]) for model, own in counted.items()}
    tests = (compare({m: found[1] for m, found in each.items()}, [(AFTER, BEFORE)])[0] for each in (worst, mean))
    return Scores(lines, not is_counted.all(), _doubt(*tests))


def _doubt(worst: Comparison, mean: Comparison) -> str:
    if worst.difference <= 0:
        return "the worst group did not rise"
    if mean.difference < 0:
        return "the groups' mean fell"
    return "" if worst.p / 2 <= _WORST_LEVEL or mean.p / 2 <= _MEAN_LEVEL else "the gain may be chance"


@dataclass
class Fix:
    held_out: Scores
    on_test: Scores | None
    images: pd.DataFrame
    """As images.csv."""
    out: Path
    groups_from: str = ""
    """Where the groups come from. Empty if there are none."""
    needs: str = ""
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @property
    def fixed(self) -> bool:
        return not self.held_out.doubt

    @property
    def answer(self) -> str:
        (_, _, worst), (_, _, average) = self.held_out.lines[:2]
        if AFTER not in worst:
            return f"The plain model is kept. It is right on {average[BEFORE].mean:.1f}% of held-out images."
        changes = (f"from {each[BEFORE].mean:.1f} to {each[AFTER].mean:.1f}%" for each in (worst, average))
        verdict = RETRAINED if self.fixed else f"The plain model is kept, as {self.held_out.doubt}."
        among = f" of {FEWEST_IN_A_GROUP} images or more" if self.held_out.has_tiny_groups else ""
        return "{} On held-out images, retraining took the worst group{} {}, and the average {}.".format(
            verdict, among, *changes
        )

    @property
    def scores(self) -> pd.DataFrame:
        rows = [
            (images, name, model, each.mean, each.low, each.high)
            for images, scores in (("held out", self.held_out), ("test", self.on_test))
            for name, _, estimates in (scores.lines if scores else [])
            for model, each in estimates.items()
        ]
        return pd.DataFrame(rows, columns=["images", "group", "model", "accuracy", "ci_low", "ci_high"])

    def __repr__(self) -> str:
        return self.answer
