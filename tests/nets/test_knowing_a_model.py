"""A user's model is never taken for another, nor its outputs for what they are not."""

import json
import shutil
import sys

import pytest
import torch
from grouped_tables import all_records, row_of, sets, write_grouped_table
from torch import nn

import shortcut_bench as sb
from shortcut_bench.nets.scorer import Scorer
from shortcut_bench.nets.trained import load_trained
from shortcut_bench.store.known_models import KnownModels, note_model
from shortcut_bench.suites.plugins import load_plugins

pytestmark = pytest.mark.usefixtures("own_registries")
RED = """
from pathlib import Path
import torch
SIGN = float(Path(__file__).with_name("sign.txt").read_text())
class Red(torch.nn.Module):
    def forward(self, x):
        return SIGN * 20 * (x[:, 0].mean((1, 2)) - 0.5)
def load():
    return Red()
"""


@pytest.fixture
def suite(sweep):
    (sweep.folder / "mine.py").write_text(RED)
    return write_grouped_table(sweep)


def score(sweep, sign, *words):
    (sweep.folder / "sign.txt").write_text(str(sign))
    settings = sets(f"model.trained={sweep.folder}/mine.py:load", "methods.my_model.check_classes=false")
    assert sweep.run("--methods", "my_model", *settings, *words) == 0
    return float(row_of(sweep, "my_model")["mean"])


@pytest.mark.slow
def test_a_constant_from_another_file_makes_another_model_and_each_keeps_its_id(suite):
    assert [score(suite, sign) for sign in (1, -1, 1, -1, 1.00001)] == [100, 0, 100, 0, 100]
    assert len(all_records(suite)) == 2
    shutil.rmtree(suite.results / ".cache")
    assert score(suite, -1) == 0 and len(all_records(suite)) == 2

    trained = f"{suite.folder}/mine.py:load"
    assert sb.load_model(suite.store.folder, "my_model", trained=trained).predict([suite.folder / "0.png"]) == ["1"]
    (suite.folder / "sign.txt").write_text("1")
    with pytest.raises(sb.InputError, match="not the one that the sweep was planned with"):
        sb.load_model(suite.store.folder, "my_model", trained=trained)


@pytest.mark.slow
def test_fresh_results_do_not_take_another_models_features_from_the_cache(suite):
    assert score(suite, 1) == 100
    shutil.rmtree(suite.store.folder)
    assert score(suite, -1) == 0


def test_a_name_that_two_folders_give_to_different_models_is_not_used(tmp_path):
    note_model("hash", [1.0], tmp_path / "results")
    note_model("hash", [2.0], tmp_path / "cache")
    assert KnownModels([tmp_path / "results"]).told_apart("hash", [1.0]) == "hash"
    assert KnownModels([tmp_path / "results", tmp_path / "cache"]).told_apart("hash", [1.0]) != "hash"


def test_two_models_of_one_plan_are_told_apart():
    known = KnownModels([])
    first, second, again = (known.told_apart("hash", [answer]) for answer in (1.0, 2.0, 1.0))
    assert first == again == "hash" != second


def test_frozen_weights_show_in_the_answers_whatever_a_model_draws_or_cannot_take():
    def frozen(seed):
        torch.manual_seed(seed)
        return torch.jit.freeze(
            torch.jit.trace(nn.Sequential(nn.Flatten(), nn.Linear(64, 2)).eval(), torch.rand(2, 64))
        )

    first, again, other = (Scorer(frozen(seed), (1, 8, 8)).answers() for seed in (0, 0, 1))
    assert first == again != other
    fussy = nn.Sequential(nn.Flatten(), nn.Dropout())
    fussy.register_forward_pre_hook(lambda _, given: given[0][given[0] > 0.5].max() * given[0])
    assert Scorer(fussy, (1, 8, 8)).answers() == Scorer(fussy, (1, 8, 8)).answers() != ()


@pytest.mark.parametrize(
    ("helper", "lines"),
    [
        ("net.py", "from net import SIGN"),
        ("nets/small.py", "from nets.small import SIGN"),
        ("src/net.py", "sys.path.append(str(Path(__file__).parent / 'src')); from net import SIGN"),
        (
            "../repo{}/net.py",
            "d = Path(__file__).parent; sys.path += [f'{d}/../repo{d.name}']; from net import SIGN; sys.path.pop()",
        ),
    ],
)
def test_two_models_each_get_their_own_helper(tmp_path, helper, lines):
    for sign in (1, -1):
        (file := tmp_path / str(sign) / helper.format(sign)).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f"SIGN = {sign}")
        code = f"import sys, torch\nfrom pathlib import Path\n{lines}\ndef load(): return torch.nn.LeakyReLU(SIGN)"
        (tmp_path / str(sign) / "model.py").write_text(code)
    assert [load_trained(f"{tmp_path}/{sign}/model.py:load").negative_slope for sign in (1, -1, 1)] == [1, -1, 1]


def test_two_plugins_each_get_their_own_helper(tmp_path):
    for name in ("first", "second"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "arch.py").write_text(f"NAME = {name!r}")
        (tmp_path / name / f"{name}.py").write_text("from arch import NAME")
    load_plugins([f"{tmp_path}/{name}/{name}.py" for name in ("first", "second")])
    assert [sys.modules[name].NAME for name in ("first", "second")] == ["first", "second"]


def test_a_helper_that_the_users_script_imported_is_not_the_models(tmp_path):
    for folder in ("script", "model"):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "slopes.py").write_text(f"SLOPE = {len(folder)}")
    (tmp_path / "model/m.py").write_text("import slopes, torch\ndef load(): return torch.nn.LeakyReLU(slopes.SLOPE)")
    sys.path.insert(0, str(tmp_path / "script"))
    assert __import__("slopes").SLOPE == 6 and load_trained(f"{tmp_path}/model/m.py:load").negative_slope == 5


SIGMOIDS = """
import torch
def load():
    layer = torch.nn.Linear(3, 2)
    layer.load_state_dict({"weight": torch.tensor([[0.0, 0, 0], [20, 0, 0]]), "bias": torch.tensor([0.0, -10])})
    return torch.nn.Sequential(torch.nn.AdaptiveAvgPool2d(1), torch.nn.Flatten(), layer, torch.nn.Sigmoid())
"""


@pytest.mark.slow
def test_a_sigmoid_for_each_class_is_read_as_probabilities_unless_a_key_says_otherwise(suite):
    (suite.folder / "mine.py").write_text(SIGMOIDS)
    model = f"{suite.folder}/mine.py:load"
    asked = {"label_column": "label", "attributes": "group", "model": model, "path_column": "file", "threshold": 0.9}
    accuracies = [
        sb.audit(suite.folder / "labels.csv", outputs=o, **asked).groups.accuracy[0] for o in ("auto", "logits")
    ]
    assert accuracies == [1, 0.5]

    assert score(suite, 1) == 100 and "probabilities" in json.dumps(all_records(suite)[0].config)
    loaded = sb.load_model(suite.store.folder, "my_model", trained=model)
    assert loaded.probabilities([suite.folder / "0.png"])[0, 0] > 0.99
