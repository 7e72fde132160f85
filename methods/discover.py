"""`discover`'s way of inferring an attribute, as a source of groups. It is this project's own."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch.nn.functional as F
from torch import Tensor

from shortcut_bench.core.settings import Positive
from shortcut_bench.core.task import InferredGroups, Split, Task
from shortcut_bench.methods.shared.attribute import guesses_from, is_clear, leading_directions, settled_attribute
from shortcut_bench.methods.shared.group_sources import GroupSource, register_group_source
from shortcut_bench.methods.shared.shallow_network import SHALLOW_TRAINING, ShallowNetwork
from shortcut_bench.training.objective import CrossEntropy
from shortcut_bench.training.trainer import Trainer

_SHALLOW_SIDE = 32
View = Callable[[Split], Tensor]


@register_group_source("discover", label="Discover")
@dataclass(frozen=True)
class DiscoveredAttribute(GroupSource):
    capturable = True

    identify_epochs: Positive = 1.0
    """How long the model trains whose mistakes are searched. It must not yet know the images by heart."""

    def infer_groups(self, task: Task, trainer: Trainer) -> InferredGroups:
        train, k = task.train, task.n_classes
        balanced = trainer.training.auxiliary | {"class_balanced": True}
        first = trainer.stage(CrossEntropy, train, epochs=self.identify_epochs, training=balanced).classifier
        labels, logits = train.labels.cpu(), trainer.predict(first, train.images).cpu()
        wrong, found = (logits.argmax(1) != labels).float(), []
        for view in _views(train, lambda split: trainer.predict(first.features, split.images), logits, trainer):
            along = leading_directions(points := view(train).cpu(), labels)
            for guess in guesses_from(logits, labels):
                attribute = settled_attribute(reduced := points @ along, labels, F.one_hot(guess, k), k)
                values = attribute.scores(reduced, labels).argmax(1)
                explained = float((wrong - wrong.mean())[values != labels].sum())
                clear = is_clear(attribute.evidence(reduced, labels), values, labels)
                found.append((clear and explained > 0, explained, view, along, attribute))
        pool = [each for each in found if each[0]] or found
        most = max(each[1] for each in pool)
        *_, view, along, attribute = max(pool, key=lambda each: (each[1] >= most / 2, each[4].separation))
        return InferredGroups(
            lambda split: attribute.scores(view(split).cpu() @ along, split.labels.cpu()).argmax(1), k
        )


def _views(train: Split, own: View, logits: Tensor, trainer: Trainer) -> Iterator[View]:
    def pixels(split: Split) -> Tensor:
        return split.pixels(_SHALLOW_SIDE) if split.pixels else split.images

    yield own
    if train.pixels or trainer.nets.reads_pixels:
        answered = Split(pixels(train), logits.argmax(1).to(train.labels.device), train.n_classes)
        shallow = trainer.stage(ShallowNetwork, answered, training=SHALLOW_TRAINING, width=16, q=0.7)
        yield lambda split: trainer.predict(shallow.features, pixels(split))
