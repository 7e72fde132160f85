"""Stopping points, and calling `fit` again for each."""

import pytest
import torch
from torch import nn
from toys import NETS, same_weights, toy_task

from shortcut_bench.core.errors import RunError
from shortcut_bench.training import checkpoints
from shortcut_bench.training.augmentation import augment
from shortcut_bench.training.objective import CrossEntropy, Objective
from shortcut_bench.training.replays import ReplayingTrainer
from shortcut_bench.training.settings import TrainingSettings


class Counting(Objective):
    def __init__(self, nets, train):
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(()))
        self.register_buffer("taken", torch.zeros(()))

    def loss(self, batch):
        self.taken += 1
        batch.log("taken", self.taken)
        batch.log("two", 2.0)
        return (self.weight - 1).square()


def replaying(cache, stops=5, steps=50, **more):
    settings = TrainingSettings(steps=steps, batch_size=16, precision="fp32", stops=stops)
    return ReplayingTrainer(NETS, settings, 0, torch.device("cpu"), cache, **more)


def at_each_stop(trainer, fit):
    fit(trainer)
    results = []
    for step in trainer.stopping_steps():
        with trainer.replaying(step):
            results.append(fit(trainer))
    return results


def count_steps(trainer, **options):
    return int(trainer.stage(Counting, toy_task().train, **options).taken)


def test_the_stopping_points_are_squares_and_each_replay_gets_its_own(tmp_path):
    trainer = replaying(tmp_path)
    assert at_each_stop(trainer, count_steps) == [2, 8, 18, 32, 50]  # 50 (k / 5)^2
    assert [log.steps for log in trainer.logs] == [50]


def test_a_last_stage_that_is_given_in_epochs_gets_them_too(tmp_path):
    # 96 images in batches of 16 are 6 steps an epoch.
    assert at_each_stop(replaying(tmp_path, stops=2), lambda trainer: count_steps(trainer, epochs=2)) == [3, 12]


def test_a_stage_can_decline_them(tmp_path):
    assert at_each_stop(replaying(tmp_path), lambda trainer: count_steps(trainer, training={"stops": 0})) == []


def test_looking_at_a_stage_does_not_change_it(tmp_path):
    assert same_weights(*(replaying(tmp_path, stops).stage(CrossEntropy, toy_task().train) for stops in (0, 5)))


def test_only_the_last_stage_stops_early_and_what_came_before_is_not_done_again(tmp_path):
    computed = []

    def fit(trainer):
        first = trainer.stage(Counting, toy_task().train, length=0.2)
        seen = int(first.taken), isinstance(first.weight, nn.Parameter)
        first.taken += 100
        first.weight = None
        slow = trainer.once(lambda: computed.append("before") or count_steps(trainer, length=0.4))
        last = count_steps(trainer)
        return *seen, slow, last, trainer.once(lambda: last)

    assert at_each_stop(replaying(tmp_path, stops=2), fit) == [(10, True, 20, 12, 12), (10, True, 20, 50, 50)]
    assert computed == ["before"]


def test_an_interrupted_stage_keeps_its_stopping_points(tmp_path):
    def interrupt(stage, step, steps):
        if step == 50:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        count_steps(replaying(tmp_path, 2, 100, progress=interrupt, checkpoint_seconds=0))
    heard = []
    resumed = replaying(tmp_path, 2, 100, progress=lambda stage, step, steps: heard.append(step))
    assert at_each_stop(resumed, count_steps) == [25, 100]
    assert heard == [25, 50, 75, 100]


@pytest.mark.parametrize("loss", ["damaged", "dropped for its size"])
def test_a_lost_stopping_point_is_trained_again(tmp_path, monkeypatch, loss):
    first = replaying(tmp_path)
    count_steps(first)
    (path,) = tmp_path.glob("stages/*/stop-8.safetensors")
    if loss == "damaged":
        path.write_bytes(path.read_bytes()[:-1])
    else:
        monkeypatch.setattr(checkpoints, "MOST_BYTES_OF_STOPS", 10)
        first.free_disk()
        assert not path.exists()
    assert at_each_stop(replaying(tmp_path), count_steps) == [2, 8, 18, 32, 50]


def test_an_objective_logs_means_of_its_own(tmp_path):
    trainer = replaying(tmp_path, stops=0)
    count_steps(trainer)
    # The means of 1 to 25 and of 26 to 50.
    assert trainer.logs[0].logged == {"taken": [(25, 13), (50, 38)], "two": [(25, 2), (50, 2)]}


@pytest.mark.slow
def test_a_random_resized_crop_keeps_seven_tenths_or_more_and_stays_inside():
    ramp = torch.linspace(0, 1, 200).expand(200, 200)
    images = torch.stack([ramp, ramp.T]).expand(300, 2, 200, 200)
    cropped = augment(images, "flip_crop", torch.Generator().manual_seed(0))
    across, down = cropped[:, 0, 0, -1] - cropped[:, 0, 0, 0], cropped[:, 1, -1, 0] - cropped[:, 1, 0, 0]
    area, ratio = across.abs() * down, across.abs() / down
    assert 0.69 < area.min() < 0.72 and 0.98 < area.max() < 1.001
    assert 0.74 < ratio.min() < 0.8 and 1.25 < ratio.max() < 1.34
    assert 0.4 < (across < 0).float().mean() < 0.6
    assert (cropped[:, 1, :, 0].diff() > -1e-3).all()  # A box that left the image would fold back.


def test_a_replay_that_asks_for_another_stage_is_refused_and_a_changed_tensor_is_not_one(tmp_path):
    def fit(trainer, make):
        weights = trainer.once(make)
        weights[0] += 1
        return trainer.stage(Counting, toy_task().train.sampled_by(torch.as_tensor(weights)))

    assert len(at_each_stop(replaying(tmp_path), lambda trainer: fit(trainer, lambda: torch.ones(96)))) == 5
    with pytest.raises(RunError, match="asked for another Counting"):
        at_each_stop(replaying(tmp_path), lambda trainer: fit(trainer, lambda: [1.0] * 96))
