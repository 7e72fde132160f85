"""The one place that tells the kinds of encoder apart."""

from collections.abc import Mapping
from typing import Any

from shortcut_bench.core.settings import parse
from shortcut_bench.nets.encoders import ENCODERS, is_from_hub
from shortcut_bench.nets.kinds.hub import FromHub
from shortcut_bench.nets.kinds.kind import EncoderKind
from shortcut_bench.nets.kinds.registered import BuiltIn, FromPlugin
from shortcut_bench.nets.kinds.trained import Trained
from shortcut_bench.nets.settings import ModelSettings


def kind_of(model: ModelSettings) -> EncoderKind:
    if model.trained:
        return Trained(model)
    if is_from_hub(model.encoder):
        return FromHub(model)
    return BuiltIn(model) if ENCODERS.is_ours(model.encoder) else FromPlugin(model)


def resolve_model(table: Mapping[str, Any], image_size: object) -> ModelSettings:
    """Check a `[model]` table, and fetch its weights, before anything is submitted."""
    return kind_of(parse(ModelSettings, table, "model")).resolved(image_size if isinstance(image_size, int) else None)
