import json
import subprocess
import sys
from pathlib import Path

import pytest


def test_speed_prints_a_row_for_each_workload():
    command = [sys.executable, "run_all.py", "speed", "--json", "--device", "cpu", "--rounds", "1", "--seconds", "0.01"]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True, check=True)
    rows = json.loads(done.stdout)
    assert [(row["workload"], row["device"]) for row in rows] == [("classifier", "cpu"), ("chroma_vae", "cpu")]
    for row in rows:
        assert row["best_baseline_ips"] >= row["baseline_ips"] > 0
        assert row["ours_ips"] > 0 and row["limit_ips"] > 0 and row["path"] == "eager"
        assert row["ours_over_baseline"] == pytest.approx(row["ours_ips"] / row["baseline_ips"], rel=0.01)
        assert row["ours_over_limit_range"] == [row["ours_over_limit"]] * 2 and row["ours_over_limit"] > 0
