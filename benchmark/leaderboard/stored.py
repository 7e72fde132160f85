"""The published runs, as they ship with the package. They hold no image and no label.

published/<suite>/suite.msgpack.xz        a PublishedSuite
published/<suite>/rows/<row>.msgpack.xz   a PublishedRow
"""

import lzma
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

import msgspec
import numpy as np
from msgspec import Struct

from shortcut_bench.core.data import DataInfo
from shortcut_bench.core.errors import DamagedFile
from shortcut_bench.reporting.outputs import write_if_changed
from shortcut_bench.reporting.results.scoring import Splits
from shortcut_bench.reporting.statistics.estimates import Estimate, Key
from shortcut_bench.reporting.statistics.panel_means import Sampling
from shortcut_bench.store.plan import Plan, Row
from shortcut_bench.store.record import Predictions, Record

T = TypeVar("T")
FOLDER = Path(__file__).with_name("published")
_ENDING = ".msgpack.xz"


class PublishedTrial(Struct, frozen=True, kw_only=True):
    """The fields of a `Trial`. The records have no curves of their losses."""

    records: list[Record]
    unreported: list[Record]
    scores: dict[str, list[float]]
    tie_breaks: dict[str, float]
    expected: int


class PublishedRow(Struct, frozen=True, kw_only=True):
    row: Row
    rule: str
    trials: list[PublishedTrial]
    chosen: int | None
    not_applicable: list[Record]
    answers: bytes
    """As `packed_answers` made them, so that only a paired test has to unpack them."""
    cells: dict[Key, Estimate]
    groups: dict[tuple[int, int], Estimate]
    collapsed: int
    auroc_sampling: dict[Key, tuple[float, float]]
    """The variance and the grain of each AUROC, which the answers alone cannot give."""


class PublishedSuite(Struct, frozen=True, kw_only=True):
    plan: Plan
    """Without its rows."""
    info: DataInfo
    examples: str
    """A digest of the test examples: which they are, and their labels, groups and weights."""
    rows: list[str]
    p_values: dict[Key, bytes]
    """float32, (pairs, 2): of each combination of the rows that have that cell, by Student and by Welch."""
    sampling: dict[str, Sampling]
    """By row, of the figure that the leaderboard shows."""


@dataclass(frozen=True)
class Published:
    suite: PublishedSuite
    rows: list[PublishedRow]

    @property
    def records(self) -> list[Record]:
        """Of the reported runs."""
        return [record for row in self.rows for trial in row.trials for record in trial.records]


def packed_answers(runs: list[Splits]) -> bytes:
    """For each seed and test split, the class that it gave each example."""
    answers = [{name: seen.scores.argmax(1).astype(np.uint8).tobytes() for name, seen in run.items()} for run in runs]
    return lzma.compress(msgspec.msgpack.encode(answers))


def unpacked_answers(packed: bytes, labelled: Splits) -> list[Splits]:
    """With the labels of these splits."""

    def answering(seen: Predictions, answers: bytes) -> Predictions:
        return replace(seen, scores=np.eye(seen.scores.shape[1], dtype="f4")[np.frombuffer(answers, np.uint8)])

    runs = msgspec.msgpack.decode(lzma.decompress(packed), type=list[dict[str, bytes]])
    return [{name: answering(seen, run[name]) for name, seen in labelled.items()} for run in runs]


def published_suites() -> list[str]:
    return sorted(path.parent.name for path in FOLDER.glob(f"*/suite{_ENDING}"))


def read_published(name: str) -> Published:
    suite = _read(FOLDER / name / f"suite{_ENDING}", PublishedSuite)
    return Published(suite, [_read(FOLDER / name / "rows" / f"{row}{_ENDING}", PublishedRow) for row in suite.rows])


def write_published(published: Published) -> None:
    folder = FOLDER / published.suite.plan.suite
    files: dict[Path, Struct] = {folder / "rows" / f"{each.row.name}{_ENDING}": each for each in published.rows}
    for path, contents in (files | {folder / f"suite{_ENDING}": published.suite}).items():
        write_if_changed(path, lzma.compress(msgspec.msgpack.encode(contents)))
    for path in set(folder.glob("rows/*")) - files.keys():
        path.unlink()


def _read(path: Path, kind: type[T]) -> T:
    try:
        return msgspec.msgpack.decode(lzma.decompress(path.read_bytes()), type=kind)
    except (OSError, lzma.LZMAError, msgspec.DecodeError) as error:
        raise DamagedFile(f"{path} cannot be read ({error}).\nInstall Shortcut Bench again.") from None
