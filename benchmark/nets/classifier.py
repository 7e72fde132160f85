"""A classifier, and the layers that it is made of besides a real encoder."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn


def hidden_layer(inputs: int, width: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, width), nn.ReLU(inplace=True)) if width else nn.Sequential()


class Head(nn.Module):
    """One hidden layer, or none if `width` is 0."""

    def __init__(self, inputs: int, width: int, n_classes: int) -> None:
        super().__init__()
        self.hidden = hidden_layer(inputs, width)
        self.last_layer = nn.Linear(width or inputs, n_classes)
        if not width:
            # There is no symmetry to break, and random weights would be noise that an early stop keeps.
            nn.init.zeros_(self.last_layer.weight)
            nn.init.zeros_(self.last_layer.bias)

    def forward(self, inputs: Tensor) -> Tensor:
        scores: Tensor = self.last_layer(self.hidden(inputs))
        return scores.float()


class Classifier(nn.Module):
    def __init__(self, encoder: nn.Module, head: Head) -> None:
        super().__init__()
        self.encoder = encoder
        self.head = head

    def features(self, images: Tensor) -> Tensor:
        """What the last layer reads."""
        features: Tensor = self.head.hidden(self.encoder(images))
        return features

    def forward(self, images: Tensor) -> Tensor:
        scores: Tensor = self.head(self.encoder(images))
        return scores


class Standardise(nn.Module):
    """The whole encoder of an array of features, so that one learning rate suits any of them."""

    mean: Tensor
    scale: Tensor

    def __init__(self, mean: Sequence[float], scale: Sequence[float]) -> None:
        super().__init__()
        self.register_buffer("mean", torch.tensor(mean), persistent=False)
        self.register_buffer("scale", torch.tensor(scale), persistent=False)

    def forward(self, features: Tensor) -> Tensor:
        return (features - self.mean).div_(self.scale)


class NearestNeighbours(nn.Module):
    """A head whose scores are the log shares of the k nearest codes' votes."""

    codes: Tensor
    votes: Tensor

    def __init__(self, k: int, codes: Tensor | None = None, votes: Tensor | None = None) -> None:
        """codes: (n, dimensions). votes: (n, classes), each row a one-hot label times that example's weight."""
        super().__init__()
        self.k = k
        self.register_buffer("codes", torch.empty(0, 0) if codes is None else codes.contiguous())
        self.register_buffer("votes", torch.empty(0, 0) if votes is None else votes)

    def forward(self, queries: Tensor) -> Tensor:
        # The squared distance, less the query's own norm, which is the same for every neighbour.
        distances = torch.addmm(self.codes.square().sum(1), queries, self.codes.T, alpha=-2)
        nearest = distances.topk(min(self.k, len(self.codes)), largest=False, sorted=False).indices
        votes = self.votes[nearest].sum(1)
        return (votes / votes.sum(1, keepdim=True)).clamp_min(1e-6).log()
