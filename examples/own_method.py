"""A method of one's own: Spectral Decoupling (Pezeshki et al., 2021), cross-entropy plus a penalty on the logits.

python run_all.py --plugin examples/own_method.py --methods naive_class,spectral_decoupling
"""

from dataclasses import dataclass

from torch import Tensor, nn

import shortcut_bench as sb


class PenalisedLogits(sb.Objective):
    def __init__(self, nets: sb.Networks, train: sb.Split, penalty: float) -> None:
        super().__init__()
        self.classifier, self.penalty = nets.classifier(), penalty

    def loss(self, batch: sb.Batch) -> Tensor:
        logits = self.classifier(batch.images)
        return nn.functional.cross_entropy(logits, batch.labels) + self.penalty * logits.square().mean()


@sb.register("spectral_decoupling", label="Spectral Decoupling")
@dataclass(frozen=True)
class SpectralDecoupling(sb.Method):
    capturable = True
    search_space = {"penalty": sb.LogUniform(0.001, 1)}

    penalty: float = 0.1

    def fit(self, task: sb.Task, trainer: sb.Trainer) -> nn.Module:
        return trainer.stage(PenalisedLogits, task.train, penalty=self.penalty).classifier
