"""Any source of groups with any method that needs group labels."""

from dataclasses import dataclass

import numpy as np
import pytest
import torch
from toys import TINY, toy_task, toy_trainer

import shortcut_bench as sb
from shortcut_bench.checks.contract.toy_data import toy_data
from shortcut_bench.core.data import Examples
from shortcut_bench.core.errors import RunError
from shortcut_bench.methods.shared.method import METHODS
from shortcut_bench.methods.shared.pairs import across_classes, method_named, settings_of_parts
from shortcut_bench.runs.fitting import fit_method
from shortcut_bench.runs.group_match import match_groups
from shortcut_bench.runs.tasks import Tasks
from shortcut_bench.suites.planning import Request, make_plan

pytestmark = pytest.mark.usefixtures("own_registries", "no_figures")


@dataclass(frozen=True)
class BrightCorner(sb.GroupSource):
    eta: int = 254

    def __post_init__(self):
        if self.eta > 255:
            raise ValueError("no pixel is so bright")

    def infer_groups(self, task, trainer):
        return sb.InferredGroups(lambda split: split.images[:, -1, -1, -1] > self.eta, 2)


class Wrapped(sb.Objective):
    """Its predictor is not the suite's classifier."""

    def __init__(self, nets, train):
        super().__init__()
        self.network = torch.nn.Sequential(nets.classifier())

    def loss(self, batch):
        return torch.nn.functional.cross_entropy(self.network(batch.images), batch.labels)


@dataclass(frozen=True)
class EqualGroups(sb.Method):
    needs = (sb.Need.TRAINING_GROUPS,)

    def fit(self, task, trainer):
        trainer.note(f"{task.train.groups.tolist()}")
        return trainer.stage(Wrapped, task.train.balanced_over(task.train.groups)).network


def fit(name, tmp_path):
    trainer = toy_trainer(tmp_path, steps=3)
    return fit_method(method_named(name)(), Tasks(toy_data(2, 3), "cpu"), trainer), trainer


def row_of(name, *sets, **request):
    return make_plan(Request(methods=[name], overrides=sets, **request)).rows[0]


def test_a_users_source_that_finds_the_true_groups_trains_the_same_stage_as_they_do(tmp_path):
    sb.register_group_source("corner")(BrightCorner)
    inferred, given = (fit(name, tmp_path)[1].logs[-1] for name in ("corner+rwg", "rwg"))
    assert inferred.key == given.key and given.reused


def test_a_users_robust_method_is_handed_the_inferred_groups_and_never_the_true_ones(tmp_path):
    sb.register("equal")(EqualGroups)
    _, trainer = fit("jtt+equal", tmp_path)
    assert not method_named("jtt+equal").needs
    assert trainer.notes == [f"{trainer.inferred[1].groups.tolist()}"]
    assert trainer.notes != [f"{toy_task(sb.Need.TRAINING_GROUPS).train.groups.tolist()}"]


def test_the_true_groups_with_a_method_are_that_method():
    paired, alone = row_of("true+rwg"), row_of("rwg")
    assert paired.needs == alone.needs == ["training_groups"]
    assert paired.candidates[0].run_ids == alone.candidates[0].run_ids


@pytest.mark.parametrize("robust", ["lisa", "logit_adjustment", "irm", "vrex", "dann", "group_dro", "subg"])
def test_a_robust_method_takes_many_inferred_values_with_most_groups_empty(tmp_path, robust):
    @sb.register_group_source("sparse")
    class Sparse(sb.GroupSource):
        def infer_groups(self, task, trainer):
            return sb.InferredGroups(lambda split: 4 * split.labels, 5)

    assert fit(f"sparse+{robust}", tmp_path)[0](torch.zeros(1, 3, 16, 16)).isfinite().all()


def test_a_classs_exceptions_are_given_the_other_classes_shortcuts_in_turn():
    labels, values = torch.tensor([0, 0, 0, 0, 1, 1, 2, 2]), torch.tensor([0, 3, 1, 1, 0, 2, 0, 0])
    found = across_classes(sb.Split(torch.zeros(8, 1), labels, 3).grouped_by(values, 4))
    assert (found.groups % found.n_shortcuts).tolist() == [0, 2, 1, 2, 1, 0, 2, 2]


@pytest.mark.parametrize("robust", ["logit_adjustment", "lisa", "dann"])
def test_a_source_that_finds_the_true_exceptions_serves_a_method_that_compares_values(tmp_path, robust):
    @sb.register_group_source("exceptions")
    class Exceptions(sb.GroupSource):
        def infer_groups(self, task, trainer):
            corner = BrightCorner().infer_groups(task, trainer).values_of
            return sb.InferredGroups(lambda split: corner(split) != split.labels, 2, within_class=True)

    inferred, given = (fit(name, tmp_path)[1].logs[-1] for name in (f"exceptions+{robust}", robust))
    assert inferred.key == given.key


@pytest.mark.parametrize(
    ("groups", "complaint"),
    [
        (torch.zeros(3), "Return InferredGroups"),
        (sb.InferredGroups(lambda split: np.full(len(split), 0.5), 2), "one whole value from 0 to 1"),
    ],
)
def test_a_source_that_returns_something_else_is_told_what_to_return(tmp_path, groups, complaint):
    with pytest.raises(RunError, match=complaint):
        toy_trainer(tmp_path).with_groups(toy_task().train, groups)


def test_a_setting_that_is_given_for_a_pair_or_its_part_is_kept():
    assert row_of("true+group_dro", "methods.true+group_dro.eta=0.5").candidates[0].config["method"]["eta"] == 0.5
    searched = row_of("jtt+group_dro", "methods.group_dro.eta=0.5", trials=3)
    assert {each.config["method"]["eta"] for each in searched.candidates} == {0.5}


def test_dfr_in_a_pair_refits_on_inferred_groups_of_half_of_the_validation_split(tmp_path, monkeypatch):
    seen = []
    monkeypatch.setattr(METHODS.get("dfr"), "fit", lambda self, task, trainer: seen.append(task) or torch.nn.Identity())
    _, trainer = fit("jtt+dfr", tmp_path)
    half = Tasks(toy_data(2, 3), "cpu").for_needs(()).validation
    assert len(half) == 48 and torch.equal(seen[0].group_validation.images, half.images)
    assert torch.equal(seen[0].group_validation.groups, trainer.inferred[0].applied_to(half).groups)
    assert seen[0].train.declared_groups is None


def test_a_pair_has_the_settings_and_grids_of_both_parts_and_searches_only_its_method():
    row = row_of("eiil+lisa", "methods.eiil.identify_epochs=[1, 2]", "methods.lisa.within_class=0.25")
    found = [
        (each.config["method"]["identify_epochs"], each.config["method"]["within_class"]) for each in row.candidates
    ]
    assert (row.label, row.rule, row.needs, found) == ("EIIL + LISA", "inferred_groups", [], [(1, 0.25), (2, 0.25)])
    sb.register_group_source("corner")(BrightCorner)
    config = row_of("corner+group_dro", trials=2).candidates[-1].config
    assert config["method"]["source_eta"] == 254 and 0.01 != config["method"]["eta"] < 1
    assert "identify_epochs" not in row_of("jtt+rwg", trials=2).ranges


def test_our_methods_table_does_not_reach_a_users_source_of_its_name():
    sb.register_group_source("eiil")(BrightCorner)
    assert settings_of_parts("eiil+rwg", {"eiil": {"eta": 0.1}}) == {}


@pytest.mark.slow
def test_pairs_run_and_their_saved_models_load(tmp_path):
    sb.register_group_source("corner")(BrightCorner)
    sb.register("equal")(EqualGroups)
    names = ["jtt+dfr", "corner+group_dro", "jtt+equal"]
    settings = TINY | {"methods.dfr.inverse_strength": 1.0, "methods.dfr.training.stops": 2, "methods.dfr.fits": 1}
    table = sb.run(methods=names, settings=settings, results=tmp_path, preset="quick", seeds=1)
    assert table.status.eq("done").all()
    for name in names:
        assert sb.load_model(tmp_path / "digits_patch", name)(torch.ones(1, 3, 16, 16)).shape == (1, 2)


@pytest.mark.parametrize(
    ("name", "complaint"),
    [
        ("jtt+lff", "lff uses no group labels.\nAfter the \\+, name one of .*group_dro"),
        ("true+lff", "uses no group labels"),
        ("lff+rwg", "source of groups"),
        ("jtt+rwgg", "rwg"),
        ("jtt+", "method"),
        ("jtt+xrm+rwg", "method"),
    ],
)
def test_a_bad_pair_is_refused(name, complaint):
    with pytest.raises(sb.InputError, match=complaint):
        method_named(name)


def test_a_part_refuses_its_settings_before_anything_trains():
    sb.register_group_source("corner")(BrightCorner)
    with pytest.raises(sb.InputError, match="so bright"):
        row_of("mine", "rows.mine.method=corner+rwg", "rows.mine.eta=300")


@pytest.mark.parametrize(("name", "source"), [("true", BrightCorner), ("a+b", BrightCorner), ("mine", EqualGroups)])
def test_a_bad_source_is_refused(name, source):
    with pytest.raises(sb.InputError, match="source of groups"):
        sb.register_group_source(name)(source)


def test_inferred_values_must_lie_in_their_range():
    with pytest.raises(RunError, match="from 0 to 1"):
        sb.InferredGroups(lambda split: 2 * split.labels, 2).applied_to(toy_task().train)


def match(shortcuts, inferred):
    labels, n = np.array([0, 0, 0, 0, 0, 0, 1, 1]), 8
    truth = Examples(np.zeros(n), labels, np.array(shortcuts), np.arange(n), np.arange(n), np.ones(n))
    found = match_groups(sb.Split(torch.zeros(n), torch.tensor(labels), 2).grouped_by(torch.tensor(inferred), 2), truth)
    return found and (found.mean, found.worst, found.chance)


def test_group_match_is_the_share_of_each_true_group_in_the_inferred_groups_that_stand_for_it():
    truth = [0, 0, 0, 0, 1, 1, 0, 1]
    assert match(truth, [1 - value for value in truth]) == (1, 1, 0.5)
    assert match(truth, [0, 0, 0, 1, 1, 1, 0, 1]) == ((3 / 4 + 1 + 1 + 1) / 4, 3 / 4, 0.5)
    assert match(truth, [0] * 8) == (0.5, 0, 0.5)
    assert match([0] * 8, truth) is None
