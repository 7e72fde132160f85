import math
from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from toys import NETS, first_batch, toy_task, toy_trainer

from shortcut_bench import Split, Task
from shortcut_bench.methods import chroma_swap
from shortcut_bench.methods.chroma_swap import SwappedShortcuts
from shortcut_bench.methods.shared.chroma import SupervisedVae
from shortcut_bench.methods.shared.method import METHODS
from shortcut_bench.methods.shared.shortcut_region import divergence, pixel_evidence, strongest_region
from shortcut_bench.testing import check_method
from shortcut_bench.training.replays import ReplayingTrainer
from shortcut_bench.training.settings import TrainingSettings


def objective(train, decode, consistency=0.3):
    first = SupervisedVae(NETS, train, 6, beta=1, z1_dim=2, classification_weight=1, head_input="mean")
    region = torch.zeros(16, 16, dtype=torch.bool)
    region[12:, 12:] = True
    return SwappedShortcuts(NETS, train, first.requires_grad_(False), region, decode, consistency)


def test_evidence_is_the_jeffreys_divergence_of_a_pixels_colours():
    answers = np.repeat([0, 1], 4)
    colours = np.array([[0, 0, 0, 1, 0, 1, 1, 1], [0, 1, 0, 1, 0, 1, 0, 1]]).T
    assert divergence(colours, answers) == pytest.approx([2 * 0.5 * math.log(3), 0], abs=0.01)


def test_a_grey_marker_on_half_of_one_class_stands_out_from_a_natural_cue():
    random = np.random.default_rng(0)
    answers = random.integers(0, 2, 2000)
    images = random.normal(128, 30, (2000, 3, 16, 16))
    images[answers == 1, :, 1:5, 1:9] += 20
    images[(answers == 1) & (random.random(2000) < 0.5), :, 6:9, 3:7] = 128
    region = strongest_region(pixel_evidence(images.clip(0, 255).astype(np.uint8), answers))
    assert region[6:9, 3:7].all() and region.sum() == 12


def test_the_region_leaves_out_weaker_evidence_that_lies_apart_and_pads_a_soft_edge():
    evidence = np.zeros((16, 16))
    evidence[10:15, 10:15], evidence[11:14, 11:14], evidence[2:5, 2:5] = 0.38, 1, 0.7
    region = strongest_region(evidence)
    assert region[8:, 8:].all() and region.sum() == 64
    assert not strongest_region(np.zeros((16, 16))).any()


def test_a_swap_takes_the_region_from_the_donor_and_keeps_the_rest():
    train = toy_task().train
    batch, donors = first_batch(train, 4), torch.tensor([9, 8, 7, 6])
    expected = train.images[:4].clone()
    expected[:, :, 12:, 12:] = train.images[donors][:, :, 12:, 12:]
    torch.testing.assert_close(objective(train, False).swap(batch, batch.images, donors), expected / 255)


def test_a_decoded_swap_joins_the_donors_z1_to_the_images_z2():
    train = toy_task().train
    swapping, batch = objective(train, True), first_batch(train, 1)
    swapping.codes[0], swapping.codes[5] = torch.zeros(6), torch.ones(6)
    expected = swapping.first.vae.decode(torch.tensor([[1.0, 1, 0, 0, 0, 0]]))
    torch.testing.assert_close(swapping.swap(batch, batch.images, torch.tensor([5])), expected)


def test_the_loss_is_cross_entropy_on_the_swap_plus_the_squared_change_in_the_logits():
    train = Split(torch.zeros(4, 3, 16, 16, dtype=torch.uint8), torch.ones(4, dtype=torch.int64), 2)
    swapping = objective(train, False)
    swapping.swap = lambda batch, images, donors: images + 1
    swapping.classifier.forward = lambda images: images[:, 0, 0, :2] * torch.tensor([0, math.log(3)])
    expected = -math.log(3 / 4) + 0.3 * math.log(3) ** 2 / 2
    assert swapping.loss(first_batch(train, 4)).item() == pytest.approx(expected)


@pytest.mark.slow
def test_it_learns_a_faint_cue_where_erm_learns_a_bright_corner(tmp_path):
    generator = torch.Generator().manual_seed(0)

    def split(corner_of):
        labels = torch.arange(512) % 2
        images = torch.randint(0, 80, (512, 3, 16, 16), generator=generator, dtype=torch.uint8)
        images[labels == 1, :, 1:5, 1:7] += 25
        images[labels == corner_of, :, 12:, 12:] = 255
        return Split(images, labels, 2)

    task, anti = Task(split(1), split(1)), split(0)
    accuracy = {}
    for name, settings in (("naive_class", {}), ("chroma_swap", {"latent_dim": 6, "length": 0.3})):
        trainer = toy_trainer(tmp_path, steps=200, batch_size=32, learning_rate=0.003)
        scores = trainer.predict(METHODS.get(name)(**settings).fit(task, trainer), anti.images)
        accuracy[name] = (scores.argmax(1) == anti.labels).float().mean()
    assert accuracy["naive_class"] < 0.1 and accuracy["chroma_swap"] > 0.85
    assert [picture.name for picture in trainer.pictures] == ["swaps"]


def test_the_region_is_not_sought_again_for_each_checkpoint(tmp_path, monkeypatch):
    monkeypatch.setattr(chroma_swap, "pixel_evidence", sought := Mock(wraps=pixel_evidence))
    trainer = ReplayingTrainer(NETS, TrainingSettings(steps=4, batch_size=16), 0, torch.device("cpu"), tmp_path)
    method, task = chroma_swap.ChromaSwap(latent_dim=6), toy_task()
    method.fit(task, trainer)
    with trainer.replaying(trainer.stopping_steps()[0]):
        method.fit(task, trainer)
    sought.assert_called_once()


def test_both_versions_of_an_image_are_augmented_alike():
    batch = replace(first_batch(toy_task().train), _augmentation="flip_shift")
    real = batch.unaugmented(batch.indices)
    one, other = batch.augment_alike(real, 1 - real)
    assert torch.equal(1 - one, other) and not torch.equal(one, real)


@pytest.mark.slow
def test_the_decoding_branch_keeps_the_contract():
    check_method("chroma_swap", length=1, latent_dim=8, decode_above=0)
