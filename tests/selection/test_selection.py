import pytest
from made_up_records import FOOLED, ROBUST, Model, cell, read_csv, table_6, write_sweep
from report_tools import outputs, report

from shortcut_bench.core.data import DataInfo
from shortcut_bench.reporting.build import build_report
from shortcut_bench.selection.rules import Trial, choose, resolved
from shortcut_bench.store.plan import Candidate

# In turn the best by accuracy (87.5), by worst class (80) and by worst group (70).
ONE_FOR_EACH_RULE = [(1, 0, 0, 0.7), (0.82, 0.2, 0.2, 0.82), (0.7, 0.7, 0.7, 0.7)]


def trial(*scores):
    candidate = Candidate(varied={}, config={}, run_ids=[], shares="", cost=1)
    return Trial(candidate, [None] * len(scores), {"train_accuracy": list(scores)}, {"train_accuracy": 0.0})


@pytest.mark.parametrize(
    ("rule", "choice", "given"),
    [("train_accuracy", 0, "nothing"), ("worst_class", 1, "nothing"), ("worst_group", 2, "validation_groups")],
)
@pytest.mark.slow
def test_report_switches_the_rule_names_it_and_marks_the_use_of_group_labels(store, rule, choice, given):
    write_sweep(store, [Model("jtt", ONE_FOR_EACH_RULE), Model("naive_class")], size=2000)
    assert report(store, "--selection", rule) == 0
    row, tex = cell(store.folder, "jtt"), (store.folder / "table.tex").read_text()
    assert (row["setting"], row["rule"], row["candidates"], row["given"]) == (f"choice = {choice}", rule, "3", given)
    assert cell(store.folder, "naive_class")["given"] == "nothing"
    assert f"selection rule {rule}".replace("_", r"\_") in tex
    assert (r"\dagger" in tex) == (rule == "worst_group")


def test_selection_never_looks_at_test_scores(store):
    plan = write_sweep(store, [Model("jtt", [(1,) * 4, (0,) * 4], validation_skills=[(0.5,) * 4, (0.9,) * 4])])
    build_report(store, plan)
    assert float(cell(store.folder, "jtt")["mean"]) == 0


def test_a_row_with_a_rule_of_its_own_keeps_it(store):
    write_sweep(store, [Model("dfr", ONE_FOR_EACH_RULE, rule="worst_group")], size=2000)
    report(store, "--selection", "train_accuracy")
    assert cell(store.folder, "dfr")["setting"] == "choice = 2"


def test_the_inferred_groups_rule_reads_the_runs_own_score(store):
    model = Model("xrm", [ROBUST, FOOLED, ROBUST], rule="inferred_groups", own_scores=[0.5, 0.4, 0.6])
    build_report(store, write_sweep(store, [model]))
    assert (cell(store.folder, "xrm")["setting"], cell(store.folder, "xrm")["given"]) == ("choice = 2", "nothing")


def test_a_setting_is_chosen_by_its_mean_over_seeds_and_the_first_of_equals_wins():
    lucky, steady, twin, unfinished = trial(0.99, 0.5), trial(0.8, 0.8), trial(0.8, 0.8), trial(1.0)
    assert choose([lucky, steady, twin, unfinished], "train_accuracy") is steady


def test_a_row_is_partial_until_every_candidate_has_finished(store):
    built = build_report(store, write_sweep(store, table_6(), skip=[("jtt", 3, 1)]))
    assert not built.complete
    assert (cell(store.folder, "jtt")["status"], cell(store.folder, "naive_class")["status"]) == ("partial", "done")
    assert all("(partial)" in (store.folder / name).read_text() for name in ("table.tex", "table.md"))


def test_the_selection_table_sets_each_rules_choice_side_by_side(store):
    on_test = [(1, 0, 1, 1), (1, 0, 0, 1), (1, 1, 1, 1)]
    build_report(store, write_sweep(store, [Model("jtt", on_test, validation_skills=ONE_FOR_EACH_RULE)], 1, 2000))
    assert r"jtt & 3 & 0.00 & 0.00 & 100.00 \\" in (store.folder / "tables/selection.tex").read_text()


@pytest.mark.slow
def test_a_validation_report_shows_every_candidate_and_depends_on_no_test_figure(store, capsys, monkeypatch):
    plan = write_sweep(store, table_6())
    build_report(store, plan)
    report(store, "--split", "validation")
    rows, before, printed = read_csv(store.folder / "table.csv"), outputs(store.folder), capsys.readouterr().out
    assert len({row["setting"] for row in rows if row["method"] == "jtt"}) == 4
    assert {row["distribution"] for row in rows} == {"validation", "group_select"}
    assert set(before) == {"curves.csv", "table.csv", "table.md", "table.tex", "report.html", "chosen.toml"}

    read = type(store).read_predictions
    blind = lambda self, record, rule: {k: v for k, v in read(self, record, rule).items() if not k.startswith("test_")}  # noqa: E731
    monkeypatch.setattr(type(store), "read_predictions", blind)
    report(store, "--split", "validation")
    assert (outputs(store.folder), capsys.readouterr().out) == (before, printed)


@pytest.mark.parametrize(("second_class", "rule"), [([3, 0], "worst_group"), ([0, 0], "worst_class")])
def test_auto_takes_the_worst_group_only_if_every_class_has_grouped_validation_examples(second_class, rule):
    counts, blanks = {"group_select": [[9, 9], second_class]}, {"validation": [0, 40]}
    names = {"class_names": ["a", "b"], "shortcut_names": ["x", "y"], "distributions": [], "fingerprint": ""}
    info = DataInfo(counts=counts, ungrouped=blanks, image_shape=(2,), images_used=0, images_listed=0, **names)
    assert resolved("auto", info) == rule
