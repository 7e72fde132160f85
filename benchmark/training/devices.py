"""Choosing a device, and what is fastest on it."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import TypeVar

import torch
from torch import nn

from shortcut_bench.core.errors import InputError, unknown_name

Network = TypeVar("Network", bound=nn.Module)


def choose_device(requested: str | None) -> str:
    """Check that the device works. With no request: CUDA, else MPS, else the CPU."""
    if requested is None:
        requested = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    kind = requested.partition(":")[0]
    if kind not in ("cpu", "cuda", "mps"):
        raise unknown_name("device", requested, ("cpu", "cuda", "mps"))
    if kind != "cpu":
        try:
            (torch.ones(1, device=requested) + 1).item()
        except (RuntimeError, AssertionError, ImportError) as error:
            raise InputError(
                f"--device {requested}: torch {torch.__version__} finds no working {kind.upper()} device "
                f"({str(error).splitlines()[0].partition('. ')[0].rstrip('.')}).\n"
                "Check the driver and that torch was built for it, or use --device cpu."
            ) from None
    return requested


def choose_precision(requested: str, device: torch.device) -> str:
    if device.type == "cuda":
        use_bf16 = requested == "bf16" and torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        use_bf16 = requested != "fp32" and device.type == "cpu" and _cpu_has_bf16()
    return "bf16" if use_bf16 else "fp32"


def place(network: Network, device: torch.device) -> Network:
    """Move a network to the device, with its convolutions laid out channels-last like the batches."""
    network.to(device)
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d):
            layer.to(memory_format=torch.channels_last)
    return network


@contextmanager
def own_stream(device: torch.device) -> Iterator[None]:
    """Leave a GPU's default stream, which can be neither captured nor shared, in order with the work queued on it."""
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


@cache
def keep_freed_memory() -> None:
    """By default glibc hands each large tensor back to the kernel, and the next step faults it in again."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        libc = ctypes.CDLL(None)
        libc.mallopt(mmap_threshold, 32 << 20)
        libc.mallopt(trim_threshold, 256 << 20)


def _cpu_has_bf16() -> bool:
    # Without these instructions bf16 is emulated, and much slower than fp32.
    return bool(getattr(torch.cpu, "_is_avx512_bf16_supported", bool)())
