import json
from dataclasses import replace

import pytest

from shortcut_bench.checks.speed import comparison, workloads
from shortcut_bench.cli import main
from shortcut_bench.nets.placement import using_threads
from shortcut_bench.nets.settings import ModelSettings

pytestmark = pytest.mark.slow


def shrunk(load):
    nets = replace(load.nets, settings=ModelSettings(channels=(4,), head_width=8))
    return replace(load, nets=nets, training=replace(load.training, batch_size=8))


def test_speed_prints_a_row_for_each_workload(monkeypatch, capsys):
    monkeypatch.setattr(workloads, "N_IMAGES", 64)
    monkeypatch.setattr(comparison, "workloads", lambda *given: list(map(shrunk, workloads.workloads(*given))))
    with using_threads(1):
        assert main(["speed", "--json", "--device", "cpu", "--rounds", "1", "--seconds", "0.01"]) == 0
    rows = json.loads(capsys.readouterr().out)
    assert [(row["workload"], row["device"]) for row in rows] == [("classifier", "cpu"), ("chroma_vae", "cpu")]
    for row in rows:
        assert row["best_baseline_ips"] >= row["baseline_ips"] > 0
        assert row["ours_ips"] > 0 and row["limit_ips"] > 0 and row["path"] == "eager"
        assert row["ours_over_baseline"] == pytest.approx(row["ours_ips"] / row["baseline_ips"], rel=0.01)
        assert row["ours_over_limit_range"] == [row["ours_over_limit"]] * 2 and row["ours_over_limit"] > 0
