"""A report never loses a user's file."""

import pytest
from made_up_records import FOOLED, ROBUST, Model, write_sweep
from report_tools import build_paper, outputs, report

from shortcut_bench.store.store import Store

pytestmark = pytest.mark.slow

TUNED = [Model("a", [ROBUST, FOOLED])]


@pytest.mark.parametrize("after_a_report", [False, True])
@pytest.mark.parametrize(
    "name", ["table.tex", "table.md", "table.csv", "report.html", "tables/cost.tex", "chosen.toml"]
)
def test_a_file_that_it_did_not_write_is_refused_and_nothing_changes_unless_forced(store, capsys, name, after_a_report):
    write_sweep(store, TUNED, 1, 8)
    if after_a_report:
        report(store)
    (path := store.folder / name).parent.mkdir(exist_ok=True)
    path.write_text("Mine.")
    before = outputs(store.folder)
    assert report(store, "--decimals", "1") == 2
    assert f"{path} would be overwritten" in capsys.readouterr().err and outputs(store.folder) == before
    assert report(store, "--force") == 0 and path.read_text("utf-8") != "Mine."


def test_its_own_files_are_known_without_the_manifest(store):
    write_sweep(store, TUNED, 1, 8, rates=(0.5, 0.9))
    report(store)
    (store.folder / ".report.json").unlink()
    write_sweep(store, [Model("b", [ROBUST, FOOLED])], 2, 8, rates=(0.5, 0.9), started=2.0)
    assert report(store) == 0


def test_an_edit_to_one_of_its_files_is_kept_beside_it_or_in_place(store):
    write_sweep(store, TUNED, 1, 8)
    report(store)
    for name in ("table.tex", "macros.tex"):
        with (store.folder / name).open("a") as file:
            file.write("% Mine.")
    assert report(store, "--split", "validation") == 0
    kept = [name for name, content in outputs(store.folder).items() if b"% Mine." in content]
    assert sorted(name[:10] for name in kept) == ["macros.tex", "table.tex."]


def test_the_table_across_suites_keeps_a_users_file(store):
    for each in (store, Store(store.folder.with_name("other"))):
        write_sweep(each, TUNED, 1, 8)
    (path := store.folder.parent / "suites.md").write_text("Mine.")
    assert (report(store, "--suite", "other"), path.read_text()) == (2, "Mine.")


@pytest.mark.parametrize("name", ["main.tex", "drop.pdf"])
def test_a_spec_keeps_the_authors_file_of_the_same_name_unless_forced(store, name):
    plan, items = write_sweep(store, TUNED, 1, 8), '[tables.main]\nsweep = "patch"\n[figures.drop]\nsweep = "patch"'
    (paper := store.folder.parents[1] / "paper").mkdir()
    (paper / name).write_text(r"\documentclass{article}")
    assert build_paper(store, plan.sweep_id, items)[0] == 2 and list(outputs(paper)) == [name]
    assert build_paper(store, plan.sweep_id, items, "--force")[0] == 0
    assert build_paper(store, plan.sweep_id, f'{items}\nx_label = "Other"')[0] == 0


def test_a_report_in_a_papers_folder_leaves_what_the_spec_wrote(store):
    _, paper = build_paper(store, write_sweep(store, TUNED, 1, 8).sweep_id, '[tables.main]\nsweep = "patch"')
    assert report(store, "--out", paper) == 0
    assert {"main.tex", "table.tex"} <= set(outputs(paper)) and not list(paper.glob("*.edited"))
