"""The one place that tells the kinds of encoder apart."""

from collections.abc import Mapping
from typing import Any

from shortcut_bench.core.errors import InputError
from shortcut_bench.core.settings import parse
from shortcut_bench.nets.encoders import ENCODERS, is_from_hub
from shortcut_bench.nets.kinds.hub import ForTexts, FromHub
from shortcut_bench.nets.kinds.kind import EncoderKind
from shortcut_bench.nets.kinds.registered import BuiltIn, FromPlugin
from shortcut_bench.nets.kinds.trained import Trained
from shortcut_bench.nets.settings import ModelSettings


def kind_of(model: ModelSettings) -> EncoderKind:
    if model.trained:
        return Trained(model)
    if model.max_tokens:
        return ForTexts(model)
    if is_from_hub(model.encoder):
        return FromHub(model)
    return BuiltIn(model) if ENCODERS.is_ours(model.encoder) else FromPlugin(model)


def resolve_model(table: Mapping[str, Any], image_size: object, for_texts: bool = False) -> ModelSettings:
    """Check a `[model]` table, and fetch its weights, before anything is submitted."""
    model = parse(ModelSettings, table, "model")
    if model.max_tokens and not for_texts:
        raise InputError("model.max_tokens is for texts, and this data has none.\nLeave it out.")
    kind = ForTexts(model) if for_texts else kind_of(model)
    return kind.resolved(image_size if isinstance(image_size, int) else None)
