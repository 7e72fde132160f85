"""The command for first contact with a GPU, with the CPU standing in."""

import json
from pathlib import Path

import pandas as pd
import psutil
import pytest

from shortcut_bench.checks import selftest
from shortcut_bench.cli import main


def table(**means_and_stds):
    cell = {"distribution": "anti", "metric": "accuracy", "n": 3, "status": "done"}
    return pd.DataFrame([cell | {"method": name, "mean": m, "std": s} for name, (m, s) in means_and_stds.items()])


def test_means_disagree_beyond_three_standard_errors_and_three_points():
    plain = table(steady=(50, 0), drifted=(50, 0), noisy=(50, 3), far=(50, 3), alone=(50, 0))
    # With deviations of 3 and 4 over three seeds, the standard error of the gap is 5 / sqrt(3), and three are 8.66.
    found = selftest.agreement(table(steady=(52.9, 0), drifted=(46.9, 0), noisy=(58.6, 4), far=(58.7, 4)), plain)
    assert found["ok"] is False and found["summary"].startswith("2 of 4") and "drifted, far" in found["summary"]
    assert selftest.agreement(plain, plain)["ok"] is True
    assert selftest.agreement(plain.assign(n=2), plain)["ok"] is None
    partly = selftest.agreement(plain[:3], plain)
    assert partly["ok"] is None and partly["summary"].endswith("seeds: alone, far")


def test_a_loss_that_is_a_tenth_off_disagrees_where_a_score_would_not():
    plain, fast = table(near=(2, 0), far=(2, 0)), table(near=(2.2, 0), far=(2.22, 0))
    assert selftest.agreement(fast, plain)["ok"] is True
    assert selftest.agreement(fast.assign(metric="curve"), plain.assign(metric="curve"))["summary"].endswith(". far")


STAND_IN = """
import json, subprocess, sys, time
from shortcut_bench.cli import main
if sys.argv[1] == "doctor":
    open({child!r}, "w").write(str(subprocess.Popen(["sleep", "600"]).pid))
    sys.exit("a crash")
if sys.argv[1] == "speed":
    row = {{"ours_over_baseline": 4, "together_over_baseline": 5, "runs_together": 2}}
    print(json.dumps([row | {{"workload": name}} for name in ("classifier", "chroma_vae")]))
else:
    sys.exit(main())
"""


@pytest.mark.slow
def test_one_file_has_every_part_though_one_crashes(tmp_path, monkeypatch, plain_environment):
    """`doctor` and `speed` have tests of their own."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(selftest, "_OURS", ("-c", STAND_IN.format(child=str(tmp_path / "child"))))
    assert main(["selftest", "--device", "cpu", "--methods", "naive_class"]) == 1
    found = {each["part"]: each for each in json.loads(Path("selftest.json").read_text())["findings"]}
    assert [each["ok"] for each in found.values()] == [False, None, True, True, True, True]
    assert found["doctor"]["log"] == ["a crash"] and "{'eager fp32': 3}" in found["plain"]["summary"]
    assert "GPU is 70" in found["speed"]["summary"] and "GPU is 28" in found["speed"]["summary"]
    assert {score["distribution"] for score in found["agreement"]["scores"]} >= {"train", "anti", "CrossEntropy: loss"}
    child = int(Path("child").read_text())
    assert not psutil.pid_exists(child) or psutil.Process(child).status() == psutil.STATUS_ZOMBIE


def test_parts_that_hang_are_stopped_at_their_deadlines(tmp_path, monkeypatch):
    monkeypatch.setattr(selftest, "_OURS", ("-c", "import time; time.sleep(600)"))
    found = list(selftest.SelfTest("cpu", 0.005, tmp_path).findings())
    assert [each["ok"] for each in found] == [False, None, False, False, False, None]
    assert "time was up" in found[0]["summary"]


def test_it_replaces_no_other_file_and_needs_a_gpu_unless_told_otherwise(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("shortcut_bench.training.devices.usable_gpus", list)
    (tmp_path / "mine.json").write_text("{}")
    for name, message in (("mine.json", "--force"), ("new.json", "--device cpu")):
        assert main(["selftest", "--out", str(tmp_path / name)]) == 2 and message in capsys.readouterr().err
