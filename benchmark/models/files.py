"""A finished model's file: its weights, and all that it takes to rebuild it without the training data."""

from collections import OrderedDict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from shortcut_bench.core.data import DataInfo
from shortcut_bench.core.errors import InputError, NewerFormat
from shortcut_bench.core.needs import Need
from shortcut_bench.core.settings import as_table, parse
from shortcut_bench.core.task import Split
from shortcut_bench.core.user_mistakes import describe_mistake
from shortcut_bench.methods.shared.group_sources import GroupSource
from shortcut_bench.methods.shared.method import METHODS, Method
from shortcut_bench.methods.shared.pairs import PAIR, is_built_in, method_named
from shortcut_bench.nets.encoders import ENCODERS
from shortcut_bench.nets.kinds.choosing import kind_of
from shortcut_bench.nets.networks import Networks
from shortcut_bench.nets.pixels import map_images
from shortcut_bench.nets.placement import place
from shortcut_bench.nets.settings import ModelSettings
from shortcut_bench.store.record import FORMAT_VERSION
from shortcut_bench.store.upgrade import upgraded_model
from shortcut_bench.training.objective import Objective
from shortcut_bench.training.recipes import Origin
from shortcut_bench.training.tensor_files import decode_tensors, encode_tensors, load_state

Notes = dict[str, Any]
_CURE = "Keep all that is fitted in parameters or buffers, and define blank(self, nets) to return an untrained copy."


def model_notes(
    method: str, config: dict[str, Any], info: DataInfo, origin: Origin | None, images: DataInfo | None = None
) -> Notes:
    """`info` describes what the predictor reads. After a frozen encoder, `images` describes what that reads."""
    model = kind_of(parse(ModelSettings, config["model"], "model")).as_saved()
    return {
        "format_version": FORMAT_VERSION,
        "method": method,
        "settings": config["method"],
        "model": as_table(model),
        "users_method": not is_built_in(method),
        "users_encoder": not ENCODERS.is_ours(model.encoder),
        "origin": origin,
        "image_shape": (images or info).image_shape,
        "input_shape": info.image_shape,
        "class_names": info.class_names,
        "n_shortcuts": len(info.shortcut_names),
        "preprocessing": info.preprocessing,
    }


def encode_model(predictor: nn.Module, notes: Notes) -> bytes:
    return encode_tensors(predictor.state_dict(), notes)


def read_model(path: Path, moved_to: Path | None, trained: str | None) -> tuple[nn.Module, Notes]:
    """The predictor, on the CPU, and its notes. The user may say where its encoder or their trained model now is."""
    try:
        weights, notes = decode_tensors(path.read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read the model {path} ({error}).\nCheck the path, or run the suite again.") from None
    if notes["format_version"] > FORMAT_VERSION:
        raise NewerFormat(f"{path} has format {notes['format_version']}: upgrade Shortcut Bench to read it")
    if notes["format_version"] < FORMAT_VERSION:
        weights, notes = upgraded_model(weights, notes)
    if PAIR not in notes["method"]:
        METHODS.check_owner(notes["method"], notes["users_method"])
    ENCODERS.check_owner(notes["model"]["encoder"], notes["users_encoder"])
    if notes.get("fault") and method_named(notes["method"]).blank is Method.blank:
        raise InputError(f"cannot load {path}: {notes['fault']}")
    model = kind_of(parse(ModelSettings, notes["model"], "model")).found_again(path, moved_to, trained)
    notes["model"] = as_table(model)
    try:
        predictor = _rebuild(weights, notes)
    except RuntimeError as error:
        raise InputError(
            f"the weights in {path} do not fit the method's blank(): {str(error)[:300]}\n{_CURE}"
        ) from None
    if model.frozen:
        backbone = place(kind_of(model).frozen(tuple(notes["image_shape"])), torch.device("cpu"))
        predictor = nn.Sequential(OrderedDict(encoder=backbone, predictor=predictor)).eval()
    return predictor, notes


def why_not_reloadable(predictor: nn.Module, notes: Notes, images: Tensor, device: torch.device) -> str:
    """Empty if the predictor, saved and loaded again, gives the same scores for these images."""
    try:
        scores = map_images(_rebuild(*decode_tensors(encode_model(predictor, notes))), images, torch.device("cpu"))
    except Exception as error:  # a user's code may fail in any way
        return f"the saved model will not load ({' '.join(describe_mistake(error).split())[:200]}). {_CURE}"
    expected, again = (map_images(predictor, images, device).cpu() for _ in range(2))
    # Another device rounds differently, and a predictor that draws at random cannot be compared at all.
    tolerance = 1e-4 if device.type == "cpu" else 1e-2
    is_same = scores.shape == expected.shape and torch.allclose(scores, expected, atol=tolerance, rtol=tolerance)
    if torch.equal(expected, again) and not is_same:
        return f"the saved model predicts differently once it is loaded again. {_CURE}"
    return ""


def _rebuild(weights: dict[str, Tensor], notes: Notes) -> nn.Module:
    method = parse(method_named(notes["method"]), notes["settings"], f"methods.{notes['method']}")
    model = parse(ModelSettings, notes["model"], "model")
    shape = tuple(notes["input_shape"])
    nets = Networks(model, shape, len(notes["class_names"]), preprocessing=notes["preprocessing"])
    with torch.random.fork_rng([]):
        predictor = method.blank(nets)
        if notes["users_method"] and notes.get("origin") and predictor.state_dict().keys() != weights.keys():
            predictor = _part_of_a_stage(method, nets, notes) or predictor
    load_state(predictor, weights)
    return place(predictor, torch.device("cpu")).eval()


def _part_of_a_stage(method: Method, nets: Networks, notes: Notes) -> nn.Module | None:
    """The untrained predictor of a plugin that defines no `blank`, from the stage that the file says it came from."""
    origin = Origin(*notes["origin"])
    # Only among classes that are loaded already: a model's file never makes us import anything.
    known = [kind for kind in _subclasses(Objective) if kind.__qualname__ == origin.objective]
    if not (known := [kind for kind in known if kind.__module__ == type(method).__module__] or known):
        return None
    n_shortcuts = notes["n_shortcuts"]
    groups = torch.arange(nets.n_classes * n_shortcuts).repeat_interleave(2)
    blank = torch.zeros((), dtype=torch.uint8 if nets.reads_pixels else torch.float32)
    split = Split(blank.expand(len(groups), *nets.image_shape), groups // n_shortcuts, nets.n_classes)
    if Need.TRAINING_GROUPS in method.needs or isinstance(method, GroupSource):
        split = split.grouped_by(groups % n_shortcuts, n_shortcuts)
    return known[-1](nets, split, **origin.settings).get_submodule(origin.path)


def _subclasses(kind: type[Objective]) -> Iterator[type[Objective]]:
    for subclass in kind.__subclasses__():
        yield subclass
        yield from _subclasses(subclass)
