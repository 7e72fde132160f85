"""Deep Feature Reweighting (Kirichenko et al., 2023): refit ERM's last layer on group-balanced held-out data."""

from collections.abc import Iterable
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from shortcut_bench.core.errors import NotApplicable
from shortcut_bench.core.needs import Need
from shortcut_bench.core.search import LogUniform, tuned
from shortcut_bench.core.settings import Count, Positive
from shortcut_bench.core.task import Task
from shortcut_bench.methods.shared.first_classifier import feature_extractor
from shortcut_bench.methods.shared.groups import equal_subsample, note_empty_groups, note_small_subsample
from shortcut_bench.methods.shared.method import Method, register
from shortcut_bench.methods.shared.regression import logistic_regression, standardiser
from shortcut_bench.training.trainer import Trainer

SCALING_EXAMPLES = 2000
"""How many training examples give the means and deviations that standardise the features."""


@register("dfr", label="DFR")
@dataclass(frozen=True)
class DeepFeatureReweighting(Method):
    needs = (Need.VALIDATION_GROUPS,)
    capturable = True
    always_balanced = True
    refit_on_both = True

    inverse_strength: Positive = tuned(1.0, LogUniform(0.01, 100))
    """C: the smaller, the stronger the L1 penalty."""
    fits: Count = 20
    """How many subsamples are fitted and averaged."""

    def fit(self, task: Task, trainer: Trainer) -> nn.Module:
        held_out = task.group_validation
        if len(held_out.labels.unique()) < task.n_classes:
            raise NotApplicable("a class has no validation images to refit the last layer on")
        note_empty_groups(held_out, trainer)
        note_small_subsample(held_out, trainer)
        classifier = feature_extractor(task.train, trainer, {})
        features = trainer.predict(classifier.features, held_out.images)
        sample = torch.randperm(len(task.train), generator=trainer.generator("scaling"))[:SCALING_EXAMPLES]
        scaled_by = trainer.predict(classifier.features, task.train.images[sample.to(task.train.images.device)])
        generator = trainer.generator("subsamples")
        subsamples = [equal_subsample(held_out.groups, generator) for _ in range(self.fits)]
        weight, bias = self.refit(
            features.cpu(),
            held_out.labels.cpu(),
            trainer.tracked("fitting regressions", subsamples),
            scaled_by.cpu(),
        )
        classifier.head.last_layer.load_state_dict({"weight": weight, "bias": bias})
        return classifier

    def refit(
        self,
        features: Tensor,
        labels: Tensor,
        subsamples: Iterable[Tensor],
        scaled_by: Tensor,
    ) -> tuple[Tensor, Tensor]:
        """The mean of L1 logistic regressions on standardised features, as a layer on the raw features."""
        mean, scale = standardiser(scaled_by)
        standard, layer, fits = (features - mean) / scale, None, []
        for kept in subsamples:
            sizes = torch.bincount(labels[kept])
            weights = (sizes.float().mean() / sizes)[labels[kept]]
            layer = logistic_regression(standard[kept], labels[kept], weights, 1 / self.inverse_strength, start=layer)
            fits.append(layer)
        layer = torch.stack(fits).mean(0)
        weight = layer[:, :-1] / scale
        return weight, layer[:, -1] - weight @ mean
