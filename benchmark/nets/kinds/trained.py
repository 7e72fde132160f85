"""The user's trained model, `model.trained`: a frozen encoder that comes with its last layer."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from torch import nn

from shortcut_bench.core.console import warn
from shortcut_bench.core.errors import InputError
from shortcut_bench.core.folders import without_folder
from shortcut_bench.nets.encoders import ImageShape
from shortcut_bench.nets.kinds.kind import EncoderKind, TrainedLayer
from shortcut_bench.nets.settings import ModelSettings
from shortcut_bench.nets.trained import TrainedEncoder, TrainedModel, trained_contents
from shortcut_bench.store.known_models import KnownModels


class Trained(EncoderKind):
    is_pretrained = is_a_classifier = True

    @property
    def name(self) -> str:
        return without_folder(self.model.trained)

    def resolved(self, image_size: int | None) -> ModelSettings:
        own = ModelSettings(head_width=0, frozen=True, trained=self.model.trained, outputs=self.model.outputs)
        return replace(own, contents=trained_contents(own.trained))

    def examined(self, shape: Callable[[], ImageShape], known: KnownModels) -> ModelSettings:
        model, scorer = self.model, TrainedModel(self.model.trained, self.model.outputs).scorer(shape())
        if scorer.has_sigmoids and model.outputs == "auto":
            warn(f'{self.name} seems to end in a sigmoid for each class. If not, set model.outputs = "logits".')
            model = replace(model, outputs="probabilities")
        if not (answers := scorer.answers()):
            warn(f"{self.name} gives no steady answers, so some changes to it go unseen. After one, add --rerun all.")
            return model
        scorer.check_each_alone()
        return replace(model, answers=answers, contents=known.told_apart(model.contents, answers))

    def contents(self, *, download: bool = False) -> str:
        return trained_contents(self.model.trained, self.model.contents)

    def architecture(self) -> list[Any]:
        return ["trained", self.model.outputs]

    def frozen(self, shape: ImageShape, n_classes: int = 0) -> nn.Module:
        encoder = TrainedEncoder(self.model, shape)
        encoder.scorer.check_classes(n_classes or encoder.scorer.n_classes)
        return encoder.eval().requires_grad_(False)

    def last_layer(self, shape: ImageShape, n_classes: int) -> TrainedLayer:
        return _last_layer(self.model, shape, n_classes)

    def as_saved(self) -> ModelSettings:
        return replace(self.model, trained=self.name)

    def found_again(self, saved: Path, moved_to: Path | None, trained: str | None) -> ModelSettings:
        """A model's file never makes us run code, so the caller must name the trained model that it builds on."""
        if not trained:
            raise InputError(
                f"{saved} builds on your trained model, {self.name}.\n"
                "Name it with --model FILE.py:FUNCTION, or with load_model(..., trained=...)."
            )
        contents = trained_contents(trained)
        if not self._has_weights_of(contents):
            raise InputError(
                f"{trained} has other weights than the model that {saved} builds on.\n"
                "Put the old weights back, or run the suite again."
            )
        if self.model.contents.endswith(contents):
            return replace(self.model, trained=trained)
        # Its code has changed. The encoder refuses it unless it still gives the answers that were stored.
        if not self.model.answers:
            warn(f"the code of {trained} has changed since the run, so its answers may differ from the table's.")
        return replace(self.model, trained=trained, contents=contents)


@cache
def _last_layer(model: ModelSettings, shape: ImageShape, n_classes: int) -> TrainedLayer:
    """Kept, so that the whole model need not be."""
    encoder = TrainedEncoder(model, shape)
    encoder.scorer.check_classes(n_classes)
    return TrainedLayer(encoder.layer_state, encoder.has_last_layer)
