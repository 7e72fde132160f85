"""A user's rows among the published ones give what training all of them together would."""

from dataclasses import replace

import pytest
from made_up_records import FOOLED, ROBUST, cell, read_csv
from report_tools import report, typeset

from shortcut_bench.cli import main
from shortcut_bench.store.record import StageLog

pytestmark = pytest.mark.slow

JOINED = ("--with", "published")


def by_pair(store):
    rows = read_csv(store.folder / "tables/comparisons.csv")
    return {(r["distribution"], r["metric"], r["family"], frozenset([r["method"], r["other"]])): r for r in rows}


def test_the_figures_and_tests_are_those_of_one_sweep_of_all_rows(board):
    mine = board.model("mine", [(0.9, 0.8, 0.8, 0.9)])
    alone, together = board.run("mine", [mine]), board.run("all", [mine, *board.baselines()])
    assert report(alone, *JOINED) == report(together) == 0
    joined, whole = read_csv(alone.folder / "table.csv"), read_csv(together.folder / "table.csv")
    assert {row["method"] for row in joined if row["provenance"] == "self-reported"} == {"mine"}
    for row in [*joined, *whole]:
        del row["published"], row["provenance"], row["sweep"], row["tied" if row["metric"] == "auroc" else "preset"]
    assert joined == whole
    ours, theirs = by_pair(alone), by_pair(together)
    assert ours.keys() == theirs.keys() and {row["told_apart"] for row in ours.values()} == {"true", "false"}
    for key, row in ours.items():
        # AUROC's tests are unpaired, as the scores are not published.
        assert float(row["p"]) == pytest.approx(float(theirs[key]["p"]), rel=0.02, abs=0.1 * (key[1] == "auroc"))


def test_many_pairs_bound_the_share_of_false_differences_and_say_so(board):
    shaky = [board.model(f"shaky{n}", [(0.9, 0.62 + 0.02 * n, 0.9, 0.9)]) for n in range(9)]
    store = board.run("mine", shaky)

    def tests_and_notes(*options):
        assert report(store, *options) == 0
        tests = [row for key, row in by_pair(store).items() if key[:2] == ("all", "worst_group_accuracy")]
        return tests, {"Hochberg" in (store.folder / name).read_text() for name in ("table.md", "report.html")}

    tests, said = tests_and_notes(*JOINED)
    tests = [row for row in tests if row["p_fdr"] != "0.05"]  # It is rounded.
    assert said == {True} and all((float(row["p_fdr"]) <= 0.05) == (row["told_apart"] == "true") for row in tests)
    assert any(float(row["p_fdr"]) <= 0.05 < float(row["p_holm"]) for row in tests)
    tests, said = tests_and_notes(*JOINED, "--methods", "naive_class,lff,shaky0")
    assert said == {False} and {row["p_fdr"] for row in tests} == {""}


def test_published_rows_are_marked_cited_and_have_macros(board, figures, tmp_path):
    store = board.run("mine", [board.model("mine")])
    assert report(store, *JOINED) == 0
    assert (
        "| Naive-Class¶ |" in (text := (store.folder / "table.md").read_text()) and "| mine (self-reported) |" in text
    )
    assert "liu2021just" in (store.folder / "references.bib").read_text()
    assert {row["row"] for row in read_csv(store.folder / "curves.csv")} == {"mine"}
    body = r"\input{macros}\input{table} JTT has \sbresult{digits_patch/jtt/anti/accuracy}."
    text = " ".join(typeset(store.folder, body)[1].split())
    assert f"JTT has {float(cell(store.folder, 'jtt')['mean']):.2f}." in text and "Verified: trained by" in text


@pytest.mark.parametrize(
    ("sweep", "said"),
    [
        ({"source": {"source": "celeba", "size": 64}}, "data.size is 64"),
        ({"suite_version": 2}, "version 2 of the suite, and the published rows have 1"),
        ({"size": 240}, "tested on other examples"),
        ({"info": {"example_digests": {"train": "other", "test_anti": "c"}}}, "the labels of train differ"),
        ({"info": {"split_digests": {"train": "other"}, "brightness": [100, 70, 140]}}, "its training images differ"),
    ],
)
def test_another_task_is_refused_by_name_and_nothing_is_written(board, capsys, sweep, said):
    store = board.run("mine", [board.model("mine")], **sweep)
    assert report(store, *JOINED) == 2
    assert said in capsys.readouterr().err and not (store.folder / "table.csv").exists()


def test_other_labels_in_only_the_last_seed_are_refused_with_published_rows_and_in_a_pack(board, capsys):
    store = board.run("mine", [board.model("first"), board.model("mine")])
    plan = store.read_plan(store.sweep_ids()[0])
    record = store.read_record(plan.variants[0].data_key, plan.rows[1].candidates[0].run_ids[-1])
    seen = store.read_predictions(record)
    seen["test_anti"] = replace(seen["test_anti"], labels=seen["test_anti"].scores.argmax(1))
    store.write_record(record, seen)
    assert report(store, *JOINED) == 2 and "a run of mine was tested on other" in capsys.readouterr().err
    assert main(["pack", "--results", str(store.folder.parent), "--out", str(pack := board.folder / "mine.zip")]) == 0
    assert main(["report", "--results", str(pack)]) == 2 and "labels in test_anti" in capsys.readouterr().err


def test_the_same_images_at_another_size_join_with_a_note(board):
    resized = {"split_digests": {"train": "other"}, "brightness": [101, 58, 140]}
    store = board.run("mine", [board.model("mine")], data="originals", info=resized)
    assert report(store, *JOINED) == 0 and "pixels differ slightly" in (store.folder / "table.tex").read_text()
    assert cell(store.folder, "mine")["differs"] == ""


def test_the_data_may_lie_in_any_folder(empty_board):
    board, (ours, theirs) = empty_board, ({"source": "folders", "images": f"/{home}/faces"} for home in "ab")
    board.publish(board.run("ours", board.baselines(), source=ours))
    assert report(board.run("mine", [board.model("mine")], source=theirs), *JOINED) == 0


def test_a_row_given_groups_is_tested_against_the_baseline_that_they_selected(empty_board):
    board, by_groups = empty_board, {"regime": "validation_groups", "rule": "worst_group"}
    strong = board.model("naive_class_by_groups", [FOOLED, ROBUST], label="Naive-Class", **by_groups)
    board.publish(board.run("ours", [board.baselines()[0], strong]))
    fair = [(0.9, 0.75, 0.75, 0.9)]
    store = board.run("mine", [board.model("mine", fair), board.model("mine_by_groups", fair, **by_groups)])
    assert report(store, *JOINED) == 0
    text = (store.folder / "table.md").read_text()
    assert "better than Naive-Class: mine 7" in text and "Not shown to beat Naive-Class: mine by groups 7" in text


def test_the_appendix_keeps_a_methods_columns_and_lines_together(board):
    names = [f"a_setting_with_a_long_name_{n}" for n in range(5)]
    search = {"varied": [dict.fromkeys(names, "some value " * n) for n in (3, 4)], "skills": [FOOLED, ROBUST]}
    models = [board.model(f"mine{n}", label=f"A method with a long name {n}", **search) for n in range(9)]
    store = board.run("mine", models)
    assert report(store, *JOINED) == 0
    parts = (store.folder / "tables/search.tex").read_text().split(r"\toprule")[1:]
    assert len(parts) > 1 and all("Hyperparameter" in part and "Chosen" in part for part in parts)
    assert not [part for part in parts if part.split(r"\midrule")[1].lstrip().startswith("&")]
    assert "Training the published rows took" in (store.folder / "tables/compute.tex").read_text()


def test_the_published_rows_need_no_sweep_for_their_appendix_cost_and_search_plots(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("shortcut_bench.reporting.build.figures_wanted", lambda: True)
    assert main(["report", "--suite", "waterbirds_frozen", *JOINED, "--methods", "sitar"]) == 0
    folder = tmp_path / "results/waterbirds_frozen"
    assert "Adam, own rate" in (folder / "tables/search.tex").read_text()
    assert "Training the published rows took" in (folder / "tables/compute.tex").read_text()
    assert (folder / "figures/search_sitar.pdf").is_file()


def stages(**changes):
    usual = {"name": "own", "key": "", "steps": 100, "seconds": 1.0, "reused": False, "precision": "fp32"}
    return {"record": {"stages": [StageLog(**usual | changes, path="eager")]}}


@pytest.mark.parametrize(
    ("model", "sweep", "differs"),
    [
        ({"training": {"steps": 200}}, {}, "training.steps 200, not 100"),
        ({"network": {"channels": [64]}}, {}, "model.channels [64], not [4]"),
        ({"training": {"steps": 100, "stops": 900}}, {}, "other draws, checkpoints or class weights"),
        ({"skills": [(1, 1, 1, 1), (0.99,) * 4]}, {}, "2 candidates, not 1"),
        (stages(augmentation="flip"), {}, "its own augmentation"),
        ({"record": {"stages": []}}, {}, "its own training loop"),
        ({"record": {"labels_asked": 500}}, {}, "500 group labels, where ours have at most 0"),
        ({}, {"seeds": 2}, "2 seeds, not 3"),
        ({}, {"protocol": 0}, "not run with --protocol board"),
        ({}, {"info": {"example_digests": {"train": "a", "test_anti": "c"}}}, "another validation set"),
    ],
)
def test_a_row_outside_the_protocol_is_tested_but_never_bold(board, model, sweep, differs):
    store = board.run("mine", [board.model("mine", **{"skills": [(1, 1, 1, 1)]} | model)], **sweep)
    assert report(store, *JOINED, "--methods", "naive_class,lff,mine") == 0
    own, other = (cell(store.folder, name, "all", "worst_group_accuracy") for name in ("mine", "lff"))
    assert (own["differs"], own["bold"], other["bold"]) == (differs, "false", "true")
    test = by_pair(store)["all", "worst_group_accuracy", "given nothing", frozenset(["mine", "lff"])]
    assert test["told_apart"] == "true" and "and is not ranked" in (store.folder / "table.md").read_text()


def test_the_answer_is_about_the_users_row(board):
    store = board.run("mine", [board.model("mine"), board.model("other", [FOOLED])])
    assert report(store, *JOINED) == 0 and "is number 1 of the 5 rows" in (store.folder / "table.md").read_text()


def test_a_users_row_never_replaces_a_published_one(board):
    store = board.run("mine", [board.baselines()[0], board.model("lff", [FOOLED])], seeds=1)
    assert report(store, *JOINED) == 0
    assert [cell(store.folder, name)["n"] for name in ("naive_class", "lff", "lff_own")] == ["3", "3", "1"]


def test_a_suite_with_nothing_published_says_which_have_some(board, capsys):
    assert report(board.run("mine", [board.model("mine")], suite="other"), *JOINED) == 2
    assert "Choose from digits_patch" in capsys.readouterr().err


def test_a_papers_spec_can_show_the_published_rows(board, tmp_path):
    store = board.run("mine", [board.model("mine")])
    pin = f'{{ suite = "digits_patch", id = "{store.sweep_ids()[0]}", with_published = true }}'
    (spec := tmp_path / "paper.toml").write_text(f'results = "mine"\nsweeps.a = {pin}\ntables.main.sweep = "a"')
    assert main(["report", "--spec", str(spec), "--out", str(tmp_path / "out")]) == 0
    assert "Naive-Class" in (tmp_path / "out/main.tex").read_text()


def test_a_report_refuses_another_selection_rule(board, capsys):
    assert report(board.run("mine", [board.model("mine")]), "--selection", "worst_group") == 2
    assert "fixes each row's selection rule" in capsys.readouterr().err
