"""A pack gives the same tables as its folder, and runs nothing."""

import zipfile

import pytest
from made_up_records import table_6, write_sweep
from report_tools import outputs, report

from shortcut_bench.cli import main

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
    assert sweep.run("--plugin", str(tmp_path / "mine.py"), "--methods", "mine,naive_class_tuned") == 0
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
