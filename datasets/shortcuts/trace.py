"""What a camera or a scanner leaves on the whole image: blur, noise, JPEG's blocks, or another gamma."""

from dataclasses import dataclass
from io import BytesIO
from typing import Any, Literal

import numpy as np
from PIL import Image

from shortcut_bench.core.settings import Probability
from shortcut_bench.datasets.shortcut import OnPositives, Scene, register_shortcut


@register_shortcut("trace")
@dataclass(frozen=True, kw_only=True)
class DeviceTrace(OnPositives):
    effect: Literal["noise", "blur", "jpeg", "gamma"] = "noise"
    strength: Probability = 0.5
    """From 0, which changes nothing, to 1. Each effect's function says what that means."""

    def value_names(self, class_names: list[str]) -> list[str]:
        return [f"no {self.effect}", self.effect]

    def draw(self, images: np.ndarray, values: np.ndarray, scene: Scene) -> np.ndarray:
        if self.strength and (marked := values == 1).any():
            effect = {"noise": _noisy, "blur": _blurred, "jpeg": _compressed, "gamma": _darkened}[self.effect]
            images[marked] = np.rint(effect(images[marked], self.strength, scene)).clip(0, 255)
        return images


def _noisy(images: np.ndarray, strength: float, scene: Scene) -> np.ndarray:
    """Gaussian, and drawn anew for each pixel and channel. Its deviation reaches a fifth of the range."""
    return images + scene.random.normal(0, 51 * strength, images.shape)


def _blurred(images: np.ndarray, strength: float, scene: Scene) -> np.ndarray:
    """Gaussian. Its deviation reaches a sixteenth of the shorter side."""
    from scipy.ndimage import correlate1d
    from scipy.special import ive

    deviation = strength * min(images.shape[2:]) / 16
    reach = round(4 * deviation) + 2
    # The discrete Gaussian. A sampled one would change nothing at a deviation well below a pixel.
    kernel = ive(np.arange(-reach, reach + 1), deviation**2)
    kernel /= kernel.sum()
    return np.asarray(correlate1d(correlate1d(images.astype(np.float32), kernel, axis=2), kernel, axis=3))


def _compressed(images: np.ndarray, strength: float, scene: Scene) -> np.ndarray:
    """The quality falls from 100 to 5. Colour keeps its resolution, so that a small strength is a small change."""
    settings: dict[str, Any] = {"quality": round(100 - 95 * strength), "subsampling": 0}
    for image in images:
        file, pixels = BytesIO(), image.transpose(1, 2, 0)
        Image.fromarray(pixels if len(image) == 3 else image[0]).save(file, "JPEG", **settings)
        pixels[:] = np.atleast_3d(np.asarray(Image.open(file)))
    return images


def _darkened(images: np.ndarray, strength: float, scene: Scene) -> np.ndarray:
    """The exponent rises from 1 to 4."""
    return 255 * (images / 255) ** 4**strength
