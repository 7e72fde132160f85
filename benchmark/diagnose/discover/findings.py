"""What `discover` found: as tables, in words, and as files."""

from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from shortcut_bench.core.files import set_aside, write_atomically
from shortcut_bench.core.hashing import digest
from shortcut_bench.core.overwriting import opens_with
from shortcut_bench.core.phrases import counted, listed
from shortcut_bench.diagnose.audit.findings import as_csv, has_title
from shortcut_bench.diagnose.discover.pictures import Gallery
from shortcut_bench.diagnose.discover.slices import LEAST_DROP, Slice
from shortcut_bench.diagnose.discover.suite import HEADER, images_csv
from shortcut_bench.reporting.formats.templates import template

CAUTION = (
    "A hard slice need not be a shortcut. Its images may be rare, unclear or wrongly labelled, so look at them before "
    "you act."
)
FILES = ("slices.csv", "images.csv", "discover.html", "mend.toml")
_CORRECTABLE, _AS_WRITTEN = ("images.csv", "mend.toml"), ".written"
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


def is_discovers(path: Path) -> bool:
    """Beside its list of checksums, a file that the user may have edited counts too, since that is set aside."""
    if path.name in _CORRECTABLE and path.with_name(_AS_WRITTEN).is_file():
        return True
    openings = ",".join(_SLICE_COLUMNS), "file,label,prediction,slice,group", HEADER
    return opens_with(*openings)(path) or has_title(path, "Where the model fails")


def write_discovery(
    found: Discovery, galleries: dict[Slice, tuple[Gallery, Gallery]], suite: str, private: bool, folder: Path
) -> None:
    found.warnings += write_correctable(folder, {"images.csv": images_csv(found.images), "mend.toml": suite})
    write_atomically(folder / "slices.csv", as_csv(found.slices))
    parts = {"found": found, "galleries": galleries, "caution": CAUTION, "private": private, "least_drop": LEAST_DROP}
    write_atomically(folder / "discover.html", template(Path(__file__).parent, "discover.html").render(parts))


def write_correctable(folder: Path, texts: dict[str, str]) -> list[str]:
    """Files that the user may have edited since we wrote them. An empty text writes none. It returns warnings."""
    note, warnings = folder / _AS_WRITTEN, []
    for name, text in texts.items():
        if (path := folder / name).is_file():
            if note.is_file() and digest(path.read_text("utf-8", "replace")) in note.read_text():
                path.unlink()
            else:
                warnings.append(f"{name} had been edited. It is kept as {set_aside(path, 'edited').name}.")
        if text:
            write_atomically(path, text)
    write_atomically(note, " ".join(map(digest, texts.values())))
    return warnings
