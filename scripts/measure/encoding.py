"""Encoding with a frozen encoder against its bare forward pass, and one GroupDRO run on cached features.

python scripts/measure/encoding.py --data-root DIR --cache DIR [--encoder NAME] [--images N]

Everything is timed in CPU seconds on one thread. The cache must hold the features of `waterbirds_frozen`.
"""

import argparse
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import torch

from shortcut_bench.core.data import TRAIN, PreparedData
from shortcut_bench.core.indexed_images import IndexedImages
from shortcut_bench.core.settings import parse
from shortcut_bench.datasets.preparation import prepare
from shortcut_bench.nets.features import frozen_data
from shortcut_bench.nets.features.precision import fastest_precision
from shortcut_bench.nets.kinds.choosing import kind_of
from shortcut_bench.nets.kinds.kind import EncoderKind
from shortcut_bench.nets.pixels import as_tensor, batch_size_for, to_float
from shortcut_bench.nets.placement import keep_freed_memory, place
from shortcut_bench.nets.settings import ModelSettings
from shortcut_bench.runs.context import Context
from shortcut_bench.runs.execute import execute_runs
from shortcut_bench.store.store import Store
from shortcut_bench.suites.planning import Request, make_plan

CPU = torch.device("cpu")
ROUNDS = 4


def encoding_speeds(data: PreparedData, model: ModelSettings, count: int, precision: str) -> tuple[float, float]:
    """Images a CPU second: ours, from the cache's pixels to its features, and the network alone on a ready batch."""
    images = data.splits[TRAIN].images
    assert isinstance(images, IndexedImages)
    few = PreparedData(
        data.info, {TRAIN: replace(data.splits[TRAIN], images=IndexedImages(images.file, images.rows[:count]))}
    )
    encoder = place(kind_of(model).frozen(data.info.image_shape), CPU)
    EncoderKind.frozen = lambda *_: encoder  # Loading it is paid once, however many images there are.
    batch = to_float(as_tensor(images[: batch_size_for(data.info.image_shape, CPU)]))
    encoder(batch)
    ours = bare = 0.0
    for _ in range(ROUNDS):
        with tempfile.TemporaryDirectory() as cache:
            started = time.process_time()
            frozen_data.as_features(few, model, Path(cache), CPU, 1, lambda *_: None, precision)
            ours += time.process_time() - started
        started = time.process_time()
        with torch.no_grad(), torch.autocast("cpu", torch.bfloat16, enabled=precision == "bf16"):
            for _ in range(count // len(batch)):
                encoder(batch)
        bare += time.process_time() - started
    return ROUNDS * count / ours, ROUNDS * (count - count % len(batch)) / bare


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-root", type=Path, required=True)
    parser.add_argument("--cache", type=Path, required=True)
    parser.add_argument("--encoder", default="timm:resnet50.a1_in1k")
    parser.add_argument("--images", type=int, default=256)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    keep_freed_memory()
    overrides = [f"model.encoder={arguments.encoder}"]
    plan = make_plan(
        Request("waterbirds_frozen", methods=["group_dro"], overrides=overrides, data_root=arguments.data_root)
    )
    data = prepare(plan.variants[0].data, plan.variants[0].shortcut, arguments.data_root, arguments.cache)
    runs = list(plan.runs())[:4]
    with tempfile.TemporaryDirectory() as results:
        # As a rerun, so that no stage comes from the cache. The first run also pays for imports.
        context = Context(Store(Path(results)), arguments.cache, plan.suite, rerun_id=time.time())
        execute_runs(runs[:1], data, context)
        started = time.process_time()
        records = [execute_runs([run], data, context)[0] for run in runs[1:]]
        seconds = (time.process_time() - started) / len(records)
    assert all(record.status == "done" and not record.stages[0].reused for record in records)
    print(f"One GroupDRO run, from cached features to its record: {seconds:.1f} CPU seconds.")
    model = parse(ModelSettings, runs[0].candidate.config["model"], "model")
    for precision in dict.fromkeys(["fp32", fastest_precision(CPU)]):
        ours, bare = encoding_speeds(data, model, arguments.images, precision)
        print(f"Images a CPU second in {precision}: {ours:.2f} encoding, {bare:.2f} bare. Ratio {ours / bare:.2f}.")


if __name__ == "__main__":
    main()
