"""Slices in made-up features, where the truth is known."""

from dataclasses import replace

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from shortcut_bench.diagnose.discover.rules import Searched, tells_classes_apart
from shortcut_bench.diagnose.discover.slices import find_slices as slices_and_doubt
from shortcut_bench.diagnose.discover.slices import sides_of_an_attribute
from shortcut_bench.diagnose.discover.views import OWN, SHALLOW
from shortcut_bench.diagnose.discover.words import telling_words, vocabulary


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def searched(labels, answers, views, units=None):
    units = torch.arange(len(labels)) if units is None else units
    logits = 3 * F.one_hot(answers, int(labels.max()) + 1) + torch.rand(len(labels), int(labels.max()) + 1)
    return Searched(labels, logits, units, units // 6 % 2, {name: [points] * 2 for name, points in views.items()})


def looking(*cues):
    """Each cue has a direction of its own, among others that are noise."""
    return torch.cat([7.0 * torch.stack(cues, 1), torch.zeros(len(cues[0]), 10)], 1) + torch.randn(
        len(cues[0]), len(cues) + 10
    )


def find_slices(searched):
    return slices_and_doubt(searched)[0]


def flagged(found):
    return [each for each in found if each.flagged]


def test_a_slice_holds_the_images_with_the_mark_also_those_that_the_model_got_right():
    labels = torch.arange(2000) % 2
    marks = labels ^ (torch.rand(2000) < 0.06)
    answers = torch.where(torch.rand(2000) < 0.6, marks, labels) ^ (torch.rand(2000) < 0.03)
    found = find_slices(searched(labels, answers, {SHALLOW: looking(labels, marks)}))
    assert sides_of_an_attribute(found) == flagged(found) and len(found) == 2
    for each in found:
        true = ((labels == each.label) & (marks != labels)).numpy()
        assert len(np.setxor1d(each.members, np.flatnonzero(true))) <= 2
        assert each.low < each.accuracy == pytest.approx((answers == labels).numpy()[true].mean(), abs=0.03)
        assert each.accuracy_elsewhere > 0.95


@pytest.mark.slow
def test_a_second_look_finds_a_second_cause():
    labels = torch.arange(4000) % 2
    first, second = labels ^ (torch.rand(2, 4000) < torch.tensor([[0.08], [0.04]]))
    answers = torch.where(first != labels, first, second)
    found = flagged(find_slices(searched(labels, answers, {SHALLOW: looking(first, second)})))
    members = np.concatenate([each.members for each in found])
    assert len(set(members)) == len(members) and np.isin(np.flatnonzero(answers != labels), members).mean() > 0.97


@pytest.mark.parametrize("own_colours", [True, False])
@pytest.mark.slow
def test_with_three_classes_an_attribute_has_a_value_for_each_or_speaks_for_one(own_colours):
    labels = torch.arange(3000) % 3
    answers = torch.where(torch.rand(3000) < 0.15, torch.randint(3, (3000,)), labels)
    cues = F.one_hot(answers).T[: 3 if own_colours else 1]
    answers = answers if own_colours else torch.where((answers == 0) | (labels == 0), answers, labels)
    rule = sides_of_an_attribute(find_slices(searched(labels, answers, {SHALLOW: looking(*cues)})))[0].rule
    assert rule.value_names(["a", "b", "c"]) == (
        ["like_a", "like_b", "like_c"] if own_colours else ["unlike_a", "like_a"]
    )
    assert (rule.values == (answers if own_colours else cues[0])).float().mean() > 0.99


@pytest.mark.slow
def test_mistakes_that_only_the_models_own_features_show_are_not_flagged():
    labels = torch.arange(600) % 2
    every = (labels ^ (torch.rand(600) < 0.2) for _ in range(20))
    found = [find_slices(searched(labels, each, {OWN: looking(each), SHALLOW: looking(labels)})) for each in every]
    assert sum(bool(flagged(slices)) for slices in found) <= 1
    assert {each.rule.view for slices in found for each in slices} == {SHALLOW}


@pytest.mark.slow
def test_two_equally_strong_marks_are_not_merged_into_one_attribute():
    labels = torch.arange(4000) % 2
    marks = labels ^ (torch.rand(2, 4000) < 0.08)
    answers = torch.where((marks != labels).any(0), 1 - labels, labels)
    rule = sides_of_an_attribute(find_slices(searched(labels, answers, {SHALLOW: looking(labels, *marks)})))[0].rule
    assert (rule.values == marks).float().mean(1).max() > 0.99


def test_images_that_are_hard_in_every_class_are_slices_and_no_attribute():
    labels, unclear = torch.arange(2000) % 2, torch.rand(2000) < 0.2
    answers = torch.where(unclear, torch.randint(2, (2000,)), labels)
    found = find_slices(searched(labels, answers, {SHALLOW: looking(torch.where(unclear, 1, 2 * labels))}))
    assert {each.label for each in flagged(found)} == {0, 1} and not sides_of_an_attribute(found)


@pytest.mark.parametrize("has_real_cue", [True, False])
def test_wrong_labels_are_told_from_a_shortcut_by_the_lack_of_another_cue(has_real_cue):
    labels = torch.arange(2000) % 2
    answers = labels ^ (torch.rand(2000) < 0.08)
    images = searched(labels, answers, {SHALLOW: looking(answers, 0.3 * has_real_cue * labels)})
    assert tells_classes_apart(images, sides_of_an_attribute(find_slices(images))[0].rule) == has_real_cue


def test_many_alike_images_of_a_few_patients_are_not_taken_for_evidence():
    patients = torch.arange(36).repeat_interleave(40)
    labels, marks = patients % 2, (patients % 12 == 0) | (patients % 12 == 6)
    views, answers = {SHALLOW: looking(marks.long())}, labels ^ (marks & (patients < 12))
    by_patient = searched(labels, answers, views, patients)
    assert not flagged(find_slices(by_patient))
    assert flagged(find_slices(replace(by_patient, units=torch.arange(len(labels)))))


def test_a_word_must_set_the_slice_apart_and_not_merely_fit_all_its_images():
    inside, outside = torch.randn(2, 40, 30) / 100
    inside += 0.1
    inside[:, 7] += 0.03
    assert telling_words(inside, outside) == [7] and telling_words(outside[:20], outside[20:]) == []
    assert len(set(vocabulary())) == len(vocabulary()) > 100
