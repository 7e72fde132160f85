import math
from copy import deepcopy
from dataclasses import fields

import pytest
import torch
from torch.distributions import Normal, kl_divergence
from toys import NETS, first_batch, same_weights, toy_task, toy_trainer

from shortcut_bench import CrossEntropy, Need, Task
from shortcut_bench.checks.contract.toy_data import toy_data
from shortcut_bench.core.data import GROUP_FIT, SHORTCUT_FREE_TRAIN, TRAIN, VALIDATION
from shortcut_bench.core.errors import RunError
from shortcut_bench.methods.class_conditional import BayesRule
from shortcut_bench.methods.shared.chroma import SupervisedVae
from shortcut_bench.methods.shared.method import METHODS
from shortcut_bench.nets.classifier import NearestNeighbours
from shortcut_bench.nets.vae import Posterior
from shortcut_bench.runs.tasks import Tasks

SMALL = {"latent_dim": 8, "length": 1}


@pytest.mark.parametrize("head_input", ["sample", "mean"])
def test_classification_loss_sends_no_gradient_to_z2(head_input):
    train = toy_task().train
    model = SupervisedVae(NETS, train, 8, beta=1, z1_dim=3, classification_weight=1, head_input=head_input)
    batch = first_batch(train)
    model.classification_loss(*model.encode(batch), batch.labels).backward()
    means, variances = model.vae.to_posterior.weight.grad.abs().sum(1).view(2, 8)
    assert means[:3].all() and not means[3:].any() and not variances[3:].any()
    assert variances[:3].all() == (head_input == "sample")


def test_reconstruction_loss_reaches_all_of_z():
    train = toy_task().train
    model = SupervisedVae(NETS, train, 8, beta=0, z1_dim=3, classification_weight=0, head_input="sample")
    model.loss(first_batch(train)).backward()
    assert model.vae.to_posterior.weight.grad.abs().sum(1).all()


def test_stage_two_leaves_the_vae_untouched_and_shares_it_with_z1(tmp_path):
    task, z2_trainer = toy_task(), toy_trainer(tmp_path)
    before = deepcopy(METHODS.get("chroma_z1")(**SMALL).fit(task, toy_trainer(tmp_path)).vae)
    after = METHODS.get("chroma_z2")(**SMALL).fit(task, z2_trainer).vae
    assert same_weights(before, after)
    assert [(log.name, log.reused) for log in z2_trainer.logs] == [("SupervisedVae", True), ("LatentHead", False)]


def test_the_z2_row_reads_nothing_of_z1(tmp_path):
    task = toy_task()
    predictor = METHODS.get("chroma_z2")(**SMALL).fit(task, toy_trainer(tmp_path))
    images = first_batch(task.train).images
    before = predictor(images)
    predictor.vae.to_posterior.bias[:2] += 100
    assert torch.equal(predictor(images), before)


def test_kl_agrees_with_torch_distributions():
    mean, log_variance = torch.randn(2, 5, 7, generator=torch.Generator().manual_seed(0))
    expected = kl_divergence(Normal(mean, (log_variance / 2).exp()), Normal(0, 1)).sum(1)
    torch.testing.assert_close(Posterior(mean, log_variance).kl(), expected)


def grey_vae(logit):
    """It decodes everything to one grey, from a posterior N(1, 1) in each of two dimensions."""
    vae = NETS.vae(2).requires_grad_(False)
    for parameter in vae.parameters():
        parameter.zero_()
    vae.to_posterior.bias[:2] = 1
    vae.decoder.convolutions[-1].bias += logit
    return vae


def test_class_conditional_scores_are_the_elbo_plus_the_log_prior():
    rule = BayesRule([grey_vae(0.0), grey_vae(math.log(3))], beta=2.0, prior=torch.tensor([1.0, 3.0]))
    # 768 pixels that are off by 1/2 or 1/4, and a KL of 1.
    expected = [-768 / 4 / 2 - 1 + math.log(0.25), -768 / 16 / 2 - 1 + math.log(0.75)]
    assert rule(torch.ones(1, 3, 16, 16))[0].tolist() == pytest.approx(expected)


def test_neighbours_vote():
    codes, votes = torch.tensor([[0.0], [1.0], [2.0], [9.0]]), torch.tensor([[1.0, 0], [1, 0], [0, 1], [0, 1]])
    shares = NearestNeighbours(3, codes, votes)(torch.tensor([[0.4], [8.0]])).exp()
    torch.testing.assert_close(shares, torch.tensor([[2 / 3, 1 / 3], [1 / 3, 2 / 3]]))


def test_jtt_counts_the_first_models_mistakes_alpha_times(tmp_path):
    task, trainer = toy_task(), toy_trainer(tmp_path)
    first = trainer.stage(CrossEntropy, task.train, epochs=0.01).classifier
    wrong = trainer.predict(first, task.train.images).argmax(1) != task.train.labels
    assert 0 < wrong.sum() < len(wrong)
    expected = trainer.stage(CrossEntropy, task.train.sampled_by(1 + 6 * wrong)).classifier
    assert same_weights(METHODS.get("jtt")(identify_epochs=0.01, upweight=7.0).fit(task, trainer), expected)


def test_partial_reconstructions_vary_only_the_part_that_is_drawn(tmp_path):
    task = toy_task()
    predictor = METHODS.get("chroma_z2")(**SMALL).fit(task, toy_trainer(tmp_path))
    predictor.vae.decoder.linear[0].weight[:, 2:] = 0  # the decoder now ignores z2
    (picture,) = predictor.pictures(first_batch(task.train, 1).images, ["one"])
    same = [(image == picture.images[0, 1]).all() for image in picture.images[0]]
    assert same == [label in ("decoded", "keep z1, draw z2") for label in picture.column_labels]
    assert (picture.images[0, 0] == task.train.images[0].numpy()).all()


def as_set(images):
    return {image.tobytes() for image in images}


@pytest.mark.parametrize("name", METHODS.built_in)
def test_no_method_can_reach_a_test_split_or_an_undeclared_group_label(name):
    needs, data = METHODS.get(name).needs, toy_data(2, 3)
    task = Tasks(data, "cpu").for_needs(needs)
    allowed = [SHORTCUT_FREE_TRAIN if name == "invariant" else TRAIN, VALIDATION, GROUP_FIT if name == "dfr" else None]
    for field, source in zip(fields(Task)[:3], allowed, strict=True):
        split = getattr(task, field.name)
        assert split is None if source is None else as_set(split.images.numpy()) <= as_set(data.splits[source].images)
    assert (task.declared_labeller is not None) == (name == "few_labels")
    given_groups = ("group_dro", "subg", "rwg", "lisa", "logit_adjustment", "irm", "vrex", "dann")
    assert (task.train.declared_groups is not None) == (name in given_groups)
    assert task.validation.declared_groups is None


def test_reading_undeclared_groups_says_what_to_declare():
    with pytest.raises(RunError, match="TRAINING_GROUPS"):
        _ = toy_task(Need.VALIDATION_GROUPS).train.groups
    with pytest.raises(RunError, match="VALIDATION_GROUPS"):
        _ = toy_task(Need.TRAINING_GROUPS).group_validation


@pytest.mark.parametrize(
    "name", ["invariant", "naive_class", "naive_vae_class", "naive_independent", "class_conditional", "jtt",
             "chroma_z1", "chroma_z2", "lff", "sitar", "group_dro", "subg", "rwg"],
)  # fmt: skip
@pytest.mark.slow
def test_class_balanced_brings_the_prior_of_blank_images_to_a_half(tmp_path, name):
    """With nothing to see, a classifier can only learn how often it met each class."""
    data = toy_data(2, 3, n=400)
    for split in data.splits.values():
        split.images[:] = 0
        split.labels[:] = torch.arange(400) % 8 == 0
        split.shortcuts[:] = split.labels if name == "rwg" else torch.arange(400) % 2 == 1
    kind = METHODS.get(name)
    method = kind(**SMALL if "length" in kind.vae_fields else {})
    trainer = toy_trainer(tmp_path, steps=60, batch_size=64, class_balanced=True, schedule="cosine")
    scores = method.fit(Tasks(data, "cpu").for_needs(kind.needs), trainer)(torch.zeros(1, 3, 16, 16))
    if name == "class_conditional":
        scores = method.fit(Tasks(data, "cpu").for_needs(()), trainer).log_prior[None]
    assert scores.softmax(1)[0, 1] == pytest.approx(0.5, abs=0.12)  # unbalanced, it would be 1/8


def test_jtt_says_when_its_first_model_makes_no_mistake(tmp_path):
    for epochs, notes in ((0.2, 0), (30, 1)):
        trainer = toy_trainer(tmp_path)
        METHODS.get("jtt")(identify_epochs=epochs).fit(toy_task(), trainer)
        assert ["error set was empty" in note for note in trainer.notes] == [True] * notes
