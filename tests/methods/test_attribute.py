"""The attribute that `discover` infers, and its use as a source of groups."""

import pytest
import torch
import torch.nn.functional as F
from small_sets import prepared
from toys import toy_trainer

from shortcut_bench.methods.shared.attribute import guesses_from, is_clear, settled_attribute
from shortcut_bench.methods.shared.pairs import method_named
from shortcut_bench.nets.networks import Networks
from shortcut_bench.nets.settings import ModelSettings
from shortcut_bench.runs.fitting import fit_method
from shortcut_bench.runs.tasks import Tasks


def test_a_value_is_what_differs_within_the_classes_however_far_apart_those_are():
    torch.manual_seed(0)
    labels = torch.arange(4000) % 2
    marks = labels ^ (torch.rand(4000) < 0.05)
    points = torch.stack([30 * labels, 6 * marks, 0 * marks], 1) + torch.randn(4000, 3)
    guess = torch.where(torch.rand(4000) < 0.3, marks, labels)
    attribute = settled_attribute(points, labels, F.one_hot(guess), 2)
    values = attribute.scores(points, labels).argmax(1)
    assert (values == marks)[marks != labels].float().mean() > 0.98 and 5.7 < attribute.separation < 6.3
    assert is_clear(attribute.evidence(points, labels), values, labels)
    assert not is_clear(F.pad(points[:, 2:], (1, 0)), (points[:, 2] > 0).long(), labels)


def test_the_guesses_are_the_answers_the_centred_scores_and_the_least_sure_tenth():
    labels, margins = torch.arange(40) // 20, torch.cat([torch.arange(-19.5, 0), torch.arange(-0.5, 19)])
    answers, centred, lowest = guesses_from(F.pad(margins[:, None], (1, 0)), labels)
    assert [(guess != labels).nonzero()[:, 0].tolist() for guess in (answers, lowest)] == [[20], [18, 19, 20, 21]]
    assert centred.tolist() == ([0] * 10 + [1] * 10) * 2


@pytest.mark.slow
def test_as_a_source_it_finds_a_patch(tmp_path):
    shortcut = {"kind": "patch", "probability": 0.9, "negative_probability": 0.1}
    data = prepared(tmp_path, {"source": "digits", "train_size": 1500, "eval_copies": 1}, shortcut)
    trainer = toy_trainer(tmp_path, nets=Networks(ModelSettings(channels=(8, 16)), (3, 16, 16), 2), steps=60)
    fit_method(method_named("discover+rwg")(), Tasks(data, "cpu"), trainer)
    assert (trainer.inferred[1].shortcuts.numpy() == data.splits["train"].shortcuts).mean() > 0.99
