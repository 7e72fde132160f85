"""What the command line does, for scripts and notebooks."""

import json
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn
from torch.utils.data import Dataset

from shortcut_bench.core.data import TEST_PREFIX, Examples, PreparedData
from shortcut_bench.core.errors import InputError, RunError, unknown_name
from shortcut_bench.core.folders import Folders, Where
from shortcut_bench.core.hidden_data import check_not_hidden
from shortcut_bench.core.table_6 import ALIASES
from shortcut_bench.core.texts import are_texts, as_strings
from shortcut_bench.datasets.preparation import data_key, locate, open_prepared, prepare, resolve
from shortcut_bench.launch.options import RunOptions
from shortcut_bench.launch.sweep import run_sweeps
from shortcut_bench.models.model import Model
from shortcut_bench.nets.isolation import answering_each_alone
from shortcut_bench.nets.placement import device_of
from shortcut_bench.reporting.loading import load_results
from shortcut_bench.reporting.results.findings import gather
from shortcut_bench.reporting.results.sweeps import pick_sweep
from shortcut_bench.runs.evaluation import predict_splits
from shortcut_bench.selection import metrics
from shortcut_bench.store.archive import Archive
from shortcut_bench.store.store import MODEL, Store
from shortcut_bench.suites.loading import load_suite
from shortcut_bench.suites.names import DEFAULT_SUITE, default_suite
from shortcut_bench.suites.plugins import load_plugins


def run(
    suite: Where | None = None,
    *,
    data: Mapping[str, Any] | None = None,
    methods: str | Sequence[str] | None = None,
    seeds: int | None = None,
    trials: int | None = None,
    preset: str | None = None,
    protocol: str | None = None,
    settings: Mapping[str, Any] | None = None,
    plugins: Sequence[Where] = (),
    rerun: Sequence[str] = (),
    split: str = "test",
    data_root: Where | None = None,
    results: Where = "results",
    cache: Where | None = None,
    launcher: str = "local",
    device: str | None = None,
    log: str | None = None,
) -> pd.DataFrame:
    """Train a suite's unfinished runs, write its report, and return its scores as `load_results` does.

    The keywords are the options of the `run` command, with these differences:

    - `settings` takes the place of `--set`, with Python values: `{"training.steps": 500, "selection": "worst_class"}`.
    - `data` replaces the suite's data. It maps `train`, `val` and `test` to Datasets of (x, y) or (x, y, group).
    - Training is local unless `launcher="slurm"`, and the call always waits. A failed run raises no error.
    """
    check_not_hidden("run")
    if data is not None:
        from shortcut_bench.suites.given_data import suite_for

        suite = suite_for(data, os.fspath(suite) if suite else None, Folders.of(data_root, results, cache).cache)
    options = RunOptions(
        suite=os.fspath(suite or default_suite(data_root, _overrides(settings))),
        methods=[name.strip() for name in methods.split(",")] if isinstance(methods, str) else methods,
        seeds=seeds,
        trials=trials,
        preset=preset,
        protocol=protocol,
        overrides=_overrides(settings),
        plugins=[os.fspath(file) for file in plugins],
        rerun=rerun,
        split=split,
        data_root=data_root,
        results=results,
        cache=cache,
        launcher=launcher,
        device=device,
        log=log,
        wait=True,
    )
    [(launch, _)] = run_sweeps([options])
    return load_results(launch.store.folder, sweep=launch.plan.sweep_id, split=split)


class SplitDataset(Dataset[tuple[Any, int]]):
    """Yields (x, label): a float image in [0, 1], features, a string or a pair of them; an index into `classes`."""

    def __init__(self, examples: Examples, classes: list[str], ids: np.ndarray) -> None:
        self._images = examples.images
        self.ids = torch.tensor(ids)
        self.classes = classes
        self.labels = torch.tensor(examples.labels)
        self.shortcuts = torch.tensor(examples.shortcuts)
        self.weights = torch.tensor(examples.weights)
        """How much each example counts in a score. Distributions built from real groups differ only in these."""

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: int) -> tuple[Any, int]:
        if are_texts(self._images.shape[1:]):
            return as_strings(self._images[[index]])[0], int(self.labels[index])
        example = torch.tensor(self._images[index])
        return example if example.is_floating_point() else example / 255, int(self.labels[index])


def load_splits(
    suite: Where = DEFAULT_SUITE,
    *,
    preset: str = "quick",
    protocol: str | None = None,
    settings: Mapping[str, Any] | None = None,
    plugins: Sequence[Where] = (),
    data_root: Where | None = None,
    cache: Where | None = None,
) -> dict[str, SplitDataset]:
    """Return a suite's splits as torch Datasets of (image, label), with float images in [0, 1].

    The keys include `train`, `validation`, `test_train`, `test_neutral` and `test_anti`. Each Dataset has the class
    names in `classes`, and the tensors `labels`, `shortcuts` (the spurious attribute), `weights` (how much each example
    counts in a score) and `ids` (for the `import` command). The keywords are as for `run`.
    """
    check_not_hidden("load_splits")
    data = _prepared(suite, preset, protocol, settings, plugins, data_root, cache)
    return {
        name: SplitDataset(examples, data.info.class_names, data.info.example_ids(name, len(examples.labels)))
        for name, examples in data.splits.items()
    }


def evaluate(
    model: Callable[[Any], Tensor],
    suite: Where = DEFAULT_SUITE,
    *,
    preset: str = "quick",
    protocol: str | None = None,
    settings: Mapping[str, Any] | None = None,
    plugins: Sequence[Where] = (),
    data_root: Where | None = None,
    cache: Where | None = None,
) -> pd.DataFrame:
    """Score a model on a suite's test set. The DataFrame has each distribution's metrics, in percent.

    `model` maps float images in [0, 1] to class scores, and does its own normalising. A module is evaluated on its own
    device, and its training mode is restored. A model of texts gets a list of strings, or of pairs. The keywords are as
    for `run`.
    """
    check_not_hidden("evaluate")
    data = _prepared(suite, preset, protocol, settings, plugins, data_root, cache)
    modes = {part: part.training for part in model.modules()} if isinstance(model, nn.Module) else {}
    device = device_of(model.eval()) if isinstance(model, nn.Module) else torch.device("cpu")

    def plain_layout(images: Tensor) -> Tensor:
        # `view`, common in others' models, fails on channels-last.
        return model(as_strings(images.cpu().numpy()) if data.info.has_texts else images.contiguous())

    tests = {name: data.splits.get(TEST_PREFIX + name) for name in data.info.distributions}
    tested = {name: examples for name, examples in tests.items() if examples}
    try:
        with answering_each_alone(plain_layout, list(tested.values())[-1].images, device):
            seen = predict_splits(plain_layout, tested, len(data.info.class_names), device)
    except RunError as error:
        raise InputError(str(error)) from None
    finally:
        for part, training in modes.items():
            part.training = training
    seen["all"] = metrics.union(seen.values())
    scores = pd.DataFrame.from_dict({name: metrics.score(each) for name, each in seen.items()}, orient="index")
    return 100 * scores.rename_axis("distribution")


def load_model(
    path: Where,
    method: str | None = None,
    *,
    seed: int = 0,
    sweep: str | None = None,
    plugins: Sequence[Where] = (),
    selection: str | None = None,
    encoder: Where | None = None,
    trained: str | None = None,
) -> Model:
    """Return a trained `Model`. It needs neither the data nor the cache.

    `path` is a suite's folder of results, and `method` a row of its table, whose selected checkpoint is loaded. `path`
    may also be one run's `.safetensors` file. `sweep` and `selection` are as for `load_results`.

    Stored results never run code. So name a plugin's file in `plugins`, and repeat the suite's `model.trained` in
    `trained`. A frozen encoder's weights, and a `timm:` or `hf:` encoder's architecture, are fetched again at the
    commit that was used. If their files have moved, give the new path as `encoder`.
    """
    load_plugins([os.fspath(file) for file in plugins])
    if Path(path).suffix == MODEL:
        return Model(Path(path), encoder, trained)
    store = Store(Path(path))
    archive = Archive([store])
    tables = gather(archive, pick_sweep(archive, sweep), selection)
    if len(tables) > 1:
        raise InputError(f"this sweep has a table for each shortcut setting.\nName one {MODEL} file under {path}/runs.")
    rows = {result.row.name: result for result in tables[0].rows}
    if (method := method if method in rows else ALIASES.get(method or "", method)) not in rows:
        raise unknown_name("row", str(method), rows, str(path))
    if rows[method].row.is_imported:
        raise InputError(f"{method} was imported as predictions, so it has no model.\nName a trained row.")
    chosen = rows[method].chosen
    records = {record.seed: record for record in chosen.records} if chosen else {}
    if seed not in records:
        raise InputError(f"{method} has no finished run with seed {seed}.\nIts finished seeds are {sorted(records)}.")
    record = records[seed]
    file = store.run_path(record.fingerprint, record.run_id, record.ending(MODEL, rows[method].rule))
    return Model(file, encoder, trained)


def _prepared(
    suite: Where,
    preset: str,
    protocol: str | None,
    settings: Mapping[str, Any] | None,
    plugins: Sequence[Where],
    data_root: Where | None,
    cache: Where | None,
) -> PreparedData:
    folders = Folders.of(data_root, cache=cache)
    overrides = _overrides({**(settings or {}), **({"protocol": protocol} if protocol else {})})
    loaded, data_folder = load_suite(os.fspath(suite), preset, overrides, folders.data_root)
    load_plugins([*loaded.plugins, *(os.fspath(file) for file in plugins)])
    data, shortcut = resolve(loaded.data, loaded.shortcut, data_folder)
    key = data_key(data, shortcut, locate(data, shortcut, folders.data_root))
    return open_prepared(folders.cache, key) or prepare(data, shortcut, folders.data_root, folders.cache)


def _overrides(settings: Mapping[str, Any] | None) -> list[str]:
    overrides = []
    for key, value in (settings or {}).items():
        if isinstance(value, Mapping) and not key.startswith("data."):
            overrides += _overrides({f"{key}.{name}": item for name, item in value.items()})
        else:
            overrides.append(f"{key}={_as_toml(value)}")
    return overrides


def _as_toml(value: Any) -> str:
    """JSON's numbers, strings and lists are also TOML's. A table's keys may hold dots, as in `data.rename_values`."""
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{_as_toml(str(key))} = {_as_toml(item)}" for key, item in value.items()) + "}"
    return json.dumps(value, ensure_ascii=False, default=_plain)


def _plain(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else str(value)
