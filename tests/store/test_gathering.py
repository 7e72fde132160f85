"""Splits on which no shortcut is drawn are indices into the decoded source."""

import pickle
import shutil

import numpy as np
import pytest
import torch
from pretend_gpu import pretend_gpu
from small_sets import noise, prepared, write_table

from shortcut_bench.core import machine
from shortcut_bench.core.needs import Need
from shortcut_bench.datasets.preparation import data_key, decoded_bytes, estimate_bytes, locate, open_prepared, resolve
from shortcut_bench.runs.evaluation import predict_splits
from shortcut_bench.runs.tasks import Tasks
from shortcut_bench.store.cache import gathering
from shortcut_bench.store.cache.arrays import cached
from shortcut_bench.store.cache.cleaning import cached_entries

IMAGE_BYTES = 3 * 8 * 8
TRAINING = {("a", "x"): 9, ("a", "y"): 1, ("b", "x"): 1, ("b", "y"): 9}


@pytest.fixture
def table(tmp_path):
    """20 images for training, 16 for validation and 16 for testing. Image n is noise(n)."""
    held_out = {(*cell, split): 4 for cell in TRAINING for split in ("val", "test")}
    return write_table(tmp_path, {(*cell, "train"): count for cell, count in TRAINING.items()} | held_out)


@pytest.fixture(params=["in memory", "mapped"])
def either_way(request, monkeypatch):
    if request.param == "mapped":
        monkeypatch.setattr(gathering, "usable_memory", lambda: 1)


def files_pixels(examples):
    return np.stack([noise(number).transpose(2, 0, 1) for number in examples.image_ids])


def pixel_bytes(folder):
    return sum(array.nbytes for array in map(np.load, folder.glob(".cache/data/*/*.npy")) if array.ndim == 4)


def reopened(folder, table):
    tables = resolve(table, {}, folder)
    return open_prepared(folder / ".cache", data_key(*tables, locate(*tables, folder)))


def test_every_split_of_every_undrawn_kind_shows_its_files_from_one_copy(tmp_path, table):
    for shortcut in ({}, {"kind": "natural"}):
        data = prepared(tmp_path, table, shortcut)
        Tasks(data, "cpu").for_needs({Need.SHORTCUT_FREE_DATA, Need.VALIDATION_GROUPS})
        assert all(np.array_equal(split.images, files_pixels(split)) for split in data.splits.values())
        assert estimate_bytes(*resolve(table, shortcut, tmp_path), tmp_path) == 0
    assert pixel_bytes(tmp_path) == decoded_bytes(resolve(table, {}, tmp_path)[0], tmp_path) == 52 * IMAGE_BYTES


def test_a_method_gets_a_tensor_whose_storage_holds_only_its_split(tmp_path, table, either_way):
    data = prepared(tmp_path, table)
    images = Tasks(data, "cpu").for_needs(()).train.images
    assert type(images) is torch.Tensor and images.dtype == torch.uint8
    assert bytes(images.untyped_storage().tolist()) == files_pixels(data.splits["train"]).tobytes()


def test_a_write_to_the_images_is_noticed_and_reaches_no_later_run(tmp_path, table, either_way):
    data = prepared(tmp_path, table)
    tasks = Tasks(data, "cpu")
    images = tasks.for_needs(()).train.images
    assert not tasks.discard_overwritten()
    images[0] = 0
    assert tasks.discard_overwritten()
    assert np.array_equal(tasks.for_needs(()).train.images, files_pixels(data.splits["train"]))


def test_a_training_set_larger_than_memory_is_mapped_from_one_copy_that_the_estimate_counts(
    tmp_path, table, monkeypatch
):
    monkeypatch.setattr(gathering, "usable_cores", lambda: 4)
    monkeypatch.setattr(gathering, "usable_memory", lambda: 4 * 2 * 19 * IMAGE_BYTES)
    data = prepared(tmp_path, table)
    for needs in ((), (), {Need.SHORTCUT_FREE_DATA}):
        Tasks(data, "cpu").for_needs(needs)
    assert isinstance(gathering.gathered(data.splits["train"].images), np.memmap)
    assert not isinstance(gathering.gathered(data.splits["group_fit"].images), np.memmap)
    assert pixel_bytes(tmp_path) == (52 + 20 + 20) * IMAGE_BYTES
    assert estimate_bytes(*resolve(table, {}, tmp_path), tmp_path) == (20 + 20) * IMAGE_BYTES
    assert set(cached_entries(tmp_path / ".cache")) == set(tmp_path.glob(".cache/data/*"))


def test_an_image_in_several_splits_is_predicted_once_and_scores_follow_each_splits_order(tmp_path, table, monkeypatch):
    monkeypatch.setattr("shortcut_bench.nets.pixels._PIXELS_AT_ONCE", 1)
    splits, asked = prepared(tmp_path, table).splits, []
    seen = predict_splits(lambda x: asked.append(len(x)) or x[:, :2, 0, 0], splits, 2, torch.device("cpu"))
    for name, split in splits.items():
        assert np.allclose(seen[name].scores, files_pixels(split)[:, :2, 0, 0] / 255)
    ids = np.concatenate([split.image_ids for split in splits.values()])
    assert sum(asked) == len(set(ids)) < len(ids)


def test_indexed_images_reach_another_process_without_their_pixels(tmp_path, table):
    split = prepared(tmp_path, table).splits["train"]
    sent = pickle.dumps(split.images)
    assert len(sent) < 20 * IMAGE_BYTES
    assert np.array_equal(pickle.loads(sent)[3], files_pixels(split)[3])


@pytest.mark.parametrize("fate", ["deleted", "cut short", "decoded otherwise"])
def test_indices_are_not_trusted_once_the_decoded_source_is_not_what_it_was(tmp_path, table, fate):
    prepared(tmp_path, table)
    assert reopened(tmp_path, table)
    (pixels,) = tmp_path.glob(".cache/data/decoded-*/pixels.npy")
    if fate == "cut short":
        pixels.write_bytes(pixels.read_bytes()[:-1])
    else:
        shutil.rmtree(pixels.parent)
    if fate == "decoded otherwise":
        cached(pixels.parent, lambda writer: writer.save("pixels", np.zeros((52, 3, 8, 8), np.uint8)))
    assert reopened(tmp_path, table) is None
    if fate != "decoded otherwise":
        split = prepared(tmp_path, table).splits["test_test"]
        assert np.array_equal(split.images, files_pixels(split))


@pytest.mark.parametrize(
    ("own_group", "limits", "variables", "megabytes"),
    [
        ("0::/job/step", {"job/memory.max": 5 << 20, "job/step/memory.max": "max"}, {}, 5),
        ("4:memory:/job\n3:cpu:/job", {"memory/job/memory.limit_in_bytes": 6 << 20}, {}, 6),
        ("0::/", {"memory.max": 7 << 20}, {"SLURM_MEM_PER_NODE": "0"}, 7),
        ("", {}, {"SLURM_MEM_PER_NODE": "8"}, 8),
        ("", {}, {"SLURM_MEM_PER_CPU": "3", "SLURM_CPUS_ON_NODE": "4"}, 12),
    ],
)
def test_a_jobs_or_a_containers_limit_is_the_usable_memory(
    tmp_path, monkeypatch, own_group, limits, variables, megabytes
):
    for name, content in (limits | {"own": own_group}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(str(content))
    monkeypatch.setattr(machine, "_GROUPS", tmp_path)
    monkeypatch.setattr(machine, "_OWN_GROUPS", tmp_path / "own")
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert machine.usable_memory() == megabytes << 20


@pytest.mark.parametrize(("free_bytes", "kind"), [(2**30, "cuda"), (1, "cpu")])
def test_images_that_fit_on_a_gpu_go_there_in_chunks_with_no_copy_in_the_cache(
    tmp_path, table, monkeypatch, free_bytes, kind
):
    monkeypatch.setattr("shortcut_bench.store.cache.arrays._CHUNK_BYTES", 3 * IMAGE_BYTES)
    monkeypatch.setattr(gathering, "usable_memory", lambda: 1 if kind == "cuda" else 2**40)
    data = prepared(tmp_path, table)
    with pretend_gpu(free_bytes):
        tasks = Tasks(data, "cuda")
        images = tasks.for_needs(()).train.images
        assert images.device.type == kind and not tasks.discard_overwritten()
        assert np.array_equal(images.cpu().numpy(), files_pixels(data.splits["train"]))
    assert pixel_bytes(tmp_path) == 52 * IMAGE_BYTES
