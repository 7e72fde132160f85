"""The terminal has a table, its verdict, its marks and its warnings. Other notes are in the files, and said once."""

from types import SimpleNamespace

import pytest
from made_up_records import FOOLED, ROBUST, Model, write_sweep
from report_tools import outputs, report

from shortcut_bench.core.notes import Note, codes_of
from shortcut_bench.reporting.tables.notes import by_seed
from shortcut_bench.store.store import Store

POINTER = "--notes prints them"
DETAILS = ["The suite is mine.", "The data is mine.", "It went well.", "nothing to choose"]


def write_noted_sweep(store):
    models = [
        Model("naive_class", [FOOLED], record={"notes": ["It went well."]}),
        Model("ours", training={"class_balanced": True}),
        Model("broken", record={"status": "failed", "reason": "the loss is NaN"}),
        Model("dfr", record={"status": "not_applicable", "reason": "it needs groups"}),
    ]
    info = {"notes": ["The data is mine."], "warnings": ["It is upside down."]}
    codes = codes_of([Note("validation_was_seen")])
    write_sweep(store, models, 1, 40, info=info, notes=["The suite is mine.", *codes], codes=codes)


def printed(store, capsys, *options):
    assert report(store, *options) == 0
    return " ".join("".join(capsys.readouterr()).split())


@pytest.mark.parametrize("options", [[], ["--split", "validation"], ["--suite", "other"]])
def test_the_terminal_keeps_marks_warnings_and_the_reasons_for_holes(store, capsys, options):
    write_noted_sweep(store)
    write_sweep(Store(store.folder.with_name("other")), [Model("ours")], 1, 40)
    shown = printed(store, capsys, *options)
    needed = ["Warning: It is upside down.", "§ Class-balanced.", "broken: failed with: the loss is NaN."]
    needed += ["dfr: n/a: it needs groups.", "may have been trained on the validation images", POINTER]
    assert [words for words in needed if words not in shown] == []
    assert [words for words in DETAILS if words in shown] == []
    assert "It went well." in printed(store, capsys, *options, "--notes")


def test_the_flag_prints_the_notes_that_the_files_have_and_changes_no_file(store, capsys):
    write_noted_sweep(store)
    assert "ours resists the shortcut." in printed(store, capsys)
    files = outputs(store.folder)
    shown = printed(store, capsys, "--notes")
    for text in (shown, files["table.md"].decode(), files["report.html"].decode()):
        assert [words for words in DETAILS if words not in text] == []
    assert POINTER not in shown and outputs(store.folder) == files


def test_what_holds_for_several_rows_or_columns_is_said_once(store, capsys):
    twins = {"skills": [(1, 1, 1, 1), FOOLED], "rule": "worst_group", "record": {"warnings": ["it will not load"]}}
    info = {"distributions": ["train"], "unavailable": dict.fromkeys(["test_neutral", "test_anti"], "No groups.")}
    write_sweep(store, [Model("a", **twins), Model("b", **twins)], 2, 40, info=info)
    shown = printed(store, capsys, "--notes")
    for text in (shown, (store.folder / "table.md").read_text("utf-8")):
        assert "a and b: choice = 0, chosen from 2 candidates by worst_group." in text
        assert "neutral and anti are n/a: No groups." in text
        assert text.count("the worst group on validation data") == 1
    assert "% a and b: train\\_accuracy chose" in (store.folder / "tables/selection.tex").read_text()
    assert "warning: a and b: it will not load" in shown


def test_what_holds_for_several_data_sets_is_said_once(store, capsys):
    for name, title in (("made_up", "Birds"), ("other", "Faces")):
        models = [Model("ours", [ROBUST], record={"notes": ["It went well."]})]
        write_sweep(Store(store.folder.with_name(name)), models, 1, 40, info={"warnings": ["Blurred."]}, title=title)
    shown = printed(store, capsys, "--suite", "other", "--notes")
    assert "Birds and Faces: Warning: Blurred." in shown and "Birds and Faces: ours: It went well." in shown


def test_a_note_names_its_seeds_unless_all_made_it():
    runs = [SimpleNamespace(seed=seed, notes=["All.", *["Some."] * (seed != 1)]) for seed in range(3)]
    assert list(by_seed(runs, lambda run: run.notes)) == ["All.", "(seeds 0 and 2) Some."]
