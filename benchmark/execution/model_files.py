"""A finished model's file: its weights, and all that it takes to rebuild it without the training data."""

from pathlib import Path
from typing import Any

import torch
from torch import nn

from shortcut_bench.core.data import DataInfo
from shortcut_bench.core.errors import InputError, NewerFormat
from shortcut_bench.core.settings import parse
from shortcut_bench.methods.shared.method import METHODS
from shortcut_bench.nets.networks import Networks
from shortcut_bench.nets.settings import ModelSettings
from shortcut_bench.records.record import FORMAT_VERSION
from shortcut_bench.training.devices import place
from shortcut_bench.training.tensor_files import decode_tensors, encode_tensors, load_state


def encode_model(predictor: nn.Module, method: str, config: dict[str, Any], info: DataInfo) -> bytes:
    notes = {
        "format_version": FORMAT_VERSION,
        "method": method,
        "settings": config["method"],
        # The pretrained weights have become part of the saved ones.
        "model": config["model"] | {"weights": ""},
        "image_shape": info.image_shape,
        "class_names": info.class_names,
        "preprocessing": info.preprocessing,
    }
    return encode_tensors(predictor.state_dict(), notes)


def read_model(path: Path) -> tuple[nn.Module, dict[str, Any]]:
    """The predictor, on the CPU, and the notes that `encode_model` wrote."""
    try:
        weights, notes = decode_tensors(path.read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read the model {path} ({error}).\nCheck the path, or run the suite again.") from None
    if notes["format_version"] > FORMAT_VERSION:
        raise NewerFormat(f"{path} has format {notes['format_version']}: upgrade Shortcut Bench to read it")
    method = parse(METHODS.get(notes["method"]), notes["settings"], f"methods.{notes['method']}")
    model = parse(ModelSettings, notes["model"], "model")
    with torch.random.fork_rng([]):
        predictor = method.blank(Networks(model, tuple(notes["image_shape"]), len(notes["class_names"])))
    try:
        load_state(predictor, weights)
    except RuntimeError as error:
        raise InputError(
            f"the weights in {path} do not fit {type(method).__name__}.blank(): {str(error)[:300]}\n"
            "Define blank(self, nets) to return an untrained copy of what fit() returns."
        ) from None
    return place(predictor, torch.device("cpu")).eval(), notes
