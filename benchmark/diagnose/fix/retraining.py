"""Retraining the last layer on an attribute's groups, and scoring both models on every image."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from shortcut_bench.datasets.splits.image_list import TESTING
from shortcut_bench.diagnose.discover.search import at_threshold
from shortcut_bench.diagnose.discover.suite import files_of, split_and_patient
from shortcut_bench.diagnose.fix.answers import Answers
from shortcut_bench.diagnose.fix.attribute import Attribute
from shortcut_bench.diagnose.fix.findings import AFTER, BEFORE, Scores, scores_of
from shortcut_bench.diagnose.fix.heads import FEWEST_IN_A_GROUP
from shortcut_bench.diagnose.fix.start import Start


@dataclass(frozen=True)
class Retrained:
    """With no attribute, there are no names, no layer, and only the logits from before."""

    start: Start
    names: list[str]
    values: np.ndarray
    logits: dict[str, Tensor]
    """Of all the images, each from a head that was not trained on it."""
    layer: nn.Linear | None

    @property
    def test_rows(self) -> np.ndarray:
        division = self.start.division
        return np.setdiff1d(np.flatnonzero(division.splits == TESTING), division.searched)

    def scores(self, rows: np.ndarray) -> Scores:
        division, labels = self.start.division, self.start.subject.rows.labels
        logits = {model: own[rows] for model, own in self.logits.items()}
        return scores_of(logits, labels[rows], self.values[rows], division.units[rows], self._group_names)

    @property
    def beats_chance(self) -> bool:
        """Surely, on every group. "Groups" that only sort a model's mistakes gain too, but only up to chance."""
        worst = self.scores(self.start.division.searched).lines[0][2][AFTER]
        return (worst.low or 0) > 100 / len(self.start.subject.rows.classes)

    def without_groups(self) -> "Retrained":
        return Retrained(self.start, [], np.zeros_like(self.values), {BEFORE: self.logits[BEFORE]}, None)

    def rare_groups(self) -> list[str]:
        rows, names = self.start.division.searched, np.ravel(self._group_names)
        groups = self.start.subject.rows.labels[rows] * len(self.names) + self.values[rows]
        return names[np.bincount(groups, minlength=len(names)) < FEWEST_IN_A_GROUP].tolist() if self.names else []

    def images(self, by_user: list[int]) -> pd.DataFrame:
        subject = self.start.subject
        classes = np.array(subject.rows.classes, object)
        columns: dict[str, Any] = {"file": files_of(subject), "label": classes[subject.rows.labels]}
        columns |= dict.fromkeys([BEFORE, AFTER, "group", "group_from"])
        columns |= {model: classes[own.argmax(1).numpy()] for model, own in self.logits.items()}
        if self.names:
            columns["group"] = np.array(self.names, object)[self.values]
            columns["group_from"] = np.where(np.isin(np.arange(len(self.values)), by_user), "you", "model")
        return pd.DataFrame(columns | split_and_patient(subject, self.start.division.splits))

    @property
    def _group_names(self) -> list[list[str]]:
        return [[f"{label}, {name}" for name in self.names] or [label] for label in self.start.subject.rows.classes]


def retrained(start: Start, attribute: Attribute | None, answers: Answers) -> Retrained:
    rows, labels = start.division.searched, torch.from_numpy(start.subject.rows.labels)
    others = np.setdiff1d(np.arange(len(labels)), rows)
    seen, order = start.see(others) if len(others) else None, np.argsort(np.concatenate([rows, others]))
    before = torch.cat([start.seen.logits, *([seen.logits] if seen else [])])[order]
    logits = {BEFORE: at_threshold(before, start.subject)}
    if attribute is None:
        return Retrained(start, [], np.zeros(len(labels), np.int64), logits, None)
    values = torch.cat([attribute.values, *([attribute.values_of(seen, labels[others])] if seen else [])])[order]
    given = {row: attribute.names.index(value) for row, value in answers.items() if value}
    values[list(given)] = torch.tensor(list(given.values()), dtype=torch.int64)
    head = start.heads.fit(values[rows])
    logits[AFTER] = torch.cat([head.held_out, *([head.layer(seen.own)] if seen else [])])[order]
    return Retrained(start, attribute.names, values.numpy(), logits, head.layer)
