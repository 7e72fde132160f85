"""From files of predictions to a finished row, which reports show beside any sweep on the same data."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from shortcut_bench.core.console import warn
from shortcut_bench.core.errors import InputError
from shortcut_bench.core.hashing import array_digest, digest
from shortcut_bench.core.phrases import some
from shortcut_bench.datasets.preparation import open_prepared
from shortcut_bench.datasets.reading.predictions import read_predictions
from shortcut_bench.launch.preparing import prepare_variant
from shortcut_bench.launch.setups import Launch
from shortcut_bench.methods.shared.method import NAME_PATTERN
from shortcut_bench.runs.recording import new_record
from shortcut_bench.store.cache.users import using_cache
from shortcut_bench.store.plan import IMPORTED, Candidate, Row
from shortcut_bench.store.record import Predictions
from shortcut_bench.suites.planning import as_options

_OF_THE_EXAMPLES = [field.name for field in fields(Predictions) if field.name != "scores"]


def import_row(launch: Launch, name: str, label: str, needs: list[str], files: Sequence[Path]) -> None:
    """A file for each seed. Nothing is stored unless all of them are sound."""
    plan, store = launch.plan, launch.store
    if not re.fullmatch(NAME_PATTERN, name) or name == "all":
        raise InputError(f"a row cannot be called {name!r}.\nUse letters, digits and _; any text fits --label.")
    if len({file.resolve() for file in files}) < len(files):
        raise InputError("a file is named twice, which would count one seed as two.\nName each once.")
    if len(plan.variants) > 1:
        raise InputError(f"{plan.suite} has a grid of data sets.\nChoose one value of the shortcut's with --set.")
    with using_cache(launch.folders.cache, plan.suite):
        info = prepare_variant(store, plan.variants[0], launch.folders)
        data = open_prepared(launch.folders.cache, plan.variants[0].data_key)
        assert data, "it has just been prepared"
        seeds = [read_predictions(file, data) for file in files]

    digests = [tuple(map(array_digest, answers.values())) for answers in seeds]
    # Not refused, since two seeds may both be perfect, or both give one answer.
    if alike := [file.name for file, own in zip(files, digests, strict=True) if digests.count(own) > 1]:
        warn(f"{some(alike)} repeat each other's predictions. If they are one run, import only one, or vary the seed.")
    contents = digest([name, needs, digests])
    run_ids = [digest([contents, seed]) for seed in range(len(seeds))]
    config: dict[str, object] = {"method": {}, "training": {}, "model": {}}
    candidate = Candidate(varied={}, config=config, run_ids=run_ids, shares="", cost=0.0)
    row = Row(name=name, method=IMPORTED, label=label, version="", needs=needs, rule=None, candidates=[candidate])
    words = ["python", "run_all.py", "import", "--suite", plan.suite, *as_options(plan.overrides), "--name", name]
    words += [] if label == name else ["--label", label]
    words += [*(word for need in needs for word in ("--given", need)), *(file.name for file in files)]
    plan = replace(
        plan,
        sweep_id=digest([info.fingerprint, contents, label])[:12],
        rows=[row],
        seeds=list(range(len(seeds))),
        origin=IMPORTED,
        command=shlex.join(words),
    )
    one_hot = np.eye(len(info.class_names), dtype=np.float32)
    for run, answers in zip(plan.runs(), seeds, strict=True):
        seen = {
            split: Predictions(one_hot[own], *(getattr(data.splits[split], column) for column in _OF_THE_EXAMPLES))
            for split, own in answers.items()
        }
        store.write_record(new_record(plan.suite, info.fingerprint, run, status="done"), seen)
    store.write_plan(plan)
