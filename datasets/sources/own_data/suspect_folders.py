"""Refusing folders that would load, but probably not as the user means them."""

import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import permutations
from pathlib import Path

from shortcut_bench.core.errors import InputError
from shortcut_bench.core.phrases import some
from shortcut_bench.datasets.reading.finding import entries
from shortcut_bench.datasets.reading.names import SPLIT_NAMES
from shortcut_bench.datasets.sources.own_data.keys import SPLIT_NAMES_EXAMPLE

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")


def refuse_unstated_splits(root: Path, levels: Sequence[str]) -> None:
    """For a root with no training folder, whose `levels` are assumed and not stated."""
    top = _folders_in(root)
    named = [folder for folder in top if _split_named_in(folder.name) is not None]
    # Among other classes, `bullet_train` and `test_tube` are classes too, unless they hold folders as splits would.
    splits_named = {_split_named_in(folder.name) for folder in named if named == top or _folders_in(folder)}
    deepest = top
    for _ in levels[1:]:
        deepest = [inner for folder in deepest for inner in _folders_in(folder)]
    contents = {_branches(folder) for folder in deepest}
    if len(splits_named) > 1:
        sign = "are named like splits"
    elif "class" in levels and len(top) > 1 and len(contents) == 1 and (shared := contents.pop()):
        sign = f"all hold the same folders ({some(shared)}), so they may be splits or groups and not classes"
    else:
        return
    stated = ", ".join(f'"{level}"' for level in levels or ["any"])
    raise InputError(
        f"in {root}, the folders {some([folder.name for folder in top])} {sign}.\n"
        f"If they are splits, set {SPLIT_NAMES_EXAMPLE}. Otherwise say what each level of folders is: "
        f'data.levels = [{stated}] reads them as they are, and ["group", "class"] reads the first level as groups.'
    )


def refuse_lone_folders(splits: Sequence[Path]) -> None:
    """Unpacking often leaves `seg_train/seg_train/`, where the inner folder would be the only class."""
    splits = [split for split in splits if _branches(split)]
    if splits and all(len(_folders_in(split)) == 1 for split in splits):
        raise InputError(
            f"{splits[0]} holds one folder, which cannot be all of the classes.\n"
            'If the classes are inside it, set data.levels = ["split", "any", "class"].'
        )


def warnings_of_repeated_folders(files: Iterable[tuple[str, str]]) -> list[str]:
    """`files` has each image's class, and its path below the class's folder. Too uncertain a sign for a refusal."""
    inner: dict[str, set[str]] = {}
    for label, path in files:
        if len(parts := Path(path).parts) > 1:
            inner.setdefault(label, set()).add(parts[0].casefold())
    for (label, own), (other, theirs) in permutations(inner.items(), 2):
        if len(own) > 1 and own <= theirs:
            return [
                f"The classes {label!r} and {other!r} hold folders of the same names, so they may be splits or groups "
                "and not classes. State data.levels to say which."
            ]
    return []


def refuse_patients_cut_by_folders(pattern: str, files: Mapping[str, str]) -> None:
    """`files` has a file for each patient. A pattern that asks for no `/` was not meant to run across one."""
    if "/" in re.sub(r"\[\^[^]]*]", "", pattern):
        return
    seen: dict[str, str] = {}
    for patient in files:
        name = patient.rpartition("/")[2]
        if (other := seen.setdefault(name, patient)) != patient:
            raise InputError(
                f"data.patient_pattern takes in a folder's name, so {name!r} counts as two patients, "
                f"{other!r} in {files[other]} and {patient!r} in {files[patient]}, and could be in two splits.\n"
                "Keep the pattern to the file's name, as '([^/_]+)_[^/]*$' does. "
                "If they really are two, write the / in data.patient_pattern, as in '^(.*/[^/_]+)_'."
            )


def _split_named_in(name: str) -> int | None:
    words = (word.lower().removesuffix("set") for word in _WORD.findall(name))
    return next((SPLIT_NAMES[word] for word in words if word in SPLIT_NAMES), None)


def _folders_in(folder: Path) -> list[Path]:
    return [Path(entry) for entry in entries(folder) if entry.is_dir()]


def _branches(folder: Path) -> tuple[str, ...]:
    """The names of its subfolders, if it has several. Unpacking often adds one lone folder in between."""
    inner = _folders_in(folder)
    inner = _folders_in(inner[0]) if len(inner) == 1 else inner
    return tuple(sorted(path.name.casefold() for path in inner)) if len(inner) > 1 else ()
