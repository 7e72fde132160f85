"""A finished run's model, as users get it."""

import os
from collections.abc import Iterable
from copy import deepcopy
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from shortcut_bench.core.console import warn
from shortcut_bench.core.errors import InputError
from shortcut_bench.core.files import write_atomically
from shortcut_bench.core.folders import Where, absolute
from shortcut_bench.core.texts import are_texts, packed
from shortcut_bench.datasets.own_data.features import feature_batches
from shortcut_bench.datasets.own_data.texts import Texts, new_texts, text_batches
from shortcut_bench.datasets.reading.images import read_images
from shortcut_bench.datasets.reading.recipe import in_words
from shortcut_bench.models.exporting import exported
from shortcut_bench.models.files import read_model
from shortcut_bench.nets.hub_texts import TextEncoder
from shortcut_bench.nets.pixels import are_features, map_images
from shortcut_bench.nets.placement import device_of


class Model(nn.Module):
    """The torch module that `load_model` returns. It maps float images in [0, 1], or strings, to class scores.

    `classes` has the class names in order, and `image_shape` is the shape of one input.
    """

    def __init__(self, path: Path, encoder: Where | None = None, trained: str | None = None) -> None:
        super().__init__()
        self.predictor, notes = read_model(path, absolute(encoder) if encoder else None, trained)
        self.classes: list[str] = notes["class_names"]
        self.image_shape: tuple[int, ...] = tuple(notes["image_shape"])
        self.preprocessing = notes["preprocessing"]
        self.eval()

    @property
    def input_in_words(self) -> str:
        return in_words(self.preprocessing)

    def forward(self, images: Any) -> Tensor:
        if are_texts(self.image_shape) and not isinstance(images, Tensor):
            images = torch.from_numpy(packed(new_texts(images, self.preprocessing))).to(device_of(self))
        scores: Tensor = self.predictor(images)
        return scores

    def probabilities(self, images: Any) -> np.ndarray:
        """Return an array of shape (images, classes). Files or PIL images are cropped and resized as in training.

        A model that was trained on your own features takes an array, a DataFrame or a file of them. A model of texts
        takes a list of strings or of pairs, a DataFrame, or a table's Path.
        """
        if are_texts(self.image_shape):
            batches: Iterable[np.ndarray] = text_batches(texts := new_texts(images, self.preprocessing))
            self._warn_of_cuts(texts)
        elif are_features(self.image_shape):
            batches = feature_batches(
                images.float().numpy(force=True) if isinstance(images, Tensor) else images, self.preprocessing
            )
        else:
            batches = [
                read_images([images] if isinstance(images, str | os.PathLike) else list(images), self.preprocessing)
            ]
        scores = [map_images(self, batch, device_of(self)).cpu() for batch in batches]
        return torch.cat([torch.zeros(0, len(self.classes)), *scores]).softmax(1).numpy()

    def predict(self, images: Any) -> list[str]:
        """Return the most probable class names, for the same inputs as `probabilities`."""
        return [self.classes[index] for index in self.probabilities(images).argmax(1)]

    def export(self, path: Where) -> None:
        """Write a `torch.export` program that loads with torch alone, with the classes and the preprocessing."""
        if are_texts(self.image_shape):
            raise InputError(
                "a model of texts cannot be exported, since a torch.export program cannot hold its tokenizer.\n"
                "Use `predict` or load_model, which need only the run's .safetensors file and the encoder's files."
            )
        program = exported(deepcopy(self.predictor), self.image_shape, self.classes, self.preprocessing)
        write_atomically(absolute(path), program)

    def _warn_of_cuts(self, texts: Texts) -> None:
        for encoder in [part for part in self.modules() if isinstance(part, TextEncoder)][:1]:
            if cut := encoder.tokenise.count_cut(texts, encoder.is_frozen):
                warn(encoder.tokenise.cut_note(cut, len(texts)))
