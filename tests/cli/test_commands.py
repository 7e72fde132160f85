"""The commands' input, and what they print and leave on disk."""

import subprocess
import sys

import pytest
import torch
from small_sweeps import ended, obedient

import shortcut_bench as sb
from shortcut_bench.cli import main
from shortcut_bench.launch.options import RunOptions
from shortcut_bench.launch.planning import plan_launch

MAJORITY = ["--methods", "majority", "--seeds", "1"]
WITHOUT_GPU = pytest.mark.skipif(torch.cuda.is_available(), reason="this machine has a GPU")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--seeds", "0"], "--seeds cannot be 0"),
        (["--trials", "-1"], "--trials cannot be -1"),
        (["--suite", "digit_patch"], "Did you mean digits_patch"),
        (["--methods", "chroma_z3"], "chroma_z2"),
        (["--methods", ","], "--methods names no method"),
        ([*MAJORITY, "--rerun", "majorty"], "Did you mean majority"),
        (["--launcher", "slrum"], "Did you mean slurm"),
        (["--split", "val"], "validation"),
        (["--selection", "worst_grup"], "worst_group"),
        (["--preset", "quik"], "quick"),
        (["--device", "gpu"], "cuda"),
        (["--set", "local.worker=2"], "Did you mean local.workers"),
        (["--set", "local.workers=0"], "at least 1"),
        (["--set", "slurm.partiton=gpu"], "Did you mean slurm.partition"),
        (["--launcher", "slurm", "--device", "mps"], "cannot use --device mps"),
        (["--launcher", "slurm", "--device", "cuda", "--set", "slurm.gpus=0"], "slurm.gpus is 0"),
        pytest.param(["--device", "cuda"], "--device cpu", marks=WITHOUT_GPU),
    ],
)
def test_bad_input_gives_status_2_and_writes_nothing(sweep, capsys, words, message):
    assert sweep.run(*words) == 2
    assert message in capsys.readouterr().err
    assert not sweep.results.exists()


def test_run_all_shows_no_traceback_for_bad_input(sweep):
    status, output = sweep.finish("--seeds", "0")
    assert (status, output.splitlines()[0]) == (2, "error: --seeds cannot be 0.")
    assert "Traceback" not in output


@pytest.mark.slow
def test_run_prints_the_other_notes_only_when_asked_to(sweep, capsys):
    for flags in ([], ["--notes"]):
        assert sweep.run(*MAJORITY, *flags) == 0
        assert ("nothing to choose" in capsys.readouterr().out) == bool(flags)


@pytest.mark.slow
def test_help_status_cancel_and_clean_never_import_torch(sweep):
    assert sweep.run(*MAJORITY) == 0
    commands = [sweep.words(command=command) for command in ("status", "cancel", "clean")]
    script = f"""
import contextlib, sys
from shortcut_bench.cli import main
for command in ("run", "prepare", "status", "cancel", "clean"):
    with contextlib.suppress(SystemExit):
        main([command, "--help"])
assert [main(words) for words in {commands!r}] == [0, 0, 0]
assert "torch" not in sys.modules
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("command", ["status", "cancel"])
def test_a_folder_with_no_sweep_is_bad_input(sweep, capsys, command):
    assert sweep.run(command=command) == 2
    assert "there is no sweep" in capsys.readouterr().err


@pytest.mark.slow
def test_the_choices_are_printed(sweep, capsys):
    assert sweep.run(*MAJORITY) == 0
    assert "tiny: launcher local, preset quick, device cpu." in capsys.readouterr().err


def test_slurm_means_the_paper_preset_on_cuda(sweep):
    launch = plan_launch(RunOptions(suite=str(sweep.suite), launcher="slurm", methods=["majority"]))
    assert (launch.plan.preset, launch.device) == ("paper", "cuda")


def test_prepare_caches_the_data_and_trains_nothing(sweep, capsys):
    assert sweep.run(command="prepare") == 0
    assert "256" in capsys.readouterr().out
    assert list((sweep.results / ".cache" / "data").glob("prepared-*/train.images.npy"))
    assert not sweep.store.sweep_ids() and not (sweep.results / ".cache" / "stages").exists()


def test_a_dry_run_lists_a_method_that_does_not_apply_to_the_encoder(sweep):
    assert sweep.run("--methods", "masktune", "--set", "model.encoder=mlp", "--dry-run") == 0


@pytest.mark.slow
def test_a_dry_run_writes_nothing_and_estimates_from_finished_runs(sweep, capsys):
    assert sweep.run(*obedient(2), "--dry-run") == 0
    assert "no estimate" in capsys.readouterr().out
    assert not sweep.results.exists()

    assert sweep.run(*obedient(1)) == 0
    hours = 2 * sweep.records()["obedient", 0].wall_seconds / 3600
    before = {path: path.stat().st_mtime_ns for path in sweep.results.rglob("*")}
    capsys.readouterr()
    assert sweep.run(*obedient(3), "--dry-run") == 0
    shown = capsys.readouterr().out
    assert [line.split()[0] for line in shown.splitlines()[:3]] == ["done", "missing", "missing"]
    assert f"about {hours:.2g} hours" in shown and "Disk: about" in shown
    assert {path: path.stat().st_mtime_ns for path in sweep.results.rglob("*")} == before


@pytest.mark.slow
def test_clean_deletes_only_what_was_put_in_the_cache(sweep):
    cache = sweep.folder / "scratch"
    theirs = [cache / name for name in ("notes.txt", "data/celeba/list.txt", "stages/mine.txt", "code/train.py")]
    for path in theirs:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("not the cache's")
    assert sweep.run(*obedient(1), "--cache", str(cache)) == 0

    def files():
        return {path for path in cache.rglob("*") if path.is_file()}

    before = files()
    assert sweep.run("--cache", str(cache), "--dry-run", command="clean") == 0
    assert files() == before > set(theirs)
    assert sweep.run("--cache", str(cache), command="clean") == 0
    assert files() == set(theirs)
    assert sweep.records()["obedient", 0].status == "done"


@pytest.mark.slow
def test_each_value_of_a_shortcut_grid_gets_its_own_runs(sweep, capsys):
    assert sweep.run(*MAJORITY, "--set", "shortcut.probability=[0.5, 1.0]") == 0
    assert len({path.parent for path in sweep.store.folder.glob("runs/*/*.json")}) == 2
    sweep.run(command="status")
    assert "2 runs: 2 done" in capsys.readouterr().out


@pytest.mark.parametrize(
    "size", ["model.head_width=1000000000", f"model.head_width={10**30}", f"vae.latent_dim={10**15}"]
)
def test_a_dry_run_refuses_networks_that_fit_no_memory(sweep, capsys, size):
    assert sweep.run("--dry-run", "--methods", "chroma_z2", "--set", size) == 2
    assert "model.head_width" in capsys.readouterr().err


@pytest.mark.slow
def test_prepare_works_in_an_ascii_locale(sweep):
    sweep.suite.write_text(sweep.suite.read_text().replace('"tiny"', '"tiny"\ntitle = "Ziffern für alle"'), "utf-8")
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    status, output = ended(sweep.start(command="prepare", **ascii_only))
    assert status == 0 and "fingerprint" in output


@pytest.mark.parametrize("command", ["run", "prepare", "doctor"])
def test_a_data_root_with_no_suite_does_not_plan_the_digits(tmp_path, capsys, command):
    assert main([command, "--data-root", str(tmp_path), "--results", str(tmp_path / "results")]) == 2
    assert "--data-root is given with no --suite" in capsys.readouterr().err and not list(tmp_path.iterdir())


def test_nor_does_it_in_python(tmp_path):
    with pytest.raises(sb.InputError, match="no --suite"):
        sb.run(data_root=tmp_path, results=tmp_path)


@pytest.mark.slow
def test_run_replaces_a_table_that_it_did_not_write_only_with_force(sweep, capsys):
    sweep.store.folder.mkdir(parents=True)
    (sweep.store.folder / "table.csv").write_text("my,own\n")
    assert sweep.run(*MAJORITY) == 2 and "--force" in capsys.readouterr().err and not sweep.store.sweep_ids()
    assert sweep.run(*MAJORITY, "--force") == 0 and "majority" in sweep.table()
