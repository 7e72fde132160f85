"""How finished rows get onto the leaderboard."""

import lzma
import runpy
from pathlib import Path

import pytest
from made_up_records import FOOLED

from shortcut_bench.core.errors import InputError
from shortcut_bench.leaderboard import stored


def published_rows():
    return {each.row.name: each for each in stored.read_published("digits_patch").rows}


@pytest.mark.slow
def test_rows_published_one_by_one_get_the_same_tests_and_name_no_folder(board, monkeypatch, tmp_path):
    at_once = stored.read_published("digits_patch")
    monkeypatch.setattr(stored, "FOLDER", tmp_path / "again")
    for at, model in enumerate(board.baselines()):
        model.record = {"reason": "/home/someone/file.txt"}
        assert board.publish(board.run(f"part-{at}", [model])) == [model.name]
    assert stored.read_published("digits_patch").suite.p_values == at_once.suite.p_values
    content = b"".join(lzma.decompress(file.read_bytes()) for file in stored.FOLDER.rglob("*.xz"))
    assert b"file.txt" in content and b"someone" not in content


def test_a_row_with_too_few_seeds_is_not_published(board):
    with pytest.raises(InputError, match="--seeds 3"):
        board.publish(board.run("mine", [board.model("mine")], seeds=2))


def test_only_other_settings_replace_a_published_row(board):
    before = published_rows()
    repeat = board.model("naive_class", [FOOLED], label="Naive-Class", record={"device": "another"})
    store = board.run("mine", [board.model("mine"), repeat, board.model("lff", [FOOLED])])
    assert board.publish(store) == ["mine", "lff"]
    after = published_rows()
    assert after["naive_class"] == before["naive_class"] and after["lff"] != before["lff"]


def test_a_refused_suite_is_named_and_the_others_are_stored(board, capsys):
    board.run("mine", [board.model("mine")], suite="bar", skip={("mine", 0, 1)})
    board.run("mine", [board.model("mine"), board.model("lff", [FOOLED]), board.baselines()[0]])
    script = runpy.run_path(str(Path(__file__).parents[2] / "scripts/publish.py"))
    [refusal] = script["store_rows"](board.folder / "mine", ["bar", "digits_patch"])
    said = capsys.readouterr().out
    assert "mine" in published_rows() and stored.published_suites() == ["digits_patch"]
    assert "no row of bar has finished" in refusal
    assert "  mine: added.\n  lff: replaced" in said and "naive_class: left as published" in said
