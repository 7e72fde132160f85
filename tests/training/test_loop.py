import math
from dataclasses import replace

import pytest
import torch
from torch import nn
from toys import NETS, same_weights, toy_task, toy_trainer

from shortcut_bench import CrossEntropy, Objective
from shortcut_bench.core.errors import RunError
from shortcut_bench.training.augmentation import augment
from shortcut_bench.training.batches import Sampler
from shortcut_bench.training.checkpoints import History
from shortcut_bench.training.loop import MAX_CURVE_POINTS, _note_loss
from shortcut_bench.training.step import Step


def stop_at(step):
    def progress(stage, done, steps):
        if done >= step:
            raise KeyboardInterrupt

    return progress


def interrupted(cache, **training):
    trainer = replace(toy_trainer(cache, **training), progress=stop_at(50), checkpoint_seconds=0)
    with pytest.raises(KeyboardInterrupt):
        trainer.stage(CrossEntropy, toy_task().train)


@pytest.mark.parametrize(
    "training",
    [{}, {"precision": "bf16", "augmentation": "flip_shift"}, {"optimizer": "sgd", "schedule": "cosine"},
     {"optimizer": "adamw", "weight_decay": 0.1, "schedule": "cosine"}],
)  # fmt: skip
def test_a_resumed_stage_equals_an_uninterrupted_one(tmp_path, training):
    training = training | {"steps": 60}
    interrupted(tmp_path / "a", **training)
    seen = []
    resumed = replace(toy_trainer(tmp_path / "a", **training), progress=lambda stage, step, steps: seen.append(step))
    whole = toy_trainer(tmp_path / "b", **training)
    assert same_weights(resumed.stage(CrossEntropy, toy_task().train), whole.stage(CrossEntropy, toy_task().train))
    assert seen == [25, 50, 60]
    assert resumed.logs[0].curve == whole.logs[0].curve
    assert not list(tmp_path.rglob("checkpoint*"))


def test_a_resumed_stage_keeps_its_thread_count(tmp_path):
    before = torch.get_num_threads()
    interrupted(tmp_path, steps=60)
    seen = []
    trainer = replace(toy_trainer(tmp_path, steps=60), progress=lambda *_: seen.append(torch.get_num_threads()))
    torch.set_num_threads(before + 1)
    try:
        trainer.stage(CrossEntropy, toy_task().train)
    finally:
        torch.set_num_threads(before)
    assert seen[1:] == [before, before]


@pytest.mark.parametrize("damage", [lambda data: data[:100], lambda data: data[:-900] + b"\x01\x02" + data[-898:]])
def test_a_damaged_checkpoint_is_named_set_aside_and_redone(tmp_path, capsys, damage):
    interrupted(tmp_path / "a", steps=60)
    (checkpoint,) = tmp_path.rglob("checkpoint.safetensors")
    checkpoint.write_bytes(damage(checkpoint.read_bytes()))
    redone, whole = (toy_trainer(tmp_path / name, steps=60).stage(CrossEntropy, toy_task().train) for name in "ab")
    assert same_weights(redone, whole)
    assert str(checkpoint) in capsys.readouterr().err
    assert len(list(tmp_path.rglob("*.damaged"))) == 1


def test_snapshots_come_from_one_run_in_whatever_order_they_are_asked_for(tmp_path):
    train, starts = toy_task().train, []
    rising = replace(toy_trainer(tmp_path / "a"), progress=lambda stage, step, steps: starts.append((step, steps)))
    up = [rising.stage(CrossEntropy, train, epochs=epochs) for epochs in (1, 3)]
    down = [toy_trainer(tmp_path / "b").stage(CrossEntropy, train, epochs=epochs) for epochs in (3, 1)]
    assert same_weights(up[0], down[1]) and same_weights(up[1], down[0])
    assert starts == [(0, 6), (6, 6), (6, 18), (18, 18)]


def test_a_stage_does_not_depend_on_what_ran_before_it(tmp_path):
    train = toy_task().train
    toy_trainer(tmp_path / "a").stage(CrossEntropy, train, length=0.5)
    torch.rand(5)
    assert same_weights(*(toy_trainer(tmp_path / cache).stage(CrossEntropy, train) for cache in "ab"))


def test_the_members_of_an_ensemble_differ(tmp_path):
    class Member(CrossEntropy):
        def __init__(self, nets, train, index):
            super().__init__(nets, train)

    train, trainer = toy_task().train, toy_trainer(tmp_path)
    first, second, first_again = (trainer.stage(Member, train, index=index) for index in (0, 1, 0))
    assert same_weights(first, first_again) and not same_weights(first, second)


def test_whatever_changes_a_stage_changes_its_key(tmp_path):
    train = toy_task().train
    brighter = replace(train, images=train.images + 1)
    wider = replace(NETS, settings=replace(NETS.settings, head_width=8))
    splits = [train, brighter, train.sampled_by(train.labels + 1), replace(train, labels=1 - train.labels)]
    keys = [toy_trainer(tmp_path).stage(CrossEntropy, split).stage_key for split in splits]
    changes = [{"seed": 1}, {"steps": 11}, {"learning_rate": 0.1}, {"class_balanced": True}, {"nets": wider}]
    keys += [toy_trainer(tmp_path, **change).stage(CrossEntropy, train).stage_key for change in changes]
    assert len(set(keys)) == len(keys)


def test_a_nan_loss_stops_the_stage_and_caches_nothing(tmp_path):
    class Diverges(CrossEntropy):
        def loss(self, batch):
            return super().loss(batch) * math.nan

    with pytest.raises(RunError, match="nan by step 10"):
        toy_trainer(tmp_path).stage(Diverges, toy_task().train)
    assert not list(tmp_path.rglob("*.safetensors"))


def test_a_finished_stage_inside_a_later_one_keeps_its_batch_norm_statistics(tmp_path):
    class Normalised(Objective):
        def __init__(self, nets, train, parent=None):
            super().__init__()
            self.norm, self.parent = nn.BatchNorm2d(3), parent

        def loss(self, batch):
            return self.norm(self.parent.norm(batch.images + 5) if self.parent else batch.images).mean()

    trainer, train = toy_trainer(tmp_path), toy_task().train
    second = trainer.stage(Normalised, train, parent=trainer.stage(Normalised, train))
    assert same_weights(second.parent, trainer.stage(Normalised, train))
    assert second.parent.norm.num_batches_tracked == second.norm.num_batches_tracked == 10


def test_the_cosine_schedule_agrees_with_torchs(tmp_path):
    train, settings = toy_task().train, toy_trainer(tmp_path, schedule="cosine").training
    step = Step(CrossEntropy(NETS, train), train, settings, 10, 0, "fp32")
    optimizer = torch.optim.SGD([nn.Parameter(torch.zeros(1))], settings.learning_rate)
    reference = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 10)
    for _ in range(10):
        step()
        assert float(step.optimizers[0].rate) == pytest.approx(reference.get_last_lr()[0], rel=1e-4)
        optimizer.step()
        reference.step()


def test_an_example_of_weight_zero_is_never_drawn():
    train = toy_task().train
    kept = torch.arange(len(train)) % 3 == 1
    drawn = Sampler(train.sampled_by(kept)).draw(5000, torch.Generator().manual_seed(0))
    assert drawn.unique().tolist() == kept.nonzero().flatten().tolist()


def test_augmentation_mirrors_and_shifts():
    images = torch.zeros(400, 1, 16, 16, dtype=torch.uint8)
    images[:, 0, 8, 3] = 1
    places = {
        kind: {
            tuple(each) for each in augment(images, kind, torch.Generator().manual_seed(0)).nonzero()[:, 2:].tolist()
        }
        for kind in ("flip", "shift")
    }
    assert places["flip"] == {(8, 3), (8, 12)}
    assert places["shift"] == {(row, column) for row in range(6, 11) for column in range(1, 6)}


def test_the_curve_does_not_grow_with_the_steps():
    history = History(1, "fp32", "cpu")
    for history.steps in range(25, 100_001, 25):
        _note_loss(history, 1.0, "stage")
    assert MAX_CURVE_POINTS / 2 <= len(history.curve) <= MAX_CURVE_POINTS + 1
    assert history.curve[-1] == (100_000, 1.0)


def test_an_interrupted_rerun_does_not_bring_the_old_stage_back(tmp_path):
    def interrupt(stage, step, steps):
        raise KeyboardInterrupt

    train, trainer = toy_task().train, toy_trainer(tmp_path)
    trainer.stage(CrossEntropy, train)
    with pytest.raises(KeyboardInterrupt):
        replace(trainer, rerun_id=1.0, progress=interrupt).stage(CrossEntropy, train)
    trainer.stage(CrossEntropy, train)
    assert [log.reused for log in trainer.logs] == [False, False]
