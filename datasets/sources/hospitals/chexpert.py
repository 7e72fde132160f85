"""CheXpert (Irvin et al., 2019)."""

import re
from collections.abc import Iterator
from pathlib import Path

from shortcut_bench.core.errors import InputError
from shortcut_bench.datasets.reading.delimited import read_rows
from shortcut_bench.datasets.reading.finding import homes, named
from shortcut_bench.datasets.sources.hospitals.radiographs import Radiograph

_FOLDERS = ("chexpert", "CheXpert-v1.0-small", "CheXpert-v1.0")
_COLUMNS = {"path": "Path", "view": "Frontal/Lateral", "healthy": "No Finding", "pneumonia": "Pneumonia"}
_FINDINGS = {"1.0": 1, "1": 1, "0.0": 0, "0": 0, "-1.0": -1, "-1": -1, "": 0}
_PATH = re.compile(r"[^/]+/(patient\d+)/[^/]+/[^/]+$")


def read_chexpert(data_root: Path, uncertain: str) -> Iterator[Radiograph]:
    """Frontal views of pneumonia against no finding, from `train.csv` and `valid.csv` together."""
    if not (lists := named(homes(data_root, *_FOLDERS), "train.csv")):
        raise InputError(
            f"CheXpert is not under {data_root}.\nGet it from https://stanfordmlgroup.github.io/competitions/chexpert "
            f"and put train.csv, valid.csv, train/ and valid/ in {data_root / 'chexpert'}."
        )
    home = lists[0].parent
    for table in named([home], "train.csv", "valid.csv"):
        for line, cells in sorted(read_rows(table, _COLUMNS, "CheXpert's list"), key=lambda row: row.cells["path"]):
            match = _PATH.search(cells["path"].replace("\\", "/"))
            pneumonia, healthy = _FINDINGS.get(cells["pneumonia"]), _FINDINGS.get(cells["healthy"])
            if not match or pneumonia is None or healthy is None:
                raise InputError(
                    f"{table}, line {line}: expected a path that ends like train/patient00001/study1/view1.jpg, "
                    "and findings of 1.0, 0.0, -1.0 or nothing.\nMend the line."
                )
            wanted = uncertain != "drop" if pneumonia == -1 else 1 in (pneumonia, healthy)
            if wanted and cells["view"].casefold() == "frontal":
                path = next((str(path) for path in (home / match[0], home / match.string) if path.exists()), None)
                yield Radiograph(path, pneumonia == 1 or (pneumonia == -1 and uncertain == "positive"), match[1])
