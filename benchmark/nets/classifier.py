"""An encoder with a head."""

from torch import Tensor, nn


class Head(nn.Module):
    """One hidden layer."""

    def __init__(self, inputs: int, width: int, n_classes: int) -> None:
        super().__init__()
        self.hidden = nn.Sequential(nn.Linear(inputs, width), nn.ReLU(inplace=True))
        self.last_layer = nn.Linear(width, n_classes)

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
