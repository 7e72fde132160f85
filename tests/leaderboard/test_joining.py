"""A user's rows among the published ones give what training all of them together would."""

import pytest
from made_up_records import FOOLED, cell, read_csv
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
    assert {row["method"] for row in joined if row["published"] == "false"} == {"mine"}
    for row in [*joined, *whole]:
        del row["published"], row["sweep"], row["tied" if row["metric"] == "auroc" else "preset"]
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
    assert said == {True} and all((float(row["p_fdr"]) <= 0.05) == (row["told_apart"] == "true") for row in tests)
    assert any(float(row["p_fdr"]) <= 0.05 < float(row["p_holm"]) for row in tests)
    tests, said = tests_and_notes(*JOINED, "--methods", "naive_class,lff,shaky0")
    assert said == {False} and {row["p_fdr"] for row in tests} == {""}


def test_published_rows_are_marked_cited_and_have_macros(board, figures, tmp_path):
    store = board.run("mine", [board.model("mine")])
    assert report(store, *JOINED) == 0
    assert "| Naive-Class¶ |" in (text := (store.folder / "table.md").read_text()) and "| mine |" in text
    assert "liu2021just" in (store.folder / "references.bib").read_text()
    assert {row["row"] for row in read_csv(store.folder / "curves.csv")} == {"mine"}
    body = r"\input{macros}\input{table} JTT has \sbresult{digits_patch/jtt/anti/accuracy}."
    text = " ".join(typeset(store.folder, body)[1].split())
    assert f"JTT has {float(cell(store.folder, 'jtt')['mean']):.2f}." in text and "Published by Shortcut Bench" in text


@pytest.mark.parametrize(
    ("model", "sweep", "said"),
    [
        ({"training": {"steps": 200}}, {}, "training.steps of the row mine is 200, and the published rows have 100"),
        ({"training": {"steps": 200}}, {"preset": "paper"}, "--preset quick"),
        ({"network": {"channels": [64]}}, {}, "model.channels of the row mine is [64]"),
        ({}, {"source": {"source": "celeba", "size": 64}}, "data.size is 64"),
        ({}, {"size": 240}, "--set data.published_sample=true"),
    ],
)
def test_another_task_is_refused_by_name_and_nothing_is_written(board, capsys, model, sweep, said):
    store = board.run("mine", [board.model("mine", **model)], **sweep)
    assert report(store, *JOINED) == 2
    assert said in capsys.readouterr().err and not (store.folder / "table.csv").exists()


def test_other_labels_with_the_same_counts_are_refused(board, capsys, monkeypatch):
    import made_up_records

    labels, splits = made_up_records._groups(200)
    monkeypatch.setattr(made_up_records, "_groups", lambda _: (labels[::-1], {k: v[::-1] for k, v in splits.items()}))
    assert report(board.run("mine", [board.model("mine")]), *JOINED) == 2
    assert "labels differ" in capsys.readouterr().err


def test_the_same_examples_with_other_pixels_join_with_a_note(board):
    source = {"source": "celeba", "published_sample": True}
    store = board.run("mine", [board.model("mine")], data="originals", source=source)
    assert report(store, *JOINED) == 0 and "pixels differ by resizing" in (store.folder / "table.tex").read_text()


def test_the_answer_is_about_the_users_row_and_says_if_it_trained_longer(board):
    stage = StageLog(name="long", key="", steps=900, seconds=1.0, reused=False, precision="fp32", path="eager")
    store = board.run("mine", [board.model("mine", record={"stages": [stage]}), board.model("other", [FOOLED])])
    assert report(store, *JOINED) == 0 and "is number 1 of the 5 rows" in (store.folder / "table.md").read_text()
    assert "Steps: mine 900, where Naive-Class has 100." in (store.folder / "table.tex").read_text()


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


def test_the_note_on_steps_has_the_authors_labels(board, tmp_path):
    stage = StageLog(name="long", key="", steps=900, seconds=1.0, reused=False, precision="fp32", path="eager")
    store = board.run("mine", [board.model("mine", record={"stages": [stage]})])
    pin = f'{{ suite = "digits_patch", id = "{store.sweep_ids()[0]}", with_published = true }}'
    table = '{ sweep = "a", row_labels = { mine = "Ours", naive_class = "ERM" } }'
    (spec := tmp_path / "paper.toml").write_text(f'results = "mine"\nsweeps.a = {pin}\ntables.main = {table}')
    assert main(["report", "--spec", str(spec), "--out", str(tmp_path / "out")]) == 0
    tex = (tmp_path / "out/main.tex").read_text()
    assert "Steps: Ours 900, where ERM has 100." in tex and "Naive-Class" not in tex
