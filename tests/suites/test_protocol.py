"""`--protocol board`."""

import pandas as pd
import pytest
from grouped_tables import all_records, sets, write_grouped_table

import shortcut_bench as sb
from shortcut_bench.store.plan import SEARCH_SEED
from shortcut_bench.store.store import MODEL
from shortcut_bench.suites.grids import trials
from shortcut_bench.suites.loading import load_suite
from shortcut_bench.suites.planning import Request, make_plan
from shortcut_bench.suites.rows import all_recipes


def planned(*methods):
    return make_plan(Request(methods=methods, overrides=["protocol=board"]))


def test_each_method_has_a_row_in_each_regime_that_it_can_keep_to():
    rows = planned("naive_class", "xrm", "group_dro", "invariant").rows
    assert [(row.name, row.regime, row.rule) for row in rows] == [
        ("naive_class", "no_groups", "worst_class"),
        ("xrm", "no_groups", "inferred_groups"),
        ("naive_class_by_groups", "validation_groups", "auto"),
        ("xrm_by_groups", "validation_groups", "auto"),
        ("group_dro", "validation_groups", "auto"),
        ("invariant", "validation_groups", "auto"),
    ]


def test_every_row_gets_the_same_pairs_checkpoints_and_seeds_whatever_its_suite_says():
    plan = planned("naive_class", "jtt", "chroma_z2", "group_dro")
    trainings = [[each.config["training"] for each in row.candidates] for row in plan.rows]
    assert all(each == trainings[0] for each in trainings) and len(trainings[0]) == 8
    assert {(each["stops"], each["class_balanced"]) for each in trainings[0]} == {(12, True)}
    assert plan.seeds == list(range(10)) and {run.seed for run in plan.runs() if run.is_trial} == {SEARCH_SEED}


@pytest.mark.slow
def test_no_setting_rises_and_falls_with_another_over_the_eight_draws():
    ranges = dict.fromkeys("abcdefgh", sb.Uniform(0, 1))
    drawn = pd.DataFrame(trials(8, ranges, dict.fromkeys(ranges, 0)))
    assert not drawn.T.duplicated().any()


def test_the_searchs_seed_is_never_tested_saved_or_reported(sweep):
    write_grouped_table(sweep)
    assert sweep.run("--protocol", "board", "--methods", "naive_class", "--seeds", "2", *sets("training.steps=9")) == 0
    searched = [record for record in all_records(sweep) if record.seed == SEARCH_SEED]
    assert len(searched) == 8 and not any(MODEL in record.checksums for record in searched)
    splits = {name for record in searched for name in sweep.store.read_predictions(record)}
    assert splits == {"validation", "group_select"}
    rows = sb.load_results(sweep.store.folder)
    assert set(zip(rows.n, rows.candidates, rows.given, rows.status, strict=True)) == {
        (2, 8, "nothing", "done"),
        (2, 8, "validation_groups", "done"),
    }


def test_no_method_keeps_a_training_of_its_own_from_a_built_in_suite():
    def decay(*overrides):
        suite = load_suite("dogs_cats", "quick", overrides)[0]
        return all_recipes(suite)["group_dro"].training.get("weight_decay")

    assert (decay(), decay("protocol=board")) == (0.003, None)


def test_only_the_boards_celeba_suites_read_the_published_sample():
    suites = (load_suite(name, "quick", ["protocol=board"])[0] for name in ("celeba_patch", "celeba_clean"))
    assert [suite.data.get("published_sample") for suite in suites] == [True, None]


@pytest.mark.parametrize("key", ["selection", "methods.jtt.selection"])
def test_another_selection_rule_is_refused(key):
    with pytest.raises(sb.InputError, match="fixes each row's selection rule"):
        make_plan(Request(methods=["jtt"], overrides=["protocol=board", f"{key}=worst_group"]))
