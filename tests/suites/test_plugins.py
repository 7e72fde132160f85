import os
import subprocess
import sys
from pathlib import Path

import pytest
from toys import TINY, TINY_SETS

import shortcut_bench as sb
from shortcut_bench.datasets.preparation import prepare
from shortcut_bench.runs.context import Context
from shortcut_bench.runs.execute import execute_runs
from shortcut_bench.store.store import Store
from shortcut_bench.suites.planning import Request, make_plan
from shortcut_bench.suites.plugins import load_plugins
from shortcut_bench.testing import check_method

CHECKOUT = Path(__file__).parents[2]
EXAMPLE = CHECKOUT / "examples/own_method.py"

OWN_LOOP = """\
import torch
from torch import nn
import shortcut_bench as sb

@sb.register("own_loop")
class OwnLoop(sb.Method):
    def blank(self, nets):
        return nn.Sequential(nn.Flatten(), nn.Linear(int(torch.tensor(nets.image_shape).prod()), nets.n_classes))

    def fit(self, task, trainer):
        from my_rates import RATE
        model = self.blank(trainer.nets)
        optimizer = torch.optim.SGD(model.parameters(), RATE)
        for _ in range(3):
            nn.functional.cross_entropy(model(task.train.images / 255), task.train.labels).backward()
            optimizer.step()
        return model
"""

pytestmark = pytest.mark.usefixtures("own_registries", "no_figures")


@pytest.fixture
def plugin(tmp_path):
    (tmp_path / "my_rates.py").write_text("RATE = 0.1\n")
    (tmp_path / "my_method.py").write_text(OWN_LOOP)
    return tmp_path / "my_method.py"


def plan_for(*plugins, sets=(), methods=None):
    return make_plan(Request(plugins=list(map(str, plugins)), overrides=[*TINY_SETS, *sets], methods=methods))


def ids(plan):
    return {row.name: row.candidates[0].run_ids for row in plan.rows}


def execute(plan, folder):
    data = prepare(plan.variants[0].data, plan.variants[0].shortcut, folder, folder / "cache")
    return execute_runs(list(plan.runs()), data, Context(Store(folder / "results"), folder / "cache", plan.suite))


@pytest.mark.slow
def test_the_example_keeps_the_contract():
    load_plugins([str(EXAMPLE)])
    check_method("focal_loss")


@pytest.mark.slow
def test_the_example_gets_a_row_and_a_search_from_the_command_line(tmp_path):
    command = [sys.executable, CHECKOUT / "run_all.py", "--plugin", EXAMPLE, "--methods", "focal_loss"]
    sets = [word for text in TINY_SETS for word in ("--set", text)]
    subprocess.run(
        [*command, *sets, "--trials", "2", "--launcher", "local", "--preset", "quick"], cwd=tmp_path, check=True
    )
    assert "Focal loss" in (tmp_path / "results/digits_patch/table.tex").read_text()
    assert len(list(tmp_path.glob("results/digits_patch/runs/*/*.safetensors"))) == 2


def test_a_method_with_its_own_loop_keeps_the_contract(plugin):
    load_plugins([str(plugin)])
    check_method("own_loop")


@pytest.mark.parametrize("edited", ["my_method.py", "my_rates.py"])
@pytest.mark.slow
def test_an_edit_retrains_the_plugins_runs_and_no_others(plugin, edited):
    before = ids(plan_for(plugin, EXAMPLE))
    (plugin.parent / "unrelated.py").write_text("x = 1")
    assert ids(plan_for(plugin, EXAMPLE)) == before
    path = plugin.parent / edited
    path.write_text(path.read_text().replace("0.1", "0.2").replace("range(3)", "range(4)"))
    after = ids(plan_for(plugin, EXAMPLE))
    assert [name for name in before if before[name] != after[name]] == ["own_loop"]


@pytest.mark.slow
def test_an_edit_retrains_the_plugins_cached_stage(tmp_path):
    path = tmp_path / "mine.py"
    losses = []
    for sign in "+-":
        path.write_text(EXAMPLE.read_text().replace("* losses", f"* {sign}losses"))
        (record,) = execute(plan_for(path, methods=["focal_loss"]), tmp_path)
        losses.append(record.stages[0].curve[-1][1])
    assert losses[0] > losses[1]


@pytest.mark.slow
def test_a_plugin_edited_after_planning_yields_no_result_under_the_old_id(plugin, tmp_path):
    plan = plan_for(plugin, methods=["own_loop"])
    plugin.write_text(OWN_LOOP.replace("range(3)", "range(4)"))
    load_plugins(plan.plugins)
    (record,) = execute(plan, tmp_path)
    assert record.status == "failed" and "edited" in record.reason


@pytest.mark.parametrize(
    ("mistake", "shown"), [("import torhc", "ModuleNotFoundError"), ("def broken(:", "SyntaxError")]
)
def test_a_mistake_at_import_is_shown_at_the_users_line(plugin, mistake, shown):
    plugin.write_text(f"import os\n{mistake}\n")
    with pytest.raises(sb.InputError, match=f"my_method.py, line 2: {shown}"):
        plan_for(plugin)


def test_a_mistake_in_training_is_shown_at_the_users_line_and_the_others_finish(plugin, tmp_path):
    plugin.write_text(OWN_LOOP.replace("images / 255", "images[:, :1] / 255"))
    broken, fine = execute(plan_for(plugin, methods=["own_loop", "majority"]), tmp_path)
    assert (broken.status, fine.status) == ("failed", "done")
    assert broken.reason.startswith("my_method.py, line 15: RuntimeError")
    assert "Traceback" in (tmp_path / "results" / broken.log).read_text()


def test_a_method_that_overwrites_the_images_fails_alone(plugin, tmp_path):
    (clean,) = execute(plan_for(methods=["naive_class"]), tmp_path / "clean")
    plugin.write_text(OWN_LOOP.replace("images / 255", "images.zero_() / 255"))
    broken, after = execute(plan_for(plugin, methods=["own_loop", "naive_class"]), tmp_path)
    assert "in place" in broken.reason
    assert after.stages[0].curve == clean.stages[0].curve


@pytest.mark.slow
def test_an_entry_point_adds_a_method(plugin):
    metadata = plugin.parent / "mine-1.0.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text("Name: mine\nVersion: 1.0\n")
    (metadata / "entry_points.txt").write_text("[shortcut_bench.plugins]\nmine = my_method\n")
    environment = os.environ | {"PYTHONPATH": str(plugin.parent)}
    listed = subprocess.check_output([sys.executable, CHECKOUT / "run_all.py", "list"], env=environment, text=True)
    assert "own_loop" in listed and "chroma_z2" in listed and "waterbirds" in listed


@pytest.mark.slow
def test_a_suite_file_brings_its_own_encoder_source_and_shortcut(tmp_path):
    (tmp_path / "parts.py").write_text("""\
from dataclasses import dataclass
import numpy as np
from torch import nn
import shortcut_bench as sb

@sb.register_encoder("pixels")
def pixels(shape, settings):
    return nn.Flatten()

@sb.register_source("noise")
@dataclass(frozen=True, kw_only=True)
class Noise(sb.Source):
    def load(self, data_root):
        images = np.random.default_rng(0).integers(0, 50, (400, 3, 8, 8), dtype=np.uint8)
        return sb.LabelledImages(images=images, labels=np.arange(400) % 2, class_names=["even", "odd"])

@sb.register_shortcut("stripe")
@dataclass(frozen=True, kw_only=True)
class Stripe(sb.Shortcut):
    def draw(self, images, values, scene):
        images[np.arange(len(images)), :, values] = 255
        return images
""")
    (tmp_path / "mine.toml").write_text(
        'plugins = ["parts.py"]\ndata = {source = "noise", size = 8}\nshortcut = {kind = "stripe", probability = 1}\n'
        'model.encoder = "pixels"\ntraining.steps = 30\n'
    )
    table = sb.run(tmp_path / "mine.toml", methods="naive_class", results=tmp_path / "results")
    accuracy = table.query("metric == 'accuracy'").set_index("distribution")["mean"]
    assert (accuracy["train"], accuracy["anti"]) == (100, 0)


@pytest.mark.slow
def test_a_method_defined_in_a_notebook_runs_and_is_retrained_when_its_cell_changes(tmp_path):
    cell = EXAMPLE.read_text()
    sys.modules["notebook_cells"] = notebook = type(sys)("notebook_cells")
    try:
        for text in (cell, cell, cell.replace("mean()", "sum()")):
            exec(text, vars(notebook))
            table = sb.run(methods=["focal_loss"], settings=TINY, results=tmp_path, preset="quick")
            assert table["n"].eq(1).all()
    finally:
        del sys.modules["notebook_cells"]
    assert len(list(tmp_path.glob("digits_patch/runs/*/*.safetensors"))) == 2
