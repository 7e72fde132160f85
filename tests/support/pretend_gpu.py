"""A pretend `cuda:0`, which finds device bugs on a machine that has no GPU.

The CPU does all the arithmetic, and a tensor is "on the GPU" if its storage carries a mark. What CUDA refuses raises:
mixed devices in one operation, NumPy's view of a GPU tensor, and a generator from the other device.

It proves nothing about CUDA graphs or speed, nor about CUDA's kernels, memory or the order of work on streams. Autocast
is the CPU's, whose lists of operations differ from CUDA's: test_cuda_autocast.py tries those. Child processes do not
see it.
"""

import threading
from contextlib import ExitStack, contextmanager, nullcontext
from importlib import import_module
from types import SimpleNamespace
from unittest.mock import patch

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

NAME = "Pretend GPU"
_CPU, _GPU = torch.device("cpu"), torch.device("cuda:0")
_aten = torch.ops.aten
_INDEXING = {_aten.index, _aten.index_put, _aten.index_put_, _aten._index_put_impl_}
_ANSWERS_ON_GPU = {Tensor.device.__get__: _GPU, Tensor.is_cuda.__get__: True, Tensor.is_cpu.__get__: False}


@contextmanager
def pretend_gpu(free_bytes=2**34):
    """Make `cuda` work, in this thread and in those that it starts."""
    # torch imports this on first use, and it would keep the stand-ins for good.
    import_module("torch._dynamo")
    run_thread, start_autocast = threading.Thread.run, torch.autocast.__init__

    def run_with_modes(thread):
        with _modes():
            run_thread(thread)

    def autocast_on_cpu(self, device_type, *args, **kwargs):
        start_autocast(self, "cpu" if device_type == "cuda" else device_type, *args, **kwargs)

    with ExitStack() as stack:
        for owner, stand_ins in (
            (torch.cuda, _cuda_functions(free_bytes)),
            (torch, {"Generator": _Generator}),
            (torch.autocast, {"__init__": autocast_on_cpu}),
            (torch.accelerator, {"is_available": _returns(False)}),  # or optimisers would ask the real driver
            (threading.Thread, {"run": run_with_modes}),
        ):
            stack.enter_context(patch.multiple(owner, **stand_ins))
        with _modes():
            yield


@contextmanager
def _modes():
    with _Operations() as operations, _Functions(operations):
        yield


class _Functions(TorchFunctionMode):
    """Sees what Python asks for. It turns `cuda` into the CPU and a mark, and the mark back into `cuda`."""

    def __init__(self, operations):
        super().__init__()
        self.operations = operations

    def __torch_function__(self, func, types, args=(), kwargs=None):
        source = args[0] if args else None
        from_gpu = _on_gpu(source)
        if from_gpu and func in _ANSWERS_ON_GPU:
            return _ANSWERS_ON_GPU[func]
        if from_gpu and func in (Tensor.numpy, Tensor.__array__):
            raise TypeError("can't convert cuda:0 device type tensor to numpy. Use Tensor.cpu() first.")
        func, args, kwargs, asked = _without_cuda(func, args, kwargs or {})
        to_gpu = from_gpu if asked is None else asked
        generator = kwargs.get("generator")
        if generator is not None and _is_gpu(generator.device) != to_gpu:
            raise RuntimeError(
                f"Expected a '{'cuda' if to_gpu else 'cpu'}' device type for generator "
                f"but found '{generator.device.type}'"
            )
        self.operations.creates_on_gpu = to_gpu
        try:
            result = func(*args, **kwargs)
        finally:
            self.operations.creates_on_gpu = False
        # A copy and a gradient are where their tensor is.
        if isinstance(result, Tensor) and (asked is not None or func in (Tensor.__deepcopy__, Tensor.grad.__get__)):
            if result is source and to_gpu != from_gpu:
                result = result.clone()
            _mark(result, to_gpu)
        return result


class _Operations(TorchDispatchMode):
    """Sees every kernel. It refuses mixed devices, and passes the mark from inputs to outputs."""

    creates_on_gpu = False
    """Where a tensor made from nothing goes, such as the zeros inside `one_hot`."""

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        inputs = _tensors([*args, *kwargs.values()])
        is_new = not inputs or func is _aten.lift_fresh.default
        on_gpu = self.creates_on_gpu if is_new else any(map(_on_gpu, inputs))
        if func is _aten.copy_.default or not on_gpu:
            return func(*args, **kwargs)
        # Autograd moves gradients between devices by itself.
        in_backward = torch._C._current_graph_task_id() != -1
        if not (is_new or in_backward or all(map(_on_gpu, _must_be_on_gpu(func, args, kwargs)))):
            raise RuntimeError(f"Expected all tensors to be on the same device, but found cuda:0 and cpu in {func}")
        result = func(*args, **kwargs)
        for output in _tensors([result]):
            _mark(output, True)
        return result


def _must_be_on_gpu(func, args, kwargs):
    """All of a GPU kernel's tensors, but for indices and the 0-dim tensors that it reads as numbers."""
    for position, parameter in enumerate(func._schema.arguments):
        value = args[position] if position < len(args) else kwargs.get(parameter.name)
        is_number = isinstance(value, Tensor) and value.dim() == 0 and not parameter.is_write
        if not is_number and not (parameter.name == "indices" and func.overloadpacket in _INDEXING):
            yield from _tensors([value])


def _without_cuda(func, args, kwargs):
    """The same call on the CPU, and whether it asked for the GPU: None if it named no device."""
    if func in (Tensor.cuda, Tensor.cpu):
        return Tensor.to, (args[0], _CPU), {"memory_format": kwargs.get("memory_format")}, func is Tensor.cuda
    if func in (Tensor.to, Tensor.type_as) and len(args) > 1:
        if isinstance(args[1], Tensor):
            return func, args, kwargs, _on_gpu(args[1])
        if isinstance(args[1], str | int | torch.device):
            return func, (args[0], _real(args[1]), *args[2:]), kwargs, _is_gpu(args[1])
    # Module.to parses its arguments first, and must get `cuda` back.
    if kwargs.get("device") is not None and func is not torch._C._nn._parse_to:
        return func, args, kwargs | {"device": _real(kwargs["device"])}, _is_gpu(kwargs["device"])
    return func, args, kwargs, None


def _is_gpu(device):
    return isinstance(device, int) or str(device).startswith("cuda")


def _real(device):
    return _CPU if _is_gpu(device) else device


def _on_gpu(value):
    return isinstance(value, Tensor) and getattr(value.untyped_storage(), "on_pretend_gpu", False)


def _mark(tensor, on_gpu):
    tensor.untyped_storage().on_pretend_gpu = on_gpu


def _tensors(values):
    flat = (each for value in values for each in (value if isinstance(value, list | tuple) else [value]))
    return [each for each in flat if isinstance(each, Tensor)]


class _Generator(torch.Generator):
    device = _CPU

    def __new__(cls, device="cpu"):
        return super().__new__(cls)

    def __init__(self, device="cpu"):
        self.device = _GPU if _is_gpu(device) else _CPU


def _returns(value):
    return lambda *args, **kwargs: value


def _cuda_functions(free_bytes):
    nothing = _returns(None)
    # Work is done as soon as it is queued, so one stream and one event serve for all.
    event = SimpleNamespace(record=nothing, wait=nothing, synchronize=nothing, query=_returns(True))
    stream = SimpleNamespace(wait_stream=nothing, wait_event=nothing, synchronize=nothing, record_event=_returns(event))
    answers = {
        "is_available": True,
        "is_bf16_supported": True,
        "device_count": 1,
        "current_device": 0,
        "get_device_name": NAME,
        "get_device_capability": (8, 0),
        "get_device_properties": SimpleNamespace(name=NAME, major=8, minor=0, total_memory=2**34),
        "get_arch_list": ["sm_80"],
        "mem_get_info": (free_bytes, 2**34),
        "Event": event,
        "stream": nullcontext(),
        **dict.fromkeys(("Stream", "current_stream", "default_stream"), stream),
        **dict.fromkeys(("set_device", "synchronize", "empty_cache", "manual_seed", "manual_seed_all")),
    }
    return {name: _returns(answer) for name, answer in answers.items()} | {
        # Both devices draw from the CPU's global generator.
        "get_rng_state": lambda device=None: torch.get_rng_state(),
        "set_rng_state": lambda state, device=None: torch.set_rng_state(state),
    }
