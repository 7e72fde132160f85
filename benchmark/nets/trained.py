"""A user's trained model: loading it, knowing it by its contents, and using it as an encoder with a last layer."""

import hashlib
import sys
import threading
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from shortcut_bench.core.code_versions import source_version
from shortcut_bench.core.errors import InputError, unknown_name
from shortcut_bench.core.folders import absolute
from shortcut_bench.core.hashing import digest
from shortcut_bench.core.own_imports import own_imports
from shortcut_bench.core.user_mistakes import describe_mistake
from shortcut_bench.nets.encoders import ImageShape
from shortcut_bench.nets.scorer import Scorer, two_if_one
from shortcut_bench.nets.settings import ModelSettings
from shortcut_bench.store.known_models import are_close

_ON_ANOTHER_MACHINE = 0.03
"""How far its answers may move: quantized and 16-bit arithmetic differ by more than rounding between CPUs."""
_seen = threading.local()
"""Several threads put batches through one model."""
_contents_seen: dict[str, str] = {}


@dataclass(frozen=True)
class TrainedModel:
    """What a suite's `model.trained` and `model.outputs` say, or a command's `--model` and `--outputs`."""

    source: str | nn.Module
    outputs: str = "auto"

    def scorer(self, *shapes: ImageShape, device: torch.device | str = "cpu") -> Scorer:
        """For the first of these shapes that the model takes."""
        if not isinstance(self.source, str | nn.Module):
            raise InputError(f"the model is a {type(self.source).__name__}.\nGive a torch module, or FILE.py:FUNCTION.")
        network = load_trained(self.source) if isinstance(self.source, str) else predicting(deepcopy(self.source))
        errors = []
        for shape in shapes:
            try:
                scorer = Scorer(network.to(device), shape, self.outputs)
            except InputError as error:
                errors.append(error)
            else:
                scorer.gives_probabilities |= scorer.has_sigmoids
                return scorer
        raise errors[0]


def file_and_function(spec: str) -> tuple[Path, str]:
    file, _, function = spec.rpartition(":")
    if not file.endswith(".py") or not function.isidentifier():
        raise InputError(
            f"the model {spec!r} is not of the form FILE.py:FUNCTION.\n"
            "Name a function that takes no arguments and returns your trained torch module, such as mine.py:load."
        )
    if not absolute(file).is_file():
        raise InputError(f"the model's file {file} does not exist.\nCheck its path.")
    return absolute(file), function


def load_trained(spec: str) -> nn.Module:
    """On the CPU, and ready to predict."""
    path, name = file_and_function(spec)
    try:
        # A part that the user's weights leave random must not make it another model each time.
        with torch.random.fork_rng([]), own_imports(path):
            torch.default_generator.manual_seed(0)
            defined = vars(_run_file(path))
            if not callable(defined.get(name)):
                own = [key for key, value in defined.items() if getattr(value, "__module__", "") == defined["__name__"]]
                raise unknown_name("function", name, own, str(path))
            model = defined[name]()
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        is_path = isinstance(error, FileNotFoundError)
        cure = "Find files from Path(__file__).parent" if is_path else "It is called with no arguments. Fix it"
        raise InputError(f"{path.name}:{name} fails.\n{describe_mistake(error)}\n{cure}, and run again.") from None
    if not isinstance(model, nn.Module):
        raise InputError(
            f"{path.name}:{name} returned {type(model).__name__}, not a torch module.\n"
            "Build the network, load its weights, and return the network."
        )
    return predicting(model).cpu()


def predicting(model: nn.Module) -> nn.Module:
    try:
        return model.eval()
    except NotImplementedError:  # A module from torch.export has its mode built in.
        return model


def contents_of(spec: str, model: nn.Module) -> str:
    """A digest of the code, then one of the weights, wherever the code found them."""
    path, name = file_and_function(spec)
    state = hashlib.sha256()
    for part in model.modules():
        plain = [value for key, value in sorted(vars(part).items()) if not key.startswith("_")]
        for value in (*part.parameters(recurse=False), *part.buffers(recurse=False), *plain):
            if isinstance(value, Tensor):
                state.update(value.detach().cpu().reshape(-1).contiguous().view(torch.uint8).numpy().data)
            elif isinstance(value, int | float) or (isinstance(value, np.ndarray) and value.dtype != object):
                state.update(np.asarray(value).tobytes())
    _contents_seen[spec] = digest([source_version(path), name]) + state.hexdigest()[:16]
    return _contents_seen[spec]


def trained_contents(spec: str, expected: str = "") -> str:
    """A worker that has once found the `expected` contents does not load the model again for each run."""
    if spec in _contents_seen and expected.endswith(_contents_seen[spec]):
        return expected
    found = contents_of(spec, load_trained(spec))
    return expected if expected.endswith(found) else found


def _run_file(path: Path) -> ModuleType:
    """Afresh each time, since the file may read its weights as it is imported."""
    module = ModuleType(f"trained_{digest(str(path))}")
    module.__file__, sys.modules[module.__name__] = str(path), module
    exec(compile(path.read_bytes(), path, "exec"), vars(module))
    return module


class TrainedEncoder(nn.Module):
    """Gives what the model's last linear layer reads. Where there is no such layer, it gives the model's scores."""

    keeps_layout = True

    def __init__(self, settings: ModelSettings, shape: ImageShape) -> None:
        super().__init__()
        model = load_trained(settings.trained)
        is_same = settings.contents.endswith(contents_of(settings.trained, model))
        self.scorer = Scorer(model, shape, settings.outputs)
        if not is_same or (
            settings.answers and not are_close(settings.answers, self.scorer.answers(), _ON_ANOTHER_MACHINE)
        ):
            raise InputError(
                "the trained model is not the one that the sweep was planned with: its weights, or a file that it "
                "reads, have changed.\nPut them back or run the suite again, and check that its function gives the "
                "same model each time."
            )
        found = last_layer_of(self.scorer)
        self.has_last_layer = found is not None
        classes = self.scorer.n_classes
        self.layer_state = found[1] if found else {"weight": torch.eye(classes), "bias": torch.zeros(classes)}
        """Of the linear layer that turns this module's output into the model's scores."""
        if found:
            found[0].register_forward_pre_hook(_keep_input)

    def forward(self, images: Tensor) -> Tensor:
        scores: Tensor = self.scorer(images)
        return _seen.features.flatten(1).float() if self.has_last_layer else scores


def _keep_input(layer: nn.Module, inputs: tuple[Tensor, ...]) -> None:
    _seen.features = inputs[0]


@torch.no_grad()
def last_layer_of(scorer: Scorer) -> tuple[nn.Linear, dict[str, Tensor]] | None:
    """The linear layer that runs last, if nothing but a temperature, an offset or a softmax follows it."""
    called: list[nn.Linear] = []
    layers = [part for part in scorer.model.modules() if isinstance(part, nn.Linear)]
    hooks = [layer.register_forward_hook(lambda layer, *_: called.append(layer)) for layer in layers]
    scorer(scorer.probes)
    for hook in hooks:
        hook.remove()
    if not called or called.count(layer := called[-1]) > 1 or max(2, layer.out_features) != scorer.n_classes:
        return None

    # Outputs of our choosing show what follows the layer, however saturated the model is on the probes.
    planted = 2 * torch.randn(len(scorer.probes), layer.out_features, generator=torch.Generator().manual_seed(0))

    def plant(layer: nn.Module, inputs: Any, output: Tensor) -> Tensor:
        return planted.reshape(output.shape).to(output, copy=True) if output.numel() == planted.numel() else output

    with layer.register_forward_hook(plant):
        seen = scorer(scorer.probes).double()
    given, seen = (each - each.mean(1, keepdim=True) for each in (two_if_one(planted).double(), seen))
    spread = given - given.mean(0)
    scale = (spread * seen).sum() / spread.square().sum()
    offset = (seen - scale * given).mean(0)
    if not (scale.abs() > 1e-3 and torch.allclose(seen, scale * given + offset, atol=1e-3 * float(scale.abs()))):
        return None
    if abs(scale - 1) < 1e-4 and offset.abs().max() < 1e-4:
        scale, offset = torch.ones(()), torch.zeros_like(offset)
    bias: Tensor = torch.zeros(layer.out_features) if layer.bias is None else layer.bias
    weight, bias = (scale * two_if_one(each.double(), 0) for each in (layer.weight, bias))
    return layer, {"weight": weight.float(), "bias": (bias + offset).float()}
