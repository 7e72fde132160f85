"""Groups from words: an example's shortcut value is the sentence about the shortcut that it is most like."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import ClassVar

from shortcut_bench.core.errors import NotApplicable
from shortcut_bench.core.needs import Need
from shortcut_bench.core.settings import Prompts
from shortcut_bench.core.task import InferredGroups, Task
from shortcut_bench.methods.shared.group_sources import GroupSource, register_group_source
from shortcut_bench.nets.sentences import values_from_words
from shortcut_bench.training.trainer import Trainer


@dataclass(frozen=True)
class GivenWords:
    """For a method or a source that is given a description of the shortcut. Name it before the other base."""

    needs: ClassVar[Collection[Need]] = (Need.SHORTCUT_DESCRIPTION,)

    words: Prompts = ()
    """A sentence for each value of the shortcut. By default, `shortcut.words`."""

    def __post_init__(self) -> None:
        if len(self.words) == 1 or len(set(self.words)) < len(self.words):
            raise ValueError("`words` needs two or more different sentences.\nGive one for each value of the shortcut.")

    def checked_words(self) -> Prompts:
        if not self.words:
            raise NotApplicable("it needs a sentence for each value of the shortcut, in shortcut.words")
        return self.words


@register_group_source("words", label="Words")
@dataclass(frozen=True)
class GroupsFromWords(GivenWords, GroupSource):
    capturable = True

    def infer_groups(self, task: Task, trainer: Trainer) -> InferredGroups:
        model, words = trainer.nets.settings, self.checked_words()
        sentences = ", ".join(f'"{each}"' for each in words)
        trainer.note(f"The groups are model-labelled, by likeness to {sentences}.", in_terminal=True)
        return InferredGroups(lambda split: values_from_words(model, split.images, words), len(words))
