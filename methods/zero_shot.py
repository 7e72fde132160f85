"""Zero-shot classification (Radford et al., 2021): answer the class whose sentence is most like the example."""

from dataclasses import dataclass

from shortcut_bench.core.errors import NotApplicable, RunError
from shortcut_bench.core.settings import Prompts
from shortcut_bench.core.task import Task
from shortcut_bench.methods.shared.method import Method, register
from shortcut_bench.nets.networks import Networks
from shortcut_bench.nets.sentences import SentenceHead, sentence_head
from shortcut_bench.training.trainer import Trainer


@register("zero_shot", label="Zero-shot")
@dataclass(frozen=True)
class ZeroShot(Method):
    capturable = True
    trains = False

    prompts: Prompts = ()
    """A sentence for each class, in the order of the classes."""

    def fit(self, task: Task, trainer: Trainer) -> SentenceHead:
        return sentence_head(trainer.nets.settings, self.checked_prompts(task))

    def blank(self, nets: Networks) -> SentenceHead:
        return SentenceHead()

    def checked_prompts(self, task: Task) -> Prompts:
        if not self.prompts:
            raise NotApplicable(f"it needs a sentence for each class, in methods.{self.name}.prompts")
        if len(self.prompts) != task.n_classes:
            raise RunError(f"give one of `prompts` for each of the {task.n_classes} classes, not {len(self.prompts)}.")
        return self.prompts
