"""Zero-shot classification (Radford et al., 2021): answer the class whose sentence is most like the example."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F

from shortcut_bench.core.errors import NotApplicable, RunError
from shortcut_bench.core.settings import Prompts
from shortcut_bench.core.task import Task
from shortcut_bench.methods.shared.method import Method, register
from shortcut_bench.nets.networks import Networks
from shortcut_bench.nets.sentences import SentenceHead, sentence_head, values_from_words
from shortcut_bench.training.trainer import Trainer

_MOST_GAIN = 0.4
"""In balanced training accuracy, from another order of the prompts. More than this is a slip of the user's."""


@register("zero_shot", label="Zero-shot")
@dataclass(frozen=True)
class ZeroShot(Method):
    capturable = True
    trains = False

    prompts: Prompts = ()
    """A sentence for each class, in the order of the classes."""

    def fit(self, task: Task, trainer: Trainer) -> SentenceHead:
        return sentence_head(trainer.nets.settings, self.checked_prompts(task, trainer))

    def blank(self, nets: Networks) -> SentenceHead:
        return SentenceHead()

    def checked_prompts(self, task: Task, trainer: Trainer) -> Prompts:
        if not self.prompts:
            raise NotApplicable(f"it needs a sentence for each class, in methods.{self.name}.prompts")
        if len(self.prompts) != task.n_classes:
            raise RunError(f"give one of `prompts` for each of the {task.n_classes} classes, not {len(self.prompts)}.")
        from scipy.optimize import linear_sum_assignment  # It would slow `list`.

        answers = values_from_words(trainer.nets.settings, task.train.images, self.prompts)
        pairs = torch.bincount(task.train.labels.cpu() * task.n_classes + answers, minlength=task.n_classes**2)
        shares = F.normalize(pairs.view(task.n_classes, -1).double(), 1).numpy()
        classes, best = linear_sum_assignment(shares, maximize=True)
        if (shares[classes, best] - shares.diagonal()).mean() > _MOST_GAIN:
            order = ", ".join(f'"{self.prompts[at]}"' for at in best)
            raise RunError(f"`prompts` fit the classes far better as {order}. Give them in the classes' order.")
        return self.prompts
