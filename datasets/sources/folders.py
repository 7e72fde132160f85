"""A user's own data in folders: `[split/]class/[group/]image`, or the order that `levels` states."""

import os
import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise, permutations
from pathlib import Path
from typing import Literal, NamedTuple

from shortcut_bench.core.errors import InputError
from shortcut_bench.core.notes import Note, Sentence
from shortcut_bench.datasets.reading.cells import tidied
from shortcut_bench.datasets.reading.dicom import DICOM_SUFFIXES, is_dicom_image
from shortcut_bench.datasets.reading.finding import entries, files_under, is_image_name
from shortcut_bench.datasets.reading.names import SPLIT_NAMES, in_order
from shortcut_bench.datasets.source import LabelledImages, register_source
from shortcut_bench.datasets.sources.own_data.keys import SKIP, SPLIT_NAMES_EXAMPLE, OwnData
from shortcut_bench.datasets.sources.own_data.split_paths import BySplit, stated_splits
from shortcut_bench.datasets.sources.own_data.suspect_folders import (
    refuse_lone_folders,
    refuse_patients_cut_by_folders,
    refuse_unstated_splits,
    warnings_of_repeated_folders,
)

_PATTERN_EXAMPLES = {"patient_pattern": "([^/_]+)_[^/]*$", "class_pattern": "^(.+)_", "group_pattern": r"_([^_]+)\."}


class Place(NamedTuple):
    """What a file's folders say of it. Images are listed in this order."""

    split: int = 0
    label: str = ""
    group: str = ""
    patient: str = ""
    inner_path: str = ""
    """Below the last of the levels."""
    path: str = ""


@register_source("folders")
@dataclass(frozen=True, kw_only=True)
class Folders(OwnData):
    images: str | BySplit
    """The folder that holds the class folders, or the split folders. Or else a table of each split's folders."""
    group_folders: bool = False
    """Whether each class's folder holds one folder a group."""
    patient_pattern: str | None = None
    """A regular expression for the patient in an image's path below the levels: its first group, or all of it."""
    levels: tuple[Literal["split", "class", "group", "patient", "any"], ...] | None = None
    """What each level of folders is, from the top."""
    class_pattern: str | None = None
    """A regular expression for the class in the file's name, where no folder gives it."""
    group_pattern: str | None = None
    """The same for the group."""

    path_keys = ("images",)
    group_keys = ("group_pattern",)

    def __post_init__(self) -> None:
        for key, example in _PATTERN_EXAMPLES.items():
            try:
                re.compile(getattr(self, key) or "")
            except re.error as error:
                raise InputError(
                    f"data.{key} is not a regular expression: {error}.\nWrite one such as '{example}'."
                ) from None
        if self.group_folders and self.group_pattern:
            raise InputError("data.group_folders and data.group_pattern both give the group.\nKeep one of them.")
        if self.levels is None:
            return
        stated = [*self.levels, *(key.partition("_")[0] for key in _PATTERN_EXAMPLES if getattr(self, key))]
        stated += ["split"] * isinstance(self.images, dict)
        for level in ("split", "class", "group", "patient"):
            if stated.count(level) > 1:
                raise InputError(f"the {level} is given twice, by data.levels or a pattern.\nGive it once.")
        for level, needed in (("class", True), ("group", self.group_folders), ("split", self.split_names)):
            if needed and level not in stated:
                raise InputError(f'data.levels does not say where the {level} is.\nAdd "{level}" to it.')

    def load(self, data_root: Path) -> LabelledImages:
        roots = self._roots()
        root, by_split = roots[0][0], isinstance(self.images, dict)
        levels = self._usual_levels(root) if self.levels is None else self.levels
        skipped: list[str] = []
        class_folders: list[Path] = []
        files = [each for top, split in roots for each in self._walk(top, levels, Place(split), skipped, class_folders)]
        found, originals = _images_among(files, skipped)
        _check_filled(root, class_folders, found)
        if self.class_pattern:
            found = [place._replace(label=self._in_name("class", place)) for place in found]
        if self.group_pattern:
            found = [place._replace(group=self._in_name("group", place)) for place in found]
        has_groups = "group" in levels or bool(self.group_pattern)
        found.sort()
        splits, labels, groups, patients, _, paths = zip(*found, strict=True)
        if self.patient_pattern:
            patients = tuple(self._match("patient", place.inner_path, place).casefold() for place in found)
            refuse_patients_cut_by_folders(self.patient_pattern, dict(zip(patients, paths, strict=True)))
        class_names, group_names = _numbers(labels, root), _numbers(groups, root)
        # Only the kinds of file are named, since warnings are saved with the results.
        kinds = sorted({Path(name).suffix.lower() for name in skipped if re.search(r"\.[A-Za-z]{1,5}$", name)})
        left_out = Note("other_files", {"count": len(skipped), "kinds": ", ".join(kinds) or "none"})
        warnings: list[Sentence] = [left_out] if skipped else []
        warnings += [Note("dicom_beside_others", {"count": originals})] if originals else []
        if self.levels is None and levels[-1:] == ["class"] and not self.patient_pattern:
            warnings += warnings_of_repeated_folders((place.label, place.inner_path) for place in found)
        return LabelledImages(
            images=paths,
            labels=[class_names[name] for name in labels],
            class_names=list(class_names),
            groups=[group_names[name] for name in groups] if has_groups else None,
            group_names=list(group_names) if has_groups else (),
            splits=splits if by_split or "split" in levels else None,
            patients=patients if self.patient_pattern or "patient" in levels else None,
            warnings=warnings,
        )

    def _roots(self) -> list[tuple[Path, int]]:
        """Each with its split, unless folders below it say."""
        images = self.images
        roots = [(images, 0)] if isinstance(images, str) else stated_splits(images, self.known_splits(), "data.images")
        for root in [root for root, _ in roots] or ["empty"]:
            if not Path(root).is_dir():
                raise InputError(f"data.images is {root}, which is not a folder.\nGive it relative to the suite file.")
        for inner, outer in permutations([Path(root).resolve() for root, _ in roots], 2):
            if inner.is_relative_to(outer):
                raise InputError(f"data.images has the images of {inner} twice.\nName folders that lie apart.")
        return [(Path(root), split) for root, split in roots]

    def _usual_levels(self, root: Path) -> list[str]:
        levels = ["class"] * (not self.class_pattern) + ["group"] * self.group_folders
        if isinstance(self.images, dict):
            return levels
        names = (_readable(entry.name).casefold() for entry in entries(root) if entry.is_dir())
        if self.split_names or 0 in map(SPLIT_NAMES.get, names):
            if "class" in levels:
                refuse_lone_folders([Path(entry) for entry in entries(root) if entry.is_dir()])
            return ["split", *levels]
        refuse_unstated_splits(root, levels)
        return levels

    def _walk(
        self, folder: Path, levels: Sequence[str], place: Place, skipped: list[str], class_folders: list[Path]
    ) -> Iterator[Place]:
        """Every file below the last level. `class_folders` gets those that must not be empty."""
        if not levels:
            for entry in files_under(folder):
                yield place._replace(inner_path=entry.path[len(str(folder)) + 1 :], path=entry.path)
            return
        for name, path in _subfolders(folder, levels[0], skipped):
            inner = place
            if levels[0] == "split":
                inner = place._replace(split=self._split_of(name, path))
            elif levels[0] == "class":
                inner = place._replace(label=name)
                class_folders += [path] * (place.split == 0)
            elif levels[0] == "group":
                inner = place._replace(group=name)
            elif levels[0] == "patient":
                inner = place._replace(patient=name.casefold())
            if inner.split != SKIP:
                yield from self._walk(path, levels[1:], inner, skipped, class_folders)

    def _split_of(self, name: str, path: Path) -> int:
        if (split := self.known_splits().get(tidied(name).casefold())) is None:
            raise InputError(
                f"{path} is among the splits' folders, and is not a split.\n"
                f'Say what it is with {SPLIT_NAMES_EXAMPLE}, where "skip" leaves it out. '
                'If these folders are classes, set data.levels = ["class"].'
            )
        return split

    def _in_name(self, what: str, place: Place) -> str:
        if not (name := self._match(what, Path(place.path).name, place).strip()):
            raise InputError(
                f"data.{what}_pattern finds an empty {what} in {place.path}.\nMend the pattern or the name."
            )
        return _readable(name)

    def _match(self, what: str, text: str, place: Place) -> str:
        if not (match := re.search(getattr(self, f"{what}_pattern"), text.replace(os.sep, "/"))):
            raise InputError(
                f"data.{what}_pattern finds no {what} in {place.path}.\nMend the pattern or the file's name."
            )
        return match[1 if match.re.groups else 0] or ""


def _readable(name: str) -> str:
    return unicodedata.normalize("NFC", os.fsencode(name).decode(errors="replace")).strip()


def _subfolders(folder: Path, level: str, skipped: list[str]) -> list[tuple[str, Path]]:
    found = []
    for entry in entries(folder):
        if entry.is_dir():
            found.append((_readable(entry.name), Path(entry)))
        elif is_image_name(entry.name):
            cure = "If the class is in the file's name, set data.class_pattern, such as '^(.+)_'."
            raise InputError(
                f"{entry.path} is in no {level.replace('any', 'further level')}'s folder.\n"
                f"Move it into one, or out of the data. {cure if level == 'class' else 'Or mend data.levels.'}"
            )
        else:
            skipped.append(entry.name)
    return found


def _images_among(files: list[Place], skipped: list[str]) -> tuple[list[Place], int]:
    """Beside PNGs or JPEGs, DICOM files without an extension are likely their originals. Those are only counted."""
    named, scans = [], []
    for place in files:
        if is_image_name(place.path):
            named.append(place)
        elif is_dicom_image(Path(place.path)):
            scans.append(place)
        else:
            skipped.append(Path(place.path).name)
    only_dicom = all(place.path.lower().endswith(DICOM_SUFFIXES) for place in named)
    return (named + scans, 0) if only_dicom else (named, len(scans))


def _check_filled(root: Path, class_folders: list[Path], found: list[Place]) -> None:
    homes = {place.path.removesuffix(place.inner_path) for place in found}
    filled = {folder for home in map(Path, homes) for folder in (home, *home.parents)}
    classes = {_readable(folder.name) for folder in class_folders if folder in filled}
    for folder in class_folders:
        if _readable(folder.name) not in classes:
            raise InputError(f"the class folder {folder} has no images.\nAdd some, or move the folder away.")
    if not found:
        raise InputError(f"{root} has no images.\nPut each class's images in a folder named after the class.")


def _numbers(names: tuple[str, ...], root: Path) -> dict[str, int]:
    ordered = in_order(names)
    for name, following in pairwise(ordered):
        if name.casefold() == following.casefold():
            raise InputError(
                f"the names {name!r} and {following!r} under {root} differ only in letter case.\n"
                "Spell them alike if they are one, or more differently if they are two."
            )
    return {name: index for index, name in enumerate(ordered)}
