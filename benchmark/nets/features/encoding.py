"""Putting images through a frozen encoder, on several cores or on a GPU."""

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np
import torch
from torch import nn

from shortcut_bench.core.console import say
from shortcut_bench.core.errors import InputError
from shortcut_bench.nets.features.cache import FeatureCache
from shortcut_bench.nets.pixels import as_tensor, map_images
from shortcut_bench.nets.placement import has_bf16, keep_freed_memory, place, using_threads

SECONDS_BETWEEN_PARTS = 15.0
_MOST_IMAGES_IN_A_PART = 8192

KeyedImages = tuple[list[bytes], np.ndarray]


def encode_into(
    cache: FeatureCache,
    encoder: nn.Module,
    batches: Iterable[KeyedImages],
    device: torch.device,
    threads: int,
    advance: Callable[[int], None],
) -> None:
    """Whatever has been encoded is kept, however this ends."""
    keys: list[bytes] = []
    parts: list[np.ndarray] = []
    saved = time.monotonic()
    try:
        for batch_keys, features in _encoded(encoder, batches, device, threads, cache.precision):
            if features.ndim != 2 or not np.isfinite(features).all():
                raise InputError(
                    "the frozen encoder does not give one row of finite numbers an image.\nCheck its weights."
                )
            keys, parts = [*keys, *batch_keys], [*parts, features]
            advance(len(batch_keys))
            if time.monotonic() - saved > SECONDS_BETWEEN_PARTS or len(keys) >= _MOST_IMAGES_IN_A_PART:
                cache.add(keys, np.concatenate(parts))
                keys, parts, saved = [], [], time.monotonic()
    finally:
        if parts:
            cache.add(keys, np.concatenate(parts))


def _encoded(
    encoder: nn.Module, batches: Iterable[KeyedImages], device: torch.device, threads: int, precision: str
) -> Iterator[KeyedImages]:
    """Each core takes whole batches. That is faster than sharing one, and gives the same numbers on any number."""

    def start_thread() -> None:
        # Entered once for good, autocast casts each weight once. Otherwise it would for every batch.
        if precision == "bf16":
            torch.autocast(device.type, torch.bfloat16).__enter__()

    def encode(keys: list[bytes], images: np.ndarray) -> KeyedImages:
        return keys, map_images(encoder, as_tensor(images), device).float().cpu().numpy()

    if precision == "bf16":
        for weight in encoder.parameters():
            weight.requires_grad_(weight.is_floating_point())  # It keeps only the casts of these.
        if not has_bf16(device):
            say("This suite's features are in bf16, which only the CPU can emulate here. A new --results is faster.")
            device = torch.device("cpu")
    place(encoder, device)
    keep_freed_memory()
    pending: deque[Future[KeyedImages]] = deque()
    workers = threads if device.type == "cpu" else 1
    with ExitStack() as stack:
        stack.callback(torch.clear_autocast_cache)
        stack.enter_context(using_threads(1))
        executor = stack.enter_context(ThreadPoolExecutor(workers, initializer=start_thread))
        for batch in batches:
            pending.append(executor.submit(encode, *batch))
            if len(pending) > threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
