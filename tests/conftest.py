import os

import pytest

from shortcut_bench.store.store import Store

# No test may reach for a data set's real download address.
os.environ["SHORTCUT_BENCH_OFFLINE"] = "1"
# Nor submit to a cluster that it was not given.
os.environ["SHORTCUT_BENCH_LAUNCHER"] = "local"
os.environ.setdefault("OMP_NUM_THREADS", "1")
# Tests share the cores, so a thread that waits must give its core up.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")

pytest_plugins = ["sweep_fixtures"]


def pytest_collection_modifyitems(items):
    """SLURM's tests mostly wait, so they start first and the others run meanwhile."""
    items.sort(key=lambda item: item.get_closest_marker("slurm") is None)


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("no GPU")


@pytest.fixture
def no_figures(monkeypatch):
    monkeypatch.setenv("SHORTCUT_BENCH_FIGURES", "0")


@pytest.fixture
def own_registries(monkeypatch):
    """Whatever a test registers or imports as a plugin is gone afterwards."""
    import sys

    from shortcut_bench.core import code_versions
    from shortcut_bench.datasets.preparation import SHORTCUTS, SOURCES
    from shortcut_bench.methods.shared.group_sources import GROUP_SOURCES
    from shortcut_bench.methods.shared.method import METHODS
    from shortcut_bench.nets.encoders import ENCODERS

    for registry in (METHODS, GROUP_SOURCES, ENCODERS, SOURCES, SHORTCUTS):
        entries = {name: registry.get(name) for name in registry.built_in}
        monkeypatch.setattr(registry, "_entries", entries)
        monkeypatch.setattr(registry, "built_in", dict(registry.built_in))
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(code_versions, "_as_loaded", {})
    before, folders = set(sys.modules), set(sys.path)
    yield
    plugin_folders = tuple(set(sys.path) - folders)
    for name in set(sys.modules) - before:
        if (vars(sys.modules[name]).get("__file__") or "").startswith(plugin_folders):
            del sys.modules[name]


@pytest.fixture
def nvidia_smi(tmp_path, monkeypatch):
    """Puts an nvidia-smi on the PATH that prints the given line."""

    def printing(line):
        program = tmp_path / "driver" / "nvidia-smi"
        program.parent.mkdir(exist_ok=True)
        program.write_text(f"#!/bin/sh\necho '{line}'\n")
        program.chmod(0o755)
        monkeypatch.setenv("PATH", f"{program.parent}:{os.environ['PATH']}")
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)

    return printing


@pytest.fixture
def store(tmp_path, monkeypatch):
    """An empty suite's folder. Reports of it draw no figures, unless a test asks for `figures` after this."""
    monkeypatch.setenv("SHORTCUT_BENCH_FIGURES", "0")
    return Store(tmp_path / "results" / "made_up")


@pytest.fixture
def figures(store, monkeypatch):
    monkeypatch.setenv("SHORTCUT_BENCH_FIGURES", "1")
