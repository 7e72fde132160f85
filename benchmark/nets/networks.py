"""Builds the networks of a suite, so that all of its methods get the same ones."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from torch import nn

from shortcut_bench.core.errors import NotApplicable
from shortcut_bench.core.texts import are_texts
from shortcut_bench.nets.classifier import Classifier, Head, Standardise, hidden_layer
from shortcut_bench.nets.encoders import ImageShape, conv_widths
from shortcut_bench.nets.kinds.choosing import kind_of
from shortcut_bench.nets.pixels import are_features
from shortcut_bench.nets.settings import ModelSettings
from shortcut_bench.nets.vae import Decoder, Vae

TOO_LARGE = (RuntimeError, MemoryError, OverflowError, TypeError)
"""What torch raises for a layer that fits no memory, or no 64-bit integer."""


@dataclass(frozen=True)
class Networks:
    """The suite's architectures. Each call makes a new network, untrained apart from a pretrained encoder."""

    settings: ModelSettings
    image_shape: ImageShape
    """The shape of one input: (channels, height, width), or (features,)."""
    n_classes: int
    """The number of classes."""
    pixel_shape: ImageShape = ()
    """Of the images behind a frozen encoder's features. A loaded model has none."""
    preprocessing: Mapping[str, Any] = field(default_factory=dict, compare=False)
    """The data's. For a user's array of features and for texts' vectors, it has the training rows' means and scales."""

    @property
    def reads_features(self) -> bool:
        """True if the inputs are feature vectors."""
        return are_features(self.image_shape)

    @property
    def reads_texts(self) -> bool:
        """True if the inputs are texts, which only the encoder can read."""
        return are_texts(self.image_shape)

    @property
    def reads_pixels(self) -> bool:
        """True if the inputs are images."""
        return not (self.reads_features or self.reads_texts)

    @property
    def learns_features(self) -> bool:
        """False for a linear head on frozen features."""
        return not self.reads_features or bool(self.settings.head_width)

    @property
    def is_pretrained(self) -> bool:
        return self.reads_features or kind_of(self.settings).is_pretrained

    @property
    def has_trained_classifier(self) -> bool:
        return kind_of(self.settings).is_a_classifier

    def encoder(self) -> tuple[nn.Module, int]:
        """Return a pair: an encoder, and the length of its output. Features pass through it, at most standardised."""
        if self.reads_features:
            own = self.preprocessing
            return Standardise(own["mean"], own["scale"]) if "mean" in own else nn.Identity(), self.image_shape[0]
        return kind_of(self.settings).trainable(self.image_shape)

    def with_hidden_layer(self, width: int) -> "Networks":
        """For a loss that acts on a representation. Only networks that learn no features gain a layer."""
        return self if self.learns_features else replace(self, settings=replace(self.settings, head_width=width))

    def head(self, inputs: int) -> Head:
        """Return a head from (n, `inputs`) to logits. Its parts are `hidden` and `last_layer`."""
        return Head(inputs, self.settings.head_width, self.n_classes)

    def classifier(self) -> Classifier:
        """Return a module with an `encoder` and a `head`. Its `features(images)` gives the last layer's input."""
        encoder, n_features = self.encoder()
        return Classifier(encoder, self.head(n_features))

    def trained_classifier(self, to_refit: bool = True) -> Classifier:
        """What is left of the user's trained model after its features: a copy of its last layer."""
        classifier = self.classifier()
        if self.pixel_shape and (layer := kind_of(self.settings).last_layer(self.pixel_shape, self.n_classes)):
            if to_refit and not layer.is_its_own:
                raise NotApplicable("it refits the last layer, and the trained model does not end in an nn.Linear")
            classifier.head.last_layer.load_state_dict(layer.state)
        return classifier

    def vae(self, latent_dim: int) -> Vae:
        """Return a VAE with `encode(images)`, `decode(z)` and a per-example `loss(images, posterior, z, beta)`.

        `encode` gives a posterior with `mean`, `log_variance`, `sample(noise)` and `kl()`.
        """
        if self.reads_texts:
            raise NotApplicable("a VAE reconstructs pixels or frozen features, and not texts")
        encoder, n_features = self.encoder()
        decoder: nn.Module
        if self.reads_features:
            width = self.settings.head_width
            decoder = nn.Sequential(hidden_layer(latent_dim, width), nn.Linear(width or latent_dim, n_features))
        else:
            decoder = Decoder(latent_dim, conv_widths(self.settings), self.image_shape)
        return Vae(encoder, n_features, latent_dim, decoder)
