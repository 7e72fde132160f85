"""The conventional loop: JPEG files, torchvision transforms, a DataLoader, eager fp32 and default Adam.

It gets every usual advantage: files already at the training size and in the page cache, workers that persist and have
started before the clock does, pinned memory, and cuDNN's autotuner.
"""

import time
import warnings
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch
from PIL import Image
from torch.utils.data import DataLoader, RandomSampler
from torchvision import transforms
from torchvision.datasets import ImageFolder

from shortcut_bench.checks.speed.workloads import Workload
from shortcut_bench.core.task import Split

_WARM_UP_STEPS = 5


def write_files(split: Split, folder: Path) -> None:
    for index, (image, label) in enumerate(zip(split.images.cpu(), split.labels.tolist(), strict=True)):
        (folder / str(label)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image.permute(1, 2, 0).numpy()).save(folder / str(label) / f"{index}.jpg")


def time_baseline(workload: Workload, folder: Path, device: torch.device, workers: int, steps: int) -> float:
    """Seconds for `steps` steps, in the steady state."""
    size, batch_size = workload.nets.image_shape[1], workload.training.batch_size
    files = ImageFolder(folder, transforms.Compose([transforms.Resize(size), transforms.ToTensor()]))
    objective: Any = workload.build(workload.split(device)).to(device)
    optimizer = torch.optim.Adam(objective.parameters(), workload.training.learning_rate)
    # Enough is left after the clock stops that the workers load as many batches on it as are trained on.
    sampler = RandomSampler(files, num_samples=batch_size * (_WARM_UP_STEPS + steps + 2 * workers))
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # about more workers than cores
        batches = iter(
            DataLoader(files, batch_size, sampler=sampler, num_workers=workers, pin_memory=device.type == "cuda")
        )

    def take(n: int) -> float:
        started = time.perf_counter()
        for _ in range(n):
            images, labels = (each.to(device, non_blocking=True) for each in next(batches))
            optimizer.zero_grad()
            loss = objective.loss(SimpleNamespace(images=images, labels=labels, noise_like=torch.randn_like))
            loss.backward()
            optimizer.step()
        loss.item()
        return time.perf_counter() - started

    with torch.backends.cudnn.flags(enabled=True, benchmark=True):
        take(_WARM_UP_STEPS)
        return take(steps)
