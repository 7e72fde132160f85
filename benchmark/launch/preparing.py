"""Decoding a variant's data, and telling the results folder what it is."""

from collections.abc import Iterable
from pathlib import Path

from shortcut_bench.core.console import counting, say, warn
from shortcut_bench.core.data import DataInfo
from shortcut_bench.core.errors import DamagedFile, InputError
from shortcut_bench.core.folders import Folders
from shortcut_bench.core.settings import parse
from shortcut_bench.launch.launch import Setup
from shortcut_bench.nets.settings import ModelSettings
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


def encode_features(setup: Setup, runs: Iterable[PlannedRun], threads: int) -> None:
    """Fill the cache with the features that these runs train on. Their data has been prepared."""
    import torch

    from shortcut_bench.datasets.preparation import open_prepared
    from shortcut_bench.nets.features.frozen_data import as_features
    from shortcut_bench.nets.features.precision import encoding_precision
    from shortcut_bench.nets.kinds.choosing import kind_of
    from shortcut_bench.training.devices import start_gpu

    device, cache = torch.device(setup.device), setup.folders.cache
    for data_key, model, requested in _frozen_inputs(runs):
        data = open_prepared(cache, data_key)
        assert data, "the data is prepared first"
        if device.type == "cuda":
            start_gpu(device)
        precision = encoding_precision(model, requested, device, setup.store.folder)
        with counting(f"Encoding images with {kind_of(model).name}") as progress:
            as_features(data, model, cache, device, threads, progress, precision)


def lacks_features(store: Store, cache: Path, runs: Iterable[PlannedRun]) -> bool:
    """For a login node, which must leave the precision to the job that encodes."""
    from shortcut_bench.nets.features.frozen_data import features_folder
    from shortcut_bench.nets.features.precision import is_always_fp32, noted_precision

    for data_key, model, requested in _frozen_inputs(runs):
        precision = "fp32" if is_always_fp32(model, requested) else noted_precision(store.folder)
        try:
            info = store.read_data_info(data_key)
        except DamagedFile:
            return True
        if not (info and precision and features_folder(cache, info, model, precision).exists()):
            return True
    return False


def keep_to_one_precision(store: Store, runs: Iterable[PlannedRun]) -> None:
    """If only some of a sweep's frozen rows ask for fp32, the others get the same features."""
    from shortcut_bench.nets.features.precision import settle_precision

    requests = {requested == "fp32" for _, model, requested in _frozen_inputs(runs) if not model.trained}
    if len(requests) > 1 and settle_precision(store.folder, "fp32") != "fp32":
        raise InputError(
            f"some rows ask for fp32, and the others in {store.folder} train on features in bf16.\n"
            "Give all rows the same training.precision, or use another --results."
        )


def _frozen_inputs(runs: Iterable[PlannedRun]) -> list[tuple[str, ModelSettings, str]]:
    """Each distinct data key, frozen encoder and `training.precision`."""
    inputs = {}
    for run in runs:
        model, requested = run.candidate.config["model"], run.candidate.config["training"]["precision"]
        if model["frozen"]:
            inputs[run.variant.data_key, repr(model), requested] = model
    return [(key, parse(ModelSettings, model, "model"), requested) for (key, _, requested), model in inputs.items()]
