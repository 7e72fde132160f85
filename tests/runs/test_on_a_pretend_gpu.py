"""Every method and the evaluation keep their tensors on the right device. Graphs and speed need a real GPU."""

import threading
from contextlib import suppress
from copy import deepcopy
from functools import partial
from itertools import cycle

import numpy as np
import pandas as pd
import pytest
import torch
import torch.nn.functional as F
from PIL import Image
from pretend_gpu import NAME, pretend_gpu
from torch import nn
from toys import ANY_ENCODER, TINY, TINY_SETS

import shortcut_bench as sb
from shortcut_bench.checks.contract.toy_data import toy_data
from shortcut_bench.datasets.preparation import prepare
from shortcut_bench.methods.shared import convergence, cues, frozen_code
from shortcut_bench.methods.shared.method import METHODS
from shortcut_bench.runs import fitting
from shortcut_bench.runs.context import Context
from shortcut_bench.runs.execute import execute_runs
from shortcut_bench.store.store import MODEL, Store
from shortcut_bench.suites.planning import Request, make_plan

pytestmark = pytest.mark.slow

SMALL = [
    *TINY_SETS,
    "training.steps=3",
    "training.cuda_graphs=false",
    "training.precision=fp32",
    "model.channels=[4,8]",
    "model.head_width=16",
    "vae.latent_dim=8",
    "vae.length=1",
]
EVERY_OPTION = ["training.class_balanced=true", "training.augmentation=flip_shift", "training.schedule=cosine"]
every_method = pytest.mark.parametrize("method", ANY_ENCODER)


def execute(folder, methods, *sets, device="cuda:0", data=None, **options):
    """One run of each method, whatever its grid."""
    plan = make_plan(Request(methods=methods, seeds=1, overrides=[*SMALL, *sets]))
    runs = {run.row.name: run for run in plan.runs()}
    context = Context(Store(folder), folder / "cache", plan.suite, device, **options)
    return execute_runs(list(runs.values()), data or toy_data(2, 3), context)


def finish(folder, methods, *sets, free_bytes=2**30, **options):
    with pretend_gpu(free_bytes):
        records = execute(folder, methods, *sets, **options)
    for record in records:
        assert record.status == "done", (folder / record.log).read_text() if record.log else record.reason
        assert record.device == f"cuda: {NAME}"
    return records


def scores(folder, record):
    return Store(folder).read_predictions(record)["test_neutral"].scores


@every_method
def test_a_method_resumes_each_stage_on_the_gpu_and_scores_as_on_the_cpu(tmp_path, monkeypatch, method):
    monkeypatch.setenv("SHORTCUT_BENCH_CHECKPOINT_SECONDS", "0")
    long_enough = ["methods.subg.length=1"]
    steps, interrupted, records = [], {}, []

    def interrupt_each_stage_once(run_id, stage, step, length):
        steps.append(step)
        if steps[-3:] == [0, 1, 2]:
            interrupted[len(steps)] = stage
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(fitting.ReplayingTrainer, "tracked", lambda self, work, items: iter(items))
        patch.setattr(fitting, "ReplayingTrainer", partial(fitting.ReplayingTrainer, steps_between_looks=1))
        while not records:
            assert len(interrupted) < 50, "the stages start afresh each time"
            with suppress(KeyboardInterrupt):
                records = finish(tmp_path / "gpu", [method], *long_enough, progress=interrupt_each_stage_once)
    assert bool(interrupted) == (method != "majority")
    assert set(interrupted.values()) == {stage.name for stage in records[0].stages if stage.steps > 1}
    assert [steps[after] for after in interrupted] == [1] * len(interrupted), "each goes on from its checkpoint"

    [on_cpu] = execute(tmp_path / "cpu", [method], *long_enough, device="cpu")
    np.testing.assert_allclose(scores(tmp_path / "gpu", records[0]), scores(tmp_path / "cpu", on_cpu), 1e-4, 1e-5)
    assert len(records[0].leakage) == len(on_cpu.leakage)
    assert records[0].checksums.keys() == on_cpu.checksums.keys()


@every_method
def test_a_method_trains_in_bf16_with_every_training_option_on_images_that_do_not_fit(tmp_path, method):
    [record] = finish(tmp_path, [method], "training.precision=bf16", *EVERY_OPTION, free_bytes=1000)
    assert all(stage.precision == "bf16" for stage in record.stages if stage.name != "FullBatchLastLayer")


@pytest.mark.parametrize("balanced", ["false", "true"])
def test_the_neighbours_head_works_on_the_gpu(tmp_path, balanced):
    [record] = finish(tmp_path, ["naive_independent"], "vae.head=neighbours", f"training.class_balanced={balanced}")
    assert [stage.name for stage in record.stages] == ["PlainVae"]


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_chroma_swap_decodes_on_the_gpu(tmp_path, monkeypatch, precision):
    swap = METHODS.get("chroma_swap")
    locate = swap.locate
    # So brief a training may find no region at all, which would leave nothing to decode.
    monkeypatch.setattr(swap, "locate", lambda *arguments: (locate(*arguments)[0], True))
    finish(tmp_path, ["chroma_swap"], f"training.precision={precision}", *EVERY_OPTION)


@pytest.mark.parametrize("optimizer", ["adamw", "sgd"])
def test_the_other_optimisers_work_on_the_gpu(tmp_path, optimizer):
    finish(tmp_path, ["naive_class"], f"training.optimizer={optimizer}", *EVERY_OPTION)


def test_a_converged_head_gets_the_stopping_points_of_the_length_that_is_kept(tmp_path, monkeypatch):
    monkeypatch.setattr(convergence, "LENGTHS", [4, 8, 16])
    losses = cycle([0.5, 0.1, 0.6])

    def best_at_the_second_length(trainer, objective, split, validation_loss, **settings):
        def scripted(stage):
            assert validation_loss(stage) > 0
            return next(losses)

        return convergence.train_until_converged(trainer, objective, split, scripted, **settings)

    monkeypatch.setattr(frozen_code, "train_until_converged", best_at_the_second_length)
    sets = ["vae.head=mlp", "vae.head_training=converged", "training.class_balanced=true"]
    [record] = finish(tmp_path, ["chroma_z2"], *sets, "training.stops=2")
    assert [stage.steps for stage in record.stages[1:]] == [4, 8, 16, 8]
    assert record.stopping.main_step in (2, 8)


@pytest.mark.parametrize(
    "words",
    [
        ["afr", "methods.afr.refit_steps=3", "training.augmentation=flip_crop"],
        ["dfr", "model.frozen=true", "model.head_width=0"],
        ["chroma_z2", "model.frozen=true", "vae.head=mlp", "training.stops=2"],
        ["jtt+irm"],
    ],
    ids=lambda words: words[0],
)
def test_refits_frozen_features_and_pairs_work_on_the_gpu(tmp_path, words):
    finish(tmp_path, words[:1], *words[1:])


def test_shallow_first_lends_in_every_way_on_the_gpu(tmp_path, monkeypatch):
    monkeypatch.setattr(cues, "_LEAST_OF_BEST_WAY", 0)
    monkeypatch.setattr(cues, "one_sided_values", lambda train, rare: torch.arange(train.n_shortcuts) == 1)
    [record] = finish(tmp_path, ["shallow_first"], "training.steps=30", "methods.shallow_first.most_in_gap=1")
    assert record.stages[-1].name == "PastedWindows"


def test_runs_share_the_gpu_in_threads(tmp_path):
    threads = set()
    finish(tmp_path, ["naive_class", "lff"], runs_at_once=2, progress=lambda *_: threads.add(threading.get_ident()))
    assert threads and threading.get_ident() not in threads


def test_a_saved_model_moved_to_the_gpu_answers_as_on_the_cpu(tmp_path):
    [variant] = make_plan(Request(overrides=SMALL)).variants
    data = prepare(variant.data, variant.shortcut, tmp_path, tmp_path / "data")
    [record] = finish(tmp_path, ["naive_independent"], "vae.head=neighbours", data=data)
    model = sb.load_model(Store(tmp_path).run_path(record.fingerprint, record.run_id, MODEL))
    images = [Image.new("RGB", (40, 30), colour) for colour in ("red", "blue")]
    table, probabilities = sb.evaluate(model, settings=TINY, cache=tmp_path / "data"), model.probabilities(images)
    with pretend_gpu():
        assert all(tensor.is_cuda for tensor in model.cuda().state_dict().values())
        pd.testing.assert_frame_equal(sb.evaluate(model, settings=TINY, cache=tmp_path / "data"), table)
        np.testing.assert_allclose(model.probabilities(images), probabilities, atol=1e-5)


MIXED, NUMPY, GENERATOR = "same device", "to numpy", "device type for generator"
# Each is a term of a loss, given the objective, the batch and the classifier's scores.
BUGS = {
    "a tensor made without a device": (MIXED, lambda self, batch, out: out + torch.ones(2)),
    "a tensor that is no buffer": (MIXED, lambda self, batch, out: out * self.plain_tensor),
    "a layer in a plain list": (MIXED, lambda self, batch, out: self.plain_list[0](out)),
    "class weights on the CPU": (MIXED, lambda self, batch, out: F.cross_entropy(out, batch.labels, torch.ones(2))),
    "GPU indices into a CPU tensor": (MIXED, lambda self, batch, out: self.plain_tensor[batch.labels]),
    "CPU indices in gather": (MIXED, lambda self, batch, out: out.gather(1, batch.labels.cpu()[:, None])),
    "a sum kept on the CPU": (MIXED, lambda self, batch, out: torch.zeros(()).add_(out.sum())),
    "a CPU number in a stack": (MIXED, lambda self, batch, out: torch.stack([out.sum(), torch.tensor(0.0)])),
    "numpy()": (NUMPY, lambda self, batch, out: out * batch.labels.numpy().max()),
    "np.asarray": (NUMPY, lambda self, batch, out: out * np.asarray(batch.labels).max()),
    "a CPU generator": (GENERATOR, lambda self, batch, out: torch.empty_like(out).normal_(generator=torch.Generator())),
    "a GPU generator": (GENERATOR, lambda self, batch, out: torch.rand(2, generator=batch.generator).to(out)),
}


def plant(term):
    class Planted(sb.CrossEntropy):
        def __init__(self, nets, train):
            super().__init__(nets, train)
            self.plain_tensor, self.plain_list = torch.ones(2), [nn.Linear(2, 2)]

        def loss(self, batch):
            return super().loss(batch) + term(self, batch, self.classifier(batch.images)).mean()

    @sb.register("planted")
    class WithABug(sb.Method):
        def fit(self, task, trainer):
            return trainer.stage(Planted, task.train).classifier


@pytest.mark.parametrize("bug", BUGS)
def test_a_planted_bug_passes_on_the_cpu_and_fails_on_the_gpu(tmp_path, own_registries, bug):
    complaint, term = BUGS[bug]
    plant(term)
    assert execute(tmp_path / "cpu", ["planted"], device="cpu")[0].status == "done"
    with pretend_gpu():
        [record] = execute(tmp_path / "gpu", ["planted"])
    assert record.status == "failed" and complaint in record.reason


def test_a_planted_dtype_bug_passes_in_fp32_and_fails_in_bf16(tmp_path, own_registries):
    plant(lambda self, batch, out: out.index_add(0, batch.labels, out @ out[:2]))
    finish(tmp_path, ["planted"])
    with pretend_gpu():
        [record] = execute(tmp_path, ["planted"], "training.precision=bf16")
    assert record.status == "failed" and "BFloat16" in record.reason


def test_what_cuda_allows_is_allowed_and_lands_on_the_right_device():
    with pretend_gpu():
        cpu, indices = torch.arange(3.0), torch.tensor([2, 0])
        gpu = cpu.to("cuda")
        gpu[indices] = 1.0
        on_gpu = [
            torch.tensor(2.0) * gpu,
            gpu[indices],
            gpu[cpu > 0],
            torch.empty(3, device="cuda:0").copy_(cpu),
            torch.rand(3, generator=torch.Generator("cuda"), device="cuda"),
            torch.zeros_like(cpu, device=gpu.device),
            torch.where(gpu > 0, 1.0, 0.0),
            F.one_hot(indices.cuda()),
            gpu.new_tensor([1.0]),
            indices.to(gpu),
            indices.type_as(gpu),
            deepcopy(gpu),
        ]
        on_cpu = [cpu, gpu.cpu(), gpu.to("cpu", torch.int64), torch.empty(3).copy_(gpu), cpu[gpu.argmax()]]
        assert [str(tensor.device) for tensor in on_gpu] == ["cuda:0"] * len(on_gpu)
        assert [str(tensor.device) for tensor in on_cpu] == ["cpu"] * len(on_cpu)
        assert gpu.tolist() == gpu.cpu().numpy().tolist() == [1, 1, 1] and cpu.tolist() == [0, 1, 2]


def test_gradients_cross_between_the_devices():
    with pretend_gpu():
        cpu, gpu = torch.ones(2, requires_grad=True), torch.ones(2, device="cuda", requires_grad=True)
        ((cpu.cuda() * gpu).cpu() * cpu).sum().cuda().backward()
        assert (cpu.grad.is_cuda, gpu.grad.is_cuda) == (False, True)
        assert (cpu.grad.tolist(), gpu.grad.tolist()) == ([2, 2], [1, 1])


def test_torch_is_as_it_was_afterwards_even_after_an_error():
    def state():
        return torch.cuda.is_available, torch.Generator, torch.autocast.__init__, threading.Thread.run

    before = state()
    with pytest.raises(RuntimeError, match=MIXED), pretend_gpu():
        gpu = torch.ones(2, device="cuda")
        gpu + torch.ones(2)
    assert state() == before and not (gpu + torch.ones(2)).is_cuda
