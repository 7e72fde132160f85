"""The images that the leaderboard's rows read, where those are a sample: a file's name a line, without its ending."""

import lzma
from collections.abc import Collection
from pathlib import Path

from shortcut_bench.core.errors import InputError
from shortcut_bench.core.phrases import some


def published_sample(data_set: str, present: Collection[str]) -> set[str]:
    if not (path := Path(__file__).with_name(f"{data_set}.txt.xz")).exists():
        raise InputError(f"no sample of {data_set} is published.\nLeave out data.published_sample.")
    names = set(lzma.decompress(path.read_bytes()).decode().splitlines())
    if missing := sorted(names.difference(present)):
        raise InputError(
            f"{len(missing):,} of the {len(names):,} images in the published sample of {data_set} are missing: "
            f"{some(missing, 3)}.\nUnpack the whole data set, with its images under their own names."
        )
    return names
