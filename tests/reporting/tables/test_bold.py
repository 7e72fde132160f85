import made_up_records
from made_up_records import CONSTANT, FOOLED, ROBUST, Model, cell, read_csv, write_sweep
from msgspec.structs import replace
from report_tools import report

PERFECT = (1, 1, 1, 1)


def marked(store, mark, distribution="anti", metric="accuracy"):
    wanted = distribution, metric, "true"
    rows = read_csv(store.folder / "table.csv")
    return {row["method"] for row in rows if (row["distribution"], row["metric"], row[mark]) == wanted}


def test_only_the_best_mean_is_bold_and_a_close_row_gets_the_quiet_mark(store):
    write_sweep(store, [Model("best", [PERFECT]), Model("close", [(0.98,) * 4]), Model("far", [(0.6,) * 4])], 1)
    report(store)
    assert (marked(store, "bold"), marked(store, "tied")) == ({"best"}, {"close"})
    assert r"$^{\diamond}$" in next(line for line in (store.folder / "table.tex").open() if line.startswith("close"))


def test_a_collapsed_row_does_not_compete(store):
    write_sweep(store, [Model("constant", [CONSTANT]), Model("fooled", [(1, 0, 0, 1)])], 1)
    report(store)
    assert (marked(store, "bold", "train"), marked(store, "bold"), marked(store, "tied")) == ({"fooled"}, set(), set())


def test_a_row_that_only_reverses_the_shortcut_is_not_bold_on_shifted_data(store):
    write_sweep(store, [Model("reversed", [(0, 1, 1, 0)]), Model("sound", [ROBUST])], 1)
    report(store)
    assert float(cell(store.folder, "reversed")["mean"]) == 100
    assert (marked(store, "bold"), marked(store, "bold", "all", "worst_group_accuracy")) == (set(), {"sound"})


def test_the_answer_and_the_table_read_the_same_test(store):
    models = [Model(f"m{n}", [(0.9, 0.5 + 0.05 * n, 0.9, 0.9)]) for n in range(5)]
    write_sweep(
        store, [*models, Model("dro", needs=("training_groups",)), Model("naive_class", [(0.9, 0.4, 0.9, 0.9)])], 1
    )
    report(store)
    tests = read_csv(store.folder / "tables/comparisons.csv")
    worst = [test for test in tests if (test["distribution"], test["metric"]) == ("all", "worst_group_accuracy")]
    answer, table = (
        {test["method"]: test["p_holm"] for test in worst if (test["family"], test["other"]) == (family, "naive_class")}
        for family in ("against the baseline", "given nothing")
    )
    assert len(table) == 5 and answer == table | {"dro": answer["dro"]}


def test_a_users_own_model_is_the_baseline_when_there_is_one(store):
    write_sweep(store, [Model("naive_class"), Model("my_model", [FOOLED], network={"trained": "m.py:load"})], 1)
    report(store)
    assert "Worst group above chance (50), and better than my_model" in (store.folder / "table.md").read_text(
        encoding="utf-8"
    )


def test_a_tuned_plain_classifier_is_the_baseline_when_there_is_no_other(store, monkeypatch):
    row = made_up_records._row
    monkeypatch.setattr(
        made_up_records,
        "_row",
        lambda model, *rest: replace(row(model, *rest), method=model.name.removesuffix("_tuned")),
    )
    write_sweep(store, [Model("naive_class_tuned", [(0.98,) * 4]), Model("best", [PERFECT])], 1)
    report(store)
    assert marked(store, "tied", "all", "worst_group_accuracy") == {"naive_class_tuned"}
    assert "no method is shown to beat it" in (store.folder / "table.md").read_text(encoding="utf-8")


def test_a_row_that_is_only_called_my_model_is_not_the_baseline(store):
    write_sweep(store, [Model("naive_class", [FOOLED]), Model("my_model")], 1)
    report(store)
    assert "my_model resists the shortcut" in (store.folder / "table.md").read_text(encoding="utf-8")


def test_an_interval_from_seeds_far_apart_is_marked(store):
    write_sweep(store, [Model("erratic", [(0.5,) * 4]), Model("steady", [PERFECT])], seeds=6, size=4)
    report(store, "--spread", "interval")
    assert marked(store, "seeds_far_apart") == {"erratic"}
    assert "Interval unreliable." in (store.folder / "table.tex").read_text()
