"""Writing a predictor as a `torch.export` program. We never read one: loading it can unpickle."""

import io
import json
import logging
import warnings
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.export import Dim, ExportedProgram

from shortcut_bench.core.errors import InputError
from shortcut_bench.core.user_mistakes import describe_mistake
from shortcut_bench.datasets.reading.recipe import in_words

ABOUT = "model.json"
"""The extra file that holds the class names and the preprocessing."""
_OUTPUT = "Scores, (images, classes). Their softmax is the probabilities."
_TRACED_BATCH = 2
_CHECKED_BATCHES = (1, 3)


def exported(
    predictor: nn.Module, shape: tuple[int, ...], classes: Sequence[str], preprocessing: Mapping[str, Any]
) -> bytes:
    """It moves the predictor to the CPU, and refuses a program whose answers are not the predictor's."""
    predictor = predictor.cpu().eval().to(memory_format=torch.contiguous_format)
    predictor.requires_grad_(False)
    images = torch.rand(max(_CHECKED_BATCHES), *shape, generator=torch.Generator().manual_seed(0))
    with _quietly(), torch.no_grad():
        program = _traced(predictor, images[:_TRACED_BATCH].clone())
        _check(program, predictor, images)
        for node in program.graph.nodes:
            node.meta.pop("stack_trace", None)  # It holds this machine's paths and the user's source.
        about = {"classes": list(classes), "image_shape": shape, "preprocessing": preprocessing}
        about |= {"input": in_words(preprocessing), "output": _OUTPUT}
        file = io.BytesIO()
        torch.export.save(program, file, extra_files={ABOUT: json.dumps(about, indent=2)})
    return file.getvalue()


def is_an_export(path: Path) -> bool:
    with suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        return any(name.endswith(f"/extra/{ABOUT}") for name in archive.namelist())
    return False


def _traced(predictor: nn.Module, images: Tensor) -> ExportedProgram:
    errors = []
    # The strict tracer is slower and knows less of Python, but follows len(images), which fixes the other's batch.
    for strict in (False, True):
        try:
            return torch.export.export(predictor, (images,), dynamic_shapes=[{0: Dim.DYNAMIC}], strict=strict)
        except Exception as error:  # torch raises many types for code that it cannot follow
            errors.append(error)
    raise _cannot_export(describe_mistake(errors[0])[:400])


def _check(program: ExportedProgram, predictor: nn.Module, images: Tensor) -> None:
    module = program.module()
    for size in _CHECKED_BATCHES:
        try:
            scores = module(images[:size])
        except Exception as error:  # a guard on the batch, or an operation that was fixed to the traced one
            raise _cannot_export(f"it fails on a batch of {size}: {describe_mistake(error)[:300]}") from None
        expected = predictor(images[:size])
        if scores.shape != expected.shape or not torch.allclose(scores, expected, atol=1e-4, rtol=1e-4):
            raise _cannot_export(f"its scores for a batch of {size} are not the model's")


def _cannot_export(cause: str) -> InputError:
    return InputError(
        f"torch.export cannot follow this model: {cause}\n"
        "Keep its forward to torch operations, with no random draws and no branch on a tensor's values or on the "
        "batch's size. `predict` and load_model work without that."
    )


@contextmanager
def _quietly() -> Iterator[None]:
    """A trace that fails logs pages about torch's insides, though the next may succeed."""
    before = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)
