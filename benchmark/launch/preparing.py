"""Decoding a variant's data, and telling the results folder what it is."""

from collections.abc import Iterable
from typing import Any

from shortcut_bench.core.console import counting, say, warn
from shortcut_bench.core.data import DataInfo
from shortcut_bench.core.folders import Folders
from shortcut_bench.core.hashing import digest
from shortcut_bench.core.settings import parse
from shortcut_bench.store.plan import PlannedRun, Variant
from shortcut_bench.store.store import Store


def prepare_variant(store: Store, variant: Variant, folders: Folders) -> DataInfo:
    from shortcut_bench.datasets.overview import data_pictures
    from shortcut_bench.datasets.preparation import prepare

    prepared = prepare(variant.data, variant.shortcut, folders.data_root, folders.cache, variant.data_key)
    store.write_data_info(variant.data_key, prepared.info, data_pictures(prepared))
    return prepared.info


def announce_data(info: DataInfo) -> None:
    if info.images_listed > info.images_used:
        say(f"Using {info.images_used:,} of {info.images_listed:,} images; the others are listed but not on disk.")
    for warning in info.warnings:
        warn(warning)


def frozen_models(runs: Iterable[PlannedRun]) -> list[dict[str, Any]]:
    """The distinct `[model]` tables of those runs that train on features."""
    models = {digest(model): model for run in runs if (model := run.candidate.config["model"]).get("frozen")}
    return list(models.values())


def encode_variant(variant: Variant, models: list[dict[str, Any]], folders: Folders, device: str, threads: int) -> None:
    """Fill the cache with these models' features of data that has been prepared."""
    import torch

    from shortcut_bench.datasets.preparation import open_prepared
    from shortcut_bench.nets.features.frozen_data import as_features
    from shortcut_bench.nets.kinds.choosing import kind_of
    from shortcut_bench.nets.settings import ModelSettings
    from shortcut_bench.training.devices import start_gpu

    data = open_prepared(folders.cache, variant.data_key)
    assert data, "the data is prepared first"
    if device.startswith("cuda"):
        start_gpu(torch.device(device))
    for model in (parse(ModelSettings, table, "model") for table in models):
        with counting(f"Encoding images with {kind_of(model).name}") as progress:
            as_features(data, model, folders.cache, torch.device(device), threads, progress)
