"""A user's method that defines no `blank`."""

import pytest
import torch
from torch import nn
from toys import TINY

import shortcut_bench as sb

pytestmark = pytest.mark.usefixtures("own_registries", "no_figures")


class Linear(sb.Objective):
    def __init__(self, nets, train):
        super().__init__()
        self.network = nn.Sequential(nn.Flatten(), nn.Linear(train.images[0].numel(), nets.n_classes))

    def loss(self, batch):
        return nn.functional.cross_entropy(self.network(batch.images), batch.labels)


class Shifted(nn.Module):
    def __init__(self, network, shift):
        super().__init__()
        self.network, self.shift = network, shift

    def forward(self, images):
        return self.network(images) + self.shift


def run(fit, folder):
    sb.register("mine")(type("Mine", (sb.Method,), {"fit": fit, "__module__": __name__}))
    return sb.run(methods="mine", settings=TINY, results=folder, preset="quick")


def test_a_predictor_made_of_stages_loads_with_no_blank(tmp_path, capsys):
    table = run(lambda self, task, trainer: trainer.stage(Linear, task.train).network, tmp_path)
    assert "saved model" not in capsys.readouterr().err
    scores = sb.evaluate(sb.load_model(tmp_path / "digits_patch", "mine"), settings=TINY, cache=tmp_path / ".cache")
    recorded = table.query("metric == 'auroc' and distribution == 'anti'")["mean"].item()
    assert scores.loc["anti", "auroc"] == pytest.approx(recorded, abs=0.01)


def own_loop(self, task, trainer):
    return Linear(trainer.nets, task.train).network


def keeps_a_fitted_number_outside_its_weights(self, task, trainer):
    return Shifted(trainer.stage(Linear, task.train).network, torch.mean(task.train.images.float()).item())


@pytest.mark.parametrize(
    ("fit", "warning"),
    [(own_loop, "will not load"), (keeps_a_fitted_number_outside_its_weights, "predicts differently")],
)
def test_a_model_that_will_not_come_back_is_warned_of_at_once_and_never_loaded(tmp_path, capsys, fit, warning):
    assert run(fit, tmp_path).status.eq("done").all()
    assert f"warning: mine: the saved model {warning}" in capsys.readouterr().err
    with pytest.raises(sb.InputError, match="blank"):
        sb.load_model(tmp_path / "digits_patch", "mine")
