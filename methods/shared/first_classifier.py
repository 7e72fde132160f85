"""The plain classifiers that two-stage methods start from."""

from collections.abc import Mapping
from typing import Any

from shortcut_bench.core.task import Split
from shortcut_bench.nets.classifier import Classifier
from shortcut_bench.training.objective import CrossEntropy
from shortcut_bench.training.trainer import Trainer


def briefly_trained(train: Split, epochs: float, trainer: Trainer) -> Classifier:
    """An ERM model that has learnt the shortcut and little else, for a method that infers groups from it."""
    return trainer.stage(CrossEntropy, train, epochs=epochs, training=trainer.training.auxiliary).classifier


def first_classifier(train: Split, trainer: Trainer, training: Mapping[str, Any]) -> Classifier:
    """The ERM model whose last layer a method refits. The user's trained model, if there is one, stands in for it."""
    if trainer.nets.has_trained_classifier:
        return trainer.nets.trained_classifier().to(trainer.device).eval().requires_grad_(False)
    return trainer.stage(CrossEntropy, train, training=training).classifier


def feature_extractor(train: Split, trainer: Trainer, training: Mapping[str, Any]) -> Classifier:
    """The same, for a method that discards the last layer. A linear head on frozen features is then not trained."""
    if trainer.nets.learns_features or trainer.nets.has_trained_classifier:
        return first_classifier(train, trainer, training)
    return trainer.nets.classifier().to(trainer.device).eval().requires_grad_(False)
