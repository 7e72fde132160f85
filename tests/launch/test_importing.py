"""`import`: predictions from a script of the user's own."""

from pathlib import Path

import pandas as pd
import pytest
from made_up_records import cell, read_csv

import shortcut_bench as sb
from shortcut_bench.cli import main

pytestmark = pytest.mark.slow

SMALL = {"data.train_size": 64, "data.eval_copies": 1, "training.steps": 2, "training.stops": 1, "local.workers": 1}
SETS = [f"--set={key}={value}" for key, value in SMALL.items()]


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture(scope="module")
def truth(cache):
    splits = sb.load_splits(settings=SMALL, cache=cache)
    tests = {name: split for name, split in splits.items() if name.startswith("test_")}
    tables = ({"distribution": n, "id": s.ids, "prediction": s.labels, "patch": s.shortcuts} for n, s in tests.items())
    return pd.concat(map(pd.DataFrame, tables), ignore_index=True)


@pytest.fixture
def imported(tmp_path, monkeypatch, no_figures, cache):
    def run(*tables, options=()):
        for seed, table in enumerate(tables):
            table.to_csv(f"{seed}.csv", index=False)
        files = [f"{seed}.csv" for seed in range(len(tables))]
        return main(["import", "--suite=digits_patch", "--name=mine", f"--cache={cache}", *SETS, *options, *files])

    monkeypatch.chdir(tmp_path)
    return run


def test_each_file_is_a_seed_in_any_order_and_by_name_or_position(imported, truth, tmp_path):
    by_patch = truth.assign(prediction=truth.patch.map({0: "0-4", 1: "5-9"}), distribution=truth.distribution.str[5:])
    assert imported(truth.sample(frac=1, random_state=0), by_patch, options=["--given=training_groups"]) == 0
    folder = tmp_path / "results/digits_patch"
    assert [float(cell(folder, "mine", name)["mean"]) for name in ("train", "anti")] == [100, 50]
    row = cell(folder, "mine", metric="auroc")
    assert (row["mean"], row["given"], row["provenance"]) == ("", "training_groups", "self-reported")
    assert all("self-reported" in (folder / name).read_text() for name in ("table.tex", "table.md", "report.html"))
    with pytest.raises(sb.InputError, match="has no model"):
        sb.load_model(folder, "mine")


def test_it_is_tested_against_rows_trained_before_or_after_and_a_second_import_replaces_it(imported, truth, cache):
    def rows():
        return set(sb.load_results().method)

    assert main(["--methods=naive_class", f"--cache={cache}", *SETS]) == 0
    assert imported(truth.assign(prediction=0)) == imported(truth) == 0 and rows() == {"naive_class", "mine"}
    tests = read_csv(Path("results/digits_patch/tables/comparisons.csv"))
    assert {(t["method"], t["told_apart"]) for t in tests if t["family"] == "against the baseline"} == {
        ("mine", "true")
    }
    assert main(["--methods=majority", f"--cache={cache}", *SETS]) == 0 and rows() == {"majority", "mine"}


@pytest.mark.parametrize(
    ("spoil", "said"),
    [
        (lambda table: table.iloc[:-2], "lacks 2 ids of the"),
        (lambda table: table[table.distribution != "test_neutral"], "in test_neutral"),
        (lambda table: pd.concat([table, table.iloc[:1]]), "an earlier row of test_train has too"),
        (lambda table: table.assign(id=table.id % 1000), "line 2"),
        (lambda table: table.assign(distribution="validation"), "no test distribution"),
        (lambda table: table.assign(prediction=0.7), "which is no class"),
        (lambda table: table.drop(columns="id"), "'id'"),
    ],
)
def test_a_faulty_file_is_refused_with_the_cause_and_no_seed_is_stored(imported, truth, tmp_path, capsys, spoil, said):
    assert imported(truth, spoil(truth)) == 2
    error = capsys.readouterr().err
    assert said in error and "1.csv" in error and not list(tmp_path.glob("results/*/sweeps/*"))


def test_the_ids_of_other_data_are_unknown(imported, truth, capsys):
    assert imported(truth, options=["--set=data.seed=1"]) == 2 and "no example of test_train" in capsys.readouterr().err


def test_repeated_predictions_get_a_warning_and_no_search_or_cost_is_made_up(imported, truth, tmp_path, capsys):
    assert imported(truth, truth.assign(prediction=0), truth, options=["--given=training_groups"]) == 0
    assert "0.csv, 2.csv repeat" in " ".join(capsys.readouterr().err.split())
    folder = tmp_path / "results/digits_patch"
    assert cell(folder, "mine")["candidates"] == "" and "unknown" in (folder / "tables/compute.tex").read_text()
    assert "--set training.steps=2" in (page := (folder / "report.html").read_text()) and "--given training_g" in page
