"""One stage's folder in the cache: a checkpoint, and a file for each length at which it was finished."""

from dataclasses import asdict, dataclass, field
from pathlib import Path

import msgspec
from torch import Tensor

from shortcut_bench.core.console import warn
from shortcut_bench.core.files import set_aside, write_atomically
from shortcut_bench.training.tensor_files import decode_tensors, encode_tensors


@dataclass
class History:
    """How a stage has been trained so far. It resumes with the same threads and precision, to the same numbers."""

    threads: int
    precision: str
    device: str
    steps: int = 0
    seconds: float = 0.0
    path: str = "eager"
    fallback_reason: str = ""
    curve: list[tuple[int, float]] = field(default_factory=list)
    rerun_id: float = 0.0
    """Of the --rerun that began it, if any. Times would not do: a cluster's clocks differ."""


@dataclass
class Saved:
    history: History
    weights: dict[str, Tensor]
    loop: dict[str, Tensor]
    """The optimiser and the generators; empty if the stage will never go on."""


class StageFolder:
    def __init__(self, folder: Path, rerun_id: float = 0.0) -> None:
        self.folder, self.rerun_id = folder, rerun_id
        self.checkpoint = folder / "checkpoint.safetensors"

    def finished(self, steps: int) -> Path:
        return self.folder / f"step-{steps}.safetensors"

    def furthest(self, steps: int, device: str, precision: str) -> Saved | None:
        """The finished stage, or else the latest state from which `steps` can be reached."""
        if saved := self._read(self.finished(steps)):
            return saved
        best = None
        for path in [self.checkpoint, *self.folder.glob("step-*.safetensors")]:
            saved = self._read(path)
            # A generator's state means nothing on another kind of device.
            usable = saved and saved.loop and saved.history.steps <= steps and saved.history.device == device
            # A CPU emulates bf16 to go on to the same numbers. A GPU without it, or that failed its check, starts anew.
            if saved and device == "cuda" and saved.history.precision == "bf16" != precision:
                continue
            if saved and usable and (best is None or saved.history.steps > best.history.steps):
                best = saved
        return best

    def write(self, path: Path, saved: Saved) -> None:
        tensors = {f"weights/{name}": value for name, value in saved.weights.items()}
        tensors |= {f"loop/{name}": value for name, value in saved.loop.items()}
        write_atomically(path, encode_tensors(tensors, asdict(saved.history)))

    def tidy(self) -> None:
        """Remove the checkpoint, and what a killed process left half written. The caller holds the stage's lock."""
        for path in [self.checkpoint, *self.folder.glob(".*.tmp")]:
            path.unlink(missing_ok=True)

    def _read(self, path: Path) -> Saved | None:
        try:
            tensors, notes = decode_tensors(path.read_bytes())
        except FileNotFoundError:
            return None
        except ValueError as error:
            warn(f"{path} is damaged ({error}). It is set aside as {set_aside(path).name}, and that work is redone.")
            return None
        weights, loop = (
            {name.removeprefix(part): value for name, value in tensors.items() if name.startswith(part)}
            for part in ("weights/", "loop/")
        )
        history = msgspec.convert(notes, History)
        if self.rerun_id not in (0.0, history.rerun_id):
            path.unlink()  # Left there, it would come back if this --rerun were interrupted.
            return None
        return Saved(history, weights, loop)
