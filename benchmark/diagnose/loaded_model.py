"""Running the user's torch model over their images. An audit of a column of scores never imports this."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from shortcut_bench.core.errors import InputError
from shortcut_bench.core.user_mistakes import describe_mistake
from shortcut_bench.datasets.own_data.texts import TextRows
from shortcut_bench.datasets.reading.cells import place_of
from shortcut_bench.datasets.reading.images import as_shown, name_of, shape_of
from shortcut_bench.datasets.reading.unreadable import Unreadable, unreadable_images
from shortcut_bench.diagnose.subject import Subject
from shortcut_bench.nets.pixels import map_images
from shortcut_bench.nets.scorer import Scorer
from shortcut_bench.nets.trained import TrainedModel
from shortcut_bench.training.devices import choose_device


@dataclass(frozen=True)
class LoadedModel:
    subject: Subject
    scorer: Scorer | None
    """None if the user gave no model."""
    preprocessing: dict[str, Any]
    device: torch.device
    notes: list[str]

    def apply(self, function: Callable[[Tensor], Tensor], pixels: np.ndarray, rows: Sequence[int]) -> Tensor:
        """`function` runs the model, and gives a row for each image. `rows` say which of the subject's those are."""
        try:
            found = map_images(function, pixels, self.device).cpu()
        except RuntimeError as error:
            cause = describe_mistake(error)
            raise InputError(f"the model fails on a batch of {len(pixels)}.\n{cause}\nFix that line.") from None
        for at in (~found.isfinite().all(1)).nonzero()[:, 0].tolist():
            place = place_of(self.subject.rows.table, rows[at])
            raise InputError(f"the model's scores for the example of {place} are not finite.\nCheck its weights.")
        return found


def load_model(subject: Subject) -> LoadedModel:
    """Unless the user says otherwise, images have the first one's size, and are in colour if the model takes that."""
    if isinstance(texts := subject.rows.inputs, TextRows):
        return _of_texts(subject, texts)
    options, reading, first = subject.scores, subject.data.preprocessing(), next(iter(subject.rows.inputs))
    device = torch.device(choose_device(options.device))
    if "size" not in subject.stated:
        try:
            reading["width"], reading["height"] = as_shown(first, reading).size
        except Unreadable as cause:
            raise unreadable_images([f"{name_of(first, 0)}: {cause}"]) from None
    if options.model is None:
        return LoadedModel(subject, None, reading, device, [])
    channels, height, width = shape_of(reading)
    shapes = [(each, height, width) for each in ([channels] if "channels" in subject.stated else [3, 1])]
    scorer = TrainedModel(options.model, options.outputs).scorer(*shapes, device=device)
    scorer.check_classes(len(subject.rows.classes))
    scorer.check_each_alone()
    reading["channels"] = scorer.probes.shape[1]
    own = "" if "size" in subject.stated else ", the size of the first one (--size sets another)"
    notes = [f"The model saw {'grey' if reading['channels'] == 1 else 'RGB'} images of {width} × {height}{own}."]
    if scorer.has_sigmoids:
        notes.append("Each output was read as its own class's probability. If they are logits, add --outputs logits.")
    return LoadedModel(subject, scorer, reading, device, notes)


def _of_texts(subject: Subject, texts: TextRows) -> LoadedModel:
    device, shape = torch.device(choose_device(subject.scores.device)), (len(texts.recipe["texts"]), 8)
    scorer = TrainedModel(subject.scores.model, subject.scores.outputs).scorer(shape, device=device)
    scorer.check_classes(len(subject.rows.classes))
    return LoadedModel(subject, scorer, texts.recipe, device, [])
