"""Nothing that was made for one piece of a user's code or weights is taken for another's."""

from dataclasses import dataclass

import pytest
import torch
from torch import nn
from toys import NETS, TINY, TINY_SETS, same_weights, toy_task, toy_trainer

import shortcut_bench as sb
from shortcut_bench.core.settings import parse
from shortcut_bench.nets.settings import ModelSettings
from shortcut_bench.suites.planning import Request, make_plan

pytestmark = pytest.mark.usefixtures("own_registries", "no_figures")

SHORTCUT = """
from dataclasses import dataclass
import shortcut_bench as sb
{at_the_top}

@sb.register_shortcut("bar")
@dataclass(frozen=True)
class Bar(sb.Shortcut):
    def draw(self, images, values, scene):
        {in_the_function}
        images[:, :, 0] = VALUE
        return images
"""


@pytest.mark.parametrize("place", ["at_the_top", "in_the_function"])
@pytest.mark.slow
def test_editing_a_constant_that_a_shortcut_imports_prepares_the_data_again(tmp_path, monkeypatch, place):
    monkeypatch.setattr("sys.dont_write_bytecode", True)
    imports = {"at_the_top": "", "in_the_function": ""} | {place: "from bar_constants import VALUE"}
    (tmp_path / "bar.py").write_text(SHORTCUT.format(**imports))
    for value in (51, 102):
        (tmp_path / "bar_constants.py").write_text(f"VALUE = {value}")
        splits = sb.load_splits(settings=TINY | {"shortcut.kind": "bar"}, plugins=[tmp_path / "bar.py"], cache=tmp_path)
        assert splits["train"][0][0][0, 0, 0] == pytest.approx(value / 255)


def flat(shape, settings):
    return nn.Sequential(nn.Flatten(), nn.Linear(768, 4))


def only_mentions_them(shape, settings):
    print(settings)
    return flat(shape, settings)


def loads_its_own(shape, settings):
    encoder = flat(shape, settings)
    encoder[1].load_state_dict(torch.load(settings.weights))
    return encoder


def planned(weights, *sets):
    plan = make_plan(Request(methods=["naive_class"], overrides=[*TINY_SETS, f"model.weights={weights}", *sets]))
    candidate = plan.rows[0].candidates[0]
    return candidate.run_ids, sb.Networks(parse(ModelSettings, candidate.config["model"], "model"), (3, 16, 16), 2)


@pytest.mark.parametrize("factory", [flat, only_mentions_them, loads_its_own])
def test_a_users_encoder_gets_its_weights_which_count_by_their_contents(tmp_path, factory):
    sb.register_encoder("mine")(factory)
    one, other, ids = flat(None, None), flat(None, None), []
    for saved, name in ((one, "a.pth"), (one, "moved/a.pth"), (other, "a.pth")):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        torch.save((saved[1] if factory is loads_its_own else saved).state_dict(), tmp_path / name)
        run_ids, nets = planned(tmp_path / name, "model.encoder=mine")
        assert same_weights(nets.encoder()[0], saved)
        ids.append(run_ids)
    assert ids[0] == ids[1] != ids[2]


@pytest.mark.parametrize(("weights", "complaint"), [("imagenet", "ignores it"), ("other.pth", "does not fit")])
def test_weights_that_a_users_encoder_cannot_take_are_refused(tmp_path, monkeypatch, weights, complaint):
    monkeypatch.chdir(tmp_path)
    torch.save(nn.Linear(2, 2).state_dict(), "other.pth")
    sb.register_encoder("mine")(flat)
    with pytest.raises(sb.InputError, match=complaint):
        planned(weights, "model.encoder=mine")[1].encoder()


def signed(sign):
    class Loss(sb.CrossEntropy):
        def loss(self, batch):
            return sign * super().loss(batch)

    return Loss


class Descends:
    class Loss(sb.CrossEntropy):
        pass


class Ascends:
    class Loss(sb.CrossEntropy):
        def loss(self, batch):
            return -super().loss(batch)


class Copies(sb.CrossEntropy):
    def __init__(self, nets, train, first):
        super().__init__(nets, train)
        self.classifier.load_state_dict(first.classifier.state_dict())


@pytest.mark.parametrize("classes", [(Descends.Loss, Ascends.Loss), (signed(1), signed(-1))], ids=["nested", "made"])
@pytest.mark.parametrize("runs", ["aa", "ab"])
def test_two_objectives_with_one_name_share_no_stage_nor_any_that_builds_on_it(tmp_path, classes, runs):
    train, trainers, seconds = toy_task().train, {run: toy_trainer(tmp_path, nets=NETS) for run in runs}, []
    for objective, run in zip(classes, runs, strict=True):
        trainers[run].run_id = run
        seconds.append(trainers[run].stage(Copies, train, first=trainers[run].stage(objective, train)))
    assert not same_weights(*seconds)
    assert not any(log.reused for trainer in trainers.values() for log in trainer.logs)


@dataclass(frozen=True)
class Up:
    weight: float = 1.0


@dataclass(frozen=True)
class Down(Up):
    pass


class Follows(sb.CrossEntropy):
    def __init__(self, nets, train, way):
        super().__init__(nets, train)
        self.sign = -1 if isinstance(way, Down) else 1

    def loss(self, batch):
        return self.sign * super().loss(batch)


def test_two_dataclasses_with_equal_fields_share_no_stage(tmp_path):
    assert not same_weights(
        *(toy_trainer(tmp_path).stage(Follows, toy_task().train, way=way) for way in (Up(), Down()))
    )


def test_a_methods_fields_may_have_the_names_of_a_suites_keys():
    @sb.register("mine")
    @dataclass(frozen=True)
    class Mine(sb.Method):
        kind: str = "a"
        source: str = "a"
        steps: int = 1
        epochs: int = 1

        def fit(self, task, trainer):
            raise NotImplementedError

    sets = [f"methods.mine.{text}" for text in ("epochs=2", "kind=b", "source=c", "steps=3")]
    plan = make_plan(Request(methods=["mine", "again"], overrides=[*sets, "rows.again={method='mine', kind='d'}"]))
    expected = {"kind": "b", "source": "c", "steps": 3, "epochs": 2}
    assert [row.candidates[0].config["method"] for row in plan.rows] == [expected, expected | {"kind": "d"}]
