"""Finding a network's weights, and reading them as training scripts save them, without running any code in the file."""

import argparse
import collections
import hashlib
import pathlib
import re
import zipfile
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import cache
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from shortcut_bench.core.errors import InputError
from shortcut_bench.core.machine import is_offline
from shortcut_bench.core.phrases import some
from shortcut_bench.nets.settings import ModelSettings, is_weights_file

State = dict[str, Tensor]

IMAGENET = {
    "densenet121": "timm/densenet121.tv_in1k",
    "resnet18": "timm/resnet18.a1_in1k",
    "resnet50": "timm/resnet50.a1_in1k",
}
_WRAPPERS = re.compile(r"\b(_orig_mod|_checkpoint_wrapped_module|_fsdp_wrapped_module)\.")
"""These wrappers may stand in the middle of a name. What others add is a prefix."""
_NUMPY_SCALAR = np.float64(0).__reduce__()[0]
_PLAIN_DATA: list[Any] = [
    *(argparse.Namespace, collections.defaultdict, dict, list, pathlib.PosixPath, np.dtype),
    *((_NUMPY_SCALAR, f"numpy.{core}.multiarray.scalar") for core in ("core", "_core")),
    *(type(np.dtype(code)) for code in "?ilefd"),
]
"""What scripts save beside the weights, such as their arguments and their best accuracy."""


def from_hub(find: Callable[[bool], Path], download: bool, what: str, cure: str) -> Path:
    """`find(cached_only)` gives the path. The planner downloads; workers may have no network, and only look."""
    for cached_only in (True, False) if download and not is_offline() else (True,):
        try:
            return find(cached_only)
        except Exception as error:  # the hub's client raises its HTTP library's own types
            problem = str(error) if isinstance(error, InputError) else type(error).__name__
    raise InputError(f"cannot get {what} ({problem}).\n{cure}")


def find_weights(settings: ModelSettings, *, download: bool) -> Path:
    """Where they cannot be had we stop: there is no fallback to random ones."""
    if is_weights_file(settings.weights):
        if not Path(settings.weights).is_file():
            raise InputError(
                f"model.weights: there is no file {settings.weights}.\n"
                "Give a .safetensors or .pth file, a Hugging Face repository, or `imagenet`."
            )
        return Path(settings.weights)
    from huggingface_hub import hf_hub_download

    repository = IMAGENET[settings.encoder] if settings.weights == "imagenet" else settings.weights
    return from_hub(
        lambda cached_only: Path(hf_hub_download(repository, "model.safetensors", local_files_only=cached_only)),
        download,
        f"the pretrained weights {repository}",
        f"Download https://huggingface.co/{repository}/resolve/main/model.safetensors elsewhere and give it as "
        "--set model.weights=FILE, or start from random weights with --set 'model.weights=\"\"'.",
    )


def file_digest(path: Path) -> str:
    status = path.stat()
    return _digest_as_of(path, status.st_size, status.st_mtime_ns)


@cache
def _digest_as_of(path: Path, size: int, time: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def read_weights(path: Path, wanted: Collection[str]) -> State:
    """The part of the file that has the wanted names, under those names. If none has them all, the closest."""
    names = {_WRAPPERS.sub("", name): name for name in wanted}
    found = _closest_part(path, names.keys())
    return {names.get(name, name): value for name, value in found.items()}


def _closest_part(path: Path, wanted: Collection[str]) -> State:
    parts = {}
    for place, state in _states(read_checkpoint(path), "saved"):
        for prefix in sorted({"", *_prefixes(state, wanted)}):
            own = {name.removeprefix(prefix): value for name, value in state.items() if name.startswith(prefix)}
            parts[f"{place} under {prefix!r}" if prefix else place] = own
    if not parts:
        raise InputError(
            f"{path} holds no named tensors.\nSave the network's own: torch.save(model.state_dict(), FILE)"
        )
    whole = {place: state for place, state in parts.items() if wanted and state.keys() >= set(wanted)}
    if not whole:
        return max(parts.values(), key=lambda state: len(state.keys() & wanted))
    for usual in ("saved['state_dict']", "saved['state_dict'] under 'module.'", "saved", "saved under 'module.'"):
        if usual in whole:
            return whole[usual]
    first = next(iter(whole.values()))
    if not all(torch.equal(first[name], state[name]) for state in whole.values() for name in wanted):
        raise InputError(
            f"{path} holds several networks that fit: {some(list(whole))}.\n"
            "Save the one that you mean by itself: torch.save(network.state_dict(), 'weights.pth')"
        )
    return first


def read_checkpoint(path: Path, device: str = "cpu") -> Any:
    """On the device `meta`, it only checks that the file is whole."""
    try:
        with path.open("rb") as file:
            is_safetensors = file.read(9)[8:] == b"{"
        if is_safetensors:
            return safetensors.safe_open(path, "pt") if device == "meta" else safetensors.torch.load_file(path)
        with torch.serialization.safe_globals(_PLAIN_DATA):
            return torch.load(path, map_location=device, weights_only=True)
    except Exception as error:  # a damaged file can fail anywhere in either reader
        raise _refusal(path, error) from None


def _refusal(path: Path, error: Exception) -> InputError:
    resave = "If you trust it, save its weights alone:\n    saved = torch.{}({!r}{})\n    torch.save({}, 'weights.pth')"
    if "TorchScript" in str(error):
        cure = resave.format("jit.load", str(path), "", "saved.state_dict()")
        return InputError(f"{path} is a TorchScript program, and loading that could run code.\n{cure}")
    named = re.search(r"GLOBAL (\S+)|got <class '(\S+)'>", str(error))
    if isinstance(error, UnpicklingError) and (named or zipfile.is_zipfile(path)):
        cause = f"holds Python objects, such as {named[1] or named[2]}" if named else "is an unusual kind of pickle"
        cure = resave.format("load", str(path), ", map_location='cpu', weights_only=False", "saved.state_dict()")
        return InputError(
            f"{path} {cause}, and loading it could run code.\n{cure}\n"
            "If `saved` is a dictionary, save its entry with the weights, such as saved['state_dict']."
        )
    return InputError(
        f"{path} is cut short, damaged or not a file of weights ({type(error).__name__}).\n"
        "Copy or download it again. It must be a .safetensors file, or a state dict saved by torch."
    )


def _states(saved: Any, place: str, depth: int = 3) -> Iterator[tuple[str, State]]:
    if isinstance(saved, Mapping) and depth:
        named = {key: value for key, value in saved.items() if isinstance(key, str)}
        if state := {_WRAPPERS.sub("", key): value for key, value in named.items() if isinstance(value, Tensor)}:
            yield place, state
        for key, value in named.items():
            yield from _states(value, f"{place}[{key!r}]", depth - 1)


def _prefixes(state: State, wanted: Collection[str]) -> set[str]:
    """Such as DataParallel's `module.`, and the attribute that holds the network in a Lightning module."""
    first = next(iter(wanted), "")
    return {name.removesuffix(first) for name in state if name.endswith(f".{first}")}
