"""The scheduling of runs that share a device is tested on the CPU too; graphs need a GPU."""

import gc
import pkgutil
import threading
import weakref
from dataclasses import replace

import numpy as np
import pytest
import torch
from toys import TINY_SETS, toy_task, toy_trainer

from shortcut_bench import CrossEntropy, Method, register
from shortcut_bench.datasets.preparation import prepare
from shortcut_bench.launch.gpu_check import doubt_about
from shortcut_bench.runs.context import Context
from shortcut_bench.runs.execute import execute_runs
from shortcut_bench.store.store import Store
from shortcut_bench.suites.planning import Request, make_plan
from shortcut_bench.training.gpu.turns import off_the_gpu
from shortcut_bench.training.trainer import Trainer

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)]
SCORING = "shortcut_bench.runs.stopping.rule_scores"


class Lingering(CrossEntropy):
    pass


def execute(folder, methods, device="cpu", **options):
    sets = [*TINY_SETS, "training.steps=55", "methods.dfr.fits=1", "training.cuda_graphs=true", "model.channels=[4,8]"]
    plan = make_plan(Request(methods=methods, overrides=sets))
    data = prepare(plan.variants[0].data, plan.variants[0].shortcut, folder, folder.parent / "data")
    store = Store(folder)
    records = execute_runs(list(plan.runs()), data, Context(store, folder / "cache", plan.suite, device, **options))
    # A failed capture falls back to eager steps, and so would pass any comparison with them.
    assert {log.path for record in records for log in record.stages} == {"cuda_graph" if device == "cuda" else "eager"}
    return [store.read_predictions(record)["test_anti"].scores for record in records]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.slow
def test_a_packed_run_equals_the_same_run_alone(tmp_path, device):
    methods, order = ["naive_class", "chroma_z1", "chroma_z2", "xrm"], []
    packed = execute(tmp_path / "a", methods, device, runs_at_once=3, progress=lambda run_id, *_: order.append(run_id))
    for together, alone in zip(packed, execute(tmp_path / "b", methods, device), strict=True):
        np.testing.assert_array_equal(together, alone)
    assert len(set(order[:3])) > 1, "the runs did not take turns"


@pytest.mark.parametrize(
    ("method", "work"),
    [("dfr", "scipy.optimize.minimize"), ("george", "sklearn.metrics.silhouette_samples"), ("rwg", SCORING)],
)
@pytest.mark.slow
def test_others_go_on_while_a_run_regresses_clusters_or_scores(tmp_path, monkeypatch, own_registries, method, work):
    real, begun, stepped, waits = pkgutil.resolve_name(work), threading.Event(), threading.Event(), []
    turn_of_the_other = threading.local()

    def slowly(*arguments, **options):
        if not begun.is_set() and not getattr(turn_of_the_other, "is_it", False):
            begun.set()
            waits.append(stepped.wait(10))
        return real(*arguments, **options)

    def linger(run_id, stage, *_):
        """The other run stays in its stage until the work has begun."""
        if stage == "Lingering":
            turn_of_the_other.is_it = True
            with off_the_gpu():
                begun.wait(60)
            stepped.set()

    @register("lingering")
    class Lingers(Method):
        capturable = True

        def fit(self, task, trainer):
            return trainer.stage(Lingering, task.train).classifier

    monkeypatch.setattr(work, slowly)
    execute(tmp_path / "a", [method, "lingering"], runs_at_once=2, progress=linger)
    assert waits == [True]


def test_an_interruption_stops_every_thread(tmp_path):
    def interrupt(run_id, stage, step, steps):
        if step == 50:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        execute(tmp_path / "a", ["naive_class", "invariant", "rwg"], runs_at_once=3, progress=interrupt)
    assert not list(tmp_path.rglob("step-*"))


@pytest.mark.slow
def test_a_finished_run_leaves_no_network_in_memory(tmp_path, monkeypatch):
    stages, real = [], Trainer.stage

    def watched(*arguments, **settings):
        stage = real(*arguments, **settings)
        stages.extend(map(weakref.ref, stage.modules()))
        return stage

    monkeypatch.setattr(Trainer, "stage", watched)
    execute(tmp_path / "a", ["naive_class", "chroma_z2"])
    gc.collect()
    assert stages and not any(stage() for stage in stages)


@pytest.mark.cuda
def test_graph_and_eager_agree_in_fp32(tmp_path):
    train = toy_task(device="cuda").train
    trainers = [
        toy_trainer(tmp_path / str(graphs), device="cuda", steps=30, cuda_graphs=graphs) for graphs in (False, True)
    ]
    eager, replayed = (trainer.stage(CrossEntropy, train).state_dict() for trainer in trainers)
    torch.testing.assert_close(replayed, eager, atol=1e-3, rtol=1e-3)
    assert [trainer.logs[0].path for trainer in trainers] == ["eager", "cuda_graph"]


@pytest.mark.cuda
def test_a_resumed_graph_agrees_with_an_uninterrupted_one(tmp_path):
    def interrupt(stage, step, steps):
        if step == 50:
            raise KeyboardInterrupt

    train = toy_task(device="cuda").train
    broken, whole = (toy_trainer(tmp_path / name, device="cuda", steps=60, cuda_graphs=True) for name in "ab")
    with pytest.raises(KeyboardInterrupt):
        replace(broken, progress=interrupt, checkpoint_seconds=0).stage(CrossEntropy, train)
    resumed, expected = (trainer.stage(CrossEntropy, train).state_dict() for trainer in (broken, whole))
    torch.testing.assert_close(resumed, expected, atol=1e-3, rtol=1e-3)
    assert [trainer.logs[0].path for trainer in (broken, whole)] == ["cuda_graph"] * 2


@pytest.mark.cuda
def test_a_step_that_cannot_be_captured_runs_eagerly_and_says_why(tmp_path):
    class ReadsTheLoss(CrossEntropy):
        def loss(self, batch):
            loss = super().loss(batch)
            return loss / (1 + loss.item())

    trainer = toy_trainer(tmp_path, device="cuda", cuda_graphs=True)
    trainer.stage(ReadsTheLoss, toy_task(device="cuda").train)
    assert trainer.logs[0].path == "eager" and trainer.logs[0].fallback_reason


@pytest.mark.cuda
def test_this_gpu_passes_the_check_of_the_fast_path(tmp_path):
    assert doubt_about("cuda:0", tmp_path) == ""
