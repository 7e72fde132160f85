"""Losses that more than one method uses."""

import torch
import torch.nn.functional as F
from torch import Tensor


def generalised_cross_entropy(scores: Tensor, labels: Tensor, q: float) -> Tensor:
    """(1 - p^q) / q for each example (Zhang and Sabuncu, 2018). It neglects hard examples; q = 0 is cross-entropy."""
    cross_entropy = F.cross_entropy(scores, labels, reduction="none")
    return -torch.expm1(-q * cross_entropy) / q if q else cross_entropy


def membership(categories: Tensor, n: int) -> Tensor:
    """(examples, n) of 0 and 1. Unlike `one_hot`, it never reads a value back, so a CUDA graph can hold it."""
    return (categories[:, None] == torch.arange(n, device=categories.device)).float()
