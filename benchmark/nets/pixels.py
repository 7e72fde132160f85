"""Images are stored as uint8. Networks take floats in [0, 1], laid out channels-last, which convolves faster."""

import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from shortcut_bench.core.indexed_images import IndexedImages
from shortcut_bench.core.texts import are_texts

_PIXELS_AT_ONCE = 256 * 32 * 32


def are_features(shape: Sequence[int]) -> bool:
    """Whether examples of this shape are rows of features, and not images, wherever those came from."""
    return len(shape) == 1


def as_tensor(images: Tensor | np.ndarray | IndexedImages) -> Tensor:
    """An array is not copied. A memory map becomes copy-on-write, so that a stray write cannot crash the process."""
    if isinstance(images, np.memmap) and not images.flags.writeable and not isinstance(images.base, np.ndarray):
        # The system may refuse such a map if it is larger than memory.
        with suppress(OSError):
            images = np.memmap(str(images.filename), images.dtype, "c", images.offset, images.shape)
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return images if isinstance(images, Tensor) else torch.from_numpy(np.asarray(images))


def to_float(images: Tensor) -> Tensor:
    if images.dtype != torch.uint8:
        return images
    if images.device.type != "cpu":
        return images.to(torch.float32, memory_format=torch.channels_last).div_(255)
    # A CPU changes the layout almost three times as fast a channel at a time.
    floats = torch.empty(images.shape, dtype=torch.float32, memory_format=torch.channels_last)
    for channel in range(images.shape[1]):
        floats[:, channel].copy_(images[:, channel])
    return floats.div_(255)


def to_uint8(images: Tensor) -> np.ndarray:
    return (images.detach().clamp(0, 1) * 255).round().to(torch.uint8).cpu().contiguous().numpy()


def batch_size_for(shape: tuple[int, ...], device: torch.device) -> int:
    """How many examples to put through a network at once when it is not training."""
    # On a CPU, larger batches of large images have activations that the allocator hands back after every use.
    fewest = 4 if device.type == "cpu" else 16
    if are_texts(shape):
        size = 256  # The encoder divides them further, by their length.
    else:
        size = 2048 if are_features(shape) else max(fewest, _PIXELS_AT_ONCE // (shape[-2] * shape[-1]))
    return size * (8 if device.type == "cuda" else 1)


@torch.no_grad()
def map_images(
    function: Callable[[Tensor], Tensor], images: Tensor | np.ndarray | IndexedImages, device: torch.device
) -> Tensor:
    """Apply `function` to any number of images, a batch at a time, in fp32."""
    size = batch_size_for(images.shape[1:], device)
    batches = (as_tensor(images[start : start + size]) for start in range(0, max(1, len(images)), size))
    return torch.cat([function(to_float(batch.to(device))) for batch in batches])


def shrunk(images: Tensor | np.ndarray | IndexedImages, side: int) -> Tensor:
    """uint8 images, on the CPU, with neither side above `side`."""
    size = [max(1, round(length * min(1, side / max(images.shape[2:])))) for length in images.shape[2:]]

    def shrink(batch: Tensor) -> Tensor:
        return torch.from_numpy(to_uint8(F.interpolate(batch, size, mode="bilinear", antialias=True)))

    return map_images(shrink, images, torch.device("cpu"))
