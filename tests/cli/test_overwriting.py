"""A command replaces its own earlier output, anything else only with --force, and an input never."""

import shutil
import tarfile
import zipfile
from pathlib import Path

import pytest
from made_up_records import table_6, write_sweep

from shortcut_bench.cli import main
from shortcut_bench.core.errors import InputError
from shortcut_bench.core.overwriting import check_outputs, opens_with

RELEASE = Path(__file__).parents[1] / "store/releases/607d20b.tar.xz"


@pytest.mark.parametrize(
    ("content", "force", "is_free"),
    [("a,b\n1,2\n", False, True), ("", False, True), ("x,y\n", False, False), ("x,y\n", True, True)],
)
def test_a_file_is_free_if_it_is_ours_or_empty_or_the_user_says_so(tmp_path, content, force, is_free):
    (tmp_path / "out.csv").write_text(content)
    outputs = [tmp_path / "absent.csv", tmp_path / "out.csv"]
    if is_free:
        assert check_outputs(outputs, opens_with("a,b\n"), force=force) is None
    else:
        with pytest.raises(InputError, match=r"(?s)out\.csv would be overwritten.*--force"):
            check_outputs(outputs, opens_with("a,b\n"), force=force)


@pytest.mark.parametrize("link", [Path.symlink_to, Path.hardlink_to])
def test_force_replaces_no_input_under_any_name_and_no_folder(tmp_path, link):
    (out := tmp_path / "out.csv").write_text("a,b\n")
    link(tmp_path / "link", out)
    with pytest.raises(InputError, match="is an input"):
        check_outputs([out], opens_with("a,b"), inputs=["*.absent", tmp_path / "link"], force=True)
    with pytest.raises(InputError, match="is a folder"):
        check_outputs([tmp_path], opens_with("a,b"), force=True)


@pytest.mark.slow
def test_pack_replaces_a_pack_of_any_release_and_no_other_zip(store, tmp_path, capsys):
    write_sweep(store, table_6())
    with tarfile.open(RELEASE) as sample:
        sample.extract("./pack.zip", tmp_path, filter="data")
    words = ["pack", "--results", str(store.folder.parent), "--out"]
    assert [main([*words, str(tmp_path / "pack.zip")]) for _ in range(2)] == [0, 0]

    (store.folder / "notes.txt").write_text("mine")
    backup = Path(shutil.make_archive(tmp_path / "backup", "zip", store.folder.parent))
    (tmp_path / "cut.zip").write_bytes(b"PK")
    for other in (backup, tmp_path / "cut.zip"):
        before = other.read_bytes()
        assert main([*words, str(other)]) == 2 and "--force" in capsys.readouterr().err
        assert other.read_bytes() == before
    assert main([*words, str(backup), "--force"]) == 0
    assert "made_up/notes.txt" not in zipfile.ZipFile(backup).namelist()


@pytest.mark.slow
def test_export_replaces_an_export_unless_the_trained_model_reads_it(sweep, monkeypatch, capsys):
    monkeypatch.chdir(sweep.folder)
    assert sweep.run("--methods", "naive_class") == 0
    Path("model.pt2").write_bytes(b"somebody's weights")
    statuses = [sweep.run("--method", "naive_class", *more, command="export") for more in ([], ["--force"], [])]
    assert statuses == [2, 0, 0]
    Path("mine.py").write_text("import torch\ndef load(): return torch.export.load('model.pt2').module()")
    assert sweep.run("--method", "naive_class", "--model", "mine.py:load", command="export") == 2
    assert "model.pt2 is an input" in capsys.readouterr().err
