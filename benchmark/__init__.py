"""Shortcut Bench: a benchmark for methods that keep image classifiers from learning shortcuts.

The public interface is the command line, the names below and `shortcut_bench.testing`. They load lazily, so that
reading results never imports torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from shortcut_bench.api import evaluate, load_model, load_splits, run
    from shortcut_bench.core.errors import InputError, NotApplicable
    from shortcut_bench.core.needs import Need
    from shortcut_bench.core.search import Choice, LogUniform, Uniform, tuned
    from shortcut_bench.core.task import InferredGroups, Labeller, Split, Task
    from shortcut_bench.datasets.shortcut import Scene, Shortcut, register_shortcut
    from shortcut_bench.datasets.source import LabelledImages, Source, register_source
    from shortcut_bench.diagnose.audit.audit import audit
    from shortcut_bench.diagnose.discover.discover import discover
    from shortcut_bench.diagnose.fix.fix import fix
    from shortcut_bench.methods.shared.group_sources import GroupSource, register_group_source
    from shortcut_bench.methods.shared.method import Method, register
    from shortcut_bench.models.model import Model
    from shortcut_bench.nets.encoders import register_encoder
    from shortcut_bench.nets.networks import Networks
    from shortcut_bench.reporting.loading import load_results
    from shortcut_bench.training.batches import Batch
    from shortcut_bench.training.objective import CrossEntropy, Objective, ParameterGroup
    from shortcut_bench.training.trainer import Trainer

_HOMES = {
    "models.model": "Model",
    "api": "evaluate load_model load_splits run",
    "diagnose.audit.audit": "audit",
    "diagnose.discover.discover": "discover",
    "diagnose.fix.fix": "fix",
    "core.errors": "InputError NotApplicable",
    "methods.shared.method": "Method register",
    "methods.shared.group_sources": "GroupSource register_group_source",
    "core.needs": "Need",
    "core.search": "Choice LogUniform Uniform tuned",
    "core.task": "InferredGroups Labeller Split Task",
    "datasets.shortcut": "Scene Shortcut register_shortcut",
    "datasets.source": "LabelledImages Source register_source",
    "nets.encoders": "register_encoder",
    "nets.networks": "Networks",
    "reporting.loading": "load_results",
    "training.batches": "Batch",
    "training.objective": "CrossEntropy Objective ParameterGroup",
    "training.trainer": "Trainer",
}

__all__ = [
    "Batch", "Choice", "CrossEntropy", "GroupSource", "InferredGroups", "InputError", "LabelledImages", "Labeller",
    "LogUniform", "Method", "Model", "Need", "Networks", "NotApplicable", "Objective", "ParameterGroup", "Scene",
    "Shortcut", "Source", "Split", "Task", "Trainer", "Uniform", "audit", "discover", "evaluate", "fix", "load_model",
    "load_results", "load_splits", "register", "register_encoder", "register_group_source", "register_shortcut",
    "register_source", "run", "tuned",
]  # fmt: skip


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names.split():
            return getattr(import_module(f"{__name__}.{home}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return list(__all__)
