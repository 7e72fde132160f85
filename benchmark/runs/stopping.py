"""Scoring a run on validation data, and choosing its stopping point under each rule. No test split comes here."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import torch
from torch import nn

from shortcut_bench.core.data import TRAIN, VALIDATION, Examples
from shortcut_bench.core.needs import INFERRED_GROUPS
from shortcut_bench.core.task import Split
from shortcut_bench.runs.evaluation import predict_splits
from shortcut_bench.runs.tasks import OTHER_HALF, Tasks
from shortcut_bench.runs.validation_parts import selection_splits
from shortcut_bench.selection import metrics
from shortcut_bench.selection.rules import Score, rule_scores
from shortcut_bench.store.record import Predictions, Stop, Stopping
from shortcut_bench.training.gpu.turns import off_the_gpu
from shortcut_bench.training.trainer import Trainer

_MOST_OF_A_GROUP = 500


class Validator:
    """For one run, after its first `fit`."""

    def __init__(self, tasks: Tasks, trainer: Trainer, only_the_other_half: bool) -> None:
        self._tasks, self._trainer = tasks, trainer
        self._splits = selection_splits(tasks.data, only_the_other_half, tasks.labelled)
        self._inferred_values: np.ndarray | None = None
        self._training: dict[str, Examples] = {}
        if trainer.inferred:
            self._inferred = trainer.inferred[0]
            grouped = self._inferred.applied_to(tasks.split(OTHER_HALF if only_the_other_half else VALIDATION))
            self._inferred_values = grouped.shortcuts.cpu().numpy()
            if self._inferred.select_by == "worst_less_gap":
                self._training[TRAIN] = _sample_of(trainer.inferred[1], trainer.generator("selection"))

    def validate(self, predictor: nn.Module) -> tuple[dict[str, Predictions], dict[str, Score]]:
        """Its predictions on validation data, and each rule's score."""
        n_classes, device = len(self._tasks.data.info.class_names), self._tasks.device
        seen, training = (predict_splits(predictor, own, n_classes, device) for own in (self._splits, self._training))
        return seen, self._scores(seen, training)

    @off_the_gpu()
    def _scores(self, seen: Mapping[str, Predictions], training: Mapping[str, Predictions]) -> dict[str, Score]:
        scores = rule_scores(seen)
        if self._trainer.own_score is not None:
            scores[INFERRED_GROUPS] = Score(float(self._trainer.own_score), 0.0)
        elif self._inferred_values is not None:
            regrouped = replace(seen[VALIDATION], shortcuts=self._inferred_values)
            mean = metrics.mean_group_accuracy(regrouped)
            worst = worst_less_gap(regrouped, training[TRAIN]) if training else metrics.worst_group_accuracy(regrouped)
            scores[INFERRED_GROUPS] = Score(mean, worst) if self._inferred.select_by == "mean" else Score(worst, mean)
        return scores


def worst_less_gap(validation: Predictions, training: Predictions) -> float:
    worst = min(map(metrics.worst_group_accuracy, (validation, training)))
    return max(0.0, worst - (metrics.mean_group_accuracy(training) - worst))


def _sample_of(train: Split, generator: torch.Generator) -> Examples:
    """At most `_MOST_OF_A_GROUP` of each group."""
    order, groups = torch.randperm(len(train), generator=generator), train.groups.cpu()
    kept = torch.cat([order[groups[order] == group][:_MOST_OF_A_GROUP] for group in groups.unique()])
    images, labels, values = (
        each[kept.to(each.device)].cpu().numpy() for each in (train.images, train.labels, train.shortcuts)
    )
    return Examples(images, labels, values, kept.numpy(), kept.numpy(), np.ones(len(kept)))


def choose_stops(scores: Mapping[int, Mapping[str, Score]], rule: str) -> Stopping:
    """`scores` are by step. Of equals, the one that trained longest wins."""
    last = max(scores)
    curves = {
        name: {step: each[name] for step, each in sorted(scores.items()) if name in each} for name in scores[last]
    }
    best = {}
    for name, curve in curves.items():
        score, step = max((score, step) for step, score in curve.items())
        best[name] = Stop(step=step, score=score.value, tie_break=score.tie_break)
    return Stopping(
        curves={name: [(step, round(each.value, 5)) for step, each in curve.items()] for name, curve in curves.items()},
        best=best,
        main_step=best[rule].step if rule in best else last,
    )
