"""The precision in which a frozen encoder runs.

`auto` means bf16 on one machine and fp32 on another. So the first that encodes for a suite notes its choice among the
suite's results, and every later command and job follows that note.
"""

import json
from contextlib import suppress
from pathlib import Path

import torch

from shortcut_bench.core.files import write_atomically
from shortcut_bench.nets.placement import has_bf16
from shortcut_bench.nets.settings import ModelSettings
from shortcut_bench.store.cache.locks import locked

NOTE = "data/features.json"


def fastest_precision(device: torch.device, doubt: str) -> str:
    """`doubt` is why this GPU failed its check, if it did."""
    return "bf16" if has_bf16(device) and not (doubt and device.type == "cuda") else "fp32"


def is_always_fp32(model: ModelSettings, requested: str) -> bool:
    """A user's trained model must give exactly its own answers."""
    return requested == "fp32" or bool(model.trained)


def noted_precision(results: Path) -> str | None:
    with suppress(FileNotFoundError, ValueError, KeyError):
        return str(json.loads((results / NOTE).read_bytes())["precision"])
    # The note may have been lost, and new seeds must still match the finished ones.
    for path in results.glob("runs/*/[!.]*.json"):
        with suppress(OSError, ValueError, LookupError, TypeError):
            record = json.loads(path.read_bytes())
            had_no_choice = record["config"]["training"]["precision"] == "fp32" or record["config"]["model"]["trained"]
            if record["feature_precision"] and not had_no_choice:
                return str(record["feature_precision"])
    return None


def settle_precision(results: Path, proposal: str) -> str:
    """What `auto` means in this suite's folder: `proposal`, unless it has been settled before."""
    if not noted_precision(results):
        with locked(results / "jobs" / "features.lock"):
            if not noted_precision(results):
                write_atomically(results / NOTE, json.dumps({"precision": proposal}))
    return str(noted_precision(results))


def encoding_precision(
    model: ModelSettings, requested: str, device: torch.device, results: Path, doubt: str = ""
) -> str:
    """For a run whose `training.precision` is `requested`."""
    if is_always_fp32(model, requested):
        return "fp32"
    return settle_precision(results, fastest_precision(device, doubt))
