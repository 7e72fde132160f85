"""A caption names the rules that were really used, and says once what holds for every row."""

import re
from dataclasses import replace

import msgspec
import pytest
from made_up_records import CONSTANT, FOOLED, ROBUST, Model, write_sweep
from report_tools import build_paper, report, typeset

from shortcut_bench.reporting.results.findings import gather, read_row
from shortcut_bench.reporting.results.frame import frames_of
from shortcut_bench.reporting.results.sweeps import Sweep
from shortcut_bench.reporting.style import Style
from shortcut_bench.reporting.tables.scores import main_table
from shortcut_bench.store.archive import Archive

TWO = [ROBUST, FOOLED]
BALANCED = {"class_balanced": True}
NO_GROUPS = {"shortcut_names": ["none"]}


def findings(store, models, **fields):
    plan = write_sweep(store, models, 1, 40, **fields)
    return gather(Archive([store]), Sweep(plan, [plan]))


def table_of(found):
    return main_table(frames_of(found, Style())[0], Style())


@pytest.mark.parametrize(
    ("models", "info", "said"),
    [
        ([Model("a"), Model("b")], {}, ""),
        ([Model("a", TWO), Model("b", TWO)], {}, "Tuning by worst-group validation accuracy."),
        ([Model("a", TWO)], NO_GROUPS, "Tuning by worst-class validation accuracy."),
        ([Model("a", TWO, rule="train_accuracy")], {}, "Tuning by validation accuracy."),
        (
            [Model("a", TWO), Model("b", TWO), Model("c", TWO, rule="worst_class"), Model("d")],
            {},
            "Tuning by worst-group validation accuracy; by worst-class validation accuracy for c; none for d.",
        ),
        (
            [Model("a"), Model("b"), Model("c", TWO)],
            {},
            "Tuning by worst-group validation accuracy for c; none for the others.",
        ),
    ],
)
def test_the_caption_names_the_rule_that_each_row_used(store, models, info, said):
    assert table_of(findings(store, models, rule="worst_group", info=info)).protocol == said


def test_where_nothing_was_selected_no_file_names_a_rule(store):
    write_sweep(store, [Model("a"), Model("b")], 1, 40)
    report(store)
    assert [name for name in ("table.tex", "table.md") if "train_accuracy" in (store.folder / name).read_text()] == []


def test_what_holds_for_every_trained_row_is_in_the_caption_and_marks_none(store):
    models = [Model(name, TWO, training=BALANCED) for name in ("naive_class", "mine")]
    table = table_of(findings(store, [*models, Model("majority", [CONSTANT])], rule="worst_group"))
    assert table.protocol == "Tuning by worst-group validation accuracy. Training is class-balanced."
    assert {line.marks for line in table.lines} == {section.title for section in table.sections} == {""}


def test_only_rows_with_more_than_the_caption_says_get_a_heading(store):
    models = [Model("dro", TWO, needs=("training_groups",)), Model("mine", TWO), Model("majority", [CONSTANT])]
    table = table_of(findings(store, models, rule="worst_group"))
    assert [(each.title, len(each.lines)) for each in table.sections] == [("", 2), ("Given training groups", 1)]


def test_erm_names_the_plain_classifier(store):
    (frame,) = frames_of(findings(store, [Model("naive_class"), Model("b")]), Style(methods=["b", "erm"]))
    assert [result.row.name for result in frame.rows] == list(frame.counts_as) == ["b", "naive_class"]


def test_a_method_with_its_own_loop_is_not_said_to_balance_classes(store):
    models = [Model("shared", training=BALANCED), Model("own", training=BALANCED, record={"stages": []})]
    table = table_of(findings(store, models))
    assert (table.protocol, [line.marks for line in table.lines]) == ("", ["§", ""])


def test_under_an_authors_caption_what_holds_for_every_row_is_still_printed(store):
    write_sweep(store, [Model("a", TWO, training=BALANCED)], 1, 40, rule="worst_group")
    report(store, "--caption", "Mine")
    printed = re.sub(r"(?m)^%.*", "", (store.folder / "table.tex").read_text())
    assert r"\caption{Mine}" in printed and "worst-group validation accuracy. Training is class-balanced." in printed


@pytest.mark.parametrize(
    ("labels", "shown"), [('row_labels = { jtt = "R&D" }', r"R\&D"), (r"row_labels_latex = { jtt = '$J^2$' }", "$J^2$")]
)
def test_an_authors_label_reaches_the_caption(store, labels, shown):
    plan = write_sweep(store, [Model("a"), Model("b", label="JTT, long"), Model("jtt", TWO, "JTT")], 1, 40)
    _, paper = build_paper(store, plan.sweep_id, f'[tables.t]\nsweep = "patch"\n{labels}')
    assert f"validation accuracy for {shown}; none" in re.search(r"\\caption.*", (paper / "t.tex").read_text())[0]
    assert typeset(paper, r"\input{t}")[1]


def test_one_table_can_have_a_method_under_two_rules_and_a_row_apart(store):
    skills = {"validation_skills": [(1, 0, 0, 1), (0.7,) * 4]}
    models = [Model("jtt", [(1, 0, 0, 1), (0.9,) * 4], **skills), Model("dfr", TWO, rule="worst_group")]
    (found,) = findings(store, [*models, Model("big", [(1,) * 4]), Model("wide")])
    plain, dfr, *large = found.rows
    again = read_row(found.reader, found.plan, msgspec.structs.replace(plain.row, name="again"), "worst_group")
    table = table_of(
        [replace(found, rows=[*(replace(each, differs=("a larger network",)) for each in large), plain, again, dfr])]
    )
    assert [(section.title, [line.name for line in section.lines]) for section in table.sections] == [
        ("Given no group labels", ["jtt"]),
        ("Given validation groups", ["again", "dfr"]),
        ("Not ranked, as outside the protocol", ["big", "wide"]),
    ]
    assert table.protocol == (
        "Without group labels: Tuning by validation accuracy for jtt; none for the others. "
        "With group labels: Tuning by worst-group validation accuracy."
    )
    anti = {line.name: line.cells[2] for line in table.lines}
    assert anti["jtt"].value == 0 and anti["again"].value > 70
    assert anti["big"].value == 100 and not anti["big"].bold and (anti["again"].bold or anti["dfr"].bold)
