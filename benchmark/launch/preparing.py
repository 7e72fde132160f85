"""Filling the cache before any run starts: with a variant's decoded data, and with its frozen encoders' features."""

from collections.abc import Iterable

import torch

from shortcut_bench.core.console import counting, say, warn
from shortcut_bench.core.data import DataInfo
from shortcut_bench.core.errors import InputError
from shortcut_bench.core.folders import Folders
from shortcut_bench.core.settings import parse
from shortcut_bench.datasets.overview import data_pictures
from shortcut_bench.datasets.preparation import open_prepared, prepare
from shortcut_bench.launch.gpu_check import open_checked
from shortcut_bench.launch.setups import Launch, Setup
from shortcut_bench.nets.features.frozen_data import as_features, features_folder
from shortcut_bench.nets.features.precision import encoding_precision, is_always_fp32, noted_precision, settle_precision
from shortcut_bench.nets.kinds.choosing import kind_of
from shortcut_bench.nets.settings import ModelSettings
from shortcut_bench.runs.recording import known_fingerprint
from shortcut_bench.store.plan import PlannedRun, Variant
from shortcut_bench.store.store import Store


def prepare_variant(store: Store, variant: Variant, folders: Folders) -> DataInfo:
    prepared = prepare(variant.data, variant.shortcut, folders.data_root, folders.cache, variant.data_key)
    store.write_data_info(variant.data_key, prepared.info, data_pictures(prepared))
    return prepared.info


def known_info(store: Store, variant: Variant) -> DataInfo | None:
    return store.read_data_info(variant.data_key) if known_fingerprint(store, variant) else None


def announce_data(info: DataInfo) -> None:
    if info.images_listed > info.images_used:
        say(f"Using {info.images_used:,} of {info.images_listed:,} images; the others are listed but not on disk.")
    for warning in info.warnings:
        warn(warning)


def encode_features(setup: Setup, runs: Iterable[PlannedRun], threads: int) -> None:
    """Those that these runs train on. Their data has been prepared."""
    device, cache = torch.device(setup.device), setup.folders.cache
    for variant, model, requested in _frozen_inputs(runs):
        data = open_prepared(cache, variant.data_key)
        assert data, "the data is prepared first"
        doubt = open_checked(setup.device, cache)
        precision = encoding_precision(model, requested, device, setup.store.folder, doubt)
        with counting(f"Encoding {data.info.example_word}s with {kind_of(model).name}") as progress:
            as_features(data, model, cache, device, threads, progress, precision)


def lacks_features(launch: Launch, runs: Iterable[PlannedRun]) -> bool:
    """For a login node, which must leave the precision to the job that encodes."""
    for variant, model, requested in _frozen_inputs(runs):
        precision = "fp32" if is_always_fp32(model, requested) else noted_precision(launch.store.folder)
        info = known_info(launch.store, variant)
        if not (info and precision and features_folder(launch.folders.cache, info, model, precision).exists()):
            return True
    return False


def keep_to_one_precision(store: Store, runs: Iterable[PlannedRun]) -> None:
    """If only some of a sweep's frozen rows ask for fp32, the others get the same features."""
    requests = {requested == "fp32" for _, model, requested in _frozen_inputs(runs) if not model.trained}
    if len(requests) > 1 and settle_precision(store.folder, "fp32") != "fp32":
        raise InputError(
            f"some rows ask for fp32, and the others in {store.folder} train on features in bf16.\n"
            "Give all rows the same training.precision, or use another --results."
        )


def _frozen_inputs(runs: Iterable[PlannedRun]) -> list[tuple[Variant, ModelSettings, str]]:
    """Each distinct data set, frozen encoder and `training.precision`."""
    inputs = {}
    for run in runs:
        model, requested = run.candidate.config["model"], run.candidate.config["training"]["precision"]
        if model["frozen"]:
            inputs[run.variant.data_key, repr(model), requested] = run.variant, model, requested
    return [(variant, parse(ModelSettings, model, "model"), requested) for variant, model, requested in inputs.values()]
