"""IMDb reviews, each with a copy that people edited to the opposite sentiment (Kaushik, Hovy and Lipton, 2020)."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from shortcut_bench.datasets.own_data.reader import Listing
from shortcut_bench.datasets.reading.cells import refuse
from shortcut_bench.datasets.source import register_source
from shortcut_bench.datasets.sources.table import TableSource


@register_source("imdb_counterfactual")
@dataclass(frozen=True, kw_only=True)
class PairedReviews(TableSource):
    """The paired files with one more column, `version`. Only their order tells it: the original comes first."""

    def listing(self, wanted: dict[str, str], raw: Collection[str], with_inputs: bool) -> Listing:
        stored = {name: asker for name, asker in wanted.items() if name != "version"}
        found = super().listing({"batch_id": ""} | stored, raw, with_inputs)
        pairs = found.cells["batch_id"]
        refuse(pairs, pairs.map(pairs.value_counts()) != 2, "which is not on two rows", "Download the file again.")
        found.cells["version"] = np.where(pairs.duplicated(), "edited", "original")
        return found
