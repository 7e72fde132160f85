"""Training on a frozen encoder's features."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from grouped_tables import all_records, row_of, sets, write_grouped_table
from safetensors.torch import save_file
from torch import nn
from toys import ANY_ENCODER

import shortcut_bench as sb
from shortcut_bench.checks.contract.toy_data import toy_data
from shortcut_bench.core.data import PreparedData
from shortcut_bench.nets.features import encoding, frozen_data
from shortcut_bench.nets.features.cache import FeatureCache
from shortcut_bench.nets.kinds.kind import EncoderKind
from shortcut_bench.nets.settings import ModelSettings
from shortcut_bench.store.store import MODEL

FROZEN = sets("model.frozen=true", "model.head_width=0", "training.steps=8", "vae.latent_dim=4")
EXACT = sets("training.precision=fp32")
ENCODER = """
from torch import nn
import shortcut_bench as sb

@sb.register_encoder("own")
def own(shape, settings):
    return nn.Sequential(nn.Flatten(), nn.Linear(192, 500), nn.ReLU(), nn.Linear(500, 6))
"""
LOOKS_INSIDE = """
import shortcut_bench as sb

@sb.register("mirror")
class Mirror(sb.Method):
    def fit(self, task, trainer):
        return task.train.images.flip(3)
"""


class Means(nn.Module):
    """Each channel's mean. It counts the images that it sees, and can be made to stop."""

    def __init__(self, most=None):
        super().__init__()
        self.seen, self.most = 0, most

    def forward(self, images):
        if self.most is not None and self.seen >= self.most:
            raise KeyboardInterrupt
        self.seen += len(images)
        return images.mean((2, 3))


@pytest.fixture
def encode(tmp_path, monkeypatch):
    def with_encoder(data, encoder, **model):
        monkeypatch.setattr(EncoderKind, "frozen", lambda *_: encoder)
        settings = ModelSettings(frozen=True, **model)
        return frozen_data.as_features(data, settings, tmp_path, torch.device("cpu"), 1, lambda *_: None)

    return with_encoder


def with_splits(data, fingerprint, **splits):
    from msgspec.structs import replace as changed

    return PreparedData(changed(data.info, fingerprint=fingerprint), splits)


def assert_are_means(features, data):
    for name, examples in data.splits.items():
        assert np.asarray(features.splits[name].images) == pytest.approx(examples.images.mean((2, 3)) / 255, abs=1e-5)


def test_each_distinct_image_is_encoded_once_for_all_data_sets_and_heads(encode):
    toy, encoder = toy_data(2, 3), Means()
    train, other = toy.splits["train"], toy.splits["validation"]
    first = with_splits(toy, "first", train=train, test_train=replace(train, images=train.images[::-1]))
    assert_are_means(encode(first, encoder), first)
    assert encoder.seen == 96
    second = with_splits(toy, "second", train=other, validation=train)
    assert_are_means(encode(second, encoder, head_width=0), second)
    assert encoder.seen == 2 * 96


def test_an_interrupted_encoding_goes_on_where_it_stopped(encode):
    data, encoder = toy_data(2, 3), Means()
    with pytest.raises(KeyboardInterrupt):
        encode(data, Means(most=2 * 96))
    assert_are_means(encode(data, encoder), data)
    assert encoder.seen == 4 * 96


def test_a_damaged_part_is_encoded_again(encode, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(encoding, "SECONDS_BETWEEN_PARTS", -1)
    data, encoder = toy_data(2, 3), Means()
    encode(data, Means())
    part = min(tmp_path.glob("features/*/*.npz"))
    content = bytearray(part.read_bytes())
    content[-400] ^= 1
    part.write_bytes(content)
    assert_are_means(encode(with_splits(data, "other", **data.splits), encoder), data)
    assert encoder.seen == 96 and "damaged" in capsys.readouterr().err


@pytest.mark.slow
def test_every_built_in_method_runs_on_features_or_says_that_it_needs_pixels(sweep):
    write_grouped_table(sweep)
    names = ANY_ENCODER
    flips = sets("training.augmentation=flip")
    assert sweep.run("--methods", ",".join(names), "--trials", "1", *FROZEN, *EXACT, *flips) == 0
    records = {record.method: record for record in all_records(sweep)}
    assert {name for name in names if records[name].status != "done"} == {"chroma_swap", "masktune"} & set(names)
    assert "needs pixels" in records["chroma_swap"].reason
    images = torch.stack(
        [image for image, _ in sb.load_splits(sweep.suite, cache=sweep.results / ".cache")["test_test"]]
    )
    for name, record in records.items():
        if record.status == "done":
            with torch.no_grad():
                scores = sb.load_model(sweep.store.run_path(record.fingerprint, record.run_id, MODEL))(images)
            stored = sweep.store.read_predictions(record)["test_test"].scores
            assert scores.numpy() == pytest.approx(stored, abs=1e-3, rel=1e-3), name
    assert sweep.run(command="report") == 0


@pytest.mark.slow
def test_a_plugin_that_looks_inside_features_is_told_what_to_declare(sweep):
    (write_grouped_table(sweep).folder / "mirror.py").write_text(LOOKS_INSIDE)
    assert sweep.run("--plugin", str(sweep.folder / "mirror.py"), "--methods", "mirror", *FROZEN) == 1
    assert "needs_pixels = True" in all_records(sweep)[0].reason


@pytest.mark.slow
def test_a_row_has_its_own_frozen_model_whose_weights_are_not_saved_again(sweep):
    folder = write_grouped_table(sweep).folder
    (folder / "own.py").write_text(ENCODER)
    network = nn.Sequential(nn.Flatten(), nn.Linear(192, 500), nn.ReLU(), nn.Linear(500, 6))
    save_file(network.state_dict(), folder / "own.safetensors")
    with sweep.suite.open("a") as file:
        file.write('[rows.probe]\nmethod = "naive_class"\n')
        file.write('model = { encoder = "own", weights = "own.safetensors", frozen = true, head_width = 0 }\n')
    assert sweep.run("--plugin", str(folder / "own.py"), "--methods", "naive_class,probe") == 0
    plain, probe = sweep.records().values()
    assert (plain.config["model"]["encoder"], probe.config["model"]["weights"]) == ("conv", "own.safetensors")
    assert len(sweep.store.read_file(probe, MODEL)) < 5000 and row_of(sweep, "probe")["status"] == "done"

    moved = (folder / "own.safetensors").rename(folder / "moved.safetensors")
    with pytest.raises(sb.InputError, match=r"encoder=PATH"):
        sb.load_model(sweep.store.folder, "probe")
    model, images = sb.load_model(sweep.store.folder, "probe", encoder=moved), torch.rand(3, 3, 8, 8)
    assert torch.allclose(model(images), model.predictor.predictor(network(images)), atol=1e-6)
    save_file({name: value + 1 for name, value in network.state_dict().items()}, moved)
    with pytest.raises(sb.InputError, match="other weights"):
        sb.load_model(sweep.store.folder, "probe", encoder=moved)


def test_a_part_with_any_byte_changed_gives_the_right_features_or_none(tmp_path):
    cache, keys = FeatureCache(tmp_path, ModelSettings(), (3, 8, 8), "fp32"), [bytes(16)]
    cache.add(keys, np.ones((1, 2), np.float32))
    (part,) = cache.folder.glob("*.npz")
    whole, outcomes = part.read_bytes(), set()
    for at in range(len(whole)):
        part.write_bytes(whole[:at] + bytes([whole[at] ^ 0x55]) + whole[at + 1 :])
        outcomes.add(str([found.tolist() for _, found in cache.find(keys)]))
    assert outcomes == {"[]", "[[[1.0, 1.0]]]"}
