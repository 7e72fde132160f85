"""A user's method that defines no `blank`."""

import pytest
import torch
from torch import nn
from toys import TINY

import shortcut_bench as sb
from shortcut_bench.methods.shared.method import METHODS

pytestmark = pytest.mark.usefixtures("own_registries", "no_figures")


class Linear(sb.Objective):
    def __init__(self, nets, train):
        super().__init__()
        self.network = nn.Sequential(nn.Flatten(), nn.Linear(train.images[0].numel(), nets.n_classes))

    def loss(self, batch):
        return nn.functional.cross_entropy(self.network(batch.images), batch.labels)


class Negated(nn.Module):
    def __init__(self, classifier):
        super().__init__()
        self.encoder, self.head = classifier.encoder, classifier.head

    def forward(self, images):
        return -self.head(self.encoder(images))


def run(fit, folder):
    sb.register("mine")(type("Mine", (sb.Method,), {"fit": fit, "__module__": __name__}))
    return sb.run(methods="mine", settings=TINY, results=folder, preset="quick")


@pytest.mark.slow
def test_a_predictor_made_of_stages_loads_with_no_blank(tmp_path, capsys):
    def fit(self, task, trainer):
        with (tmp_path / "calls").open("a") as calls:
            calls.write("fit")
        return trainer.stage(Linear, task.train).network

    table = run(fit, tmp_path)
    assert "saved model" not in capsys.readouterr().err
    scores = sb.evaluate(sb.load_model(tmp_path / "digits_patch", "mine"), settings=TINY, cache=tmp_path / ".cache")
    recorded = table.query("metric == 'auroc' and distribution == 'anti'")["mean"].item()
    assert scores.loc["anti", "auroc"] == pytest.approx(recorded, abs=0.01)
    assert (tmp_path / "calls").read_text() == "fit"


def own_loop(self, task, trainer):
    return Linear(trainer.nets, task.train).network


def looks_like_a_classifier(self, task, trainer):
    return Negated(trainer.stage(sb.CrossEntropy, task.train).classifier)


@pytest.mark.parametrize(
    ("fit", "warning"),
    [(own_loop, "will not load"), (looks_like_a_classifier, "predicts differently")],
)
@pytest.mark.slow
def test_a_model_that_will_not_come_back_is_warned_of_at_once_and_never_loaded(tmp_path, capsys, fit, warning):
    assert run(fit, tmp_path).status.eq("done").all()
    assert f"warning: mine: the saved model {warning}" in capsys.readouterr().err
    with pytest.raises(sb.InputError, match="blank"):
        sb.load_model(tmp_path / "digits_patch", "mine")


@pytest.mark.parametrize("name", ["chroma_z2", "majority"])
@pytest.mark.slow
def test_a_subclass_of_a_built_in_method_loads_as_that_does(tmp_path, name):
    sb.register("mine")(type("Mine", (METHODS.get(name),), {"__module__": __name__}))
    sb.run(methods=["mine", name], settings=TINY, results=tmp_path, preset="quick")
    theirs, ours = (sb.load_model(tmp_path / "digits_patch", row)(torch.ones(1, 3, 16, 16)) for row in ("mine", name))
    assert torch.equal(theirs, ours)
