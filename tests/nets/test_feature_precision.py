"""Frozen encoders run in bf16 where that is fast, and a suite's folder keeps to one precision.

A CPU without bf16 emulates it, so these tests say what the machine has.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from grouped_tables import all_records, sets, write_grouped_table
from pretend_gpu import pretend_gpu
from torch import nn

import shortcut_bench as sb
from shortcut_bench.checks.contract.toy_data import toy_data
from shortcut_bench.diagnose import frozen_encoder
from shortcut_bench.nets import placement
from shortcut_bench.nets.features.cache import FeatureCache
from shortcut_bench.nets.features.encoding import encode_into
from shortcut_bench.nets.features.frozen_data import as_features
from shortcut_bench.nets.features.precision import NOTE, encoding_precision
from shortcut_bench.nets.settings import ModelSettings

CPU, MODEL = torch.device("cpu"), ModelSettings(channels=(4,), frozen=True)
FROZEN = sets("model.frozen=true", "model.head_width=0", "training.steps=8", "local.workers=1")
TRAINED = """
import torch
from torch import nn
def load():
    return nn.Sequential(nn.Flatten(), nn.Linear(192, 16), nn.Tanh(), nn.Linear(16, 2))
"""


@pytest.fixture
def cpu_has_bf16(monkeypatch):
    return lambda answer: monkeypatch.setattr(placement, "cpu_has_bf16", lambda: answer)


def is_rounded(features):
    features = torch.tensor(np.asarray(features))
    return torch.equal(features, features.bfloat16().float())


def encoded(sweep):
    """Whether each set of features in the cache is in bf16."""
    return sorted(is_rounded(np.load(path)) for path in sweep.results.glob(".cache/data/encoded-*/features.npy"))


def test_one_cache_keeps_the_two_precisions_apart(tmp_path):
    data = toy_data(2, 3)
    exact, fast = (
        np.asarray(as_features(data, MODEL, tmp_path, CPU, 2, lambda *_: None, precision).splits["train"].images)
        for precision in ("fp32", "bf16")
    )
    assert is_rounded(fast) and not is_rounded(exact) and fast.dtype == np.float32
    assert np.linalg.norm(fast - exact) < 2**-6 * np.linalg.norm(exact)  # bf16 has 8 significant bits.


def test_bf16_casts_a_weight_once_and_leaves_the_caller_in_fp32(tmp_path):
    class Seeing(nn.Linear):
        def forward(self, images):
            with torch.profiler.profile(record_shapes=True) as profile:
                features = super().forward(images.flatten(1))
            casts.extend(e for e in profile.events() if e.name == "aten::_to_copy" and e.input_shapes[0] == [5, 12])
            return features

    def batches():
        for number in range(3):
            assert not torch.is_autocast_enabled("cpu")
            yield [bytes([number]) * 16], np.zeros((1, 3, 2, 2), np.uint8)

    casts, cache = [], FeatureCache(tmp_path, MODEL, (3, 2, 2), "bf16")
    encode_into(cache, Seeing(12, 5).requires_grad_(False), batches(), CPU, 1, lambda _: None)
    assert len(cache.keys()) == 3 and len(casts) == 1


def test_the_first_machine_to_encode_settles_it_for_the_others(tmp_path, cpu_has_bf16):
    cpu_has_bf16(False)
    with pretend_gpu():
        gpu = torch.device("cuda")
        assert [encoding_precision(MODEL, "auto", each, tmp_path / "a") for each in (CPU, gpu)] == ["fp32"] * 2
        assert [encoding_precision(MODEL, "auto", each, tmp_path / "b") for each in (gpu, CPU)] == ["bf16"] * 2
        assert encoding_precision(MODEL, "fp32", gpu, tmp_path / "b") == "fp32"
        assert encoding_precision(MODEL, "auto", gpu, tmp_path / "c", doubt="it failed its check") == "fp32"


@pytest.mark.parametrize(("doubt", "precision"), [("", "bf16"), ("it failed its check", "fp32")])
def test_the_encoder_of_discover_and_fix_uses_bf16_only_on_a_gpu_that_passed(tmp_path, monkeypatch, doubt, precision):
    used = []
    monkeypatch.setattr(frozen_encoder, "open_checked", lambda device, cache: doubt)
    monkeypatch.setattr(frozen_encoder, "encode_into", lambda cache, *_: used.append(cache.precision))
    with pretend_gpu():
        frozen_encoder.FrozenEncoder(MODEL, (3, 8, 8), tmp_path, torch.device("cuda")).encode([])
    assert used == [precision]


@pytest.mark.slow
@pytest.mark.parametrize("first", ["bf16", "fp32"])
def test_a_sweep_that_is_resumed_on_another_machine_keeps_its_precision(sweep, cpu_has_bf16, first):
    write_grouped_table(sweep)
    cpu_has_bf16(first == "bf16")
    assert sweep.run("--methods", "naive_class", *FROZEN) == 0
    shutil.rmtree(sweep.results / ".cache")
    if first == "bf16":  # The records say it too.
        (sweep.store.folder / "data/features.json").unlink()
    cpu_has_bf16(first != "bf16")
    assert sweep.run("--methods", "naive_class", "--seeds", "2", *FROZEN) == 0
    assert [record.feature_precision for record in all_records(sweep)] == [first] * 2
    assert encoded(sweep) == [first == "bf16"]

    images = torch.stack([x for x, _ in sb.load_splits(sweep.suite, cache=sweep.results / ".cache")["test_test"]])
    stored = torch.tensor(sweep.store.read_predictions(sweep.records()["naive_class", 0])["test_test"].scores)
    loaded = sb.load_model(sweep.store.folder, "naive_class")(images)
    assert torch.allclose(loaded.softmax(1), stored.softmax(1), atol=0.01)


@pytest.mark.slow
def test_a_shared_cache_gives_no_stage_that_was_trained_in_the_other_precision(sweep, cpu_has_bf16):
    write_grouped_table(sweep)
    for answer in (True, False):
        cpu_has_bf16(answer)
        assert sweep.run("--methods", "naive_class", *FROZEN) == 0
        assert not all_records(sweep)[0].stages[0].reused
        shutil.rmtree(sweep.store.folder)
    assert encoded(sweep) == [False, True]


@pytest.mark.slow
def test_one_row_in_fp32_brings_the_others_along_or_is_refused(sweep, cpu_has_bf16, capsys):
    write_grouped_table(sweep)
    cpu_has_bf16(True)
    words = ["--methods", "naive_class,rwg", *FROZEN, *sets("methods.rwg.training.precision=fp32")]
    assert sweep.run(*words) == 0
    assert [record.feature_precision for record in all_records(sweep)] == ["fp32"] * 2
    (sweep.store.folder / NOTE).write_text(json.dumps({"precision": "bf16"}))
    assert sweep.run(*words) == 2 and "same training.precision" in capsys.readouterr().err


@pytest.mark.slow
def test_a_trained_model_keeps_its_exact_answers(sweep, cpu_has_bf16, monkeypatch):
    monkeypatch.chdir(write_grouped_table(sweep).folder)
    Path("mine.py").write_text(TRAINED)
    cpu_has_bf16(True)
    assert sweep.run("--methods", "my_model", *sets("model.trained=mine.py:load")) == 0
    (record,) = all_records(sweep)
    images = torch.stack([x for x, _ in sb.load_splits(sweep.suite, cache=sweep.results / ".cache")["test_test"]])
    torch.manual_seed(0)
    exec(TRAINED, defined := {})
    stored = torch.tensor(sweep.store.read_predictions(record)["test_test"].scores)
    assert record.feature_precision == "fp32"
    assert torch.allclose(defined["load"]()(images).softmax(1), stored.softmax(1), atol=1e-6)
