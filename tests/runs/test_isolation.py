"""A method that reaches for the test set fails, with the reason."""

import pytest
from grouped_tables import all_records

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
def test_a_predictor_that_adapts_to_the_test_set_fails(sweep, own_registries, forward):
    record = record_of(sweep, forward=forward)
    assert record.status == "failed" and "depends on the other test examples" in record.reason


def test_a_predictor_that_only_draws_at_random_does_not(sweep, own_registries):
    assert record_of(sweep, forward="scores = scores + torch.randn_like(scores)").status == "done"


@pytest.mark.parametrize("call", ["sb.load_splits()", "with contextlib.suppress(Exception): sb.evaluate(len)"])
def test_a_fit_that_loads_the_test_set_fails(sweep, own_registries, call):
    record = record_of(sweep, fit=call)
    assert record.status == "failed" and "reads test data" in record.reason
