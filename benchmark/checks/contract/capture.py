"""Checks, with no GPU, that replaying one recorded step would do what the eager steps do.

A CUDA graph replays fixed operations, with fixed Python arguments, on fixed memory. So each eager step is recorded as
just that, and all the records must be equal.
"""

from dataclasses import replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from shortcut_bench.training.batches import Batch
from shortcut_bench.training.gpu.graph import WARM_UP_STEPS
from shortcut_bench.training.optimisers import Loss
from shortcut_bench.training.step import Step

_CURE = "Keep changing state in buffers that are updated in place, and read `batch.step`; or set capturable = False."


class _Recorder(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.operations: list[tuple[Any, ...]] = []
        self.inputs: list[Tensor] = []
        """Kept alive, so that no later tensor can take one's address."""
        self._made: set[int] = set()

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        arguments = tree_leaves((args, kwargs))
        if _reads_values_back(func, arguments):
            raise AssertionError(
                f"the step calls {func}, which reads values back to Python (.item(), `if tensor`, a boolean mask). "
                "Use torch.where, or set capturable = False."
            )
        is_python_value = func is torch.ops.aten.lift_fresh.default
        described = [arguments[0].tolist()] if is_python_value else map(self._describe, arguments)
        self.operations.append((str(func), *described))
        result = func(*args, **(kwargs or {}))
        given = set() if is_python_value else {_address(each) for each in arguments if isinstance(each, Tensor)}
        self._made |= {_address(each) for each in tree_leaves(result) if isinstance(each, Tensor)} - given
        return result

    def _describe(self, argument: Any) -> Any:
        if not isinstance(argument, Tensor):
            return "generator" if isinstance(argument, torch.Generator) else argument
        if _address(argument) in self._made or not argument.numel():
            return tuple(argument.shape)
        self.inputs.append(argument)
        return tuple(argument.shape), argument.data_ptr()


class CheckedStep(Step):
    """A step that raises AssertionError where a graph of it would go wrong."""

    @cached_property
    def _firsts(self) -> dict[Loss | None, _Recorder]:
        return {}

    def loss(self, batch: Batch, of: Loss | None = None) -> Tensor:
        if self.count < WARM_UP_STEPS:
            return super().loss(batch, of)
        batch = replace(batch)  # Afresh, since an earlier turn may have gathered its images.
        randomness = torch.get_rng_state()
        # The batch's own tensors are made inside the graph, so they may differ from step to step.
        recorder = _Recorder()
        recorder._made.add(_address(batch.indices))
        with recorder:
            loss = super().loss(batch, of)
        stage = type(self.objective).__name__
        if not torch.equal(randomness, torch.get_rng_state()):
            raise AssertionError(f"{stage} draws from the global generator. Use batch.generator or batch.noise_like.")
        first = self._firsts.setdefault(of, recorder)
        if recorder.operations != first.operations:
            pairs = zip(first.operations, recorder.operations, strict=False)
            was, now = next((pair for pair in pairs if pair[0] != pair[1]), ("one length", "another"))
            raise AssertionError(f"{stage} reads Python state that changes: {was} became {now}. {_CURE}")
        return loss


def _address(tensor: Tensor) -> int:
    return tensor.untyped_storage().data_ptr()


def _reads_values_back(func: Any, arguments: list[Any]) -> bool:
    if func is torch.ops.aten.index.Tensor:
        return any(isinstance(each, Tensor) and each.dtype == torch.bool for each in arguments[1:])
    return torch.Tag.data_dependent_output in func.tags or torch.Tag.dynamic_output_shape in func.tags
