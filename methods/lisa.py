"""LISA (Yao et al., 2022): train on blends of two examples that share the class or the shortcut, but not both."""

from dataclasses import dataclass
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from shortcut_bench.core.needs import Need
from shortcut_bench.core.search import Choice, LogUniform, tuned
from shortcut_bench.core.settings import Positive, Probability
from shortcut_bench.core.task import Split, Task
from shortcut_bench.methods.shared.groups import note_empty_groups
from shortcut_bench.methods.shared.method import Method, register
from shortcut_bench.methods.shared.pasting import windows
from shortcut_bench.methods.shared.pools import Pools
from shortcut_bench.nets.networks import Networks
from shortcut_bench.nets.pixels import are_features
from shortcut_bench.training.batches import Batch
from shortcut_bench.training.objective import Objective
from shortcut_bench.training.trainer import Trainer

_SHARES = 4096


def partner_groups(present: Tensor, n_shortcuts: int) -> Tensor:
    """(2, groups, groups): which groups each may be blended with, within its class and within its shortcut value.

    A group with no partner of one kind takes those of the other kind. With none at all, it takes itself.
    """
    groups = torch.arange(len(present))
    same_class, same_shortcut = (each[:, None] == each for each in (groups // n_shortcuts, groups % n_shortcuts))
    partners = torch.stack([same_class & ~same_shortcut, same_shortcut & ~same_class]) & present
    for fallback in (partners.flip(0), same_class & same_shortcut):
        partners = torch.where(partners.any(2, keepdim=True), partners, fallback)
    return partners


def boxes(shares: Tensor, images: Tensor, generator: torch.Generator) -> Tensor:
    """CutMix's masks, (n, 1, height, width): 0 in a random box with 1 - share of the area, and 1 outside it."""
    places = torch.cat([torch.rand(len(shares), 1, generator=generator, device=shares.device) for _ in range(2)], 1)
    return 1 - windows(places, (1 - shares[:, None]).sqrt(), *images.shape[2:]).float()


class SelectiveBlends(Objective):
    partners: Tensor
    shares: Tensor

    def __init__(self, nets: Networks, train: Split, alpha: float, within_class: float, cut: bool) -> None:
        super().__init__()
        self.classifier, self.n_shortcuts = nets.classifier(), train.n_shortcuts
        self.within_class, self.cut, self.reads_texts = within_class, cut, nets.reads_texts
        self.pools = Pools(train.groups == group for group in range(train.n_groups))
        self.register_buffer("partners", partner_groups(self.pools.sizes > 0, train.n_shortcuts), persistent=False)
        # Beta takes no generator, so a step draws from a stock of its values.
        self.register_buffer("shares", torch.distributions.Beta(alpha, alpha).sample((_SHARES,)), persistent=False)

    def loss(self, batch: Batch) -> Tensor:
        n, generator, device = len(batch.indices), batch.generator, batch.indices.device
        within_class = torch.rand((), generator=generator, device=device) < self.within_class
        allowed = torch.where(within_class, self.partners[0, batch.groups], self.partners[1, batch.groups])
        groups = (allowed + torch.rand(allowed.shape, generator=generator, device=device) / 2).argmax(1)
        (others,) = batch.augment_alike(batch.unaugmented(self.pools.draw(groups, generator)))
        shares = self.shares[torch.randint(_SHARES, (n,), generator=generator, device=device)]
        images, network = batch.images, self.classifier.forward
        if self.reads_texts:  # As in the paper, texts are blended once they are encoded.
            images, others = self.classifier.encoder(images), self.classifier.encoder(others)
            network = self.classifier.head
        kept = shares.view(n, *[1] * (others.ndim - 1))
        if self.cut and not are_features(others.shape[1:]):
            kept = boxes(shares, others, generator)
            shares = kept.mean((1, 2, 3))
        scores = network(kept * images + (1 - kept) * others)
        own, other = (F.cross_entropy(scores, y, reduction="none") for y in (batch.labels, groups // self.n_shortcuts))
        return (shares * own + (1 - shares) * other).mean()


@register("lisa", label="LISA")
@dataclass(frozen=True)
class Lisa(Method):
    needs = (Need.TRAINING_GROUPS,)
    capturable = True
    compares_shortcut_values = True

    alpha: Positive = tuned(2.0, LogUniform(0.1, 10))
    """A blend's share is drawn from Beta(alpha, alpha)."""
    within_class: Probability = tuned(0.5, Choice(0.0, 0.5, 1.0))
    """p_sel: the share of the steps that blend within a class. The others blend within a shortcut value."""
    blend: Literal["mixup", "cutmix"] = tuned("mixup", Choice("mixup", "cutmix"))
    """`cutmix` pastes a box of one image into the other. Frozen features have no boxes, and always get `mixup`."""

    def fit(self, task: Task, trainer: Trainer) -> nn.Module:
        note_empty_groups(task.train, trainer)
        train = task.train.balanced_over(task.train.groups)
        return trainer.stage(
            SelectiveBlends, train, alpha=self.alpha, within_class=self.within_class, cut=self.blend == "cutmix"
        ).classifier
