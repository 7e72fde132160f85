"""Shallow-First, this project's own method: a shortcut is the cue that needs the least context.

1. Train a network that sees only a few pixels at a time on the classes.
2. Let its answers settle into the clusters of its features. If those are clear, they stand for a shortcut's values.
3. Draw the images so that this cue says nothing of the class, and look again, until no clear cue is left.
4. Leave out a value that only one class has, and balance the other groups.
5. Train a new classifier on those, and lend the left-out images' cues to images of every class.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any

import torch
import torch.nn.functional as F
from msgspec import Meta
from torch import Tensor, nn

from shortcut_bench.core.errors import NotApplicable
from shortcut_bench.core.needs import INFERRED_GROUPS
from shortcut_bench.core.settings import Count, Natural, Positive, Probability
from shortcut_bench.core.task import Split, Task
from shortcut_bench.methods.shared.cues import (
    Cue,
    CueGroups,
    balanced,
    combined,
    described,
    left_out_by,
    sharpened,
    ways_that_work,
)
from shortcut_bench.methods.shared.group_sources import GroupSource, inferred_groups, register_group_source
from shortcut_bench.methods.shared.method import Method, register
from shortcut_bench.methods.shared.pasting import Lender, PastedWindows, Way
from shortcut_bench.methods.shared.settling import in_the_gap, settled
from shortcut_bench.methods.shared.shallow_network import SHALLOW_TRAINING, ShallowNetwork
from shortcut_bench.training.objective import CrossEntropy
from shortcut_bench.training.trainer import Trainer

RARE = 0.02


@register_group_source("shallow_first", label="Shallow-First")
@dataclass(frozen=True)
class ShallowAnswers(GroupSource):
    capturable = True

    shallow_length: Positive = 1.0
    """How long each shallow network trains, as a multiple of a plain classifier's length."""
    width: Count = 16
    """The number of channels in its two convolutions."""
    q: Probability = 0.7
    """The exponent of its generalised cross-entropy; 0 is plain cross-entropy."""
    rounds: Natural = 20
    """How many times its answers are moved towards the clusters of its features."""
    side: Annotated[int, Meta(ge=8)] = 32
    """With a frozen encoder, it reads the images behind the features, shrunk to this many pixels a side."""
    looks: Count = 3
    """The most cues that it looks for, each with a shallow network of its own."""
    most_in_gap: Probability = 0.18
    """A cue is a shortcut only if at most this share of the images lie between its clusters.

    With 1 there is no test. Otherwise a frozen encoder's features, which see a background far better, are judged."""
    least_group: Count = 10
    """A smaller group is drawn as if it had this many images, so that a few are not learnt by heart."""

    def infer_groups(self, task: Task, trainer: Trainer) -> CueGroups:
        train, k = task.train, task.n_classes
        if not (trainer.nets.reads_pixels or train.pixels):
            raise NotApplicable("it needs pixels, and this data has none")
        cues: list[Cue] = []
        draws = train
        while cue := self.look(draws, cues, trainer):
            cues.append(cue)
            if len(cues) == self.looks or k ** (len(cues) + 2) > len(train):
                break
            draws = balanced(train, cues, ~left_out_by(cues, train, RARE).any(0), self.least_group)
        trainer.note(described(cues, train), in_terminal=True)
        return CueGroups(
            lambda split: combined([c.values if split is train else c.scores(split).argmax(1) for c in cues], split),
            k ** max(1, len(cues)),
            cues=cues,
        )

    def look(self, draws: Split, earlier: Sequence[Cue], trainer: Trainer) -> Cue | None:
        """The cue that a shallow network learns from these draws, unless it seems to be part of the real one."""

        def as_pixels(split: Split) -> Split:
            pixels = split.pixels
            return Split(pixels(self.side), split.labels, split.n_classes, weights=split.weights) if pixels else split

        def features(split: Split) -> Tensor:
            return trainer.predict(shallow.features, as_pixels(split).images).cpu()

        shallow = trainer.stage(
            ShallowNetwork,
            as_pixels(draws),
            length=self.shallow_length,
            training=SHALLOW_TRAINING,
            width=self.width,
            q=self.q,
        )
        known, labels = features(draws), draws.labels.cpu()
        weights = 1 / torch.bincount(labels)[labels] if draws.weights is None else draws.weights.cpu()
        answer = settled(known, weights, (shallow.head.weight.cpu(), shallow.head.bias.cpu()), self.rounds)
        scores, cue = F.linear(known, *answer), lambda split: F.linear(features(split), *answer)
        if in_features := self.most_in_gap < 1 and bool(draws.pixels):
            # A head on frozen features can lean only on a cue that those hold.
            if (held := sharpened(draws, weights, scores.argmax(1), self.rounds)) is None:
                return None
            scores, cue = held(draws), held
        if not self.is_shortcut(scores, labels, weights, earlier):
            return None
        # A background is often in doubt, and false exceptions would water the few true ones down.
        values = torch.where(in_the_gap(scores, weights) & in_features, labels, scores.argmax(1))
        return Cue(cue, partial(shallow.places, answer=answer), values)

    def is_shortcut(self, scores: Tensor, labels: Tensor, weights: Tensor, earlier: Sequence[Cue]) -> bool:
        """A cue that is either there or not leaves a gap between its clusters, and a part of the real cue does not."""
        values, doubtful = scores.argmax(1), in_the_gap(scores, weights)
        if weights[doubtful].sum() > self.most_in_gap * weights.sum():
            return False
        is_new = all(weights[values == cue.values].sum() < weights[values == labels].sum() for cue in earlier)
        # A later look draws a few images often, and may make a gap by learning them. So most of its exceptions must
        # show the cue plainly too. The real cue errs mostly where it is in doubt.
        exceptions = weights * (values != labels)
        return not earlier or (is_new and bool(exceptions[doubtful].sum() < exceptions[~doubtful].sum()))


@register("shallow_first", label="Shallow-First")
@dataclass(frozen=True)
class ShallowFirst(ShallowAnswers, Method):
    rule_without_groups = INFERRED_GROUPS
    always_balanced = True

    rare: Annotated[float, Meta(ge=0, le=0.5)] = RARE
    """The classifier leaves a value out if the other classes have less than this share of it. With 0, none."""
    window: Probability = 0.45
    """The side of the window that is pasted from a left-out image, as a share of the image's. With 0, only the image's
    Fourier amplitudes and tones are lent."""

    def fit(self, task: Task, trainer: Trainer) -> nn.Module:
        trainer.note("This project's own method, not peer reviewed.")
        train, cues = self.grouped(task, trainer), inferred_groups(trainer, CueGroups).cues
        if not cues:
            return trainer.stage(CrossEntropy, task.train, training={"class_balanced": True}).classifier
        left_out = left_out_by(cues, train, self.rare)
        donors = left_out.any(0)
        draws = balanced(train, cues, ~donors, self.least_group)
        if donors.any():
            trainer.note("It left out the images of an inferred value that hardly occurs outside one class.")
        if not donors.any() or trainer.nets.reads_features:
            return trainer.stage(CrossEntropy, draws).classifier

        def lending() -> dict[str, Any]:
            # An image with several such cues lends one of them, at random.
            lent = (left_out + torch.rand(left_out.shape, generator=trainer.generator("cues"))).argmax(0)
            places = torch.stack([trainer.predict(cue.places, train.images) for cue in cues])
            settings: dict[str, Any] = {"donors": donors, "places": places[lent, range(len(lent))], "side": self.window}
            ways: list[Way] = ["window", "spectrum", "tones"] if self.window else ["spectrum", "tones"]
            lender, generator = Lender(train, **settings), trainer.generator("lending")
            return settings | {"ways": ways_that_work(ways, lender, cues, left_out, train, generator)}

        # A classifier that never saw the cue would be thrown by it.
        return trainer.stage(PastedWindows, draws, **trainer.once(lending)).classifier
