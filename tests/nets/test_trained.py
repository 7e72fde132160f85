"""A user's trained model: its scores, its features, its identity, and the suites that name it."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import shortcut_bench as sb
from shortcut_bench.core.errors import RunError
from shortcut_bench.core.task import Split, Task
from shortcut_bench.methods.my_model import MyModel
from shortcut_bench.methods.shared.first_classifier import first_classifier
from shortcut_bench.nets.kinds.choosing import kind_of, resolve_model
from shortcut_bench.nets.networks import Networks
from shortcut_bench.nets.pixels import map_images
from shortcut_bench.nets.placement import place
from shortcut_bench.nets.trained import load_trained
from shortcut_bench.suites.planning import Request, make_plan
from shortcut_bench.training.settings import TrainingSettings
from shortcut_bench.training.trainer import Trainer

pytestmark = pytest.mark.usefixtures("own_registries")
SHAPE, CPU = (3, 8, 8), torch.device("cpu")
PIXELS = torch.randint(256, (5, *SHAPE), dtype=torch.uint8, generator=torch.Generator().manual_seed(1))
MODEL = """
from pathlib import Path
import torch
from torch import nn

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.last, self.unused = nn.Linear(6, {outputs}), nn.Linear(6, {outputs})
        self.conv, self.hidden = nn.Conv2d(3, 2, 3), nn.Linear(72, 6)

    def features(self, x):
        return self.hidden(self.conv(x).view(len(x), -1)).tanh()

    def forward(self, x):
        h = self.features(x)
        return {result}

def load():
    torch.manual_seed(int(Path(__file__).with_name("seed.txt").read_text()))
    return Net()
"""


def write_model(folder, result="self.last(h)", outputs=2):
    folder.mkdir(exist_ok=True)
    (folder / "mine.py").write_text(MODEL.format(result=result, outputs=outputs))
    (folder / "seed.txt").write_text("0")
    return f"{folder / 'mine.py'}:load"


def of_one_logit(logit):
    return torch.stack([1 - logit.flatten().sigmoid(), logit.flatten().sigmoid()], 1)


@pytest.mark.parametrize(
    ("result", "outputs", "to_probabilities", "has_layer"),
    [
        ("self.last(h)", 3, lambda scores: scores.softmax(1), True),
        ("self.last(h).softmax(1)", 3, lambda scores: scores, True),
        ("self.last(h) / 2.5 + torch.tensor([0, 1.0])", 2, lambda scores: scores.softmax(1), True),
        ("self.last(h).squeeze()", 1, of_one_logit, True),
        ("self.last(h).sigmoid()", 1, lambda scores: of_one_logit(scores.logit()), True),
        ("self.last(h) + self.unused(h)", 2, lambda scores: scores.softmax(1), False),
        ("x.mean((1, 2, 3))", 1, of_one_logit, False),
    ],
)
def test_the_model_is_scored_unchanged_and_last_layer_methods_start_from_its_layer(
    tmp_path, result, outputs, to_probabilities, has_layer
):
    spec = write_model(tmp_path, result, outputs)
    settings, own = resolve_model({"trained": spec}, 8), load_trained(spec)
    encoder = place(kind_of(settings).frozen(SHAPE), CPU)
    features = map_images(encoder, PIXELS, CPU)
    nets = Networks(settings, features.shape[1:], max(2, outputs), SHAPE)
    expected = to_probabilities(own(PIXELS / 255))
    assert torch.allclose(nets.trained_classifier(to_refit=False)(features).softmax(1), expected, atol=1e-5)
    assert torch.allclose(map_images(encoder, PIXELS[:1], CPU), features[:1], atol=1e-5)

    asked = None, Trainer(nets, TrainingSettings(), 0, CPU, tmp_path), {}
    if has_layer:
        assert torch.allclose(features, own.features(PIXELS / 255), atol=1e-5)
        assert torch.allclose(first_classifier(*asked)(features).softmax(1), expected, atol=1e-5)
    else:
        with pytest.raises(sb.NotApplicable, match="does not end in"):
            first_classifier(*asked)


def write_suite(folder, splits=("train", "val", "test")):
    write_model(folder)
    lines = ["file,label,split"]
    for number in range(24):
        Image.fromarray(np.full((8, 8), number, np.uint8)).save(folder / f"{number}.png")
        lines.append(f"{number}.png,{number % 2},{splits[number // 2 % len(splits)]}")
    (folder / "t.csv").write_text("\n".join(lines))
    data = 'source = "table"\nfile = "t.csv"\nsize = 8\nsplit_column = "split"'
    (folder / "s.toml").write_text(f'[data]\n{data}\n[model]\ntrained = "mine.py:load"')
    return folder


def plan(folder, methods=("majority",), **request):
    return make_plan(Request(str(folder / "s.toml"), methods=methods, **request))


@pytest.mark.slow
def test_the_model_is_known_by_its_code_and_weights_and_not_by_its_path(tmp_path):
    first = plan(write_suite(tmp_path / "a"))
    assert [row.name for row in first.rows] == ["my_model", "majority"]
    moved = Path(shutil.move(tmp_path / "a", tmp_path / "b"))
    assert (plan(moved).settings_id, plan(moved).rows[0].candidates[0].run_ids) == (
        first.settings_id,
        first.rows[0].candidates[0].run_ids,
    )
    (moved / "seed.txt").write_text("1")
    other_weights = plan(moved)
    write_model(moved, "2 * self.last(h)")
    assert len({each.rows[0].candidates[0].run_ids[0] for each in (first, other_weights, plan(moved))}) == 3


@pytest.mark.parametrize(
    ("splits", "message"), [(["test"], "nothing to retrain the model on"), (["train", "val"], "We do not choose them")]
)
def test_the_user_must_mark_the_test_rows_and_the_training_rows(tmp_path, splits, message):
    with pytest.raises(sb.InputError, match=rf"(?s){message}.*audit --table"):
        plan(write_suite(tmp_path, splits))


def test_validation_is_never_held_out_from_images_that_the_model_may_have_seen(tmp_path):
    splits = sb.load_splits(write_suite(tmp_path, ["train", "test", "test"]) / "s.toml", cache=tmp_path / "cache")
    numbers = {name: {round(255 * float(x.max())) for x, _ in splits[name]} for name in ("train", "validation")}
    assert numbers["train"] == {number for number in range(24) if number // 2 % 3 == 0} and numbers["validation"]


@pytest.mark.parametrize(
    ("spec", "message"),
    [("mine.py", "FILE.py:FUNCTION"), ("gone.py:load", "does not exist"), ("mine.py:lode", "Did you mean load")],
)
def test_a_model_that_cannot_be_found_is_bad_input(tmp_path, spec, message):
    write_model(tmp_path)
    with pytest.raises(sb.InputError, match=message):
        resolve_model({"trained": str(tmp_path / spec)}, 8)


def test_a_model_that_does_not_fit_the_data_is_bad_input(tmp_path):
    settings = resolve_model({"trained": write_model(tmp_path)}, 8)
    with pytest.raises(sb.InputError, match=r"(?s)fails on 3 × 9 × 9 images.*mine\.py, line.*data\.size"):
        kind_of(settings).frozen((3, 9, 9))
    with pytest.raises(sb.InputError, match="scores 2 classes, and the data has 3"):
        kind_of(settings).frozen(SHAPE, 3)


def test_a_model_whose_classes_are_in_another_order_fails_with_the_cure(tmp_path):
    settings = resolve_model({"trained": write_model(tmp_path)}, 8)
    trainer = Trainer(Networks(settings, (6,), 2, SHAPE), TrainingSettings(), 0, CPU, tmp_path)
    features = 9 * torch.randn(60, 6, generator=torch.Generator().manual_seed(0))
    answers = trainer.nets.trained_classifier()(features).argmax(1)
    right, reversed_ = (Task(*[Split(features, labels, 2)] * 2) for labels in (answers, 1 - answers))
    MyModel().fit(right, trainer)
    MyModel(check_classes=False).fit(reversed_, trainer)
    with pytest.raises(RunError, match="is 0%, far below chance"):
        MyModel().fit(reversed_, trainer)
