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


@pytest.mark.parametrize(
    ("sweep", "said"),
    [
        ({"seeds": 2}, "other seeds"),
        ({"protocol": 0}, "--protocol board"),
        ({"settings": {"trials": 30}}, "nothing else"),
    ],
)
def test_a_sweep_outside_the_protocol_is_not_published(board, sweep, said):
    with pytest.raises(InputError, match=said):
        board.publish(board.run("mine", [board.model("mine")], **sweep))


def test_a_new_version_of_a_suite_keeps_no_row_of_the_old(board):
    board.publish(board.run("new", board.baselines()[:1], suite_version=2))
    assert list(published_rows()) == ["naive_class"] and len(list(stored.FOLDER.glob("*/rows/*"))) == 1


def test_only_other_settings_replace_a_published_row(board):
    before = published_rows()
    repeat = board.model("naive_class", [FOOLED], label="Naive-Class", record={"device": "another"})
    store = board.run("mine", [board.model("mine"), repeat, board.model("lff", [FOOLED])])
    assert board.publish(store) == ["mine", "lff"]
    after = published_rows()
    assert after["naive_class"] == before["naive_class"] and after["lff"] != before["lff"]


def test_a_refused_suite_is_named_and_the_others_are_stored(board, capsys):
    board.run("mine", [board.model("mine")], suite="utkface_age", skip={("mine", 0, 1)})
    board.run("mine", [board.model("mine"), board.model("lff", [FOOLED]), board.baselines()[0]])
    script = runpy.run_path(str(Path(__file__).parents[2] / "scripts/publish.py"))
    [refusal] = script["store_rows"](board.folder / "mine", ["utkface_age", "digits_patch"])
    said = capsys.readouterr().out
    assert "mine" in published_rows() and stored.published_suites() == ["digits_patch"]
    assert "utkface_age has no finished baseline" in refusal
    assert "  mine: added.\n  lff: replaced" in said and "naive_class: left as published" in said
