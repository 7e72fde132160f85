import math
from dataclasses import replace

import pytest
import torch
from toys import NETS, first_batch, toy_task, toy_trainer

from shortcut_bench import Split, Task
from shortcut_bench.core.method import METHODS
from shortcut_bench.methods._chroma import SupervisedVae
from shortcut_bench.methods._shortcut_region import pixel_evidence, strongest_region
from shortcut_bench.methods.chroma_swap import SwappedShortcuts
from shortcut_bench.testing import check_method


def objective(train, decode, consistency=0.3):
    first = SupervisedVae(NETS, train, 6, beta=1, z1_dim=2, classification_weight=1, head_input="mean")
    region = torch.zeros(16, 16, dtype=torch.bool)
    region[12:, 12:] = True
    return SwappedShortcuts(NETS, train, first.requires_grad_(False), region, decode, consistency)


def test_a_linear_classifiers_evidence_is_its_weight_times_the_change():
    weights = torch.tensor([3.0, 0.0, 1.0, -1.0])

    def scores_of(images):
        return torch.stack([torch.ones(len(images)), images.flatten(1) @ weights], dim=1)

    others = torch.tensor([1.0, 1.0, 0.5, 0.25]).view(1, 1, 2, 2)
    evidence = pixel_evidence(scores_of, torch.zeros_like(others), others, torch.tensor([0.3]))
    assert evidence.flatten().tolist() == [3, 0, 0.5, -0.25]


def test_the_region_leaves_out_weaker_evidence_that_lies_apart():
    evidence = torch.zeros(16, 16)
    evidence[11:14, 11:14] = 1
    evidence[2:5, 2:5] = 0.5
    region = strongest_region(evidence)
    assert region[10:15, 10:15].all() and not region[:9].any() and not region[:, :9].any()
    assert not strongest_region(torch.zeros(16, 16)).any()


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


def test_both_versions_of_an_image_are_augmented_alike():
    batch = replace(first_batch(toy_task().train), _augmentation="flip_shift")
    real = batch.unaugmented(batch.indices)
    one, other = batch.augment_alike(real, 1 - real)
    assert torch.equal(1 - one, other) and not torch.equal(one, real)


def test_the_decoding_branch_keeps_the_contract():
    check_method("chroma_swap", length=1, latent_dim=8, decode_above=0)
