import json
import shutil
import subprocess
import sys

import pandas as pd
import pytest
from made_up_records import CONSTANT, Model, cell, read_csv, table_6, write_sweep
from msgspec.structs import replace
from report_tools import outputs, report

from shortcut_bench.core.errors import InputError
from shortcut_bench.reporting.build import build_report
from shortcut_bench.reporting.loading import load_results
from shortcut_bench.reporting.results.sweeps import find_plan
from shortcut_bench.store.store import Store

pytestmark = pytest.mark.slow


def seeds_by_method(store):
    return {row["method"]: int(row["n"]) for row in read_csv(store.folder / "table.csv")}


def first_record(store, plan):
    return store.run_path(plan.variants[0].data_key, plan.rows[0].candidates[0].run_ids[0])


def test_report_rebuilds_the_latest_sweep_lists_the_others_and_can_rebuild_any(store, capsys):
    older = write_sweep(store, [Model("ours")], 3, preset="paper", settings_id="paper", started=1)
    newer = write_sweep(store, [Model("ours", [CONSTANT])], 1, settings={"training.steps": 5}, started=2)
    assert (find_plan(store), find_plan(store, older.sweep_id[:5])) == (newer, older)
    report(store)
    assert seeds_by_method(store) == {"ours": 1}
    assert f"{older.sweep_id}  preset paper" in capsys.readouterr().err
    assert "training.steps=5" in (store.folder / "table.md").read_text()
    report(store, "--sweep", older.sweep_id[:5])
    assert seeds_by_method(store) == {"ours": 3}


def test_folders_from_two_machines_merge_whether_copied_together_or_named_apart(store, tmp_path):
    other = Store(tmp_path / "laptop" / "made_up")
    plan = write_sweep(store, [Model("a"), Model("b")], 1, origin="cluster", started=2)
    write_sweep(other, [Model("b"), Model("c")], 3, origin="laptop", started=1)
    report(store, "--results", other.folder.parent)
    named_apart = outputs(store.folder)
    assert seeds_by_method(store) == {"a": 1, "b": 3, "c": 3}
    shutil.copytree(other.folder, store.folder, dirs_exist_ok=True)
    assert build_report(store, plan).complete
    assert outputs(store.folder) == named_apart
    report(store, "--sweep", plan.sweep_id)
    assert seeds_by_method(store) == {"a": 1, "b": 1}


@pytest.mark.parametrize("difference", [{"data": "other"}, {"settings_id": "other"}, {"origin": "here"}])
def test_other_data_other_settings_and_ones_own_earlier_sweeps_are_never_averaged_in(store, difference):
    write_sweep(store, [Model("a")], 1, origin="here", started=2)
    write_sweep(store, **{"models": [Model("a")], "seeds": 3, "origin": "there", "started": 1} | difference)
    report(store)
    assert seeds_by_method(store) == {"a": 1}


@pytest.mark.parametrize(
    ("ending", "spoil", "words"),
    [
        (".json", lambda content: content[:40], "is damaged"),
        (".json", lambda content: json.dumps({"format_version": 99}).encode(), "has format 99"),
        (".npz", lambda content: content[:-9], "is damaged"),
    ],
)
def test_a_damaged_or_newer_record_is_named_skipped_and_left_as_it_is(store, capsys, ending, spoil, words):
    plan = write_sweep(store, [Model("a"), Model("b")], 2)
    path = first_record(store, plan).with_suffix(ending)
    path.write_bytes(spoiled := spoil(path.read_bytes()))
    assert not build_report(store, plan).complete
    assert f"{path} {words}" in capsys.readouterr().err
    assert (seeds_by_method(store), cell(store.folder, "a")["status"]) == ({"a": 1, "b": 2}, "partial")
    assert "1 unreadable" in (store.folder / "table.tex").read_text()
    assert not any(str(store.folder).encode() in content for content in outputs(store.folder).values())
    assert path.read_bytes() == spoiled


@pytest.mark.parametrize("split", ["test", "validation"])
@pytest.mark.parametrize("lost", ["runs", "data"])
def test_a_plan_with_no_records_or_no_prepared_data_gives_a_table_of_holes(store, figures, lost, split):
    plan = write_sweep(store, table_6(), rates=(0.5, 0.9))
    shutil.rmtree(store.folder / lost)
    built = build_report(store, plan, split)
    built.print()
    assert not built.complete
    assert {(row["status"], row["mean"]) for row in read_csv(store.folder / "table.csv")} == {("missing", "")}


def test_a_damaged_plan_is_named_and_the_others_still_report(store, capsys):
    write_sweep(store, [Model("a")])
    store.plan_path("broken").write_text("{")
    assert report(store) == 0
    assert "broken.json is damaged" in capsys.readouterr().err


def test_a_suite_with_no_results_is_refused_with_the_suites_that_have_some(store, capsys):
    write_sweep(store, [Model("a")])
    assert report(Store(store.folder.with_name("other"))) == 2
    assert "Suites with results there: made_up" in capsys.readouterr().err
    assert not store.folder.with_name("other").exists()


def test_load_results_is_the_csv_as_a_frame_for_one_suite_or_all(store):
    build_report(store, write_sweep(store, [Model("a"), Model("b")], skip=[("b", 0, 0), ("b", 0, 1)]))
    other = write_sweep(Store(store.folder.with_name("other")), [Model("c")])
    contract = ["suite", "method", "distribution", "metric", "mean", "std", "ci_low", "ci_high", "n"]
    written = pd.read_csv(store.folder / "table.csv")[contract]
    pd.testing.assert_frame_equal(load_results(store.folder)[contract], written, atol=1e-4)
    assert set(load_results(str(store.folder.parent)).suite) == {"made_up", "other"}
    assert set(load_results(store.folder.parent, sweep=other.sweep_id).method) == {"c"}
    with pytest.raises(InputError, match="there are no results in"):
        load_results(store.folder / "runs")


def test_report_in_a_new_process_gives_the_bytes_that_run_gave_without_importing_torch(store, figures, tmp_path):
    plan = write_sweep(store, table_6()[1:3])
    moved = shutil.copytree(store.folder, tmp_path / "moved" / "made_up")
    build_report(store, plan)
    (tmp_path / "matplotlibrc").write_text("font.size: 20\nlines.linewidth: 9\n")
    script = (
        "import sys; from shortcut_bench.cli import main; status = main(sys.argv[1:]);"
        "heavy = {'torch', 'shortcut_bench.methods', 'shortcut_bench.datasets'} & set(sys.modules);"
        "sys.exit(f'imported {heavy}' if heavy else status)"
    )
    command = [sys.executable, "-c", script, "report", "--suite", "made_up", "--results", "moved"]
    subprocess.run(command, cwd=tmp_path, check=True)
    assert "figures/distributions.pdf" in outputs(moved)
    assert outputs(moved) == outputs(store.folder)


@pytest.mark.parametrize("origin", ["here", "there"])
def test_two_folders_rows_of_one_name_both_appear_and_an_older_version_of_either_does_not(store, tmp_path, origin):
    other = Store(tmp_path / "theirs" / "made_up")
    write_sweep(store, [Model("focal", [(1, 1, 1, 1)])], origin="here", started=3)
    write_sweep(other, [Model("focal", [(1, 0, 0, 1)])], origin=origin, started=2)
    write_sweep(other, [Model("focal", [CONSTANT])], origin=origin, started=1)
    assert report(store, "--results", other.folder.parent) == 0
    rows = {name: cell(store.folder, name) for name in seeds_by_method(store)}
    assert {name: (row["label"], row["mean"]) for name, row in rows.items()} == {
        "focal": ("focal", "100.0000"),
        "focal_2": ("focal (theirs)", "0.0000"),
    }


def test_a_search_that_has_chosen_but_not_yet_run_its_reported_seeds_gives_a_hole(store, figures):
    plan = write_sweep(store, [Model("a", [CONSTANT, (1, 1, 1, 1)])], 1, 8)
    (row,) = plan.rows
    candidates = [
        replace(each, search_id=each.run_ids[0], run_ids=[f"later{at}"]) for at, each in enumerate(row.candidates)
    ]
    plan = replace(plan, search="own_seed", rows=[replace(row, candidates=candidates)])
    assert not build_report(store, plan).complete
    assert [cell(store.folder, "a")[column] for column in ("status", "setting", "mean")] == [
        "missing",
        "choice = 1",
        "",
    ]
