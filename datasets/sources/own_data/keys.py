"""The keys that `table` and `folders` share. On `Source`, they could clash with the fields of users' subclasses."""

from dataclasses import dataclass
from typing import Literal

from shortcut_bench.datasets.reading.cells import tidied
from shortcut_bench.datasets.reading.names import SPLIT_NAMES
from shortcut_bench.datasets.source import Source

SKIP = -1
SPLIT_NAMES_EXAMPLE = 'data.split_names = {NAME = "train", OTHER = "test"}'


@dataclass(frozen=True, kw_only=True)
class OwnData(Source):
    split_names: dict[str, Literal["train", "val", "test", "skip"]] | None = None
    """What the user's own names for the splits mean."""

    def gives_features(self) -> bool:
        return False

    def known_splits(self) -> dict[str, int]:
        """From a name in lower case to 0, 1, 2 or `SKIP`."""
        own = (self.split_names or {}).items()
        return SPLIT_NAMES | {tidied(name).casefold(): SPLIT_NAMES.get(meaning, SKIP) for name, meaning in own}
