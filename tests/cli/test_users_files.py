"""What the commands do with the user's own files, and say of data that has no groups."""

import shutil

import numpy as np
import pytest
from grouped_tables import sets, write_grouped_table
from PIL import Image

from shortcut_bench.cli import main
from shortcut_bench.datasets.reading.recipe import in_words

MODEL = """
from pathlib import Path
import torch
def load():
    Path(__file__).with_name("groups.csv").read_text()
    return torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(192, 2))
"""


@pytest.fixture
def suite(sweep, monkeypatch):
    monkeypatch.chdir(sweep.folder)
    (sweep.folder / "mine.py").write_text(MODEL)
    (sweep.folder / "groups.csv").write_text("y,p,site\n0,0.1,a\n1,0.9,a\n")
    return write_grouped_table(sweep)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.slow
def test_no_command_writes_over_a_file_that_it_reads(suite, capsys):
    trained = sets("model.trained=mine.py:load")
    assert suite.run("--methods", "majority", *trained) == 0
    (suite.folder / "own/tiny").mkdir(parents=True)
    shutil.copy("labels.csv", "own/tiny/table.csv")
    (suite.folder / "weights.jit").write_text("read by native code\0")
    (suite.folder / "link.csv").symlink_to("groups.csv")
    row = ["--method", "my_model", "--model", "mine.py:load", "--out"]
    before = contents(suite.folder)
    for words in (
        [
            "audit",
            "--table",
            "link.csv",
            "--label-column",
            "y",
            "--score-column",
            "p",
            "--attributes",
            "site",
            "--out",
            ".",
        ],
        suite.words("--results", "own", *sets("data.file=own/tiny/table.csv", "data.images=.")),
        *(suite.words("0.png", *row, out, command="predict") for out in ("0.png", "tiny.toml", "groups.csv")),
        *(suite.words(*row, out, command="export") for out in ("mine.py", "weights.jit", "labels.csv")),
    ):
        assert main(words) == 2 and "would be overwritten" in capsys.readouterr().err, words
    assert contents(suite.folder) == before


@pytest.mark.slow
def test_a_report_spares_the_table_that_its_sweep_read_and_names_a_folder_that_adds_nothing(suite, capsys):
    shutil.copy("labels.csv", "table.csv")
    assert suite.run("--methods", "majority", *sets("data.file=table.csv")) == 0
    assert suite.run("--out", ".", command="report") == 2
    assert suite.run("--results", "orders", command="report") == 0
    assert "orders holds no records of tiny" in capsys.readouterr().err


@pytest.mark.slow
def test_predict_refuses_a_nearly_black_scan_until_its_white_level_is_given(suite, capsys):
    assert suite.run("--methods", "majority") == 0
    Image.fromarray(np.full((8, 8), 4000, np.uint16)).save("scan.png")
    words = ["scan.png", "--method", "majority"]
    assert suite.run(*words, command="predict") == 2 and "set --white-level" in capsys.readouterr().err
    assert suite.run(*words, "--white-level", "4095", command="predict") == 0


@pytest.mark.slow
def test_predict_knows_an_image_by_its_contents_and_names_what_it_leaves_out(suite, capsys):
    assert suite.run("--methods", "majority") == 0
    (suite.folder / "new").mkdir()
    for source, name in (("0.png", "a.png"), ("1.png", "IM001"), ("labels.csv", "notes.txt")):
        shutil.copy(source, f"new/{name}")
    assert suite.run("new", "--method", "majority", command="predict") == 0
    assert [line.split(",")[0] for line in (suite.folder / "scores.csv").read_text().split()[1:]] == [
        "new/IM001",
        "new/a.png",
    ]
    assert "1 file with no image: new/notes.txt" in capsys.readouterr().err


@pytest.mark.slow
def test_chosen_settings_name_no_absolute_path_and_run_in_a_moved_project(suite, tmp_path_factory):
    words = ["--methods", "naive_class", *sets("model.trained=mine.py:load", "training.learning_rate=[0.1,0.01]")]
    assert suite.run(*words) == 0
    assert str(suite.folder) not in (suite.store.folder / "chosen.toml").read_text()
    moved = shutil.move(suite.folder, tmp_path_factory.mktemp("elsewhere") / "project")
    assert main(["--suite", f"{moved}/results/tiny/chosen.toml", "--results", f"{moved}/again", *suite.launch]) == 0


@pytest.mark.slow
def test_without_groups_a_table_speaks_of_classes_and_of_no_shortcut(suite, capsys):
    suite.suite.write_text(suite.suite.read_text().replace('group_column = "group"', ""))
    assert suite.run("--methods", "naive_class,self") == 0
    assert suite.run("--columns", "test,worst_group", "--notes", command="report") == 0
    texts = [(suite.store.folder / name).read_text() for name in ("table.md", "table.tex", "report.html")]
    for text in [capsys.readouterr().out, *texts]:
        assert "Worst class" in text and not any(w in text for w in ("Worst group", "Worst-group", "uses group labels"))
    assert "No shortcut was measured" in texts[0] and "worst_group_accuracy" in suite.table()


def test_the_exports_recipe_has_every_step_of_the_reader():
    words = in_words({"channels": 1, "crop": "center", "white_level": 4095, "border": {"side": 28, "pixels": 2}})
    assert all(
        step in words for step in ("exif_transpose", "divide it by 4095", "transparent", "window", "border of 2")
    )
