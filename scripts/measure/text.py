"""Encoding texts with a frozen encoder, against sentence-transformers on the same model and texts.

python scripts/measure/text.py --data-root DIR [--encoder REPOSITORY] [--texts N]

It needs `pip install sentence-transformers`, which Shortcut Bench itself does not use. Both run in fp32 on one thread,
in turn, and are timed in CPU seconds. Ours includes hashing the texts and writing the cache; neither includes loading.
"""

import argparse
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from sentence_transformers import SentenceTransformer

from shortcut_bench.core.data import TRAIN, PreparedData
from shortcut_bench.core.texts import unpacked
from shortcut_bench.datasets.preparation import prepare, resolve
from shortcut_bench.nets.features.frozen_data import as_features
from shortcut_bench.nets.hub_files import find_folder
from shortcut_bench.nets.kinds.choosing import kind_of, resolve_model
from shortcut_bench.nets.kinds.kind import EncoderKind
from shortcut_bench.suites.loading import load_suite

CPU = torch.device("cpu")
ROUNDS = 3


def first_texts(suite: str, data_root: Path, cache: Path, count: int) -> PreparedData:
    """Of its training split. Of a pair, the second text."""
    loaded, folder = load_suite(suite, "quick", data_root=data_root)
    data = prepare(*resolve(loaded.data, loaded.shortcut, folder), data_root, cache)
    train = data.splits[TRAIN]
    return PreparedData(data.info, {TRAIN: replace(train, images=train.images[:count][:, -1:])})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-root", type=Path, required=True)
    parser.add_argument("--encoder", default="sentence-transformers/all-MiniLM-L6-v2")
    parser.add_argument("--texts", type=int, default=256, help="reviews; there are eight times as many sentences")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    model = resolve_model({"encoder": f"hf:{arguments.encoder}", "frozen": True}, None, for_texts=True)
    library = SentenceTransformer(str(find_folder(model.encoder, download=False)), device="cpu")
    encoder = kind_of(model).frozen(())
    EncoderKind.frozen = lambda *_: encoder  # So that loading is not timed.
    for suite, count in (("imdb_counterfactual", arguments.texts), ("multinli", 8 * arguments.texts)):
        with tempfile.TemporaryDirectory() as folder:
            data = first_texts(suite, arguments.data_root, Path(folder), count)
            texts = [text for (text,) in unpacked(data.splits[TRAIN].images)]
            ours = theirs = 0.0
            for turn in range(ROUNDS):
                started = time.process_time()
                features = as_features(data, model, Path(folder, str(turn)), CPU, 1, lambda *_: None)
                ours += time.process_time() - started
                started = time.process_time()
                expected = library.encode(texts)
                theirs += time.process_time() - started
            difference = abs(np.asarray(features.splits[TRAIN].images) - expected).max()
        print(
            f"{suite}: {ROUNDS * count / ours:.1f} texts a CPU second, and {ROUNDS * count / theirs:.1f} for "
            f"sentence-transformers. Ratio {theirs / ours:.2f}. The vectors differ by at most {difference:.1g}."
        )


if __name__ == "__main__":
    main()
