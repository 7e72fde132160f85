import math
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression
from toys import NETS, TINY_SETS, first_batch, same_weights, toy_task, toy_trainer

from shortcut_bench import Need, NotApplicable, Split
from shortcut_bench.checks.contract.toy_data import toy_data
from shortcut_bench.datasets.preparation import prepare
from shortcut_bench.methods.afr import FullBatchLastLayer, doubt_weights
from shortcut_bench.methods.group_dro import WorstGroupLoss
from shortcut_bench.methods.lff import BiasedAndDebiased
from shortcut_bench.methods.shared.groups import equal_subsample
from shortcut_bench.methods.shared.losses import generalised_cross_entropy
from shortcut_bench.methods.shared.method import METHODS
from shortcut_bench.methods.shared.regression import logistic_regression
from shortcut_bench.methods.sitar import ShakenVae, label_correlation
from shortcut_bench.methods.xrm import Twins, flip_probability
from shortcut_bench.runs.context import Context
from shortcut_bench.runs.execute import execute_runs
from shortcut_bench.runs.tasks import Tasks
from shortcut_bench.store.store import Store
from shortcut_bench.suites.planning import Request, make_plan
from shortcut_bench.training.batches import Batch, Sampler


def split_of(labels, shortcuts):
    images = torch.zeros(len(labels), 3, 16, 16, dtype=torch.uint8)
    return Split(images, torch.tensor(labels), 2).grouped_by(torch.tensor(shortcuts), 2)


def always(classifier, probabilities):
    classifier.head.last_layer.load_state_dict(
        {"weight": torch.zeros(2, 16), "bias": torch.tensor(probabilities).log()}
    )


def test_group_dro_multiplies_each_weight_by_exp_eta_loss_and_skips_an_empty_group():
    train = split_of([0, 0, 1, 1], [0, 0, 0, 1])
    objective = WorstGroupLoss(NETS, train.balanced_over(train.groups), eta=math.log(2))
    loss = objective.mix(torch.tensor([0.5, 1.5, 2.0, 0.0]), train.groups)
    # The groups' losses are 1, none, 2 and 0, so the weights go as 2 : 0 : 4 : 1.
    assert objective.group_weights.tolist() == pytest.approx([2 / 7, 0, 4 / 7, 1 / 7])
    assert loss.item() == pytest.approx(10 / 7)
    assert "group_weights" in objective.state_dict()


def test_subg_cuts_every_group_to_the_smallest():
    groups = torch.tensor([0] * 9 + [2] * 2 + [3] * 5)
    assert torch.bincount(groups[equal_subsample(groups, torch.Generator())]).tolist() == [2, 0, 2, 2]


def test_rwg_draws_the_groups_equally():
    train = split_of([0, 0, 0, 0, 1, 1, 1], [0, 0, 0, 0, 0, 1, 1])
    balanced = train.balanced_over(train.groups)
    assert balanced.weights.tolist() == [0.25, 0.25, 0.25, 0.25, 1, 0.5, 0.5]
    drawn = train.groups[Sampler(balanced).draw(30_000, torch.Generator().manual_seed(0))]
    assert (torch.bincount(drawn) / 30_000).tolist() == pytest.approx([1 / 3, 0, 1 / 3, 1 / 3], abs=0.01)


@pytest.mark.parametrize("name", ["group_dro", "subg", "rwg"])
def test_an_empty_training_group_is_noted(tmp_path, name):
    trainer = toy_trainer(tmp_path)
    METHODS.get(name)().fit(toy_task(Need.TRAINING_GROUPS), trainer)
    assert "1 of the 4 groups" in trainer.notes[0]


def test_group_methods_do_not_apply_to_data_without_groups():
    data = toy_data(2, 3)
    data.info.shortcut_names.pop()
    with pytest.raises(NotApplicable, match="group labels"):
        Tasks(data, "cpu").for_needs(METHODS.get("dfr").needs)


def test_dfr_solves_the_l1_logistic_regression_on_the_raw_features():
    # Standardised, feature 0 is the sign of the label and feature 1 says nothing. With 8 examples and C = 1,
    # |w| + 8 log(1 + exp(-w)) is least at w = log 7. Feature 0 has mean 5 and deviation 2.
    labels = torch.tensor([0, 0, 1, 1] * 2)
    features = torch.stack([3.0 + 4 * labels, torch.tensor([0.0, 1] * 4)], dim=1)
    weight, bias = METHODS.get("dfr")().refit(features, labels, [torch.ones(8, dtype=torch.bool)], features)
    assert (weight[1] - weight[0]).tolist() == pytest.approx([math.log(7) / 2, 0], abs=0.01)
    assert (bias[1] - bias[0]).item() == pytest.approx(-5 * math.log(7) / 2, abs=0.05)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_our_logistic_regression_agrees_with_scikit_learns(classes, l1_ratio):
    generator = torch.Generator().manual_seed(0)
    labels, weights = torch.arange(90) % classes, 2 * torch.rand(90, generator=generator)
    features = torch.randn(90, 5, generator=generator) + labels[:, None] * torch.tensor([1, -0.5, 0, 0, 0])
    theirs = LogisticRegression(C=0.2, l1_ratio=l1_ratio, solver="saga", tol=1e-7, max_iter=10_000, random_state=0)
    expected = theirs.fit(features.double(), labels, weights.double().numpy()).predict_proba(features.double())
    layer = logistic_regression(features, labels, weights, l1=5 * l1_ratio, l2=5 - 5 * l1_ratio)
    assert (features @ layer[:, :-1].T + layer[:, -1]).softmax(1).numpy() == pytest.approx(expected, abs=2e-3)


@pytest.mark.slow
def test_a_run_shows_its_progress_outside_the_loop(tmp_path):
    events, sets = [], [*TINY_SETS, "methods.dfr.inverse_strength=1", "training.stops=2"]
    plan = make_plan(Request(methods=["dfr"], overrides=sets))
    data = prepare(plan.variants[0].data, plan.variants[0].shortcut, tmp_path, tmp_path)
    context = Context(Store(tmp_path), tmp_path, plan.suite, "cpu", progress=lambda _, *event: events.append(event))
    execute_runs(list(plan.runs()), data, context)
    assert {("fitting regressions", 19, 20), ("scoring checkpoints", 1, 2), ("testing", 0, 1)} <= set(events)


def test_dfr_keeps_the_features_of_erm(tmp_path):
    task = toy_task(Need.VALIDATION_GROUPS)
    refitted = METHODS.get("dfr")().fit(task, toy_trainer(tmp_path))
    erm = METHODS.get("naive_class")().fit(toy_task(), toy_trainer(tmp_path))
    assert same_weights(refitted.encoder, erm.encoder) and not same_weights(refitted.head, erm.head)


def test_afr_weighs_by_doubt_and_by_class():
    scores = torch.tensor([[0.75, 0.25], [0.25, 0.75], [0.5, 0.5]]).log()
    # With gamma = log 16: 1/8 and 1/2, halved for the class of two; and 1/4.
    weights = doubt_weights(scores, torch.tensor([0, 0, 1]), math.log(16))
    assert weights.tolist() == pytest.approx([1 / 9, 4 / 9, 4 / 9])


def test_generalised_cross_entropy():
    scores, labels = torch.tensor([[0.25, 0.75]]).log(), torch.tensor([0])
    assert generalised_cross_entropy(scores, labels, 0.5).item() == pytest.approx((1 - 0.5) / 0.5)
    assert generalised_cross_entropy(scores, labels, 0).item() == pytest.approx(math.log(4))


def test_lff_weighs_by_running_losses_scaled_by_their_class():
    objective = BiasedAndDebiased(NETS, split_of([0, 0, 1], [0, 0, 0]), q=0.7, decay=0.7, biased_weight=1)
    objective.running_losses[:] = torch.tensor([[1.0, 4.0, 1.0], [2.0, 1.0, 1.0]])
    weights = objective.difficulty(torch.tensor([[1.0, 11.0], [12.0, 1.0]]), torch.tensor([0, 2]))
    # Example 0 runs at 1 of its class's 4, and 5 of 5. Example 2 is its class's largest in both.
    assert weights.tolist() == pytest.approx([0.25 / 1.25, 0.5])
    assert objective.running_losses.flatten().tolist() == pytest.approx([1, 4, 4, 5, 1, 1])


def test_xrm_flips_more_as_the_held_out_twin_grows_sure():
    scores = torch.tensor([[1 / 3, 1 / 3, 1 / 3], [2 / 3, 1 / 6, 1 / 6], [1, 0, 0]]).log()
    assert flip_probability(scores).tolist() == pytest.approx([0, 0.5, 1], abs=1e-6)


def test_xrm_trains_the_held_in_twin_and_relabels_by_the_other(tmp_path):
    train = split_of([0, 0, 1, 0], [0] * 4)
    twins = Twins(NETS, train)
    twins.in_first[:, 0] = torch.tensor([True, True, True, False])
    always(twins.first, [0.5, 0.5])
    always(twins.second, [1e-9, 1])
    loss = twins.loss(first_batch(train, 4))
    assert twins.labels.tolist() == [1, 1, 1, 0] and train.labels.tolist() == [0, 0, 1, 0]
    assert loss.item() == pytest.approx(((2 * math.log(2) + math.log(1e9)) / 3 + math.log(2)) / 2)
    always(twins.first, [0.1, 0.9])
    assert twins.environments(train, toy_trainer(tmp_path)).tolist() == [True, True, False, True]


def test_xrms_flips_favour_no_class_when_examples_are_drawn_many_times():
    def flipped_from(label):
        train = Split(torch.zeros(200, 3, 16, 16, dtype=torch.uint8), torch.full((200,), label), 2)
        twins = Twins(NETS, train)
        for twin in (twins.first, twins.second):
            always(twin, [0.6, 0.4] if label else [0.4, 0.6])
        twins.loss(Batch(torch.arange(2000) % 200, torch.tensor(0), torch.Generator().manual_seed(0), train))
        return int((twins.labels != label).sum())

    assert 25 < flipped_from(0) == flipped_from(1) < 55


def test_sitar_uses_the_absolute_class_weighted_correlation():
    means = torch.randn(12, 5, generator=torch.Generator().manual_seed(0))
    labels = torch.tensor([0] * 9 + [1] * 3)
    covariance = np.cov(np.vstack([labels, means.T]), aweights=np.where(labels, 3, 1))
    expected = np.abs(covariance[0, 1:]) / np.sqrt(covariance[0, 0] * covariance.diagonal()[1:])
    assert label_correlation(means, labels, 2).tolist() == pytest.approx(expected, abs=1e-5)


def test_sitar_adds_the_disagreement_that_its_noise_causes():
    train = toy_task().train
    objective = ShakenVae(NETS, train, latent_dim=2, beta=2, alpha=3, consistency=0, head_weight=1, head_input="sample")
    objective.head = torch.nn.Identity()
    without = objective.loss(first_batch(train))
    objective.consistency = 10
    twin = first_batch(train)
    posterior, z = objective.encode(twin)
    shake = 3 * label_correlation(posterior.mean, twin.labels, 2) * twin.noise_like(z)
    expected = 10 * shake.square().sum(1).mean().item()
    assert (objective.loss(first_batch(train)) - without).item() == pytest.approx(expected, rel=1e-3)


def test_afr_pulls_towards_the_old_layer():
    held_out = Split(torch.ones(4, 3), torch.tensor([0, 1, 0, 1]), 2).sampled_by(torch.full((4,), 0.25))
    objective = FullBatchLastLayer(NETS, held_out, torch.zeros(2, 3), torch.zeros(2), pull=0.25)
    objective.layer.bias.data += 3
    assert objective.loss(None).item() == pytest.approx(math.log(2) + 0.25 * 18)


@pytest.mark.parametrize(("optimizer", "weight"), [("adam", 0.5), ("sgd", 1)])
def test_lffs_factor_of_q_never_changes_the_rate_of_sgd(tmp_path, optimizer, weight):
    trainer = toy_trainer(tmp_path, optimizer=optimizer)
    trainer.stage = Mock(wraps=trainer.stage)
    METHODS.get("lff")(q=0.5).fit(toy_task(), trainer)
    assert trainer.stage.call_args.kwargs["biased_weight"] == weight
