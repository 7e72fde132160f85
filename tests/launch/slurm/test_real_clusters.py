"""Ways in which real clusters differ from the plainest one."""

import json
import re
import shutil
import subprocess
import sys
from importlib.metadata import requires

import numpy as np
import pytest
from PIL import Image
from small_sweeps import obedient, until

from shortcut_bench.launch.slurm.submissions import Submissions
from shortcut_bench.nets.features.precision import NOTE

pytestmark = pytest.mark.slurm

HELD = ["--set", "slurm.cpu_jobs.hold=true"]


def test_a_job_on_a_whole_node_is_one_task_and_touches_none_of_the_sources_files(on_slurm, own_cluster):
    images = on_slurm.folder / "images"
    for index, pixels in enumerate(np.random.default_rng(0).integers(256, size=(60, 8, 8, 3), dtype=np.uint8)):
        (images / "ab"[index % 2]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(images / "ab"[index % 2] / f"{index}.png")
    suite = on_slurm.suite.read_text().replace('"digits"', '"folders"\nimages = "images"')
    on_slurm.suite.write_text(suite.replace("train_size = 256\n", ""))
    sets = ["options.exclusive=true", "options.hold=true", "cpu_jobs.hold=false", "cpu_jobs.exclusive=false"]
    assert on_slurm.run(*obedient(1), *(word for text in sets for word in ("--set", f"slurm.{text}"))) == 0
    until(lambda: "prepare" not in [task["kind"] for task in on_slurm.queue()], "the data")
    shutil.rmtree(images)
    own_cluster("scontrol", "release", next(task["id"] for task in on_slurm.queue() if task["kind"] == "train"))
    on_slurm.drain()
    assert on_slurm.records()["obedient", 0].status == "done"
    assert len(list(on_slurm.store.folder.glob("jobs/*/train-*/*_log.out"))) == 1


def test_gpus_per_task_is_accepted(on_slurm, own_cluster):
    assert on_slurm.run(*obedient(1), *HELD, "--device", "cuda", "--set", "slurm.options.gpus-per-task=1") == 0
    assert "train" in [task["kind"] for task in on_slurm.queue()]


@pytest.mark.parametrize(
    ("gres", "granted"),
    [("gpumem:20g", {"gpu", "gpumem"}), ("gpumem:204800", {"gpu", "gpumem"}), ("shard:1", {"shard"})],
)
def test_slurm_reads_a_gres_line_as_one_gpu_or_a_part_of_one(on_slurm, own_cluster, gres, granted):
    assert on_slurm.run(*obedient(1), *HELD, "--device", "cuda", "--set", f"slurm.gres={gres}") == 0
    shown = own_cluster("scontrol", "show", "job", next(t["id"] for t in on_slurm.queue() if t["kind"] == "train"))
    assert set(re.findall(r"gres[:/](\w+)", shown.partition("TresPerNode=")[2].split()[0])) == granted


SEES = """
import os, time
from pathlib import Path
Path(__file__).with_name(f"sees-{os.getpid()}").write_text(os.environ.get("CUDA_VISIBLE_DEVICES", "none"))
for _ in range(600 if "CUDA_VISIBLE_DEVICES" in os.environ else 0):  # The first to find no CUDA ends the other.
    if sum(path.read_text() not in ("", "none") for path in Path(__file__).parent.glob("sees-*")) < 2:
        time.sleep(0.1)
"""


def test_each_worker_of_a_job_is_shown_one_of_its_gpus(on_slurm, own_cluster):
    (on_slurm.folder / "sees.py").write_text(SEES)
    words = ["--plugin", str(on_slurm.folder / "sees.py"), "--methods", "naive_class", "--seeds", "2"]
    on_slurm.run(*words, "--device", "cuda", "--set", "slurm.gpus=2", "--set", "slurm.job_steps=1000", "--wait")
    assert {path.read_text() for path in on_slurm.folder.glob("sees-*")} == {"none", "0", "1"}


def test_the_job_that_encodes_settles_the_precision_and_many_trials_of_one_seed_get_several_tasks(on_slurm):
    words = ["--methods", "naive_class", "--trials", "4", "--set", "model.frozen=true", "--set", "slurm.job_steps=100"]
    assert on_slurm.run(*words, "--set", "slurm.options.hold=true", "--set", "slurm.cpu_jobs.hold=false") == 0
    assert not (on_slurm.store.folder / NOTE).exists()
    assert [task["kind"] for task in on_slurm.queue()].count("train") > 1
    subprocess.run(["scontrol", "release", ",".join(task["id"] for task in on_slurm.queue())], check=False)
    on_slurm.drain()
    records = [json.loads(path.read_text()) for path in on_slurm.store.folder.glob("runs/*/*.json")]
    noted = json.loads((on_slurm.store.folder / NOTE).read_text())["precision"]
    assert [record["feature_precision"] for record in records if record["status"] == "done"] == [noted] * 4


def test_where_slurm_cannot_be_asked_a_submitted_runs_state_is_unknown(on_slurm, monkeypatch, capsys):
    assert on_slurm.run(*obedient(2), *HELD) == 0
    with monkeypatch.context() as patch:
        patch.setenv("PATH", str(on_slurm.folder))
        assert on_slurm.run(command="status") == 0
    assert "0 failed, 2 unknown" in capsys.readouterr().out


def test_slurm_clusters_is_ignored_by_every_call_and_the_user_is_told(on_slurm, monkeypatch, capsys):
    with monkeypatch.context() as patch:
        patch.setenv("SLURM_CLUSTERS", "elsewhere")
        assert [on_slurm.run(*obedient(2), *HELD) for _ in range(2)] == [0, 0]
        assert on_slurm.run(command="status") == 0
        shown = capsys.readouterr()
        assert "2 pending" in shown.out and "SLURM_CLUSTERS=elsewhere is ignored" in shown.err
        assert on_slurm.run(command="cancel") == 0
    assert on_slurm.queue() == []


@pytest.mark.parametrize(
    ("ending", "expected"),
    [("", "was cancelled"), (" DUE to SIGNAL Terminated", "was cancelled"), (" DUE TO TIME LIMIT", "time limit")],
)
def test_a_cancelled_job_is_known_by_old_and_new_releases_words(on_slurm, capsys, ending, expected):
    assert on_slurm.run(*obedient(1), *HELD) == 0
    assert on_slurm.run(command="cancel") == 0
    submitted = Submissions(on_slurm.store)
    (training,) = [entry for entry in submitted.read() if entry.kind == "train"]
    line = f"[2026-06-22T17:02:09.050] error: *** JOB 7 ON n1 CANCELLED AT 2026-06-22T17:02:09{ending} ***\n"
    submitted.log_of(training, 0).write_text(line)
    on_slurm.run(command="status")
    assert expected in capsys.readouterr().out


def test_submitit_needs_no_pkg_resources_in_any_release_that_we_accept():
    assert "submitit>=1.5.4" in requires("shortcut-bench")
    code = "import sys; sys.modules['pkg_resources'] = None; import submitit; submitit.core.plugins.get_executors()"
    subprocess.run([sys.executable, "-c", code], check=True)
