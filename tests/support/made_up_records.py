"""Sweeps of invented models whose accuracy on each group is known, written through the real Store."""

import csv
from dataclasses import dataclass, field

import numpy as np

from shortcut_bench.core.data import DataInfo
from shortcut_bench.core.hashing import digest, seed_from
from shortcut_bench.core.picture import Picture
from shortcut_bench.store.plan import BY_GROUPS, Candidate, Plan, Row, Variant
from shortcut_bench.store.record import Predictions, Record, StageLog

# The chance of a right answer in the groups (0, plain), (0, patch), (1, plain), (1, patch).
ROBUST = (0.92, 0.9, 0.88, 0.93)
FOOLED = (0.99, 0.02, 0.3, 1.0)
CONSTANT = (1.0, 1.0, 0.0, 0.0)
DISTRIBUTIONS = ["train", "neutral", "anti"]


@dataclass
class Model:
    """A row. `skills` has one entry a candidate; `validation_skills` makes validation disagree with test."""

    name: str
    skills: list = field(default_factory=lambda: [ROBUST])
    label: str = ""
    needs: tuple = ()
    rule: str | None = None
    family: str = ""
    varied: list | None = None
    validation_skills: list | None = None
    training: dict = field(default_factory=dict)
    record: dict = field(default_factory=dict)
    pictures: list | None = None
    own_scores: list | None = None
    bibtex: str = ""
    network: dict = field(default_factory=dict)
    group_labels: str = ""
    ranges: dict = field(default_factory=dict)
    regime: str = ""


def table_6():
    grid = [{"identify_epochs": epochs, "upweight": upweight} for epochs in (1, 3) for upweight in (2.0, 50.0)]
    return [
        Model("invariant", [(0.99, 0.98, 0.97, 0.99)], "Invariant", ("shortcut_free_data",)),
        Model("naive_class", [FOOLED], "Naive-Class"),
        Model("jtt", [FOOLED, (0.9, 0.2, 0.5, 0.9), (0.8, 0.3, 0.6, 0.9), (0.8, 0.7, 0.7, 0.8)], "JTT", varied=grid),
        Model("chroma_z1", [FOOLED], "Chroma-VAE (z1)", family="chroma"),
        Model("chroma_z2", [ROBUST], "Chroma-VAE (z2)", family="chroma"),
        Model("majority", [CONSTANT], "Majority"),
    ]


def predictions(right, labels, shortcuts=None, patients=None, weights=None, margins=1.0):
    """Two classes, from which examples are right."""
    labels, ids = np.asarray(labels), np.arange(len(labels))
    positive = np.where(right, labels, 1 - labels)
    scores = np.stack([np.zeros(len(labels)), (2 * positive - 1) * margins], axis=1).astype(np.float32)
    shortcuts = np.zeros_like(labels) if shortcuts is None else np.asarray(shortcuts)
    weights = np.ones(len(labels)) if weights is None else np.asarray(weights, float)
    return Predictions(scores, labels, shortcuts, ids, ids if patients is None else np.asarray(patients), weights)


def picture(name, rows=3, columns=6):
    images = np.random.default_rng(0).integers(0, 256, (rows, columns, 3, 8, 8), dtype=np.uint8)
    return Picture(name, f"Made-up {name}", images, [f"row {n}" for n in range(rows)], ["a"] + ["b"] * (columns - 1))


def write_sweep(
    store, models, seeds=2, size=200, rates=(None,), data="data", info=None, skip=(), source=None, **plan_fields
):
    """`skip` holds the (row, candidate, seed) triples that get no record. `source` is the suite's `[data]`."""
    rows = [_row(model, seeds, plan_fields.get("preset", "quick")) for model in models]
    variants = [
        Variant(
            varied={} if r is None else {"shortcut.probability": r},
            data=source or {},
            shortcut={},
            data_key=digest([data, r]),
            path_keys=("images",) if "images" in (source or {}) else (),
        )
        for r in rates
    ]
    fields = {"suite": store.folder.name, "title": "Made-up patch", "preset": "quick", "rule": "train_accuracy"}
    fields |= {"settings_id": "same", "command": "shortcut-bench run --suite made_up", "started": 1.0} | plan_fields
    sweep_id = digest([[c.run_ids for row in rows for c in row.candidates], data, rates])
    plan = Plan(sweep_id=sweep_id, seeds=list(range(seeds)), variants=variants, rows=rows, **fields)
    store.write_plan(plan)
    for variant in variants:
        data_info = _info(variant.data_key, size, info or {})
        store.write_data_info(variant.data_key, data_info, [picture("data")])
        for model, row in zip(models, rows, strict=True):
            for at, candidate in enumerate(row.candidates):
                for seed, run_id in enumerate(candidate.run_ids):
                    if (model.name, at, seed) not in skip:
                        _write_run(store, data_info, model, at, candidate, seed, run_id, size)
    return plan


def read_csv(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def cell(folder, method, distribution="anti", metric="accuracy"):
    wanted = method, distribution, metric
    (row,) = [r for r in read_csv(folder / "table.csv") if (r["method"], r["distribution"], r["metric"]) == wanted]
    return row


def _row(model, seeds, preset):
    candidates = []
    for at, skill in enumerate(model.skills):
        varied = model.varied[at] if model.varied else {"choice": at} if len(model.skills) > 1 else {}
        config = {"method": {**varied, "skill": list(skill)}, "training": model.training, "model": model.network}
        config |= {"group_labels": model.group_labels} if model.group_labels else {}
        run_ids = [digest([model.name, config, seed, preset]) for seed in range(seeds)]
        candidates.append(Candidate(varied=varied, config=config, run_ids=run_ids, shares="", cost=1.0))
    method = model.name.removesuffix(BY_GROUPS)
    names = {"name": model.name, "method": method, "label": model.label or method, "family": model.family}
    return Row(
        **names,
        version="1",
        needs=list(model.needs),
        rule=model.rule,
        candidates=candidates,
        bibtex=model.bibtex,
        ranges=model.ranges,
        regime=model.regime,
    )


def _groups(size):
    labels = np.arange(size) % 2
    shortcuts = {"validation": labels, "group_select": np.arange(size) // 2 % 2}
    return labels, shortcuts | {"test_train": labels, "test_neutral": 0 * labels, "test_anti": 1 - labels}


def _info(fingerprint, size, changes):
    labels, splits = _groups(size)
    counts = {name: np.bincount(2 * labels + s, minlength=4).reshape(2, 2).tolist() for name, s in splits.items()}
    fields = {"class_names": ["cat", "dog"], "shortcut_names": ["plain", "patch"], "distributions": DISTRIBUTIONS}
    fields |= {"counts": counts | {"train": counts["validation"]}, "images_used": 3 * size, "images_listed": 3 * size}
    return DataInfo(fingerprint=fingerprint, image_shape=(3, 8, 8), **fields | changes)


def _write_run(store, info, model, at, candidate, seed, run_id, size):
    random = np.random.default_rng(seed_from(run_id, info.fingerprint))
    labels, splits = _groups(size)
    seen = {}
    for name, shortcuts in splits.items():
        skills = model.skills if name.startswith("test_") else model.validation_skills or model.skills
        right = random.random(size) < np.array(skills[at])[2 * labels + shortcuts]
        seen[name] = predictions(right, labels, shortcuts, margins=0.1 + random.random(size))
    curve = [(step, float(np.exp(-step / 40) + 0.02 * random.random())) for step in range(10, 101, 10)]
    stage = StageLog(
        name="classifier", key=run_id, steps=100, seconds=2.0, reused=False, precision="fp32", path="eager", curve=curve
    )
    fields = {"status": "done", "stages": [stage], "device": "cpu", "versions": {"torch": "0.0"}} | model.record
    names = {"suite": store.folder.name, "method": model.name, "label": model.label or model.name}
    record = Record(
        run_id=run_id,
        fingerprint=info.fingerprint,
        needs=list(model.needs),
        seed=seed,
        own_score=model.own_scores[at] if model.own_scores else None,
        config=candidate.config,
        **names | fields,
    )
    store.write_record(record, seen if record.status == "done" else None, pictures=model.pictures)
