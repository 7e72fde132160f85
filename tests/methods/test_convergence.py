import pytest
import torch
from toys import toy_task, toy_trainer

from shortcut_bench import CrossEntropy
from shortcut_bench.methods.shared import convergence
from shortcut_bench.methods.shared.method import METHODS
from shortcut_bench.methods.shared.vae import PlainVae
from shortcut_bench.nets.vae import Posterior


@pytest.mark.parametrize(
    ("losses", "tried", "kept", "noted"),
    [
        ([0.9, 0.5, 0.499, 0.51, 0.1], 4, 2, False),
        ([0.7, 0.7, 0.4, 0.5, 0.6], 5, 2, False),
        ([8e-5, 4e-5, 2e-5, 1e-5, 5e-6], 3, 2, False),
        ([0.9, 0.8, 0.7, 0.6, 0.5], 5, 4, True),
    ],
    ids=["levels off", "starts on a plateau", "tends to zero", "never levels off"],
)
def test_training_doubles_until_two_doublings_do_not_help(tmp_path, monkeypatch, losses, tried, kept, noted):
    monkeypatch.setattr(convergence, "LENGTHS", [1, 2, 4, 8, 16])
    trainer, scripted = toy_trainer(tmp_path), iter(losses)
    stage = convergence.train_until_converged(trainer, CrossEntropy, toy_task().train, lambda stage: next(scripted))
    assert [log.steps for log in trainer.logs] == [1, 2, 4, 8, 16][:tried]
    assert (stage.stage_key, bool(trainer.notes)) == (trainer.logs[kept].key, noted)


@pytest.mark.slow
def test_a_head_that_a_fixed_length_leaves_at_the_majority_class_converges(tmp_path, monkeypatch):
    def faint_code(self, split):
        return Posterior(0.3 * split.labels[:, None], torch.full((len(split), 1), -12.0))

    monkeypatch.setattr(PlainVae, "posterior_of", faint_code)
    monkeypatch.setattr(convergence, "LENGTHS", [200, 400, 800])
    task, trainer, answers = toy_task(), toy_trainer(tmp_path, steps=50, learning_rate=0.001), {}
    source = trainer.stage(PlainVae, task.train, length=0.02, latent_dim=1, beta=1)
    for way in ("fixed", "converged"):
        head = METHODS.get("naive_independent")(head_training=way).train_head(source, slice(0, 1), task, trainer)
        answers[way] = head(torch.tensor([[0.0], [0.3]])).argmax(1).tolist()
    assert answers == {"fixed": [0, 0], "converged": [0, 1]}
