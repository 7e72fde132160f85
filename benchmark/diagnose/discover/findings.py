"""What `discover` found, as tables and in words."""

from dataclasses import dataclass, field

import pandas as pd

from shortcut_bench.core.phrases import counted, listed
from shortcut_bench.diagnose.discover.slices import Slice

CAUTION = (
    "A hard slice need not be a shortcut. Its images may be rare, unclear or wrongly labelled, so look at them before "
    "you act."
)
_SLICE_COLUMNS = ["slice", "class", "count", "accuracy", "accuracy_elsewhere", "ci_low", "ci_high", "flagged", "words"]


@dataclass
class Discovery:
    found: list[Slice]
    classes: list[str]
    searched: int
    """How many images."""
    images: pd.DataFrame
    """As images.csv."""
    notes: list[str]
    warnings: list[str]
    words: dict[Slice, list[str]] = field(default_factory=dict)
    is_like_a_shortcut: bool = False
    next_step: str = ""

    @property
    def slices(self) -> pd.DataFrame:
        """As slices.csv."""
        rows = [
            (
                *(number, self.classes[each.label], len(each.members), each.accuracy, each.accuracy_elsewhere),
                *(each.low, each.high, each.flagged, "; ".join(self.words.get(each, []))),
            )
            for number, each in enumerate(self.found, 1)
        ]
        return pd.DataFrame(rows, columns=_SLICE_COLUMNS)

    @property
    def answer(self) -> str:
        if not (flagged := [each for each in self.found if each.flagged]):
            return (
                f"In {counted(self.searched, 'image')}, no set that looks alike was shown to be harder for the model."
            )
        first = flagged[0]
        answer = (
            f"The model is right on {first.accuracy:.0%} of {len(first.members):,} images of "
            f"{self.classes[first.label]} that look alike, and on {first.accuracy_elsewhere:.0%} of the rest of "
            "that class."
        )
        if self.is_like_a_shortcut:
            return f"{answer} It seems to lean on something that images of any class can have."
        return answer

    def sentence_on(self, each: Slice) -> str:
        words = f" Guessed words: {listed(self.words[each])}." if self.words.get(each) else ""
        return (
            f"{self.classes[each.label]}: right on {each.accuracy:.1%} of {counted(len(each.members), 'image')} "
            f"(95% interval {100 * each.low:.1f} to {100 * each.high:.1f}), and on {each.accuracy_elsewhere:.1%} of "
            f"the others.{words}"
        )

    def __repr__(self) -> str:
        return self.answer
