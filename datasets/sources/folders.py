"""A user's own data in folders: `[split/]class/[group/]image`."""

import os
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from shortcut_bench.core.errors import InputError
from shortcut_bench.datasets.reading.finding import entries, files_under, is_image_name
from shortcut_bench.datasets.reading.names import SPLIT_NAMES, in_order
from shortcut_bench.datasets.source import LabelledImages, Source, register_source


@register_source("folders")
@dataclass(frozen=True, kw_only=True)
class Folders(Source):
    images: str
    """The folder that holds the class folders, or the split folders."""
    group_folders: bool = False
    """Whether each class's folder holds one folder a group."""
    patient_pattern: str | None = None
    """A regular expression for the patient in an image's path within its class: its first group, or all of it."""

    path_keys = ("images",)

    def __post_init__(self) -> None:
        try:
            re.compile(self.patient_pattern or "")
        except re.error as error:
            raise InputError(
                f"data.patient_pattern is not a regular expression: {error}.\nWrite one such as '^([^_]+)_'."
            ) from None

    def load(self, data_root: Path) -> LabelledImages:
        root = Path(self.images)
        if not root.is_dir():
            raise InputError(f"data.images is {root}, which is not a folder.\nGive it relative to the suite file.")
        skipped: list[str] = []
        found = sorted(self._walk(root, skipped))
        if not found:
            raise InputError(f"{root} has no images.\nPut each class's images in a folder named after the class.")
        splits, labels, groups, inner_paths, paths = zip(*found, strict=True)
        class_names, group_names = _numbers(labels, root), _numbers(groups, root)
        # Only the kinds of file are named, since warnings are saved with the results.
        kinds = sorted({Path(name).suffix.lower() for name in skipped if re.search(r"\.[A-Za-z]{1,5}$", name)})
        warning = f"Files without an image's extension were left out: {len(skipped):,} ({', '.join(kinds) or 'none'})."
        return LabelledImages(
            images=paths,
            labels=[class_names[name] for name in labels],
            class_names=list(class_names),
            groups=[group_names[name] for name in groups] if self.group_folders else None,
            group_names=list(group_names) if self.group_folders else (),
            splits=None if splits[0] < 0 else splits,
            patients=list(map(self._patient, inner_paths, paths)) if self.patient_pattern else None,
            warnings=[warning] if skipped else [],
        )

    def _walk(self, root: Path, skipped: list[str]) -> Iterator[tuple[int, str, str, str, str]]:
        top = _subfolders(root, "class", skipped)
        splits = [SPLIT_NAMES.get(name.casefold(), -1) for name, _ in top]
        if 0 not in splits:
            parts = [(-1, top)]
        elif -1 in splits:
            raise InputError(
                f"{top[splits.index(-1)][1]} is beside a training folder, and is not a split.\n"
                "Keep only train, val and test there, or only class folders."
            )
        else:
            parts = [(split, _subfolders(path, "class", skipped)) for split, (_, path) in zip(splits, top, strict=True)]
        for split, classes in parts:
            for label, home in classes:
                count = 0
                for group, folder in _subfolders(home, "group", skipped) if self.group_folders else [("", home)]:
                    for entry in files_under(folder):
                        if is_image_name(entry.name):
                            count += 1
                            yield split, label, group, entry.path[len(str(folder)) + 1 :], entry.path
                        else:
                            skipped.append(entry.name)
                if not count and split <= 0:
                    raise InputError(f"the class folder {home} has no images.\nAdd some, or move the folder away.")

    def _patient(self, inner_path: str, path: str) -> str:
        if not (match := re.search(self.patient_pattern or "", inner_path.replace(os.sep, "/"))):
            raise InputError(f"data.patient_pattern finds no patient in {path}.\nMend the pattern or the file's name.")
        return (match[1 if match.re.groups else 0] or "").casefold()


def _subfolders(folder: Path, level: str, skipped: list[str]) -> list[tuple[str, Path]]:
    found = []
    for entry in entries(folder):
        if entry.is_dir():
            name = os.fsencode(entry.name).decode(errors="replace")
            found.append((unicodedata.normalize("NFC", name).strip(), Path(entry)))
        elif is_image_name(entry.name):
            raise InputError(f"{entry.path} is in no {level}'s folder.\nMove it into one, or out of the data.")
        else:
            skipped.append(entry.name)
    return found


def _numbers(names: tuple[str, ...], root: Path) -> dict[str, int]:
    ordered = in_order(names)
    for name, following in pairwise(ordered):
        if name.casefold() == following.casefold():
            raise InputError(
                f"the folders {name!r} and {following!r} under {root} differ only in letter case.\n"
                "Spell them alike if they are one, or more differently if they are two."
            )
    return {name: index for index, name in enumerate(ordered)}
