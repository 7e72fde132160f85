"""A network that sees only a few pixels at a time, and so learns marks and grain before shapes."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from shortcut_bench.core.task import Split
from shortcut_bench.methods.shared.losses import generalised_cross_entropy
from shortcut_bench.methods.shared.settling import Linear
from shortcut_bench.nets.networks import Networks
from shortcut_bench.training.batches import Batch
from shortcut_bench.training.objective import Objective

# The suite's optimiser was chosen for its encoder, and its augmentation could blur a faint trace.
SHALLOW_TRAINING = {
    "optimizer": "adam",
    "learning_rate": 0.01,
    "weight_decay": 0.0,
    "schedule": "cosine",
    "batch_size": 64,
    "augmentation": "none",
    "class_balanced": True,
    "stops": 0,
}


class ShallowNetwork(Objective):
    """Each feature is the strongest or the mean response to a window of 7×7 pixels, wherever that lies."""

    def __init__(self, nets: Networks, train: Split, width: int, q: float) -> None:
        super().__init__()
        first, second = nn.Conv2d(2 * train.images.shape[1], width, 3, padding=1), nn.Conv2d(width, width, 3, 2, 1)
        self.convolutions = nn.Sequential(first, nn.ReLU(), second, nn.ReLU())
        # Without this, a faint trace is too small beside the image's colours to be learnt.
        self.scaling = nn.BatchNorm1d(2 * width)
        self.head, self.q = nn.Linear(2 * width, nets.n_classes), q

    def maps(self, images: Tensor) -> Tensor:
        detail = images - F.avg_pool2d(images, 3, 1, 1, count_include_pad=False)
        return self.convolutions(torch.cat([2 * images - 1, 8 * detail], 1))

    def features(self, images: Tensor) -> Tensor:
        maps = self.maps(images)
        return self.scaling(torch.cat([F.max_pool2d(maps, maps.shape[2:]).flatten(1), maps.mean((2, 3))], 1).float())

    def places(self, images: Tensor, answer: Linear) -> Tensor:
        """(n, 2): the row and column of the window that speaks most for each image's answer, as shares of its size."""
        weight, bias = (each.to(images.device) for each in answer)
        lead = (weight - weight.mean(0))[F.linear(self.features(images), weight, bias).argmax(1)]
        assert self.scaling.running_var is not None
        lead = lead * self.scaling.weight / (self.scaling.running_var + self.scaling.eps).sqrt()
        evidence = torch.einsum("nc,nchw->nhw", sum(lead.chunk(2, 1)), self.maps(images))
        (height, width), best = evidence.shape[1:], evidence.flatten(1).argmax(1)
        return torch.stack([(best // width + 0.5) / height, (best % width + 0.5) / width], 1)

    def loss(self, batch: Batch) -> Tensor:
        return generalised_cross_entropy(self.head(self.features(batch.images)), batch.labels, self.q).mean()
