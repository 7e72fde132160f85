"""uLA (Tsirigotis et al., 2023): logit adjustment, where a linear probe's predicted class stands for the shortcut.

The probe reads an encoder that never saw the task's labels, and the final classifier starts from that encoder. The
authors use MoCo v2+. We take a frozen or pretrained encoder as it is, and give any other a short SimCLR stage.
"""

from dataclasses import dataclass
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from shortcut_bench.core.needs import INFERRED_GROUPS
from shortcut_bench.core.search import LogUniform, Uniform, tuned
from shortcut_bench.core.settings import NonNegative, Positive
from shortcut_bench.core.task import InferredGroups, Split, Task
from shortcut_bench.methods.logit_adjustment import PLAIN_DRAWS, AdjustedLogits
from shortcut_bench.methods.shared.group_sources import GroupSource, inferred_groups, register_group_source
from shortcut_bench.methods.shared.losses import membership
from shortcut_bench.methods.shared.method import Method, register
from shortcut_bench.nets.classifier import Classifier, Head
from shortcut_bench.nets.networks import Networks
from shortcut_bench.training.augmentation import augment
from shortcut_bench.training.batches import Batch
from shortcut_bench.training.objective import Objective
from shortcut_bench.training.settings import EARLIER_STAGE
from shortcut_bench.training.trainer import Trainer

PROJECTION_WIDTH, CONTRAST_TEMPERATURE = 64, 0.2


def contrastive_loss(codes: Tensor, temperature: float) -> Tensor:
    """The two halves of `codes` are two views of the same images. Each view must pick its twin from all the others."""
    codes, rows = F.normalize(codes.float(), dim=1), torch.arange(len(codes), device=codes.device)
    similarities = (codes @ codes.T / temperature).float().masked_fill(rows[:, None] == rows, -torch.inf)
    return F.cross_entropy(similarities, rows.roll(len(rows) // 2))


class TwoViews(Objective):
    def __init__(self, nets: Networks, train: Split) -> None:
        super().__init__()
        self.encoder, n_features = nets.encoder()
        self.projection = Head(n_features, PROJECTION_WIDTH, PROJECTION_WIDTH)

    def loss(self, batch: Batch) -> Tensor:
        # Crops, flips and brightness only: removing colour would build in knowledge of one shortcut.
        views = augment(batch.unaugmented(batch.indices.repeat(2)), "flip_crop", batch.generator)
        brightness = 0.6 + 0.8 * torch.rand(len(views), 1, 1, 1, generator=batch.generator, device=views.device)
        return contrastive_loss(self.projection(self.encoder((views * brightness).clamp_max(1))), CONTRAST_TEMPERATURE)


class LinearProbe(Objective):
    def __init__(self, nets: Networks, train: Split, base: TwoViews | None) -> None:
        super().__init__()
        encoder, n_features = nets.encoder()
        if base:
            encoder.load_state_dict(base.encoder.state_dict())
        self.classifier = Classifier(encoder.requires_grad_(False), Head(n_features, 0, nets.n_classes))

    def train(self, mode: bool = True) -> Self:
        return super().train(False)  # The encoder's batch-norm statistics are frozen too.

    def loss(self, batch: Batch) -> Tensor:
        return F.cross_entropy(self.classifier(batch.images), batch.labels)


class AdjustedFromProbe(AdjustedLogits):
    def __init__(self, nets: Networks, train: Split, probe: LinearProbe, eta: float, counts: Tensor) -> None:
        super().__init__(nets, train, eta, smoothing=1.0, counts=counts)
        self.classifier.encoder.load_state_dict(probe.classifier.encoder.state_dict())


def soft_counts(scores: Tensor, labels: Tensor, tau: float) -> Tensor:
    """(bias class, true class): the sum of the probe's probabilities. The authors' running table tends to this."""
    return (scores.cpu() / tau).softmax(1).T @ membership(labels.cpu(), scores.shape[1])


@dataclass(frozen=True, eq=False, kw_only=True)
class ProbeGroups(InferredGroups):
    probe: LinearProbe


@register_group_source("ula", label="uLA")
@dataclass(frozen=True)
class ProbeGuesses(GroupSource):
    capturable = True

    pretrain_length: Positive = 0.5
    """How long the SimCLR stage trains, as a multiple of a plain classifier's length."""
    probe_length: Positive = 0.2
    """T_stop: how long the probe trains, as such a multiple."""
    probe_rate: Positive = 0.001
    """The probe's learning rate."""

    def infer_groups(self, task: Task, trainer: Trainer) -> ProbeGroups:
        base = None
        if not trainer.nets.is_pretrained:
            base = trainer.stage(TwoViews, task.train, length=self.pretrain_length, training=trainer.training.auxiliary)
        training = EARLIER_STAGE | {"learning_rate": self.probe_rate, "weight_decay": 0.0}
        probe = trainer.stage(LinearProbe, task.train, length=self.probe_length, training=training, base=base)
        return ProbeGroups(
            lambda split: trainer.predict(probe.classifier, split.images).argmax(1), task.n_classes, "mean", probe=probe
        )


@register("ula", label="uLA")
@dataclass(frozen=True)
class UnsupervisedLogitAdjustment(ProbeGuesses, Method):
    rule_without_groups = INFERRED_GROUPS
    always_balanced = True

    eta: NonNegative = tuned(1.0, Uniform(0.5, 2.5))
    """The strength of the adjustment."""
    tau: Positive = tuned(1.0, LogUniform(0.05, 2))
    """The temperature of the probe's probabilities."""

    def fit(self, task: Task, trainer: Trainer) -> nn.Module:
        train = self.grouped(task, trainer)
        found = inferred_groups(trainer, ProbeGroups)
        counts = soft_counts(trainer.predict(found.probe.classifier, train.images), train.labels, self.tau)
        return trainer.stage(
            AdjustedFromProbe, train, training=PLAIN_DRAWS, probe=found.probe, eta=self.eta, counts=counts
        ).classifier
