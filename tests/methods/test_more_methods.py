import math
import shutil
from dataclasses import replace
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from torch import nn
from toys import first_batch, same_weights, toy_task, toy_trainer

from shortcut_bench import CrossEntropy, Networks, NotApplicable, Split, Task
from shortcut_bench.checks.contract.toy_data import toy_data
from shortcut_bench.core.settings import as_table
from shortcut_bench.methods import cnc, cvar_dro, dann, dfa, dpe, eiil, fg_ccdb, lisa, masktune, spare, ula
from shortcut_bench.methods.irm import InvariantRisk
from shortcut_bench.methods.logit_adjustment import AdjustedLogits
from shortcut_bench.methods.self import disagreement
from shortcut_bench.methods.shared.clusters import best_clustering, cluster_each_class
from shortcut_bench.methods.shared.method import METHODS
from shortcut_bench.methods.spectral_decoupling import SmallLogits
from shortcut_bench.methods.vrex import RiskVariance
from shortcut_bench.models.files import model_notes, why_not_reloadable
from shortcut_bench.nets.classifier import Classifier, Head
from shortcut_bench.nets.settings import ModelSettings
from shortcut_bench.runs.fitting import fit_method
from shortcut_bench.runs.tasks import Tasks
from shortcut_bench.suites.planning import Request, make_plan
from shortcut_bench.training.replays import ReplayingTrainer
from shortcut_bench.training.settings import TrainingSettings

LINEAR = ModelSettings(frozen=True, head_width=0)
PAIRS_OF_NUMBERS = Networks(LINEAR, (2,), 2)
LOG_2, LOG_3 = math.log(2), math.log(3)


def split_of(features, labels, shortcuts=None, n_shortcuts=2):
    split = Split(torch.as_tensor(features, dtype=torch.float32), torch.tensor(labels), 2)
    return split if shortcuts is None else split.grouped_by(torch.tensor(shortcuts), n_shortcuts)


def loss_on_logits(kind, train, step=0, **settings):
    """The loss on the whole split, whose features serve as the logits."""
    objective = kind(PAIRS_OF_NUMBERS, train, **settings)
    objective.classifier = nn.Identity()
    return objective.loss(replace(first_batch(train, len(train)), step=torch.tensor(step))).item()


def test_cvar_gives_the_last_counted_loss_what_is_left_of_the_weight():
    losses = torch.tensor([1.0, 4.0, 2.0, 8.0])
    found = [cvar_dro.conditional_value_at_risk(losses, alpha).item() for alpha in (0.1, 0.375, 1)]
    assert found == pytest.approx([8, (8 + 4 / 2) / 1.5, 15 / 4])


def test_spectral_decoupling_adds_the_mean_squared_logit_after_its_warm_up():
    train = split_of([[3, 3], [1, 1]], [0, 1])
    found = [loss_on_logits(SmallLogits, train, step, weight=0.1, warm_up_steps=5) for step in (4, 5)]
    assert found == pytest.approx([LOG_2, LOG_2 + 0.5])


def test_logit_adjustment_adds_the_smoothed_log_prior_of_each_shortcut_value():
    # With one added to each, the counts are 3 : 1 at value 0, and 1 : 2 at value 2. Eta = 2 squares them.
    train = split_of(torch.zeros(3, 2), [0, 0, 1], [0, 0, 2], n_shortcuts=3)
    expected = -(2 * math.log(9 / 10) + math.log(4 / 5)) / 3
    assert loss_on_logits(AdjustedLogits, train, eta=2, smoothing=1) == pytest.approx(expected)


def test_irm_multiplies_the_half_batches_gradients_and_skips_an_empty_environment():
    # p = (1/4, 3/4), so the gradient is 3/4 log 3 for class 0 and -1/4 log 3 for class 1.
    train = split_of([[0, LOG_3]] * 4, [0, 1, 1, 1], [0, 0, 2, 2], n_shortcuts=3)
    risk, penalty = (math.log(4) + 3 * math.log(4 / 3)) / 4, (-3 / 16 + 1 / 16) / 2 * LOG_3**2
    found = [loss_on_logits(InvariantRisk, train, step, weight=10, warm_up_steps=1) for step in (0, 1)]
    assert found == pytest.approx([risk + penalty, risk / 10 + penalty], abs=1e-6)


def test_vrex_penalises_the_variance_of_the_environments_losses():
    # The environments' losses are log 4 and log 4/3, which lie log 3 apart.
    train = split_of([[0, LOG_3]] * 3, [0, 1, 1], [0, 2, 2], n_shortcuts=3)
    expected = math.log(16 / 3) / 2 + 0.5 * (LOG_3 / 2) ** 2
    assert loss_on_logits(RiskVariance, train, weight=0.5, warm_up_steps=0) == pytest.approx(expected)


def test_irms_weight_decay_is_divided_with_the_rest_of_its_loss(tmp_path):
    # Blank features leave the weights only their decay.
    train, trainer = split_of(torch.zeros(4, 2), [0, 1, 0, 1], [0, 0, 1, 1]), toy_trainer(tmp_path, weight_decay=0.5)
    trainer.stage = Mock()
    METHODS.get("irm")().fit(Task(train, train), trainer)
    assert trainer.stage.call_args.kwargs["training"] == {"weight_decay": 0}
    assert trainer.stage.call_args.kwargs["decay"] == 0.5
    objective = InvariantRisk(PAIRS_OF_NUMBERS, train, weight=10, warm_up_steps=0, decay=0.5)
    objective.loss(first_batch(train, 4)).backward()
    layer = objective.classifier.head.last_layer
    assert torch.allclose(layer.weight.grad, layer.weight / 20)


def test_dann_subtracts_the_adversarys_loss_on_the_papers_schedule():
    train = split_of(torch.ones(2, 2), [0, 1], [0, 2], n_shortcuts=3)
    objective = dann.ClassifierAndAdversary(PAIRS_OF_NUMBERS, train, 2, steps=10, rate=1, repeats=1, hidden_width=4)
    for parameter in objective.parameters():
        nn.init.zeros_(parameter)
    batch = replace(first_batch(train, 2), step=torch.tensor(1))
    assert objective.adversary_loss(batch).item() == pytest.approx(LOG_3)
    assert objective.loss(batch).item() == pytest.approx(LOG_2 - 2 * (2 / (1 + math.exp(-1)) - 1) * LOG_3)


def test_lisa_falls_back_on_the_other_pairing_where_a_group_is_empty():
    partners = lisa.partner_groups(torch.tensor([True, False, True, True]), n_shortcuts=2)[:, [0, 2, 3]]
    assert partners.sum(2).eq(1).all() and partners.int().argmax(2).tolist() == [[2, 3, 2], [2, 0, 2]]
    alone = lisa.partner_groups(torch.tensor([True, False, False, True]), n_shortcuts=2)[:, [0, 3]]
    assert alone.int().argmax(2).tolist() == [[0, 3], [0, 3]]


def test_lisa_blends_the_images_and_the_labels_by_one_share():
    train = split_of([[4 * LOG_3, 0], [0, 0]], [0, 1], [0, 0])
    objective = lisa.SelectiveBlends(PAIRS_OF_NUMBERS, train, alpha=2, within_class=0, cut=False)
    objective.classifier = nn.Identity()
    objective.shares.fill_(0.25)
    # The first example's blend has the logits (log 3, 0), and is a quarter class 0.
    expected = 0.25 * math.log(4 / 3) + 0.75 * math.log(4)
    assert objective.loss(first_batch(train, 1)).item() == pytest.approx(expected)


def test_a_cutmix_box_has_at_most_its_share_of_the_area():
    masks = lisa.boxes(torch.full((200,), 0.75), torch.zeros(200, 3, 8, 16), torch.Generator().manual_seed(0))
    assert masks.shape == (200, 1, 8, 16) and masks.mean((1, 2, 3)).min() == 0.75


def test_eiils_split_is_the_best_of_all_splits():
    scores, labels = torch.randn(8, 3, generator=torch.Generator().manual_seed(0)), torch.arange(8) % 3
    scales = torch.ones(8, 1, requires_grad=True)
    nn.functional.cross_entropy(scales * scores, labels).backward()
    splits = torch.cartesian_prod(*[torch.tensor([0.0, 1.0])] * 8)
    best = splits[((splits @ scales.grad) ** 2 + ((1 - splits) @ scales.grad) ** 2).argmax()].bool()
    assert eiil.least_invariant_split(scores, labels).tolist() in (best.tolist(), (~best).tolist())


def test_georges_silhouette_is_the_mean_over_clusters_and_spares_the_mean_over_points():
    # Ten points near 0, and five spread from 100 to 108. Each of the ten has a silhouette of 1, near enough.
    far = np.arange(100.0, 110, 2)
    points, of_far = np.concatenate([np.arange(10) * 1e-4, far])[:, None], 1 - np.array([5, 3.5, 3, 3.5, 5]) / far
    for kind, expected in (("mixture", (1 + of_far.mean()) / 2), ("k_means", (10 + of_far.sum()) / 15)):
        assign, k, silhouette = best_clustering(points, kind, most=2)
        assert k == 2 and assign(np.array([[0.0]])) != assign(np.array([[99.0]]))
        assert silhouette == pytest.approx(expected, abs=1e-4)
    assert [best_clustering(points, "k_means", most=3, fewest=fewest)[1] for fewest in (2, 3)] == [2, 3]


def test_george_finds_each_classs_own_number_of_clusters_and_assigns_new_examples_to_them(tmp_path):
    centres = torch.tensor([[0.0, 0, 0], [9, 0, 0], [0, 0, 0], [9, 0, 0], [0, 9, 0]])
    noise = 0.1 * torch.randn(50, 3, generator=torch.Generator().manual_seed(0))
    train = split_of(centres.repeat_interleave(10, 0) + noise, [0] * 20 + [1] * 30)
    clusters = cluster_each_class(nn.Identity(), train, toy_trainer(tmp_path), "mixture", most=4, components=2)
    groups = clusters.applied_to(split_of(centres, [0, 0, 1, 1, 1])).groups
    assert clusters.n_values == 3 and len(groups.unique()) == 5
    assert torch.equal(clusters.applied_to(train).groups, groups.repeat_interleave(10))


def test_spare_draws_by_a_power_of_the_clusters_size_and_balances_the_classes():
    train = split_of(torch.zeros(6, 2), [0, 0, 0, 1, 1, 1], [0, 0, 1, 0, 0, 1])
    powers = [spare.Spare().power_for(silhouette) for silhouette in (0.9, 0.89)]
    assert spare.by_cluster_size(train, powers).weights.tolist() == pytest.approx(
        [1 / 4, 1 / 4, 1 / 2, 1 / 6, 1 / 6, 2 / 3]
    )


def test_ula_counts_the_probes_probabilities_at_its_temperature():
    scores = torch.tensor([[2 * LOG_3, 0], [0, 0], [0, 2 * LOG_3]])
    counts = ula.soft_counts(scores, torch.tensor([0, 0, 1]), tau=2)
    assert counts.flatten().tolist() == pytest.approx([1.25, 0.25, 0.75, 0.75])


def test_in_ulas_pretraining_each_view_picks_its_twin():
    loss = ula.contrastive_loss(torch.eye(2).repeat(2, 1), temperature=1 / LOG_2)
    assert loss.item() == pytest.approx(-math.log(2 / (2 + 1 + 1)))


def test_ulas_probe_leaves_the_pretrained_encoder_as_it_is(tmp_path):
    trainer, train = toy_trainer(tmp_path, steps=2), toy_task().train
    base = trainer.stage(ula.TwoViews, train)
    assert same_weights(trainer.stage(ula.LinearProbe, train, base=base).classifier.encoder, base.encoder)


def test_cnc_sets_each_positive_against_all_positives_and_negatives():
    anchor, across = torch.tensor([1.0, 0]), torch.tensor([0, 5.0])
    positives, negatives = torch.stack([3 * anchor, across]), torch.stack([-anchor, across])
    # exp(s) is 2 and 1 for the positives, and 1/2 and 1 for the negatives.
    loss = cnc.contrast(anchor[None], positives[None], negatives[None], temperature=1 / LOG_2)
    assert loss.item() == pytest.approx(-(math.log(2 / 4.5) + math.log(1 / 4.5)) / 2)


@pytest.mark.parametrize(("guesses", "expected"), [([0, 1, 0, 1], [0, 1, 2, 3]), ([0, 1], [0, 0, 1, 1])])
def test_cnc_draws_its_four_sets_and_widens_an_empty_one(guesses, expected):
    train = split_of(torch.zeros(len(guesses), 2), sorted(guesses), guesses)
    objective = cnc.ContrastedSets(PAIRS_OF_NUMBERS, train, set_size=3, temperature=1, weight=0.5, hidden_width=4)
    assert objective.sets(torch.tensor([0]), torch.Generator()).tolist() == [[[index] * 3] for index in expected]


@pytest.mark.parametrize("first_class", [0, 1])
def test_cnc_guesses_the_class_that_is_commonest_in_an_examples_cluster(tmp_path, first_class):
    places = torch.tensor([0] * 20 + [1] * 20)
    labels = (places + first_class + (torch.arange(40) % 10 == 0)) % 2
    train = split_of(9.0 * places[:, None] + torch.randn(40, 2, generator=torch.Generator()), labels.tolist())
    trainer = toy_trainer(tmp_path, nets=PAIRS_OF_NUMBERS)
    assert torch.equal(
        cnc.PredictedClasses().grouped(Task(train, train), trainer).shortcuts, (places + first_class) % 2
    )


def test_cncs_anchors_are_rightly_guessed_and_of_each_guess_equally_often(tmp_path):
    train, trainer = split_of(torch.zeros(5, 2), [0, 0, 0, 1, 1], [0, 0, 1, 1, 0]), toy_trainer(tmp_path)
    trainer.stage, trainer.once = Mock(), lambda _: train
    cnc.CorrectNContrast().fit(Task(train, train), trainer)
    assert trainer.stage.call_args.args[1].weights.tolist() == [0.5, 0.5, 0, 1, 0]


@pytest.mark.parametrize("name", ["ula", "george", "spare", "fg_ccdb", "xrm", "jtt", "eiil", "cnc"])
def test_candidates_share_the_stages_that_find_their_groups(tmp_path, name):
    train, keys = split_of(torch.randn(20, 2), [0, 1] * 10), []
    for training in ({"learning_rate": 0.1}, {"learning_rate": 0.001, "weight_decay": 0.1}):
        trainer = toy_trainer(tmp_path, nets=PAIRS_OF_NUMBERS, auxiliary_rate=0.01, auxiliary_decay=0.0, **training)
        METHODS.get(name)().fit(Task(train, train), trainer)
        keys.append([log.key for log in trainer.logs])
    assert keys[0][:-1] == keys[1][:-1] != [] and keys[0][-1] != keys[1][-1]


def test_fg_ccdb_keeps_each_classs_surest_share_and_at_least_one():
    values, labels = torch.tensor([1.0, 4, 2, 3, 0]), torch.tensor([0, 0, 0, 0, 1])
    assert fg_ccdb.highest_in_each_class(values, labels, 0.5).tolist() == [False, True, False, True, True]


def test_fg_ccdb_weighs_by_how_rare_a_value_is_in_its_class():
    # p(s) is (1/2, 1/2). p(s | y) is (3/4, 1/4) for class 0, and (0, 1) for class 1.
    train = split_of(torch.zeros(6, 2), [0, 0, 0, 0, 1, 1], [0, 0, 0, 1, 1, 1])
    assert fg_ccdb.matching_weights(train, 0).tolist() == pytest.approx([2 / 3] * 3 + [2] + [1 / 2] * 2)
    assert fg_ccdb.matching_weights(train, 1).tolist() == pytest.approx([2 / 9] * 3 + [2] + [1 / 4] * 2)


def test_fg_ccdbs_retraining_forgets_the_real_cue_and_keeps_the_shortcut(tmp_path):
    # The first feature is large and wrong for a tenth. The second is small and always right.
    labels = torch.arange(200) % 2
    shortcuts = torch.where(torch.arange(200) < 20, 1 - labels, labels)
    train = split_of(torch.stack([2.0 * shortcuts - 1, 0.5 * labels - 0.25], 1), labels.tolist())
    trainer = toy_trainer(tmp_path, nets=PAIRS_OF_NUMBERS, optimizer="sgd", learning_rate=0.3)
    found = [
        fg_ccdb.SelectiveRetraining(0.9, rounds=rounds, identify_epochs=10).grouped(Task(train, train), trainer)
        for rounds in (0, 3)
    ]
    assert torch.equal(found[0].shortcuts, labels) and torch.equal(found[1].shortcuts, shortcuts)


def swapped_codes(train):
    return dfa.SwappedCodes(PAIRS_OF_NUMBERS, train, 0.5, bias_weight=2, swap_weight=3, warm_up_steps=1, hidden_width=4)


def test_dfa_adds_the_swapped_losses_after_its_warm_up():
    train = split_of(torch.ones(2, 2), [0, 1])
    objective = swapped_codes(train)
    for parameter in objective.parameters():
        nn.init.zeros_(parameter)
    # Both heads say 1/2, so each example's weight is 1/2. The authors' loss is 1 - p^q, not divided by q.
    each = LOG_2 / 2 + 2 * (1 - math.sqrt(0.5))
    found = [objective.loss(replace(first_batch(train, 2), step=torch.tensor(step))).item() for step in (0, 1)]
    assert found == pytest.approx([each, 4 * each])


def test_on_swapped_codes_dfas_bias_head_takes_the_donors_label():
    # Each bias code names its own class, so the bias head is right only if the label travels with the code.
    train = split_of(torch.eye(2).repeat(8, 1), [0, 1] * 8)
    objective, batch = swapped_codes(train), first_batch(train, 16)
    objective.biased.features = lambda features: features
    objective.scores = lambda core, bias: (100 * bias, torch.zeros_like(bias))
    objective.difficulty = lambda losses, indices: torch.zeros(16)
    assert objective.loss(replace(batch, step=torch.tensor(1))).item() == pytest.approx(0, abs=1e-5)


def test_each_of_dfas_heads_trains_only_its_own_code():
    core, bias = (torch.ones(1, 4, requires_grad=True) for _ in range(2))
    heads = swapped_codes(split_of(torch.ones(2, 2), [0, 1])).scores(core, bias)
    gradients = [torch.autograd.grad(scores.sum(), [core, bias], allow_unused=True) for scores in heads]
    assert [[each is not None for each in pair] for pair in gradients] == [[False, True], [True, False]]


def test_xgrad_cam_weighs_a_channel_by_its_gradient_where_it_is_active():
    convolution, head = nn.Conv2d(1, 1, 1, bias=False), Head(2, 0, 2)
    nn.init.ones_(convolution.weight)
    head.last_layer.weight.data[1] = torch.tensor([4.0, 8.0])
    classifier = Classifier(nn.Sequential(convolution, nn.ReLU(inplace=True), nn.Flatten()), head)
    # The weight is (4 * 3 + 8 * 1) / (3 + 1) = 5.
    maps = masktune.xgrad_cam(classifier, torch.tensor([[[[3.0, 1.0]]]]))
    assert maps.flatten().tolist() == pytest.approx([15, 5])
    with pytest.raises(NotApplicable, match="convolution"):
        masktune.xgrad_cam(Classifier(nn.Flatten(), head), torch.ones(1, 1, 1, 2))


def test_masktune_blanks_what_stands_out_among_the_positive_values():
    # Those have the mean 2 and the deviation 2. The zeros do not count.
    maps = torch.tensor([0.0, 0, 0, 1, 1, 1, 1, 6]).view(1, 1, 1, 8)
    kept = [masktune.masked(torch.ones(1, 1, 1, 8), maps, deviations).flatten().tolist() for deviations in (1.9, 2.1)]
    assert kept == [[1] * 7 + [0], [1] * 8]


def test_self_ranks_by_the_early_models_divergence_from_the_final_one():
    early, final = torch.tensor([[0.5, 0.5]]).log(), torch.tensor([[0.25, 0.75]]).log()
    assert disagreement(early, final).item() == pytest.approx(math.log(4 / 3) / 2)


@pytest.mark.parametrize(("choose", "expected"), [("loss", [3, 2]), ("all", [1, 3, 2])])
def test_self_keeps_the_highest_scores_and_plain_retraining_keeps_all(tmp_path, choose, expected):
    held_out = split_of([[0, 1], [0, 3], [0, 2]], [0, 0, 0])
    classifier = CrossEntropy(PAIRS_OF_NUMBERS, held_out).classifier
    nn.init.eye_(classifier.head.last_layer.weight)
    method, task = METHODS.get("self")(choose=choose, examples=2), Task(held_out, held_out)
    assert method.chosen_features(classifier, task, toy_trainer(tmp_path)).images[:, 1].tolist() == expected


def test_dpe_averages_the_probabilities_from_distances_between_unit_vectors():
    ensemble = dpe.Prototypes(members=2, n_classes=2, width=2)
    ensemble.prototypes.data = torch.tensor([[[3.0, -3], [-1, 1]], [[1, 1], [2, 2]]])
    ensemble.scales.data.fill_(-LOG_3 / 2)
    # Centred, the feature points along (1, -1). The first member's distances are 0 and 2, and the second's are equal.
    probabilities = ensemble(torch.tensor([[7.0, 5.0]])).exp()
    assert probabilities[0].tolist() == pytest.approx([(3 / 4 + 1 / 2) / 2, (1 / 4 + 1 / 2) / 2], abs=1e-3)


def test_a_dpe_member_is_kept_apart_only_from_the_earlier_ones():
    prototypes = torch.tensor([[[1.0, 0]], [[2, 1]], [[-1, -3]]], requires_grad=True)
    overlaps = dpe.overlaps(prototypes)
    assert overlaps.tolist() == pytest.approx([0, 2 / 2, 6 / 3])
    assert not torch.autograd.grad(overlaps[2], prototypes)[0][:2].any()


ON_FEATURES = "self dpe eiil george spare ula cnc lisa irm vrex dann cvar_dro spectral_decoupling dfa logit_adjustment"


@pytest.mark.parametrize("name", [*ON_FEATURES.split(), "fg_ccdb"])
def test_on_frozen_features_a_method_learns_stops_early_and_loads_again(tmp_path, name):
    data = toy_data(3, 1)
    data.info.shortcut_names.append("never seen")
    for part, examples in data.splits.items():
        data.splits[part] = replace(examples, images=examples.images[:, 0, ::2, -1].astype(np.float32) / 255)
    tasks, kind = Tasks(data, "cpu"), METHODS.get(name)
    settings = {"self": {"refit_steps": 20}, "george": {"most_clusters": 2}, "irm": {"penalty": 1}}
    method = kind(**(settings | {"fg_ccdb": {"power": 0}}).get(name, {}))
    training = TrainingSettings(steps=40, batch_size=32, learning_rate=0.03, precision="fp32", stops=3)
    trainer = ReplayingTrainer(Networks(LINEAR, (8,), 3), training, 0, tasks.device, tmp_path)
    held_out = tasks.split("test_neutral")
    final = fit_method(method, tasks, trainer)(held_out.images)
    assert (final.argmax(1) == held_out.labels).float().mean() > 0.5

    trainer.progress = lambda *_: pytest.fail("a replay trained a stage")
    first, *_, last = trainer.stopping_steps()
    for stop in (first, last):
        with trainer.replaying(stop):
            predictor = fit_method(method, tasks, trainer)
        assert torch.equal(predictor(held_out.images), final) == (stop == last)

    config = {"method": as_table(method), "training": as_table(training), "model": as_table(LINEAR)}
    notes = model_notes(name, config, data.info, None) | {"input_shape": (8,)}
    assert not why_not_reloadable(predictor, notes, held_out.images, tasks.device)


@pytest.mark.slow
def test_a_copy_of_the_old_example_plugin_replaces_our_spectral_decoupling(tmp_path, own_registries):
    plugin = shutil.copy(Path(__file__).parents[1] / "support/old_example.txt", tmp_path / "own_method.py")
    (row,) = make_plan(Request(methods=["spectral_decoupling"], plugins=[str(plugin)])).rows
    (candidate,) = row.candidates
    assert candidate.config["method"] == {"penalty": 0.1} and not candidate.config["training"]["stops"]
    assert row.rule is None and "spectral_decoupling" not in METHODS.built_in
