"""A pack gives the same tables as its folder, and runs nothing."""

import hashlib
import io
import json
import os
import resource
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import pytest
from made_up_records import table_6, write_sweep
from report_tools import outputs, report
from small_sweeps import RUN_ALL

from shortcut_bench.cli import main
from shortcut_bench.store import packs

PLUGIN = """
from dataclasses import dataclass
from pathlib import Path
import shortcut_bench as sb
from shortcut_bench.methods.naive_class import NaiveClass
import helper

Path(__file__).with_name("ran").touch()

@sb.register("mine")
@dataclass(frozen=True)
class Mine(NaiveClass):
    pass
"""


@pytest.mark.slow
def test_a_pack_holds_records_and_sources_and_gives_the_same_tables(sweep, tmp_path):
    (tmp_path / "mine.py").write_text(PLUGIN)
    (tmp_path / "helper.py").write_text("")
    grid = ["--set", "training.learning_rate=[0.01, 0.001]"]
    assert sweep.run("--plugin", str(tmp_path / "mine.py"), "--methods", "mine,naive_class", *grid) == 0
    (tmp_path / "ran").unlink()
    pack = tmp_path / "sent/pack.zip"
    assert main(["pack", "--results", str(sweep.results), "--out", str(pack)]) == 0
    with zipfile.ZipFile(pack) as opened:
        files = {name: opened.read(name) for name in opened.namelist()}
    assert {name for name in files if "/sources/" in name} == {
        f"tiny/sources/{n}" for n in ("mine.py", "helper.py", "tiny.toml")
    }
    assert not [
        n for n, content in files.items() if "safetensors" in n or "pictures" in n or bytes(tmp_path) in content
    ]
    assert main(["report", "--results", str(pack)]) == 0
    theirs, ours = outputs(tmp_path / "sent/pack/tiny"), outputs(sweep.store.folder)
    assert {name for name in ours if ours[name] != theirs[name]} <= {"chosen.toml", "report.html"} < ours.keys()
    assert not list(tmp_path.rglob("ran"))


@pytest.mark.slow
def test_a_damaged_run_is_left_out_of_a_pack_and_named(store, tmp_path, capsys):
    write_sweep(store, table_6())
    (damaged := next(store.folder.glob("runs/*/[0-9]*[0-9].npz"))).write_bytes(b"cut")
    assert main(["pack", "--results", str(store.folder.parent), "--out", str(tmp_path / "a.zip")]) == 0
    assert damaged.name in capsys.readouterr().err
    assert main(["report", "--results", str(tmp_path / "a.zip"), "--out", str(tmp_path / "out")]) == report(store) == 0
    assert (tmp_path / "out/table.csv").read_bytes() == (store.folder / "table.csv").read_bytes()


def test_a_file_that_is_no_pack_is_refused_and_nothing_leaves_it(tmp_path, capsys):
    (tmp_path / "cut.zip").write_bytes(b"PK")
    with zipfile.ZipFile(tmp_path / "other.zip", "w") as other:
        other.writestr(str(tmp_path / "escaped.json"), "{}")
    for name, said in (("cut", "cut short"), ("other", "holds no results"), ("absent", "there is no file")):
        assert main(["report", "--results", str(tmp_path / f"{name}.zip")]) == 2 and said in capsys.readouterr().err
    assert sorted(path.name for path in tmp_path.iterdir()) == ["cut.zip", "other.zip"]
    assert main(["pack", "--results", str(tmp_path), "--out", "a.zip"]) == 2 and "no results" in capsys.readouterr().err


def pack_of(results, out):
    """The status, and the pack's files."""
    if status := main(["pack", "--results", str(results), "--out", str(out)]):
        return status, {}
    with zipfile.ZipFile(out) as pack:
        return status, {name: pack.read(name) for name in pack.namelist()}


@pytest.mark.slow
@pytest.mark.parametrize("edited", ["mine.py", "helper.py"])
def test_a_plugin_that_changed_after_its_run_is_refused_until_it_runs_again(sweep, tmp_path, capsys, edited):
    (tmp_path / "mine.py").write_text(PLUGIN)
    (tmp_path / "helper.py").write_text("")
    words, file, out = (
        ["--plugin", str(tmp_path / "mine.py"), "--methods", "mine"],
        tmp_path / edited,
        tmp_path / "a.zip",
    )
    assert sweep.run(*words) == 0
    file.write_bytes(file.read_bytes().replace(b"\n", b"\r\n"))  # A new time and new line ends are no change.
    assert pack_of(sweep.results, out)[0] == 0 and "warning" not in capsys.readouterr().err.rpartition("Sweep")[2]

    file.write_text(file.read_text() + "RATE = 2\n")
    os.utime(file, (0, 0))
    assert pack_of(sweep.results, out)[0] == 2 and f"{edited} has changed since sweep" in capsys.readouterr().err

    assert sweep.run(*words) == 0
    sweep.suite.write_text(sweep.suite.read_text().replace("steps = 60", "steps = 5"))
    status, files = pack_of(sweep.results, out)
    assert status == 0 and b"RATE" in files[f"tiny/sources/{edited}"] and "tiny/sources/tiny.toml" not in files
    records = [Path(name).stem for name in files if "/runs/" in name and name.endswith(".json")]
    assert records == [sweep.records()["mine", 0].run_id] and sum("/sweeps/" in name for name in files) == 1


@pytest.mark.slow
def test_the_plugin_of_a_released_sweep_is_known_by_its_rows(tmp_path):
    with tarfile.open(Path(__file__).parent / "releases/607d20b.tar.xz") as sample:
        sample.extractall(tmp_path, filter="data")
    (plan,) = tmp_path.glob("results/tuned/sweeps/*.json")
    plan.write_text(plan.read_text().replace("/home/user/study", str(tmp_path)))
    assert "tuned/sources/mine.py" in pack_of(tmp_path / "results", tmp_path / "a.zip")[1]
    (tmp_path / "mine.py").write_text("# another method")
    assert pack_of(tmp_path / "results", tmp_path / "a.zip")[0] == 2


@pytest.fixture
def files(store, tmp_path):
    """Of a sound pack."""
    write_sweep(store, table_6())
    return pack_of(store.folder.parent, tmp_path / "sound.zip")[1]


def zipped(path, files):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as pack:
        for name, content in files.items():
            pack.writestr(name, content)
    return str(path)


def with_predictions(files, change):
    """The first run's arrays are changed, and its record has their checksum."""
    name = min(name for name in files if name.endswith(".npz"))
    content = change(dict(np.load(io.BytesIO(files[name]))))
    if isinstance(content, dict):
        np.savez_compressed(buffer := io.BytesIO(), **content)
        content = buffer.getvalue()
    record = json.loads(files[name[:-3] + "json"])
    record["checksums"][".npz"] = hashlib.sha256(content).hexdigest()
    return name, files | {name: content, name[:-3] + "json": json.dumps(record)}


@pytest.mark.parametrize(
    "change",
    [
        lambda arrays: b"hello",
        lambda arrays: {name: array[:5] if name.endswith("scores") else array for name, array in arrays.items()},
        lambda arrays: {name: array + 7 if name.endswith("labels") else array for name, array in arrays.items()},
        lambda arrays: {name: array for name, array in arrays.items() if not name.endswith("weights")},
    ],
)
def test_damaged_predictions_with_a_fitting_checksum_are_named_in_one_line(files, tmp_path, capsys, change):
    name, files = with_predictions(files, change)
    capsys.readouterr()
    assert main(["report", "--results", zipped(tmp_path / "a.zip", files)]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert "a.zip" in line and f": {name} is damaged" in line


@pytest.mark.parametrize("plan", ["", '{"x":' + "[" * 200_000 + "]" * 200_000 + "}"], ids=["empty", "deep"])
def test_a_pack_with_damaged_plans_is_refused_in_one_line(files, tmp_path, capsys, plan):
    path = zipped(tmp_path / "a.zip", files | {f"made_up/sweeps/{name}.json": plan for name in "abc"})
    capsys.readouterr()
    assert main(["report", "--results", path]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert path in line and "made_up/sweeps/" in line


PAST_A_LIMIT = {
    "over 50,000 files": lambda files: files | {f"made_up/sweeps/{at}.json": b"" for at in range(50_000)},
    "50,000 files": lambda files: files | {f"{at}{'x' * 60_000}": b"" for at in range(900)},
    "JSON file of over 64 MB": lambda files: files | {"made_up/sweeps/a.json": b" " * 65_000_000},
    "MB once it is unpacked": lambda files: with_predictions(files, lambda _: {"x": np.zeros(10**9, np.uint8)})[1],
}


@pytest.mark.slow
@pytest.mark.parametrize("limit", PAST_A_LIMIT)
def test_a_pack_past_a_limit_is_refused_in_little_time_and_memory(files, tmp_path, limit):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (600 << 20,) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (10, 10))

    command = [sys.executable, RUN_ALL, "report", "--results", zipped(tmp_path / "a.zip", PAST_A_LIMIT[limit](files))]
    done = subprocess.run(command, capture_output=True, text=True, preexec_fn=cap)
    assert done.returncode == 2 and limit in done.stderr and len(done.stderr.splitlines()) == 2


def test_no_pack_is_written_that_could_not_be_read(files, store, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(packs, "MOST_MEMBERS", len(files) - 1)
    assert pack_of(store.folder.parent, tmp_path / "a.zip")[0] == 2 and "fewer suites" in capsys.readouterr().err
    assert not list(tmp_path.glob("*a.zip*"))
