"""Pneumonia in chest X-rays from two hospitals. The hospital is the group, and the splits are by patient."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

from shortcut_bench.core.errors import InputError
from shortcut_bench.core.notes import Note, Sentence
from shortcut_bench.core.phrases import listed
from shortcut_bench.datasets.reading.cells import refuse
from shortcut_bench.datasets.reading.files import entries, files_under, homes, is_image_name, named
from shortcut_bench.datasets.reading.tables import Sheet
from shortcut_bench.datasets.source import LabelledImages, Source, register_source
from shortcut_bench.datasets.sources.samples import published_sample


class Radiograph(NamedTuple):
    path: str | None
    """None if the hospital's list names it and it is not on disk."""
    pneumonia: bool
    patient: str


Hospital = Literal["nih", "chexpert", "kermany"]
_NAMES = {"nih": "NIH", "chexpert": "CheXpert", "kermany": "Kermany"}
_UNCERTAIN = {"drop": "are left out", "positive": "count as pneumonia", "negative": "count as normal"}
_NIH_FOLDERS = ("nih", "ChestX-ray14", "ChestXray14", "ChestXray-NIHCC", "CXR8")
# IM-0001 and NORMAL2-IM-0001 may or may not be one child. Taking them as one cannot put a patient in two splits.
_KERMANY_PATIENT = re.compile(r"person\d+|im-\d+|(?:normal|bacteria|virus)-\d+")
_CHEXPERT_FOLDERS = ("chexpert", "CheXpert-v1.0-small", "CheXpert-v1.0")
_CHEXPERT_PATH = re.compile(r"[^/]+/(?P<patient>patient\d+)/(?P<image>[^/]+/[^/]+)$")
_BATCHES = {1: "batch 1 (validate & csv)", 2: "batch 2 (train 1)", 3: "batch 3 (train 2)", 4: "batch 4 (train 3)"}
_BATCH = re.compile(r"chexpert.*batch[ _-]*([1-4])(?!\d)", re.IGNORECASE)
_DEEPEST_BATCH = 4
"""In `chexpert`, in the download's own folder, and unpacked into a folder of its own name."""


@register_source("chest_xray")
@dataclass(frozen=True, kw_only=True)
class ChestXray(Source):
    channels: Literal[1, 3] = 1
    balance_classes: bool = True
    private: bool = False
    hospitals: tuple[Hospital, Hospital] = ("nih", "kermany")
    uncertain: Literal["drop", "positive", "negative"] = "drop"
    """What becomes of the images whose pneumonia CheXpert marks as uncertain."""

    drop_copies = True

    def __post_init__(self) -> None:
        if self.hospitals[0] == self.hospitals[1]:
            raise InputError(f"data.hospitals has {self.hospitals[0]} twice.\nChoose two of {', '.join(_NAMES)}.")

    def load(self, data_root: Path) -> LabelledImages:
        chexpert = partial(read_chexpert, uncertain=self.uncertain)
        found, listed, counts, warnings = [], 0, [], []
        for group, hospital in enumerate(self.hospitals):
            reader = read_nih if hospital == "nih" else read_kermany if hospital == "kermany" else chexpert
            named = list(reader(data_root))
            present = [image for image in named if image.path]
            if self.published_sample:
                names = [Path(str(image.path)).stem for image in present]
                sample = published_sample(hospital, names)
                present = [image for image, name in zip(present, names, strict=True) if name in sample]
            if not present:
                raise InputError(
                    f"{_NAMES[hospital]}'s folder under {data_root} has no image of pneumonia or of no finding.\n"
                    "Unpack its images there, under their own names."
                )
            found += [(image.path, int(image.pneumonia), group, (group, image.patient)) for image in present]
            listed += len(named)
            warnings += download_warnings(data_root, named) if hospital == "chexpert" else []
            counts.append(f"{_NAMES[hospital]} {len(present):,} of {len(named):,}")
        notes = [f"Images of pneumonia or of no finding: {', '.join(counts)}. The splits are by patient."]
        if "chexpert" in self.hospitals:
            notes.append(f"CheXpert's uncertain cases of pneumonia {_UNCERTAIN[self.uncertain]}.")
        if "kermany" in self.hospitals:
            notes.append("Kermany's patients are children, so the groups differ in age as well as hospital.")
        paths, labels, groups, patients = zip(*found, strict=True)
        return LabelledImages(
            images=paths,
            labels=labels,
            class_names=["normal", "pneumonia"],
            groups=groups,
            group_names=[_NAMES[hospital] for hospital in self.hospitals],
            patients=patients,
            listed=listed,
            notes=notes,
            warnings=warnings,
        )


def read_nih(data_root: Path) -> Iterator[Radiograph]:
    """NIH ChestX-ray14 (Wang et al., 2017): pneumonia, alone or among other findings, against no finding."""
    if not (tables := named(homes(data_root, *_NIH_FOLDERS), "Data_Entry_2017_v2020.csv", "Data_Entry_2017.csv")):
        raise InputError(
            f"NIH ChestX-ray14 is not under {data_root}.\nGet it from https://nihcc.app.box.com/v/ChestXray-NIHCC "
            f"and put Data_Entry_2017_v2020.csv and images/ (or images_001/ to images_012/) in {data_root / 'nih'}."
        )
    table = tables[0]
    folders = [entry for entry in entries(table.parent) if entry.name.lower().startswith("images") and entry.is_dir()]
    files = (file for folder in folders for file in files_under(folder.path) if is_image_name(file.name))
    paths = {file.name.rpartition(".")[0]: file.path for file in files}
    columns = dict.fromkeys(("Image Index", "Finding Labels", "Patient ID"), "")
    rows = Sheet(table, what="NIH's list of findings").read(columns)
    for name in columns:
        refuse(rows[name], rows[name] == "", "which is no value", "Fix the line.")
    for image, listed_findings, patient in sorted(rows.itertuples(index=False)):
        findings = {finding.strip().casefold() for finding in listed_findings.split("|")}
        if findings & {"pneumonia", "no finding"}:
            yield Radiograph(paths.get(image.rpartition(".")[0]), "pneumonia" in findings, patient.lstrip("0"))


def read_kermany(data_root: Path) -> Iterator[Radiograph]:
    """Children in Guangzhou (Kermany et al., 2018), pooled, since its own `train` and `test` share patients."""
    for home in homes(data_root, "chest_xray", "kermany"):
        if folders := named(named([home], "train", "val", "test"), "NORMAL", "PNEUMONIA"):
            break
    else:
        raise InputError(
            f"Kermany's X-rays are not under {data_root}.\nGet them from https://data.mendeley.com/datasets/rscbjbr9sj "
            f"or Kaggle, and put train/ and test/, each with NORMAL/ and PNEUMONIA/, in {data_root / 'chest_xray'}."
        )
    files = [(file, folder) for folder in folders for file in files_under(folder) if is_image_name(file.name)]
    for file, folder in sorted(files, key=lambda pair: pair[0].name):
        if not (patient := _KERMANY_PATIENT.search(file.name.casefold())):
            raise InputError(
                f"the name of {file.path} gives no patient, so it cannot be kept to one split.\n"
                "Restore its name (person1_..., IM-0001-... or NORMAL2-IM-0001-...), or move it away."
            )
        yield Radiograph(file.path, folder.name.casefold() == "pneumonia", patient[0])


def read_chexpert(data_root: Path, uncertain: str) -> Iterator[Radiograph]:
    """CheXpert (Irvin et al., 2019): frontal views of pneumonia against no finding, from both of its lists."""
    batches = list(_batches(data_root))
    tables = _tables(data_root, batches)
    home = tables[0].parent
    in_batches = {
        entry.name: Path(entry) for folder in [*batches, *named(batches, "train", "valid")] for entry in entries(folder)
    }
    for table in tables:
        columns = dict.fromkeys(("Path", "Frontal/Lateral", "No Finding", "Pneumonia"), "")
        rows = Sheet(table, what="CheXpert's list").read(columns)
        matches = [_CHEXPERT_PATH.search(path.replace("\\", "/")) for path in rows["Path"]]
        cause = "which does not end like train/patient00001/study1/view1.jpg"
        refuse(rows["Path"], [not match for match in matches], cause, "Fix the line.")
        for name in ("No Finding", "Pneumonia"):
            refuse(rows[name], ~rows[name].isin(["1", "0", "-1", ""]), "which is not 1, 0 or -1", "Fix the line.")
        rows["Path"] = matches
        for match, view, healthy, pneumonia in sorted(rows.itertuples(index=False), key=lambda row: row[0].string):
            wanted = uncertain != "drop" if pneumonia == "-1" else "1" in (pneumonia, healthy)
            if wanted and view.casefold() == "frontal":
                patient = match["patient"]
                places = [home / match[0], home / match.string]
                places += [in_batches[patient] / match["image"]] if patient in in_batches else []
                path = next((str(path) for path in places if path.exists()), None)
                yield Radiograph(path, pneumonia == "1" or (pneumonia == "-1" and uncertain == "positive"), patient)


def download_warnings(data_root: Path, images: list[Radiograph]) -> list[Sentence]:
    """What Stanford's download lacks, given what `read_chexpert` found in it."""
    if not (batches := _batches(data_root)):
        return []
    warnings: list[Sentence] = []
    if missing := sum(image.path is None for image in images):
        absent = [name for number, name in _BATCHES.items() if number not in batches.values()]
        cure = f"Download and unpack {listed(absent)} beside the rest." if absent else "A batch is incomplete."
        share = f"{missing / len(images):.0%}"
        warnings.append(
            Note("partial_chexpert", {"missing": missing, "listed": len(images), "share": share, "cure": cure})
        )
    if len(_tables(data_root, list(batches))) < 2:
        warnings.append(f"CheXpert's valid.csv is missing, so its patients are left out. It is in {_BATCHES[1]}.")
    return warnings


def _tables(data_root: Path, batches: list[Path]) -> list[Path]:
    if not (training := named([*homes(data_root, *_CHEXPERT_FOLDERS), *batches], "train.csv")):
        if batches:
            raise InputError(
                f"CheXpert's train.csv is not in {batches[0].parent} or in its batches.\n"
                f"Download and unpack {_BATCHES[1]} there too."
            )
        raise InputError(
            f"CheXpert is not under {data_root}.\nGet it from https://stanfordmlgroup.github.io/competitions/chexpert "
            f"and put its four batches, unpacked, in {data_root / 'chexpert'}; "
            "or train.csv, valid.csv, train/ and valid/."
        )
    return [training[0], *named([training[0].parent, *batches], "valid.csv")[:1]]


def _batches(data_root: Path) -> dict[Path, int]:
    """Each batch's folders, with its number. The data root may hold them, or a folder of them, or be one of them."""
    places = _folders_of_chexpert(data_root.parent if _BATCH.match(data_root.name) else data_root, _DEEPEST_BATCH)
    return {place: int(match[1]) for place in places if (match := _BATCH.match(place.name))}


def _folders_of_chexpert(parent: Path, depth: int) -> Iterator[Path]:
    for entry in entries(parent):
        if depth and entry.name.casefold().startswith("chexpert") and entry.is_dir():
            yield Path(entry)
            yield from _folders_of_chexpert(Path(entry), depth - 1)
