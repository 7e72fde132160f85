import json
from dataclasses import replace
from itertools import cycle

import pytest
import torch

from shortcut_bench import CrossEntropy
from shortcut_bench.checks.speed import baseline, comparison, ours, workloads
from shortcut_bench.cli import main
from shortcut_bench.nets.placement import using_threads
from shortcut_bench.nets.settings import ModelSettings

CPU = torch.device("cpu")


def shrunk(load):
    nets = replace(load.nets, settings=ModelSettings(channels=(4,), head_width=8))
    return replace(load, nets=nets, training=replace(load.training, batch_size=8))


@pytest.fixture
def speed(monkeypatch, capsys):
    monkeypatch.setattr(workloads, "N_IMAGES", 64)
    monkeypatch.setattr(comparison, "workloads", lambda *given: list(map(shrunk, workloads.workloads(*given))))

    def printed(*words):
        with using_threads(1):
            assert main(["speed", "--device", "cpu", *words]) == 0
        return capsys.readouterr().out

    return printed


@pytest.mark.slow
def test_speed_times_real_loops_of_each_workload(speed):
    rows = json.loads(speed("--json", "--rounds", "1", "--seconds", "0.01"))
    assert [(row["workload"], row["device"]) for row in rows] == [("classifier", "cpu"), ("chroma_vae", "cpu")]
    assert all(row["path"] == "eager" and row["baseline_ips"] > 0 and row["ours_ips"] > 0 for row in rows)


def test_every_contender_takes_the_steps_that_it_is_credited_with(monkeypatch, tmp_path):
    monkeypatch.setattr(workloads, "N_IMAGES", 64)
    load, batches, real = shrunk(workloads.workloads("quick", CPU)[0]), [], CrossEntropy.loss
    monkeypatch.setattr(CrossEntropy, "loss", lambda own, batch: batches.append(len(batch.labels)) or real(own, batch))
    baseline.write_files(load.split(CPU), tmp_path)

    def images_in(timer):
        """Of five more steps, so that warming up does not count."""
        totals = []
        for steps in (2, 7):
            batches.clear()
            timer(steps)
            totals.append(sum(batches))
        return totals[1] - totals[0]

    assert images_in(lambda steps: baseline.time_baseline(load, tmp_path, CPU, 0, steps)) == 5 * 8
    assert images_in(lambda steps: ours.time_ours_and_limit(load, CPU, steps)) == 2 * 5 * 8
    assert images_in(lambda steps: ours.time_on_one_gpu(load, CPU, steps, 3)) == 3 * 5 * 8


def test_a_ratio_is_the_median_of_the_rounds_ratios_and_the_best_baseline_has_the_best_median(speed, monkeypatch):
    # By the number of workers: seconds in three rounds, for ten steps of eight images.
    seconds = {0: [1, 16, 16], 1: [4, 5, 8], 2: [9, 9, 9], 8: [8, 10, 40]}
    clocks = {name: cycle(values) for name, values in seconds.items()}
    monkeypatch.setattr(comparison, "usable_cores", lambda: 2)
    monkeypatch.setattr(comparison, "_steps_for", lambda *_: 10)
    monkeypatch.setattr(baseline, "time_baseline", lambda load, files, device, workers, steps: next(clocks[workers]))
    monkeypatch.setattr(ours, "time_one_run_a_core", lambda *_: 2.0)
    pairs = cycle(ours.TimedPair(own, 1, "eager", ratio) for own, ratio in ((4, 0.9), (1, 0.7), (2, 0.8)))
    monkeypatch.setattr(ours, "time_ours_and_limit", lambda *_: next(pairs))
    row = json.loads(speed("--json", "--rounds", "3"))[0]
    assert (row["baseline_ips"], row["ours_ips"], row["together_ips"], row["ours_range"]) == (8, 40, 80, [20, 80])
    assert (row["best_baseline_workers"], row["best_baseline_ips"], row["ours_over_best_baseline"]) == (1, 16, 4)
    assert (row["ours_over_baseline"], row["ours_over_baseline_range"]) == (10, [2, 20])  # The medians' ratio is 5.
    assert (row["ours_over_limit"], row["ours_over_limit_range"]) == (0.8, [0.7, 0.9])
    assert "10.00 (2.00-20.00)" in speed("--rounds", "3")
