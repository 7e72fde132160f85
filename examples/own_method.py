"""A method of one's own: the focal loss (Lin et al., 2017), which counts an example less the surer the model is of it.

python run_all.py --plugin examples/own_method.py --methods naive_class,focal_loss
"""

from dataclasses import dataclass

from torch import Tensor, nn

import shortcut_bench as sb


class FocusedOnDoubt(sb.Objective):
    def __init__(self, nets: sb.Networks, train: sb.Split, gamma: float) -> None:
        super().__init__()
        self.classifier, self.gamma = nets.classifier(), gamma

    def loss(self, batch: sb.Batch) -> Tensor:
        losses = nn.functional.cross_entropy(self.classifier(batch.images), batch.labels, reduction="none")
        doubt = (1 - (-losses).exp()).clamp_min(1e-6)  # 1 - p(the true class)
        return (doubt**self.gamma * losses).mean()


@sb.register("focal_loss", label="Focal loss")
@dataclass(frozen=True)
class FocalLoss(sb.Method):
    capturable = True

    gamma: float = sb.tuned(2.0, sb.LogUniform(0.5, 5))

    def fit(self, task: sb.Task, trainer: sb.Trainer) -> nn.Module:
        return trainer.stage(FocusedOnDoubt, task.train, gamma=self.gamma).classifier
