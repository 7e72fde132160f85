"""Drawing several shortcuts on an image, one over another."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations as pairs_of

import numpy as np

from shortcut_bench.core.errors import InputError
from shortcut_bench.core.parts import Part, combinations, sizes_of
from shortcut_bench.datasets.shortcut import Scene, Shortcut
from shortcut_bench.datasets.shortcuts.several import Several
from shortcut_bench.datasets.split_files import drawn

_TRIAL_IMAGES = 8


@dataclass(frozen=True, kw_only=True)
class Layers(Shortcut):
    """It draws combined values. Their names and rates come from the parts."""

    parts: Sequence[Part]
    layers: dict[int, Shortcut]
    """The drawn parts by position, lowest first."""

    def draw(self, images: np.ndarray, values: np.ndarray, scene: Scene) -> np.ndarray:
        return self._draw(images, combinations(sizes_of(self.parts))[:, values], scene, list(self.layers))

    def refuse_hidden(self, shape: Sequence[int], scene: Scene) -> None:
        """A layer that shows by itself must not be wiped out by any value of a later one."""
        noise = scene.random.randint(0, 256, (_TRIAL_IMAGES, *shape)).astype(np.uint8)

        def shows(lower: int, upper: int | None = None, value: int = 0) -> bool:
            versions = []
            for own in (0, len(self.parts[lower].value_names) - 1):
                values = np.full((len(self.parts), _TRIAL_IMAGES), value)
                values[lower] = own
                fixed = replace(scene, random=np.random.RandomState(0))
                versions.append(self._draw(noise.copy(), values, fixed, [lower] if upper is None else [lower, upper]))
            return not np.array_equal(versions[0], versions[1])

        for lower, upper in pairs_of(self.layers, 2):
            values = range(len(self.parts[upper].value_names))
            if shows(lower) and not all(shows(lower, upper, value) for value in values):
                raise InputError(
                    f"the shortcut {self.parts[upper].name} hides {self.parts[lower].name}.\n"
                    "Move one of them, or change shortcut.order."
                )

    def _draw(self, images: np.ndarray, values: np.ndarray, scene: Scene, positions: Sequence[int]) -> np.ndarray:
        # A stream for each, so that one layer's settings never move another's marks.
        seeds = scene.random.randint(2**31, size=len(self.parts), dtype=np.int64)
        for at in positions:
            own = replace(scene, random=np.random.RandomState(seeds[at]))
            images = np.require(drawn(self.layers[at], images, values[at], own), requirements=["C", "W"])
        return images


def layers_of(several: Several, parts: Sequence[Part]) -> Layers | None:
    """None if every part is natural."""
    layers = {at: member.kind for at, member in enumerate(several.members) if isinstance(member.kind, Shortcut)}
    return Layers(parts=parts, layers=layers) if layers else None
