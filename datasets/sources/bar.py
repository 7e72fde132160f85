"""BAR, Biased Action Recognition (Nam et al., 2020): six actions, seen in their usual places only in training."""

from dataclasses import dataclass
from pathlib import Path

from shortcut_bench.core.errors import InputError
from shortcut_bench.datasets.reading.files import entries, homes, is_image_name, named
from shortcut_bench.datasets.source import Crop, LabelledImages, Source, register_source

ACTIONS = ("climbing", "diving", "fishing", "pole vaulting", "racing", "throwing")
_SPLITS = {"train": 0, "test": 2}


@register_source("bar")
@dataclass(frozen=True, kw_only=True)
class BiasedActions(Source):
    crop: Crop = "none"
    private: bool = False

    def load(self, data_root: Path) -> LabelledImages:
        home = next((home for home in homes(data_root, "BAR", "BAR-master") if len(named([home], *_SPLITS)) == 2), None)
        files = [
            (entry.path, action_of(entry.path), _SPLITS[folder.name.casefold()])
            for folder in named([home] if home else [], *_SPLITS)
            for entry in entries(folder)
            if is_image_name(entry.name)
        ]
        if not files:
            raise InputError(
                f"BAR is not under {data_root}.\nClone https://github.com/alinlab/BAR so that its train and test "
                f"folders are in {data_root / 'BAR'}, or give the folder that has them with --data-root."
            )
        paths, labels, splits = zip(*files, strict=True)
        note = "Every training image shows its action's usual place, and no test image does."
        return LabelledImages(images=paths, labels=labels, class_names=ACTIONS, splits=splits, notes=[note])


def action_of(path: str) -> int:
    action = Path(path).stem.rpartition("_")[0].replace("_", " ").casefold()
    if action not in ACTIONS:
        raise InputError(f"{path} is not named after one of BAR's actions.\nName it like climbing_0.jpg, or remove it.")
    return ACTIONS.index(action)
