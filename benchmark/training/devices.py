"""Choosing a device, and what is fastest on it."""

import socket
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from shortcut_bench.core.console import warn
from shortcut_bench.core.errors import InputError, unknown_name
from shortcut_bench.core.machine import DEVICES
from shortcut_bench.nets.placement import has_bf16
from shortcut_bench.training.gpu.drivers import usable_gpus, why_no_cuda, why_unusable
from shortcut_bench.training.gpu.fast_path import UNCHECKED, FastPath


def choose_device(requested: str | None) -> str:
    """With no request: CUDA, else MPS, else the CPU. It starts nothing on a GPU, which may admit only one process."""
    kind = requested and requested.partition(":")[0]
    if kind not in (None, *DEVICES):
        raise unknown_name("device", str(requested), DEVICES)
    if kind in (None, "cuda"):
        if usable_gpus():
            return requested or "cuda"
        problem = why_unusable()
        if requested:
            absent = f"torch {torch.__version__} finds no working CUDA device.\nRun this where nvidia-smi lists a GPU."
            raise InputError(f"--device {requested}: {problem or absent}\nOr use --device cpu.")
        if problem:
            warn(f"{problem}\nGoing on without the GPU.")
    if kind in (None, "mps") and torch.backends.mps.is_available():
        return "mps"
    if kind == "mps":
        raise InputError(f"--device mps: torch {torch.__version__} finds no working MPS device.\nUse --device cpu.")
    return "cpu"


def start_gpu(device: torch.device) -> None:
    """Make it this process's GPU, with repeatable convolutions, and with fp32 that is fp32."""
    torch.cuda.set_device(device.index or 0)
    torch.backends.cudnn.deterministic = True
    torch.backends.cudnn.allow_tf32 = False


def open_gpu(device: torch.device) -> None:
    """`start_gpu`, which raises InputError unless CUDA works."""
    if not usable_gpus():
        raise InputError(why_no_cuda())
    try:
        start_gpu(device)
        torch.ones(1, device=device).add(1).item()
    except RuntimeError as error:
        fault = f"CUDA does not work on {socket.gethostname()} ({str(error).splitlines()[0]})"
        raise InputError(f"{fault}.\nSee with nvidia-smi whether another process has the GPU.") from None


def choose_precision(requested: str, device: torch.device, fast_path: FastPath = UNCHECKED) -> str:
    """The precision that will really run."""
    if device.type != "cuda":
        return "bf16" if requested != "fp32" and has_bf16(device) else "fp32"
    wants_bf16 = requested == "bf16" or (requested == "auto" and fast_path.trusts_bf16)
    if wants_bf16 and has_bf16(device):
        return "bf16"
    operations = torch.backends.cudnn.conv, torch.backends.cuda.matmul  # type: ignore[attr-defined]
    rounds = any(each.fp32_precision == "tf32" for each in operations)
    return "tf32" if rounds and torch.cuda.get_device_capability(device) >= (8, 0) else "fp32"


@contextmanager
def own_stream(device: torch.device) -> Iterator[None]:
    """Leave a GPU's default stream, which can be neither captured nor shared, in order with the work queued on it."""
    if device.type == "cuda":
        torch.cuda.set_device(device.index or 0)  # A new thread starts on GPU 0, and would open a context there.
    if device.type != "cuda" or torch.cuda.current_stream(device) != torch.cuda.default_stream(device):
        yield
        return
    stream = torch.cuda.Stream(device)
    stream.wait_stream(torch.cuda.default_stream(device))
    with torch.cuda.stream(stream):
        yield
    torch.cuda.default_stream(device).wait_stream(stream)


def describe_device(device: torch.device) -> str:
    return f"cuda: {torch.cuda.get_device_name(device)}" if device.type == "cuda" else device.type


def fits_on(device: torch.device, n_bytes: int) -> bool:
    """Images may take half of the free memory; the rest is for the networks."""
    if device.type == "cuda":
        return n_bytes < torch.cuda.mem_get_info(device)[0] / 2
    return device.type == "cpu" or n_bytes < torch.mps.recommended_max_memory() / 2
