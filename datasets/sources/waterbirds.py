"""Waterbirds (Sagawa, Koh, Hashimoto and Liang, 2020): birds pasted on land or water, in the official splits."""

from dataclasses import dataclass
from pathlib import Path

from shortcut_bench.core.errors import InputError
from shortcut_bench.datasets.reading.cells import refuse
from shortcut_bench.datasets.reading.files import homes, named
from shortcut_bench.datasets.reading.tables import Sheet
from shortcut_bench.datasets.source import Crop, LabelledImages, Source, register_source

_FOLDERS = ("waterbirds", "waterbird_complete95_forest2water2", "waterbirds_v1.0")
_CODES = {"y": ("0", "1"), "place": ("0", "1"), "split": ("0", "1", "2")}


@register_source("waterbirds")
@dataclass(frozen=True, kw_only=True)
class Waterbirds(Source):
    crop: Crop = 0.875
    """The central 224 of 256 pixels."""
    private: bool = False

    def load(self, data_root: Path) -> LabelledImages:
        if not (tables := named(homes(data_root, *_FOLDERS), "metadata.csv")):
            raise InputError(
                f"Waterbirds is not under {data_root}.\nUnpack waterbird_complete95_forest2water2.tar.gz (see "
                f"https://github.com/kohpangwei/group_DRO) so that metadata.csv and the birds' folders are in "
                f"{data_root / 'waterbirds'}, or give the folder that has them with --data-root."
            )
        table = tables[0]
        rows = Sheet(table, what="Waterbirds' list").read(dict.fromkeys(("img_filename", *_CODES), ""))
        for name, codes in _CODES.items():
            refuse(rows[name], ~rows[name].isin(codes), f"which is not {' or '.join(codes)}", "Fix the line.")
        birds = {str(table.parent / file.replace("\\", "/")): list(map(int, own)) for file, *own in rows.to_numpy()}
        if not (paths := sorted(path for path in birds if Path(path).exists())):
            raise InputError(f"none of the images that {table} names is there.\nPut the birds' folders beside it.")
        labels, places, splits = zip(*(birds[path] for path in paths), strict=True)
        return LabelledImages(
            images=paths,
            labels=labels,
            class_names=["landbird", "waterbird"],
            groups=places,
            group_names=["land", "water"],
            splits=splits,
            listed=len(birds),
            notes=["Accuracy on the train distribution is the mean over groups, weighted as in the training set."],
        )
