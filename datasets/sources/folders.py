"""A user's own data in folders. Each level of folders, and each part of a name that a pattern finds, is a column."""

import os
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import permutations
from pathlib import Path
from typing import Literal

import pandas as pd

from shortcut_bench.core.errors import InputError
from shortcut_bench.core.key_names import key, setting
from shortcut_bench.core.notes import Note, Sentence
from shortcut_bench.core.phrases import counted, some
from shortcut_bench.datasets.own_data.reader import Listing, OwnData
from shortcut_bench.datasets.own_data.split_names import SKIP, SPLIT_NAMES, BySplit, say_which, stated_splits, words_in
from shortcut_bench.datasets.reading.cells import tidied
from shortcut_bench.datasets.reading.delimited import positions_in
from shortcut_bench.datasets.reading.files import entries, files_under, is_image_name
from shortcut_bench.datasets.reading.images import holds_image
from shortcut_bench.datasets.reading.scans import DICOM_SUFFIXES, is_dicom_image
from shortcut_bench.datasets.source import register_source

_EXAMPLES = {"class": "^(.+)_", "group": r"_([^_]+)\.", "patient": "([^/_]+)_[^/]*$", "column": r"(?P<age>\d+)_"}
_MASK = re.compile(r"[-_. ](mask|seg|segmentation)([-_]?\d+)?$", re.IGNORECASE)
_PATH, _BELOW = "(path)", "(below the levels)"


@register_source("folders")
@dataclass(frozen=True, kw_only=True)
class ImageFolders(OwnData):
    images: str | BySplit
    """The folder that holds the class folders, or the split folders. Or else a table of each split's folders."""
    levels: tuple[Literal["split", "class", "group", "patient", "any"], ...] | None = None
    """What each level of folders is, from the top."""
    group_folders: bool = False
    """Whether each class's folder holds one folder a group."""
    class_pattern: str | None = None
    group_pattern: str | None = None
    """Regular expressions for the class and the group in the files' names, or else in their paths."""
    patient_pattern: str | None = None
    """A regular expression for the patient in an image's path below the levels: its first group, or all of it."""
    label_column: str | tuple[str, ...] = "class"
    skip_files: tuple[str, ...] | None = None
    """Patterns such as `*_thumb.jpg`. By default, the masks that lie beside their images are skipped."""
    allow_unmatched_files: bool = False
    """Skip and count the images in whose names a pattern finds nothing."""

    path_keys = ("images",)
    group_keys = ("group_pattern", "group_column", "group_bins", "groups")

    def __post_init__(self) -> None:
        stated = [*(self.levels or ()), *(["split"] if isinstance(self.images, dict) else [])]
        for what, example in _EXAMPLES.items():
            pattern = self.pattern(what, example)
            stated += pattern.groupindex if what == "column" else [what] if pattern.pattern else []
        stated += ["group"] if self.group_folders and self.levels is None else []
        for level in ("split", "class", "group", "patient"):
            if stated.count(level) > 1:
                raise InputError(f"the {level} is given twice, by {key('levels')} or a pattern.\nGive it once.")
        for level, needed in (("class", self.label_column == "class"), ("group", self.group_folders)):
            if self.levels is not None and needed and level not in stated:
                raise InputError(f'{key("levels")} does not say where the {level} is.\nAdd "{level}" to it.')

    def listing(self, wanted: dict[str, str], raw: Collection[str], with_inputs: bool) -> Listing:
        roots = self._roots()
        levels = list(self._usual_levels(roots[0][0]) if self.levels is None else self.levels)
        files = {entry.path: (root, split) for root, split in roots for entry in self._files(root, levels)}
        notes: list[Sentence] = []
        if not (paths := self._images_among(list(files), notes)):
            raise InputError(f"{roots[0][0]} has no images.\nPut each class's images in a folder named after it.")
        rows = [_row(path, *files[path], levels) for path in paths]
        index = [(f"{files[path][0]}/", row["file"]) for path, row in zip(paths, rows, strict=True)]
        cells = pd.DataFrame(rows, pd.MultiIndex.from_tuples(index), dtype=object)
        if "class" in levels:
            _refuse_empty_classes([root for root, split in roots if not SPLIT_NAMES.get(split)], levels, cells["class"])
        if self.levels is None and "class" in levels:
            self._refuse_doubtful_levels(roots[0][0], levels, cells)
        cells = self._with_patterns(cells, notes)
        names = [name for name in cells if name not in (_PATH, _BELOW)]
        for name, (at, *_) in positions_in(names, wanted, f"the levels and patterns of {key('images')}").items():
            cells[name] = cells[names[at]]
        roles = [
            role for role in ("group", "split", "patient") if role in cells and not getattr(self, f"{role}_column")
        ]
        inputs = (lambda used: used[_PATH].tolist()) if with_inputs else None
        return Listing(cells, inputs, [], {role: role for role in roles}, notes=notes)

    def _roots(self) -> list[tuple[Path, str]]:
        """Each with its split's name, if `images` gives it."""
        images, where = self.images, key("images")
        roots = [(images, "")] if isinstance(images, str) else stated_splits(images, self.known_splits(), where)
        for root in [root for root, _ in roots] or ["empty"]:
            if not Path(root).is_dir():
                raise InputError(f"{where} is {root}, which is not a folder.\nCheck its path.")
        for inner, outer in permutations([Path(root).resolve() for root, _ in roots], 2):
            if inner.is_relative_to(outer):
                raise InputError(f"{where} has the images of {inner} twice.\nName folders that lie apart.")
        return [(Path(root), split) for root, split in roots]

    def _usual_levels(self, root: Path) -> list[str]:
        in_names = self.class_pattern or self.label_column in self.pattern("column").groupindex
        levels = ([] if in_names else ["class"]) + (["group"] if self.group_folders else [])
        if isinstance(self.images, dict) or self.split_column:
            return levels
        top = _folders_in(root)
        if self.split_names or any(SPLIT_NAMES.get(_name(folder.name).casefold()) == 0 for folder in top):
            for folder in top:
                if _name(folder.name).casefold() not in self.known_splits():
                    as_classes = setting("levels", '["class"]')
                    cure = f"{say_which()} If these folders are classes, set {as_classes}."
                    raise InputError(f"{folder} is among the splits' folders, and is not a split.\n{cure}")
            return ["split", *levels]
        named = {folder: SPLIT_NAMES[word] for folder in top for word in words_in(folder.name, SPLIT_NAMES)}
        # Among other classes, `bullet_train` and `test_tube` are classes too, unless they hold folders as splits would.
        if len({split for folder, split in named.items() if len(named) == len(top) or _folders_in(folder)}) > 1:
            raise _doubt(root, [folder.name for folder in top], "are named like splits", levels)
        return levels

    def _files(self, root: Path, levels: list[str]) -> list[os.DirEntry[str]]:
        """Without those of a split that is skipped, which may be laid out in any way."""
        files = list(files_under(root))
        if "split" not in levels:
            return files
        at, skipped = levels.index("split"), {name for name, split in self.known_splits().items() if split == SKIP}
        return [
            each for each in files if _name("".join(_parts(each.path, root)[at : at + 1])).casefold() not in skipped
        ]

    def _images_among(self, files: list[str], notes: list[Sentence]) -> list[str]:
        if self.skip_files is None:
            skipped, reason = (
                _masks_among(files),
                f"as masks of the images beside them ({setting('skip_files', '[]')} keeps them)",
            )
        else:
            globs = [f"*/{glob.casefold()}" for glob in self.skip_files]
            skipped = {path for path in files if any(fnmatchcase(path.casefold(), glob) for glob in globs)}
            reason = f"by {key('skip_files')}"
        notes += [f"Files skipped {reason}: {len(skipped):,}."] if skipped else []
        files = [path for path in files if path not in skipped]
        unnamed = {path: holds_image(Path(path)) for path in files if not is_image_name(path)}
        if any(path not in unnamed and not path.lower().endswith(DICOM_SUFFIXES) for path in files):
            for scan in [path for path in unnamed if unnamed[path] and is_dicom_image(Path(path))][:1]:
                raise InputError(
                    f"{scan} is a DICOM file among images of other kinds, which may have been made from it.\n"
                    f"Leave one kind out with {key('skip_files')}. To use both, end the scans' names in .dcm."
                )
        if others := [path for path, is_image in unnamed.items() if not is_image]:
            # Only the kinds of file are named, since notes are saved with the results.
            kinds = sorted({Path(path).suffix.lower() for path in others if re.search(r"\.[A-Za-z]{1,5}$", path)})
            notes.append(Note("other_files", {"count": len(others), "kinds": ", ".join(kinds) or "none"}))
        return [path for path in files if unnamed.get(path, True)]

    def _refuse_doubtful_levels(self, root: Path, levels: list[str], cells: pd.DataFrame) -> None:
        """Layouts that would load, but probably not as the user means them."""
        below: dict[str, set[str]] = {}
        for label, path in zip(cells["class"], cells[_BELOW], strict=True):
            below.setdefault(label, set()).update(path.casefold().split("/")[:-1][:1])
        is_lone = "split" in levels and (cells.groupby(cells["split"].to_numpy())["class"].nunique() == 1).all()
        if is_lone and any(len(own) > 1 for own in below.values()):  # As unpacking leaves `seg_train/seg_train/`.
            inner = setting("levels", '["split", "any", "class"]')
            raise InputError(f"each split in {root} holds one folder.\nIf the classes are inside it, set {inner}.")
        if not (self.group_pattern or self.column_pattern):
            for (label, own), (other, theirs) in permutations([each for each in below.items() if len(each[1]) > 1], 2):
                if own == theirs or (own < theirs and not self.patient_pattern):
                    raise _doubt(root, [label, other], f"hold the same folders ({some(sorted(own))})", levels)

    def _with_patterns(self, cells: pd.DataFrame, notes: list[Sentence]) -> pd.DataFrame:
        """A pattern searches the files' names, or their paths if it matches no name."""
        for what in (what for what in _EXAMPLES if getattr(self, f"{what}_pattern")):
            pattern, paths = (
                re.compile(getattr(self, f"{what}_pattern")),
                cells[_BELOW if what == "patient" else "file"],
            )
            found = [] if what == "patient" else [pattern.search(path.rpartition("/")[2]) for path in paths]
            found = found if any(found) else list(map(pattern.search, paths))
            if not all(found):
                unmatched = [path for path, match in zip(cells[_PATH], found, strict=True) if not match]
                if not (self.allow_unmatched_files and any(found)):
                    raise InputError(
                        f"{key(f'{what}_pattern')} finds no {what} in {counted(len(unmatched), 'file')}: "
                        f"{some(unmatched, 3)}.\nFix it, or skip them with {setting('allow_unmatched_files')}."
                    )
                notes.append(f"Files skipped since {key(f'{what}_pattern')} finds nothing in them: {len(unmatched):,}.")
                cells = cells[list(map(bool, found))].copy()
            groups = pattern.groupindex if what == "column" else {what: min(1, pattern.groups)}
            for name, group in groups.items():
                cells[name] = pd.Series([tidied(match[group] or "") for match in found if match], cells.index, object)
        if self.patient_pattern and "/" not in re.sub(r"\[\^[^]]*]", "", self.patient_pattern):
            _refuse_patients_cut_by_folders(dict(zip(cells["patient"].map(str.casefold), cells[_PATH], strict=True)))
        return cells


def _parts(path: str, root: Path) -> list[str]:
    return path[len(str(root)) :].lstrip(os.sep).split(os.sep)  # noqa: PTH206 (a Path for each file is slow)


def _readable(name: str) -> str:
    return name if name.isascii() else os.fsencode(name).decode(errors="backslashreplace")


def _name(folder: str) -> str:
    return tidied(_readable(folder))


def _row(path: str, root: Path, split: str, levels: Sequence[str]) -> dict[str, str]:
    parts = list(map(_readable, _parts(path, root)))
    if len(parts) <= len(levels):
        level = levels[len(parts) - 1]
        cure = f"If the class is in the file's name, set {key('class_pattern')}, such as '^(.+)_'."
        raise InputError(
            f"{path} is in no {level.replace('any', 'further level')}'s folder.\nMove it into one, or skip it with "
            f"{key('skip_files')}. {cure if level == 'class' else 'Or correct ' + key('levels') + '.'}"
        )
    named = {level: tidied(part) for level, part in zip(levels, parts, strict=False) if level != "any"}
    named |= {"split": split} if split else {}
    return named | {"file": "/".join(parts), _PATH: path, _BELOW: "/".join(parts[len(levels) :])}


def _masks_among(files: list[str]) -> set[str]:
    """Such as `7_mask.png` or `7_left_mask.png` beside `7.jpg`."""
    stems = {path: path.rpartition(".")[0] for path in files if is_image_name(path)}
    masks = {path: stem for path, stem in stems.items() if _MASK.search(stem)}
    images = {*stems.values()} - {*masks.values()}
    return {
        path
        for path, stem in masks.items()
        if any(stem[: cut.start()] in images for cut in re.finditer("[-_. ]", stem))
    }


def _folders_in(folder: Path) -> list[Path]:
    return [Path(entry) for entry in entries(folder) if entry.is_dir()]


def _doubt(root: Path, folders: list[str], sign: str, levels: Sequence[str]) -> InputError:
    as_they_are = setting("levels", str(list(levels or ["any"])).replace("'", '"'))
    return InputError(
        f"in {root}, the folders {some(folders)} {sign}, so they may be splits or groups and not classes.\n"
        f'{as_they_are} reads them as they are, and ["group", "class"] reads the first level as groups. '
        f"Or are they splits? {say_which()}"
    )


def _refuse_empty_classes(folders: list[Path], levels: Sequence[str], classes: pd.Series) -> None:
    """A training folder without images would drop its class in silence, and move the classes after it."""
    for level in levels[: levels.index("class") + 1]:
        inner = [each for folder in folders for each in _folders_in(folder)]
        folders = [each for each in inner if level != "split" or SPLIT_NAMES.get(each.name.casefold()) == 0]
    present = {*classes}
    for folder in folders:
        if _name(folder.name) not in present:
            raise InputError(f"the class folder {folder} has no images.\nAdd some, or move the folder away.")


def _refuse_patients_cut_by_folders(files: dict[str, str]) -> None:
    """`files` has a file for each patient, from a pattern that asks for no `/` and so should not run across one."""
    seen: dict[str, str] = {}
    for patient in files:
        name = patient.rpartition("/")[2]
        if (other := seen.setdefault(name, patient)) != patient:
            raise InputError(
                f"{key('patient_pattern')} takes in a folder's name, so {name!r} counts as two patients, "
                f"{other!r} in {files[other]} and {patient!r} in {files[patient]}, and could be in two splits.\n"
                "Keep the pattern to the file's name, as '([^/_]+)_[^/]*$' does. "
                "If they really are two, write the / in the pattern, as in '^(.*/[^/_]+)_'."
            )
