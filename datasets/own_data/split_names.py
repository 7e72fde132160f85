"""Which split a cell, a folder or a file's name stands for."""

import os
import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from shortcut_bench.core.errors import InputError
from shortcut_bench.core.folders import paths_in
from shortcut_bench.core.key_names import key, setting
from shortcut_bench.datasets.reading.cells import quoted, refuse, tidied
from shortcut_bench.datasets.reading.tables import matching_files

SPLIT_NAMES = {
    **dict.fromkeys(("train", "training"), 0),
    **dict.fromkeys(("val", "valid", "validation", "validate", "dev"), 1),
    **dict.fromkeys(("test", "testing"), 2),
}
SKIP = -1
Paths = str | tuple[str, ...]
BySplit = dict[str, Paths]
_SHARD = re.compile(r"[-_]\d+-of-\d+.*|\..*")
_WORD = r"((?<![A-Za-z])|(?<=[a-z])(?=[A-Z]))(?i:{}(set|data)?)((?![A-Za-z])|(?<=[a-z])(?=[A-Z]))"
"""As `test` is in `x_test2`, `MyTestFile` and `testset`."""


def known_splits(stated: Mapping[str, str]) -> dict[str, int]:
    """From a name in lower case to 0, 1, 2 or `SKIP`."""
    return SPLIT_NAMES | {tidied(name).casefold(): SPLIT_NAMES.get(meaning, SKIP) for name, meaning in stated.items()}


def say_which(example: str = '{NAME = "train", OTHER = "test"}') -> str:
    return f'Say what each is with {setting("split_names", example)}, where "skip" leaves one out.'


def splits_of(texts: pd.Series, known: Mapping[str, int], stated: Collection[str]) -> np.ndarray:
    words = {text: text.casefold() for text in texts.unique()}
    if {*words} == {"0", "1"} and not {"0", "1"} <= known.keys():
        cure = say_which('{0 = "train", 1 = "test"}')
        raise InputError(f"the splits in {texts.name!r} are only 0 and 1, which could mean several things.\n{cure}")
    # Once one number has a stated meaning, the usual meanings of the others would be a guess.
    known = known if any(map(str.isdigit, known)) else {**known, "0": 0, "1": 1, "2": 2}
    refuse(texts, texts.isin([text for text in words if words[text] not in known]), "which is not a split", say_which())
    assumed = {*words.values()} - {tidied(name).casefold() for name in stated}
    for split in (1, 2):
        _refuse_pooled({word[:3]: word for word in sorted(assumed) if known[word] == split}.values())
    return np.asarray(texts.map({text: known[word] for text, word in words.items()}), np.int64)


def stated_splits(paths: BySplit, known: Mapping[str, int], where: str) -> list[tuple[str, str]]:
    """Each path with its split's name, training's first. Those that are skipped are left out."""
    for name in paths:
        if name.casefold() not in known:
            raise InputError(f"{where} has {name!r}, which is not a split.\nCall them train, val and test.")
    pairs = [(path, name.casefold()) for name, own in paths.items() for path in paths_in(own)]
    return sorted((pair for pair in pairs if known[pair[1]] != SKIP), key=lambda pair: known[pair[1]])


def files_and_splits(paths: Paths | BySplit, known: Mapping[str, int], where: str, by_name: bool) -> dict[Path, str]:
    """Each file with its split's name, or an empty one. With `by_name`, the files' names may say it."""
    files: dict[Path, str] = {}
    if isinstance(paths, dict):
        for path, split in stated_splits(paths, known, where):
            for file in matching_files(path):
                if files.setdefault(file, split) != split:
                    raise InputError(f"{where} puts {file} in two splits.\nName it once.")
    else:
        found = matching_files(paths)
        files = _named_splits(found, known) if by_name and len(found) > 1 else dict.fromkeys(found, "")
    if not (files := {file: split for file, split in files.items() if known.get(split) != SKIP}):
        raise InputError(f"{where} names no file to use.\nName one.")
    return files


def _named_splits(files: Sequence[Path], known: Mapping[str, int]) -> dict[Path, str]:
    common = os.path.commonpath([file.absolute() for file in files])
    names = {file: file.absolute().relative_to(common).as_posix() for file in files}
    found = {file: words_in(name, known) for file, name in names.items()}
    if not any(found.values()):
        return dict.fromkeys(files, "")
    whole_names: dict[str, dict[str, str]] = {}
    for file, words in found.items():
        if len({known[word] for word in words}) != 1:
            raise InputError(
                f"the other files' names say which split they hold, and that of {file} does not say one.\n"
                f"{say_which()} A suite may also give {key('file')} by split."
            )
        if SPLIT_NAMES.get(words[0]):
            whole = _SHARD.sub("", next(part for part in names[file].split("/") if words_in(part, known))).casefold()
            kind = re.sub(r"[\W\d_]", "", whole.replace(words[0], ""))
            whole_names.setdefault(words[0], {})[kind] = whole
    for own in whole_names.values():
        _refuse_pooled(own.values())
    return {file: words[0] for file, words in found.items()}


def words_in(name: str, known: Mapping[str, int]) -> list[str]:
    """Of `test` and a user's `ood_test`, the longer counts."""
    words = [word for word in known if not word.isdigit() and re.search(_WORD.format(re.escape(word)), name)]
    return [word for word in words if not any(word != other and word in other for other in words)]


def _refuse_pooled(names: Collection[str]) -> None:
    """Two held-out sets, such as `id_test` and `test`, measure different things."""
    if len(names) > 1:
        first, second, *_ = sorted(names, key=len, reverse=True)
        example = f'{{{quoted(first)} = "skip"}}'
        raise InputError(f"{first!r} and {second!r} would be pooled into one split.\n{say_which(example)}")
