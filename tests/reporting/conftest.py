import pytest

from shortcut_bench.records.store import Store


@pytest.fixture
def store(tmp_path, monkeypatch):
    """An empty suite's folder. Reports of it draw no figures, unless a test asks for `figures` after this."""
    monkeypatch.setenv("SHORTCUT_BENCH_FIGURES", "0")
    return Store(tmp_path / "results" / "made_up")


@pytest.fixture
def figures(store, monkeypatch):
    monkeypatch.setenv("SHORTCUT_BENCH_FIGURES", "1")
