"""Children's chest X-rays from Guangzhou (Kermany, Zhang and Goldbaum, 2018)."""

import re
from collections.abc import Iterator
from pathlib import Path

from shortcut_bench.core.errors import InputError
from shortcut_bench.datasets.reading.finding import files_under, homes, is_image_name, named
from shortcut_bench.datasets.sources.hospitals.radiographs import Radiograph

# IM-0001 and NORMAL2-IM-0001 may or may not be one child. Taking them as one cannot put a patient in two splits.
_PATIENT = re.compile(r"person\d+|im-\d+|(?:normal|bacteria|virus)-\d+")


def read_kermany(data_root: Path) -> Iterator[Radiograph]:
    """The folders pooled: the set's own `train` and `test` share patient numbers, and its `val` has 16 images."""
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
        if not (patient := _PATIENT.search(file.name.casefold())):
            raise InputError(
                f"the name of {file.path} gives no patient, so it cannot be kept to one split.\n"
                "Restore its name (person1_..., IM-0001-... or NORMAL2-IM-0001-...), or move it away."
            )
        yield Radiograph(file.path, folder.name.casefold() == "pneumonia", patient[0])
