"""MultiNLI (Williams, Nangia and Bowman, 2018), in the splits and groups of Sagawa et al. (2020)."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from shortcut_bench.core.errors import InputError
from shortcut_bench.datasets.own_data.reader import Listing
from shortcut_bench.datasets.reading.tables import Sheet
from shortcut_bench.datasets.source import register_source
from shortcut_bench.datasets.sources.table import TableSource

_METADATA = ("gold_label", "sentence2_has_negation", "split")


@register_source("multinli")
@dataclass(frozen=True, kw_only=True)
class MultiNli(TableSource):
    """The hub's files, with the columns of group_DRO's metadata beside them. Only their order joins the two."""

    metadata: str

    path_keys = (*TableSource.path_keys, "metadata")

    def listing(self, wanted: dict[str, str], raw: Collection[str], with_inputs: bool) -> Listing:
        stored = {name: asker for name, asker in wanted.items() if name not in _METADATA}
        found = super().listing({"label": ""} | stored, raw, with_inputs)
        beside = Sheet(Path(self.metadata), what="group_DRO's metadata").read(dict.fromkeys(_METADATA, ""))
        pairings = set(zip(found.cells["label"], beside["gold_label"], strict=False))
        if len(beside) != len(found.cells) or len(pairings) > beside["gold_label"].nunique():
            raise InputError(
                f"the {len(beside):,} labels of {self.metadata} do not match those of the {len(found.cells):,} pairs.\n"
                "Give data.file the whole training, matched and mismatched sets of nyu-mll/multi_nli, in that order."
            )
        found.cells[list(_METADATA)] = beside.to_numpy()
        return found
