"""What `fix` starts from: the user's model, or a plain head on a pretrained encoder."""

from contextlib import suppress
from copy import deepcopy
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
from torch import Tensor, nn

from shortcut_bench.core.errors import InputError
from shortcut_bench.core.phrases import some
from shortcut_bench.datasets.decoding import decoded
from shortcut_bench.datasets.reading.images import as_shown, shape_of
from shortcut_bench.datasets.reading.unreadable import Unreadable
from shortcut_bench.datasets.splits.image_list import TRAINING, VALIDATING
from shortcut_bench.diagnose.discover.discover import ENCODER, check_order, encoder_for
from shortcut_bench.diagnose.discover.search import at_threshold, divided
from shortcut_bench.diagnose.discover.views import PRETRAINED, Seen, Viewer, with_features
from shortcut_bench.diagnose.fix.heads import FOLDS, Heads
from shortcut_bench.diagnose.frozen_encoder import frozen_encoder
from shortcut_bench.diagnose.loaded_model import LoadedModel, load_model
from shortcut_bench.diagnose.subject import Subject
from shortcut_bench.models.exporting import exported
from shortcut_bench.nets.pixels import as_tensor
from shortcut_bench.nets.scorer import Scorer
from shortcut_bench.nets.trained import last_layer_of

DEFAULT_ENCODER, _ENCODER_SIDES, _IMAGES_MEASURED = "timm:resnet50.a1_in1k", (128, 224), 25


class _UsersModel(nn.Module):
    def __init__(self, scorer: Scorer, head: nn.Linear | None, subject: Subject) -> None:
        super().__init__()
        self.scorer = deepcopy(scorer)  # Exporting moves and freezes it.
        self.head, self._subject, self._with_features = head, subject, with_features(self.scorer)

    def forward(self, images: Tensor) -> Tensor:
        if self.head is None:
            return at_threshold(self.scorer(images), self._subject)
        scores: Tensor = self.head(self._with_features(images)[:, self.scorer.n_classes :])
        return scores


class Start:
    def __init__(self, subject: Subject, encoder: str | None, unseen: bool, cache: Path) -> None:
        self.subject, model = subject, _loaded(subject)
        self.notes, self.warnings = list(model.notes), list[str]()
        if model.scorer:
            # Now, so that a failure does not wait for the labelling.
            self._as_given = _exported(_UsersModel(model.scorer, None, subject), model)
            frozen = encoder_for(model, encoder or ENCODER, cache, self.notes)
        else:
            channels, side, _ = shape_of(model.preprocessing)
            side = side if "size" in subject.stated else max(side, _ENCODER_SIDES[0])
            frozen = frozen_encoder(encoder or DEFAULT_ENCODER, (channels, side, side), cache, model.device)
            self.notes.append(f"The model is a linear head on {frozen.model.encoder}, frozen, at {side} pixels.")
        folder = decoded(subject.rows.inputs, model.preprocessing, cache / "data")
        self.viewer = Viewer(model, frozen, cache, np.load(folder / "pixels.npy", "r"))
        may_use_train = "split" in subject.rows.table and (unseen or not model.scorer)
        self.division = divided(model, may_use_train, np.load(folder / "contents.npy"))
        rows, classes = self.division.searched, subject.rows.classes
        _check_splits(subject, rows, may_use_train)
        if model.scorer and not unseen and "split" not in subject.rows.table:
            self.warnings.append("If your model was trained on these images, its figures are too high. Give it others.")
        labels, units = subject.rows.labels[rows], self.division.units[rows]
        if few := [name for at, name in enumerate(classes) if len(np.unique(units[labels == at])) < FOLDS]:
            raise InputError(
                f"there are under {FOLDS} distinct images or patients to train on for {some(few)}.\n"
                "Add some, or leave those classes out."
            )
        self.seen = self._with_own(self.viewer.see(rows, "Looking at the images"))
        assert self.seen.own is not None
        self.heads = Heads(self.seen.own, as_tensor(labels), units, len(classes))
        self._plain = None if model.scorer else self.heads.fit()
        if self._plain:
            self.seen = replace(self.seen, logits=self._plain.held_out)
        else:
            self.warnings += check_order(subject, self.division, self.seen)

    def see(self, rows: np.ndarray) -> Seen:
        """Further images, with the plain model's logits."""
        seen = self._with_own(self.viewer.see(rows, "Looking at the other images"))
        return replace(seen, logits=self._plain.layer(seen.own)) if self._plain else seen

    def exported(self, head: nn.Linear | None) -> bytes:
        """The plain model, or else the same with this last layer."""
        model, encoder = self.viewer.model, self.viewer.encoder
        if self._plain and encoder:
            resize = nn.Upsample(encoder.shape[1:], mode="bilinear")
            network: nn.Module = nn.Sequential(resize, encoder.network, head or self._plain.layer)
        elif head is None:
            return self._as_given
        else:
            assert model.scorer
            network = _UsersModel(model.scorer, head, self.subject)
        return _exported(network, model)

    def _with_own(self, seen: Seen) -> Seen:
        """Our head's features are its own, and the search trusts those less than another encoder's."""
        if self.viewer.model.scorer:
            return seen
        return replace(seen, own=self.viewer.points(PRETRAINED, seen)[0], encoder_keys=[])


def _exported(network: nn.Module, model: LoadedModel) -> bytes:
    return exported(network, shape_of(model.preprocessing), model.subject.rows.classes, model.preprocessing)


def _check_splits(subject: Subject, rows: np.ndarray, may_use_train: bool) -> None:
    """`discover` searches other splits where it must. They may not be trained on."""
    allowed = [VALIDATING, *([TRAINING] if may_use_train else [])]
    if "split" in subject.rows.table and not subject.rows.table["split"].iloc[rows].isin(allowed).all():
        cure = "" if may_use_train else " If your model has not seen those marked train, add --unseen."
        raise InputError(
            f"too few images are marked {'train or ' if may_use_train else ''}val, and test ones are never trained on."
            f"\nMark more as val, or give a folder with no splits.{cure}"
        )


def _loaded(subject: Subject) -> LoadedModel:
    """Our own model gets whole images, since a crop may cut a stamp off, at their usual size but at most 224."""
    model = load_model(subject)
    if model.scorer:
        if last_layer_of(model.scorer) is None:
            raise InputError("the model does not end in an nn.Linear, which `fix` retrains.\nLeave --model out.")
        return model
    if subject.scores.threshold is not None or subject.scores.score_column:
        raise InputError("--threshold and --score-column are about a model of yours.\nGive --model, or leave them out.")
    reading = model.preprocessing | ({} if "crop" in subject.stated else {"crop": "none"})
    if "size" not in subject.stated:
        sides = []
        for image in islice(subject.rows.inputs, 0, None, len(subject.rows.table) // _IMAGES_MEASURED + 1):
            with suppress(Unreadable):  # Decoding lists all such images.
                sides.append(max(as_shown(image, reading).size))
        reading["height"] = reading["width"] = min(int(np.median(sides)), _ENCODER_SIDES[1])
    return replace(model, preprocessing=reading)
