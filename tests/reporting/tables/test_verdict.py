"""The verdict says what the evidence shows, and claims no more."""

import pytest
from made_up_records import CONSTANT, FOOLED, ROBUST, Model, read_csv, write_sweep

from shortcut_bench.reporting.build import build_report
from shortcut_bench.reporting.tables.verdict import judge

PERFECT, PATCH = (1, 1, 1, 1), (1, 0, 0, 1)


def verdict(store, baseline, *skills, size=400, **fields):
    others = [Model(f"m{n}", [skill], **fields) for n, skill in enumerate(skills)]
    plan = write_sweep(store, [Model("naive_class", [baseline], "ERM", **fields), *others], 1, size)
    return judge(build_report(store, plan).frames[0])


@pytest.mark.parametrize(
    ("baseline", "skill", "size", "headline"),
    [
        (FOOLED, ROBUST, 400, "m0 resists the shortcut."),
        (FOOLED, (0.9, 0.4, 0.9, 0.9), 400, "m0 beats ERM, but no method is shown to beat chance on every group."),
        (ROBUST, ROBUST, 400, "ERM is itself above chance on every group, and no method is shown to beat it."),
        ((0.85,) * 4, PERFECT, 16, "Every group is above chance for m0, but no method is shown to beat ERM."),
        (FOOLED, CONSTANT, 400, "No method is shown to resist the shortcut."),
        (FOOLED, PERFECT, 4, "No method is shown to resist the shortcut."),
    ],
)
def test_the_headline_follows_the_evidence(store, baseline, skill, size, headline):
    assert verdict(store, baseline, skill, size=size).headline.startswith(headline)


def test_the_lead_over_the_baseline_has_its_figures(store):
    said = verdict(store, PATCH, PERFECT).lead
    assert said == "m0 beats ERM on the worst group (100.0 against 0.0) and on ‘anti’ (100.0 against 0.0)."


def test_where_the_worst_group_is_too_small_for_a_test_the_shifted_data_can_show_the_lead(store):
    said = verdict(store, PATCH, *[PERFECT] * 4, size=16)
    assert "No method" not in said.headline
    assert said.lead == (
        "m0 beats ERM on ‘anti’ (100.0 against 0.0). "
        "Its lead on the worst group (100.0 against 0.0) is not significant."
    )
    tests = [row for row in read_csv(store.folder / "tables/comparisons.csv") if row["family"].endswith("baseline")]
    assert {(row["distribution"], row["told_apart"]) for row in tests} == {("all", "false"), ("anti", "true")}


@pytest.mark.parametrize("skill", [CONSTANT, (0, 1, 1, 0)])
def test_a_constant_answer_or_a_reversed_shortcut_beats_nothing_though_it_scores_more_on_anti(store, skill):
    said = verdict(store, PATCH, skill)
    assert (said.headline, said.lead) == ("No method is shown to resist the shortcut.", "")


def test_what_a_method_was_given_is_not_repeated_if_the_baseline_had_it_too(store):
    assert verdict(store, PATCH, PERFECT, needs=("validation_groups",)).headline == "m0 resists the shortcut."
