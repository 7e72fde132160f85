"""Shallow-First's rule, its clusters, and the whole method on a mark that moves."""

import pytest
import torch
import torch.nn.functional as F
from small_sets import prepared
from toys import NETS, first_batch, same_weights, toy_task, toy_trainer

from shortcut_bench.core.task import Split, Task
from shortcut_bench.methods.shallow_first import ShallowAnswers, ShallowFirst
from shortcut_bench.methods.shared.cues import Cue, balanced, one_sided_values, sharpened
from shortcut_bench.methods.shared.method import METHODS
from shortcut_bench.methods.shared.pasting import PastedWindows, tone_curves, with_amplitudes_of
from shortcut_bench.methods.shared.settling import in_the_gap, settled
from shortcut_bench.nets.networks import Networks
from shortcut_bench.nets.settings import ModelSettings
from shortcut_bench.runs.fitting import fit_method
from shortcut_bench.runs.tasks import Tasks


@pytest.mark.parametrize(
    ("counts", "left_out"),
    [
        ([[995, 5], [10, 90]], [False, True]),  # a mark that only positives have
        ([[10, 90], [995, 5]], [False, True]),
        ([[90, 10], [10, 90]], [False, False]),  # a colour that both classes have
        ([[995, 5], [5, 995]], [False, False]),  # leaving both out would leave nothing
        ([[1, 199], [100, 0]], [False, False]),
        ([[50, 50, 0], [50, 50, 0], [5, 5, 90]], [False, False, True]),
        ([[50, 50, 0], [50, 50, 0], [1, 0, 99]], [False, False, False]),  # a class that is simply easy
    ],
)
def test_a_value_is_left_out_if_one_class_alone_has_it_and_can_spare_it(counts, left_out):
    n = len(counts)
    groups = torch.arange(n * n).repeat_interleave(torch.tensor(counts).flatten())
    split = Split(torch.zeros(len(groups), 1), groups // n, n).grouped_by(groups % n, n)
    assert one_sided_values(split, 0.02).tolist() == left_out
    assert not one_sided_values(split, 0).any()


def test_settling_keeps_a_cue_that_is_there_or_not_and_drops_one_that_comes_in_degrees():
    noise, marked = torch.randn(2000, 2, generator=torch.Generator().manual_seed(0)), torch.arange(2000) % 2
    points = torch.stack([2 * marked - 1 + 0.1 * noise[:, 0], noise[:, 1]], 1)
    # The third answer is never given, and must stay so.
    both_cues = torch.tensor([[-1.0, -1.0], [1.0, 1.0], [0.0, 0.0]]), torch.tensor([0.0, 0.0, -9.0])
    found = [F.linear(points, *settled(points, torch.ones(2000), both_cues, n)).argmax(1) for n in (0, 5)]
    assert (found[0] == marked).float().mean() < 0.9 and torch.equal(found[1], marked)


def test_only_a_cue_that_is_there_or_not_leaves_a_gap():
    noise, weights = torch.randn(2000, 1, generator=torch.Generator().manual_seed(0)), torch.ones(2000)
    start = torch.tensor([[-1.0], [1.0]]), torch.zeros(2)
    shares = [
        in_the_gap(F.linear(points, *settled(points, weights, start, 5)), weights).float().mean()
        for points in (noise.sign() + 0.2 * noise.flip(0), noise)
    ]
    assert shares[0] < 0.02 and shares[1] > 0.25
    assert in_the_gap(torch.tensor([[1.0, -torch.inf]] * 3), torch.ones(3)).all()


def test_every_pairing_is_drawn_equally_but_a_tiny_one_counts_as_larger():
    labels, values = torch.tensor([0] * 100 + [1] * 60), torch.tensor([0] * 98 + [1] * 2 + [0] * 20 + [1] * 40)
    train = Split(torch.zeros(160, 1), labels, 2)
    draws = balanced(train, [Cue(None, None, values)], torch.ones(160, dtype=torch.bool), least_group=10)
    shares = torch.bincount(2 * labels + values, draws.weights) / draws.weights.sum()
    assert shares.tolist() == pytest.approx([5 / 12, 1 / 12, 1 / 4, 1 / 4])


def test_a_cue_is_sharpened_in_frozen_features_only_if_they_hold_it():
    generator, labels = torch.Generator().manual_seed(0), torch.arange(2000) % 2
    places, rough, unseen = (torch.rand(3, 2000, generator=generator) < torch.tensor([[0.3], [0.05], [0.3]])).long()
    features = 6 * torch.stack([labels, labels ^ places], 1) + torch.randn(2000, 2, generator=generator)
    draws, weights = Split(features, labels, 2), torch.ones(2000)
    assert (
        sharpened(draws, weights, labels ^ places ^ rough, 20)(draws).argmax(1) == labels ^ places
    ).float().mean() > 0.99
    assert sharpened(draws, weights, labels ^ unseen, 20) is None


def test_a_lent_spectrum_brings_the_grain_and_leaves_the_coarse_picture():
    noise = torch.randn(2, 1, 1, 16, 16, generator=torch.Generator().manual_seed(0))
    wave, donor = 0.5 + 0.2 * torch.sin(torch.arange(16) * torch.pi / 8) + 0.001 * noise[0], 0.3 + 0.05 * noise[1]
    own, theirs, lent = map(torch.fft.rfft2, (wave, donor, with_amplitudes_of(donor, wave)))
    assert torch.allclose(lent[..., :3, :3], own[..., :3, :3], atol=1e-3)
    assert torch.allclose(lent[..., 3:8].abs(), theirs[..., 3:8].abs(), atol=1e-3)


def test_lent_tones_are_learnt_within_the_donors_class():
    ramp = torch.arange(256).view(1, 1, 16, 16)
    images = torch.cat([ramp, ramp // 2, torch.zeros_like(ramp)]).byte()
    curve = tone_curves(Split(images, torch.tensor([1, 1, 0]), 2), torch.tensor([False, True, False]))
    assert (255 * curve[0]).round().tolist() == (torch.arange(256) // 2).tolist()


def test_half_of_a_batch_gets_a_donors_window_and_keeps_its_label():
    images = torch.zeros(5, 3, 16, 16, dtype=torch.uint8)
    images[4] = 255
    train, seen = Split(images, torch.tensor([0, 0, 0, 0, 1]), 2), []
    objective = PastedWindows(NETS, train, train.labels == 1, torch.tensor([[0.25, 0.75]] * 5), 0.25, ["window"])
    objective.classifier.forward = lambda pasted: seen.append(pasted) or torch.tensor([[50.0, 0]] * 4)
    assert objective.loss(first_batch(train, 4)) == 0
    expected = torch.zeros(4, 3, 16, 16)
    expected[:2, :, 2:6, 10:14] = 1
    assert torch.equal(seen[0], expected)


@pytest.mark.slow
def test_it_finds_a_moving_mark_and_is_not_misled_by_it(tmp_path):
    digits = {"source": "digits", "train_size": 1500, "eval_copies": 1}
    data = prepared(tmp_path, digits, {"kind": "mark", "smallest": 0.25, "largest": 0.3, "colors": [[0, 0, 255]]})
    nets = Networks(ModelSettings(channels=(8, 16)), (3, 16, 16), 2)
    trainer = toy_trainer(tmp_path, nets=nets, steps=300, batch_size=32, learning_rate=0.003, schedule="cosine")
    predictor = fit_method(ShallowFirst(), Tasks(data, "cpu"), trainer)
    assert (trainer.inferred[1].groups.numpy() % 2 == data.splits["train"].shortcuts).mean() > 0.99
    anti = data.splits["test_anti"]
    assert (trainer.predict(predictor, torch.tensor(anti.images)).argmax(1).numpy() == anti.labels).mean() > 0.7
    marked = torch.tensor(anti.images[anti.shortcuts == 1])
    rows, columns = (16 * trainer.predict(trainer.inferred[0].cues[0].places, marked)).long().T
    near_the_mark = F.max_pool2d((marked[:, 2:] != marked[:, :1]).float(), 5, 1, 2)
    assert near_the_mark[torch.arange(len(marked)), 0, rows, columns].mean() > 0.9


LOOKING = ShallowAnswers(rounds=20, looks=3, most_in_gap=0.18, least_group=10)


def looked_at(tmp_path, images, labels):
    trainer = toy_trainer(tmp_path, nets=Networks(ModelSettings(channels=(8,)), (3, 8, 8), 2), steps=150)
    train = Split((255 * images.clamp(0, 1)).byte(), labels, 2)
    return LOOKING.infer_groups(Task(train, train, 2), trainer).cues, trainer.notes


@pytest.mark.slow
def test_it_looks_again_and_finds_a_second_mark(tmp_path):
    generator, labels = torch.Generator().manual_seed(0), torch.arange(3000) % 2
    images = 0.5 + 0.05 * torch.randn(3000, 3, 8, 8, generator=generator)
    marks = labels ^ (torch.rand(2, 3000, generator=generator) < torch.tensor([[0.05], [0.15]]))
    images[marks[0] == 1, 0, :2, :2], images[marks[1] == 1, 2, 6:, 6:] = 1, 0
    cues, notes = looked_at(tmp_path, images, labels)
    matches = torch.stack([(cue.values == marks).float().mean(1) for cue in cues])
    assert len(cues) == 2 and matches.max(0).values.min() > 0.99
    assert "It found 2 cues in 3,000 training images." in notes[0]


@pytest.mark.slow
def test_the_terminal_says_what_it_found(sweep, capsys):
    assert sweep.run("--methods", "shallow_first", "--set", "training.steps=20") == 0
    said = capsys.readouterr().err
    assert "Shallow-First: It found" in said and "peer reviewed" not in said


@pytest.mark.slow
def test_it_takes_no_cue_that_comes_in_degrees_for_a_shortcut(tmp_path):
    labels = torch.arange(3000) % 2
    noise = torch.randn(3000, 3, 8, 8, generator=torch.Generator().manual_seed(0))
    cues, notes = looked_at(tmp_path, 0.48 + 0.04 * labels[:, None, None, None] + 0.2 * noise, labels)
    assert not cues and "no cue" in notes[0]


def test_with_no_cue_it_is_a_class_balanced_naive_class(tmp_path):
    task = toy_task()
    plain = METHODS.get("naive_class")().fit(task, toy_trainer(tmp_path / "a", class_balanced=True))
    trainer = toy_trainer(tmp_path / "b")
    ours = METHODS.get("shallow_first")(most_in_gap=0.0, shallow_length=0.1, rounds=0).fit(task, trainer)
    assert "no cue" in trainer.notes[-1] and same_weights(plain, ours)
