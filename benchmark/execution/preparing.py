"""Decoding a variant's data, and telling the results folder what it is."""

from shortcut_bench.core.console import say, warn
from shortcut_bench.core.data import DataInfo
from shortcut_bench.core.folders import Folders
from shortcut_bench.records.plan import Variant
from shortcut_bench.records.store import Store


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
