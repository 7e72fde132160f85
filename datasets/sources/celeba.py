"""CelebA (Liu, Luo, Wang and Tang, 2015): aligned faces with 40 attributes, in the official splits."""

import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from shortcut_bench.core.errors import InputError, unknown_name
from shortcut_bench.datasets.reading.delimited import folded
from shortcut_bench.datasets.reading.files import check_file, download, files_under, homes, is_image_name, named
from shortcut_bench.datasets.reading.tables import read_text
from shortcut_bench.datasets.source import LabelledImages, Source, register_source
from shortcut_bench.datasets.sources.samples import published_sample

ATTRIBUTES, PARTITION, ARCHIVE = "list_attr_celeba.txt", "list_eval_partition.txt", "img_align_celeba.zip"
DRIVE = "https://drive.usercontent.google.com/download?export=download&confirm=t&id="
DOWNLOADS = {
    PARTITION: ("0B7EVK8r0v71pY0NSMzRuSXJEVkk", "d32c9cbf5e040fd4025c592c306e6668"),
    ATTRIBUTES: ("0B7EVK8r0v71pblRyaVFSWGxPY0U", "75e246fa4810816ffd6ee81facbd244c"),
    ARCHIVE: ("0B7EVK8r0v71pZjFTYXZWM3FlRnM", "00d2c5bc6d35e252742224ab0c1e8fcb"),
}
_WHAT = {PARTITION: "the list of splits", ATTRIBUTES: "the attribute list", ARCHIVE: "the archive of faces"}
_SIGNS = {"1": 1, "-1": 0, "0": 0, "1.0": 1, "-1.0": 0, "0.0": 0}
_SEPARATORS = str.maketrans(',;"', "   ")


@register_source("celeba")
@dataclass(frozen=True, kw_only=True)
class CelebA(Source):
    private: bool = False
    target: str = "Blond_Hair"
    """The attribute to predict. Class 1 has it."""
    group: str | None = None
    """The attribute that serves as a natural shortcut. Group 1 has it."""

    group_keys = ("group",)

    def __post_init__(self) -> None:
        if self.group and folded(self.group) == folded(self.target):
            raise InputError(f"data.group and data.target are both {self.target!r}.\nChoose two different attributes.")

    def fetch(self, data_root: Path) -> None:
        found = {name: _find(data_root, name) for name in DOWNLOADS}
        home = next((path.parent for path in found.values() if path), data_root / "celeba")
        for name, (drive_id, checksum) in DOWNLOADS.items():
            if found[name] is None and (cause := download([DRIVE + drive_id], home / name, checksum)):
                raise _missing(data_root, name, f", and was not downloaded: {cause}")

    def files(self, data_root: Path) -> list[str | Path]:
        faces, *lists = (_require(data_root, name) for name in (ARCHIVE, ATTRIBUTES, PARTITION))
        return [*lists, *((entry.path for entry in files_under(faces)) if faces.is_dir() else [faces])]

    def load(self, data_root: Path) -> LabelledImages:
        wanted = {"data.target": self.target} | ({"data.group": self.group} if self.group else {})
        names, attributes = _attributes(_require(data_root, ATTRIBUTES), wanted)
        partition = _partition(_require(data_root, PARTITION))
        faces = _faces(_require(data_root, ARCHIVE))
        present = sorted(attributes.keys() & faces.keys())
        present = sorted(published_sample("celeba", present)) if self.published_sample else present
        used = [face for face in present if face in partition]
        if not used:
            raise InputError(
                f"no image in {_require(data_root, ARCHIVE)} is named in both of CelebA's lists.\n"
                "The images must keep their names, such as 000001.jpg."
            )
        columns = np.array([attributes[face] for face in used])
        unsplit = len(present) - len(used)
        return LabelledImages(
            images=[faces[face] for face in used],
            labels=columns[:, 0],
            class_names=[f"not {names[0]}", names[0]],
            groups=columns[:, 1] if self.group else None,
            group_names=[f"not {names[1]}", names[1]] if self.group else (),
            splits=[partition[face] for face in used],
            listed=len(attributes),
            warnings=[f"{unsplit:,} images are left out, as the list of splits lacks them."] if unsplit else [],
        )


def _find(data_root: Path, name: str) -> Path | None:
    """A list in either spelling; for `ARCHIVE`, the unpacked folder if there is one."""
    folders = homes(data_root, "celeba", "celeba-dataset")
    folders += named(folders, "Anno", "Eval", "Img")
    if name == ARCHIVE:
        for folder in named(folders, Path(ARCHIVE).stem):
            if any(is_image_name(entry.name) for entry in files_under(folder)):
                return folder
    for path in named(folders, name, name.replace(".txt", ".csv")):
        check_file(path, _WHAT[name])
        return path
    return None


def _require(data_root: Path, name: str) -> Path:
    if (path := _find(data_root, name)) is None:
        raise _missing(data_root, name)
    return path


def _missing(data_root: Path, name: str, cause: str = "") -> InputError:
    return InputError(
        f"CelebA's {name} is not under {data_root}{cause}.\n"
        f"Get CelebA from https://mmlab.ie.cuhk.edu.hk/projects/CelebA.html or Kaggle, and put these in "
        f"{data_root / 'celeba'}:\n  img_align_celeba/ (or {ARCHIVE})\n  {ATTRIBUTES}\n  {PARTITION}\n"
        "If you have them elsewhere, give that folder with --data-root."
    )


def _faces(path: Path) -> dict[str, str | zipfile.Path]:
    if path.is_dir():
        return {_stem(entry.name): entry.path for entry in files_under(path) if is_image_name(entry.name)}
    try:
        archive = zipfile.ZipFile(path)
    except zipfile.BadZipFile:
        raise InputError(f"{path} is cut short or is not a zip file.\nDelete it and download it again.") from None
    names = filter(is_image_name, archive.namelist())
    return {_stem(name.rpartition("/")[2]): zipfile.Path(archive, name) for name in names}


def _attributes(path: Path, wanted: dict[str, str]) -> tuple[list[str], dict[str, list[int]]]:
    rows = _rows(path, _WHAT[ATTRIBUTES])
    header = next((cells for _, cells in rows if len(cells) > 1 or not cells[0].isdigit()), [])
    if not header or is_image_name(header[0]):
        raise InputError(f"{path} has no line of attribute names.\nRestore it, or download the list again.")
    header = header[1:] if folded(header[0]) in ("imageid", "filename", "file", "image") else header
    known = list(map(folded, header))
    for key, name in wanted.items():
        if folded(name) not in known:
            raise unknown_name("attribute", name, header, key)
    columns = [known.index(folded(name)) + 1 for name in wanted.values()]
    attributes = {}
    for number, cells in rows:
        values = [_SIGNS.get(cells[column], -1) for column in columns] if len(cells) == len(header) + 1 else [-1]
        if -1 in values:
            raise InputError(
                f"{path}, line {number}: expected an image's name and {len(header)} values, each 1, -1 or 0.\n"
                "Fix that line. If the list is cut short, download it again."
            )
        attributes[_stem(cells[0])] = values
    return [header[column - 1] for column in columns], attributes


def _partition(path: Path) -> dict[str, int]:
    partition: dict[str, int] = {}
    for number, cells in _rows(path, _WHAT[PARTITION]):
        if len(cells) == 2 and cells[1] in ("0", "1", "2"):
            partition[_stem(cells[0])] = int(cells[1])
        elif partition or is_image_name(cells[0]):
            raise InputError(
                f"{path}, line {number}: expected an image's name and 0, 1 or 2.\n"
                "Fix that line. If the list is cut short, download it again."
            )
    return partition


def _rows(path: Path, what: str) -> Iterator[tuple[int, list[str]]]:
    for number, line in enumerate(read_text(path, what)[0].split("\n"), 1):
        if cells := (line.translate(_SEPARATORS) if "," in line or ";" in line or '"' in line else line).split():
            yield number, cells


def _stem(name: str) -> str:
    return name.rpartition(".")[0] or name
