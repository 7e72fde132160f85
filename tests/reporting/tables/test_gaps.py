"""Whac-A-Mole's metrics, on invented models whose accuracy in each cell is known."""

from itertools import product

import numpy as np
import pytest
from made_up_records import Model, cell, predictions, read_csv, write_sweep

from shortcut_bench.core.parts import Part
from shortcut_bench.reporting.build import build_report
from shortcut_bench.store.record import Record

PARTS = [Part(name=name, value_names=["no", "yes"], agrees=[[True, False], [False, True]]) for name in ("sky", "in_k")]
TRAINING = [[72, 18, 8, 2], [20, 80, 180, 720]]
GROUPS = ("training_groups",)
# The chance of a right answer where: none misleads, only the second, only the first, both.
NAIVE = (1.0, 0.8, 0.7, 0.1)
MODELS = [
    Model("naive_class", [NAIVE]),
    Model("twin", [NAIVE]),
    Model("trader", [(1.0, 0.4, 1.0, 0.4)], needs=GROUPS, group_labels="sky"),
    Model("mender", [(1.0, 0.8, 1.0, 0.8)], needs=GROUPS, group_labels="in_k"),
    Model("robust", [(0.95,) * 4], needs=GROUPS),
]


def report(store, models, size=400, exact=False, without=None):
    labels, values = np.repeat(list(product(range(2), range(4))), size, axis=0).T
    patients = np.arange(len(labels)) % size + size * labels
    kept = (4 * labels + values) != without
    info = {"parts": PARTS, "shortcut_names": list("abcd"), "distributions": ["neutral"]}
    info["counts"] = {"train": TRAINING, "test_neutral": [[size] * 4] * 2}
    plan = write_sweep(store, models, 3, info=info, skip=list(product([m.name for m in models], [0], range(3))))
    random = np.random.default_rng(0)
    for run in plan.runs():
        luck = (patients % size + 0.5) / size if exact else random.random(len(labels))
        skill = np.array(run.candidate.config["method"]["skill"])[values ^ (3 * labels)]
        right = labels == 0 if run.row.name == "majority" else luck < skill
        seen = predictions(right[kept], labels[kept], values[kept], patients[kept])
        names = {"suite": plan.suite, "method": run.row.name, "label": run.row.label, "needs": run.row.needs}
        record = Record(
            run_id=run.run_id, fingerprint=run.variant.data_key, seed=run.seed, config={}, status="done", **names
        )
        store.write_record(record, {"test_neutral": seen})
    return build_report(store, plan)


def test_the_figures_are_those_of_the_definition(store):
    report(store, MODELS[:1], exact=True)
    usual = 72 * 1.0 + 18 * 0.8 + 8 * 0.7 + 2 * 0.1
    expected = {("in_distribution", "balanced_accuracy"): usual, ("both", "gap"): 10 - usual}
    expected |= {("only_sky", "gap"): 70 - usual, ("only_in_k", "gap"): 80 - usual}
    expected |= {("by_sky", "worst_group_accuracy"): 40, ("by_in_k", "worst_group_accuracy"): 45}
    for key, figure in expected.items():
        row = cell(store.folder, "naive_class", *key)
        assert float(row["mean"]) == pytest.approx(figure)
        assert figure - 7 < float(row["ci_low"]) < figure - 0.3 and figure + 0.3 < float(row["ci_high"]) < figure + 7


@pytest.mark.slow
def test_only_a_real_trade_is_flagged_and_every_output_says_so(store, capsys):
    report(store, [*MODELS, Model("majority")]).print()
    rows = read_csv(store.folder / "table.csv")
    assert {row["method"] for row in rows if row["trades_shortcuts"] == "true"} == {"trader"}
    assert {row["method"]: row["group_labels"] for row in rows if row["group_labels"]} == {
        "trader": "sky",
        "mender": "in_k",
    }
    tests = [row for row in read_csv(store.folder / "tables/comparisons.csv") if row["metric"] == "gap"]
    assert {row["method"] for row in tests} - {row["method"] for row in tests if row["told_apart"] == "true"} == {
        "twin"
    }
    assert "majority" not in {row["method"] for row in tests}
    texts = {name: (store.folder / name).read_text("utf-8") for name in ("table.md", "report.html", "table.tex")}
    for text in (texts["table.md"], texts["report.html"], capsys.readouterr().out):
        assert "trader trades shortcuts: beside naive_class, it narrows the gap for sky" in text
        assert "Given training groups of in_k only" in text and "↓" in text
    assert "(trades shortcuts)" in texts["table.tex"] and r"\Downarrow" in texts["table.tex"]
    assert r"of in\_k only" in texts["table.tex"] and r"\ensuremath{-}" in texts["table.tex"]
    # Each had other labels, so none has a rival.
    assert {row["bold"] for row in rows if row["given"] == "training_groups"} == {"false"}


def test_curing_the_only_shortcut_in_use_is_no_trade(store):
    models = [Model("naive_class", [(1.0, 1.0, 0.0, 0.0)]), Model("robust", [(0.95,) * 4])]
    report(store, models, exact=True)
    tests = read_csv(store.folder / "tables/comparisons.csv")
    assert {row["told_apart"] for row in tests if row["metric"] == "gap"} == {"true"}
    assert cell(store.folder, "robust", "both", "gap")["trades_shortcuts"] == "false"


def test_a_trade_that_few_images_cannot_show_is_not_flagged(store):
    (frame,) = report(store, [MODELS[0], Model("trader", [(1.0, 0.7, 0.8, 0.1)])], size=20, exact=True).frames
    naive, trader = ([result.scores.cells[f"only_{p.name}", "gap"].mean for p in PARTS] for result in frame.rows)
    assert trader[0] > naive[0] + 5 and trader[1] < naive[1] - 5
    assert cell(store.folder, "trader", "both", "gap")["trades_shortcuts"] == "false"
    assert "No method is shown to narrow" in (store.folder / "table.md").read_text("utf-8")


def test_a_gap_that_lacks_a_class_is_not_given(store):
    report(store, MODELS[:2], without=1)
    statuses = [cell(store.folder, "twin", name, "gap")["status"] for name in ("only_sky", "only_in_k")]
    assert statuses == ["done", "not_applicable"]
    assert "some class has no test example with that combination" in (store.folder / "table.md").read_text("utf-8")
