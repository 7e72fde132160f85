"""A finished model's file: its weights, and all that it takes to rebuild it without the training data."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from shortcut_bench.core.data import DataInfo
from shortcut_bench.core.errors import InputError, NewerFormat
from shortcut_bench.core.settings import parse
from shortcut_bench.core.user_mistakes import describe_mistake
from shortcut_bench.methods.shared.method import METHODS, Method
from shortcut_bench.methods.shared.rehearsal import untrained_predictor
from shortcut_bench.nets.encoders import ENCODERS
from shortcut_bench.nets.networks import Networks
from shortcut_bench.nets.pixels import map_images
from shortcut_bench.nets.settings import ModelSettings
from shortcut_bench.records.record import FORMAT_VERSION
from shortcut_bench.training.devices import place
from shortcut_bench.training.settings import TrainingSettings
from shortcut_bench.training.tensor_files import decode_tensors, encode_tensors, load_state

Notes = dict[str, Any]
_CURE = "Keep all that is fitted in parameters or buffers, and define blank(self, nets) to return an untrained copy."


def model_notes(method: str, config: dict[str, Any], info: DataInfo, has_stages: bool) -> Notes:
    return {
        "format_version": FORMAT_VERSION,
        "method": method,
        "settings": config["method"],
        "training": config["training"],
        # The pretrained weights have become part of the saved ones.
        "model": config["model"] | {"weights": ""},
        "users_method": method not in METHODS.built_in,
        "users_encoder": config["model"]["encoder"] not in ENCODERS.built_in,
        "has_stages": has_stages,
        "image_shape": info.image_shape,
        "class_names": info.class_names,
        "n_shortcuts": len(info.shortcut_names),
        "preprocessing": info.preprocessing,
    }


def encode_model(predictor: nn.Module, notes: Notes) -> bytes:
    return encode_tensors(predictor.state_dict(), notes)


def read_model(path: Path) -> tuple[nn.Module, Notes]:
    """The predictor, on the CPU, and its notes. The first release wrote fewer notes."""
    try:
        weights, notes = decode_tensors(path.read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read the model {path} ({error}).\nCheck the path, or run the suite again.") from None
    if notes["format_version"] > FORMAT_VERSION:
        raise NewerFormat(f"{path} has format {notes['format_version']}: upgrade Shortcut Bench to read it")
    METHODS.check_owner(notes["method"], notes.get("users_method"))
    ENCODERS.check_owner(notes["model"]["encoder"], notes.get("users_encoder"))
    try:
        return _rebuild(weights, notes), notes
    except RuntimeError as error:
        raise InputError(
            f"the weights in {path} do not fit the method's blank(): {str(error)[:300]}\n{_CURE}"
        ) from None


def why_not_reloadable(predictor: nn.Module, notes: Notes, images: Tensor, device: torch.device) -> str:
    """Empty if the predictor, saved and loaded again, gives the same scores for these images."""
    try:
        rebuilt = _rebuild({name: value.cpu() for name, value in predictor.state_dict().items()}, notes)
        scores = map_images(rebuilt, images, torch.device("cpu"))
    except Exception as error:  # a user's blank() or fit() may fail in any way
        return f"the saved model will not load ({' '.join(describe_mistake(error).split())[:200]}). {_CURE}"
    # Another device rounds differently.
    tolerance = 1e-4 if device.type == "cpu" else 1e-2
    if not torch.allclose(scores, map_images(predictor, images, device).cpu(), atol=tolerance, rtol=tolerance):
        return f"the saved model predicts differently once it is loaded again. {_CURE}"
    return ""


def _untrained(method: Method, nets: Networks, notes: Notes, names: set[str]) -> nn.Module:
    """What `blank` gives, unless the method leaves that to us and its weights' `names` are not a classifier's."""
    with torch.random.fork_rng([]):
        predictor = method.blank(nets)
    may_rehearse = type(method).blank is Method.blank and (method.name in METHODS.built_in or notes.get("has_stages"))
    if not may_rehearse or predictor.state_dict().keys() == names:
        return predictor
    training = parse(TrainingSettings, notes.get("training", {}), "training")
    return untrained_predictor(method, nets, training, notes.get("n_shortcuts", 2))


def _rebuild(weights: dict[str, Tensor], notes: Notes) -> nn.Module:
    method = parse(METHODS.get(notes["method"]), notes["settings"], f"methods.{notes['method']}")
    model = parse(ModelSettings, notes["model"], "model")
    nets = Networks(model, tuple(notes["image_shape"]), len(notes["class_names"]))
    predictor = _untrained(method, nets, notes, set(weights))
    load_state(predictor, weights)
    # A rehearsal hands its stages back frozen, and users fine-tune what they load.
    return place(predictor, torch.device("cpu")).eval().requires_grad_()
