"""One stage's folder in the cache: a checkpoint, its stopping points, and a file for each finished length."""

from dataclasses import asdict, dataclass, field
from pathlib import Path

import msgspec
from torch import Tensor

from shortcut_bench.core.console import warn
from shortcut_bench.core.files import set_aside, write_atomically
from shortcut_bench.store.record import Curve
from shortcut_bench.training.tensor_files import decode_tensors, encode_tensors

MOST_BYTES_OF_STOPS = 1 << 27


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
    curve: Curve = field(default_factory=list)
    logged: dict[str, Curve] = field(default_factory=dict)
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
        self.checkpoint, self.lock = folder / "checkpoint.safetensors", folder / "lock"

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

    def write_stop(self, step: int, weights: dict[str, Tensor]) -> None:
        """With no wait for the disk: there are many, and one that a crash spoils fails its checksum."""
        (self.folder / f"stop-{step}.safetensors").write_bytes(encode_tensors(weights, {}))

    def read_stop(self, step: int) -> dict[str, Tensor] | None:
        try:
            return decode_tensors((self.folder / f"stop-{step}.safetensors").read_bytes())[0]
        except (FileNotFoundError, ValueError):
            return None

    def drop_large_stops(self) -> None:
        """Small ones are kept for other rows that end with this stage. The caller holds the stage's lock."""
        stops = list(self.folder.glob("stop-*"))
        if sum(path.stat().st_size for path in stops) > MOST_BYTES_OF_STOPS:
            for path in stops:
                path.unlink()

    def start_again(self) -> None:
        for path in self.folder.glob("*.safetensors"):
            path.unlink()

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
