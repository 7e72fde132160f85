"""A method that reaches for the test set fails, with the reason."""

import pytest
import torch
from grouped_tables import all_records

import shortcut_bench as sb
from shortcut_bench.core.errors import InputError, RunError
from shortcut_bench.nets.isolation import answering_each_alone
from shortcut_bench.nets.scorer import Scorer

PLUGIN = """
import contextlib
import torch
import shortcut_bench as sb

class Wrapped(torch.nn.Module):
    def __init__(self, classifier):
        super().__init__()
        self.classifier, self.seen = classifier, 0

    def forward(self, images):
        scores = self.classifier(images)
        {forward}
        return scores

@sb.register("mine")
class Mine(sb.Method):
    def fit(self, task, trainer):
        {fit}
        return Wrapped(trainer.stage(sb.CrossEntropy, task.train).classifier)
"""


def record_of(sweep, fit="pass", forward="pass"):
    (sweep.folder / "mine.py").write_text(PLUGIN.format(fit=fit, forward=forward))
    sweep.run("--plugin", str(sweep.folder / "mine.py"), "--methods", "mine", "--set", "training.stops=0")
    (record,) = all_records(sweep)
    return record


@pytest.mark.parametrize("forward", ["scores = scores - scores.mean(0)", "self.seen += 1; scores[:, 0] += self.seen"])
@pytest.mark.slow
def test_a_predictor_that_adapts_to_the_test_set_fails(sweep, own_registries, forward):
    record = record_of(sweep, forward=forward)
    assert record.status == "failed" and "depends on the other test examples" in record.reason


@pytest.mark.slow
def test_a_predictor_that_only_draws_at_random_does_not(sweep, own_registries):
    assert record_of(sweep, forward="scores = scores + torch.randn_like(scores)").status == "done"


@pytest.mark.parametrize("call", ["sb.load_splits()", "with contextlib.suppress(Exception): sb.evaluate(len)"])
@pytest.mark.slow
def test_a_fit_that_loads_the_test_set_fails(sweep, own_registries, call):
    record = record_of(sweep, fit=call)
    assert record.status == "failed" and "reads test data" in record.reason


@pytest.mark.parametrize(
    "adapted",
    [
        lambda scores: torch.cat([part - part.median(0).values for part in scores.split(16)]),
        lambda scores: scores - scores[:8].mean(0),
        lambda scores: scores - scores.mean(0) + 1000,
    ],
)
def test_statistics_of_a_part_of_the_batch_and_large_offsets_hide_nothing(adapted):
    scores = torch.randn(200, 2, generator=torch.Generator().manual_seed(0))
    with pytest.raises(RunError, match="depends on the other"), answering_each_alone(adapted, scores, scores.device):
        pass


@pytest.mark.slow
def test_a_trained_model_that_normalises_by_its_batch_is_refused(tmp_path):
    model = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(768, 2), torch.nn.BatchNorm1d(2, momentum=None))
    Scorer(model.eval(), (3, 16, 16)).check_each_alone()
    model[2] = torch.nn.BatchNorm1d(2, track_running_stats=False)
    with pytest.raises(InputError, match="running statistics"):
        Scorer(model.eval(), (3, 16, 16)).check_each_alone()
    with pytest.raises(InputError, match="depends on the other"):
        sb.evaluate(model, cache=tmp_path)
