"""What casts doubt on a figure reaches every place that shows the figure."""

import pytest
from made_up_records import CONSTANT, Model, cell, read_csv, write_sweep
from report_tools import outputs, report

import shortcut_bench as sb
from shortcut_bench.cli import main
from shortcut_bench.reporting.escaping import latex
from shortcut_bench.store.store import Store

LEAK = "Twelve images are identical to one in another split."


@pytest.mark.parametrize("options", [[], ["--bare"], ["--split", "validation"]])
def test_a_warning_about_the_data_is_in_every_output(store, capsys, options):
    write_sweep(store, [Model("ours")], info={"warnings": [LEAK]})
    assert report(store, *options) == 0
    assert LEAK in " ".join(capsys.readouterr().out.split())
    without_figures = (
        "tables/comparisons.csv",
        "tables/cost.tex",
        "tables/settings.tex",
        "tables/search.tex",
        "tables/compute.tex",
        "references.bib",
        "curves.csv",
    )
    texts = {name: content.decode() for name, content in outputs(store.folder).items() if name not in without_figures}
    assert len(texts) >= 4 and [name for name, text in texts.items() if LEAK not in text] == []
    assert set(sb.load_results(store.folder)["warnings"]) == {LEAK}


def test_it_is_in_the_table_across_suites(store):
    write_sweep(store, [Model("ours")], info={"warnings": [LEAK]})
    write_sweep(Store(store.folder.with_name("other")), [Model("ours")])
    assert main(["report", "--suite", "made_up", "--suite", "other", "--results", str(store.folder.parent)]) == 0
    assert f"{LEAK[:-1]} (Made-up patch (made\\_up))." in (store.folder.parent / "suites.tex").read_text()


def test_a_stored_distribution_that_lacks_a_class_gets_no_figure(store):
    counts = {f"test_{name}": [[50, 50], [50, 50]] for name in ("train", "neutral")} | {"test_anti": [[0, 9], [0, 0]]}
    write_sweep(store, [Model("ours", [CONSTANT])], info={"counts": counts | {"train": [[9, 0], [0, 9]]}})
    report(store)
    assert (cell(store.folder, "ours")["status"], cell(store.folder, "ours")["mean"]) == ("not_applicable", "")
    assert cell(store.folder, "ours", "neutral")["mean"] == "50.0000"
    assert "anti is n/a: It has no image of 'dog'." in (store.folder / "table.md").read_text(encoding="utf-8")


def test_the_oracles_row_says_what_it_was_trained_on(store):
    models = [Model("ours"), Model("oracle", needs=["shortcut_free_data"])]
    write_sweep(store, models, info={"split_notes": {"shortcut_free_train": "trained on one image."}})
    report(store)
    assert "% oracle: trained on one image." in (store.folder / "table.tex").read_text()


def test_candidates_that_all_tie_are_not_said_to_be_chosen(store):
    write_sweep(store, [Model("ours", [CONSTANT, CONSTANT])])
    report(store)
    assert {row["candidates"] for row in read_csv(store.folder / "table.csv")} == {"2"}
    assert "the first of 2 candidates, which all tied" in (store.folder / "table.md").read_text(encoding="utf-8")


def test_powers_and_indices_stay_what_they_are_in_latex():
    assert latex("10³, 10⁻¹² z₁") == (r"10\textsuperscript{3}, 10\textsuperscript{\ensuremath{-}12} z\textsubscript{1}")
