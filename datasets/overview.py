"""A look at prepared data: a picture of examples, and a table of counts."""

import numpy as np
from rich import box
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from shortcut_bench.core.data import TEST_PREFIX, TRAIN, DataInfo, PreparedData
from shortcut_bench.core.picture import Picture

_COLUMNS = 20
_MOST_CLASSES = 10
_MOST_ROWS = 200


def data_pictures(prepared: PreparedData) -> list[Picture]:
    """Examples of each class in training and in each test distribution, in that distribution's mix of groups."""
    info = prepared.info
    if info.private:
        return []
    classes = info.class_names[:_MOST_CLASSES]
    each = min(_COLUMNS // len(classes), 6)
    rows = {TRAIN: "training"} | {TEST_PREFIX + name: f"test: {name}" for name in info.distributions}
    images = np.full((len(rows), len(classes) * each, *info.image_shape), 255, np.uint8)
    for row, split in enumerate(prepared.splits[name] for name in rows):
        for label in range(len(classes)):
            members = np.flatnonzero(split.labels == label)
            shares = np.bincount(split.shortcuts[members], split.weights[members])
            if len(members):
                quantiles = (np.arange(each) + 0.5) / each * shares.sum()
                values, counts = np.unique(np.searchsorted(np.cumsum(shares), quantiles), return_counts=True)
                groups = (members[split.shortcuts[members] == value] for value in values)
                shown = np.concatenate([group[:count] for group, count in zip(groups, counts, strict=True)])
                images[row, label * each : label * each + len(shown)] = split.images[shown]
    title = "Examples of each class" if classes == info.class_names else f"Examples of the first {len(classes)} classes"
    return [Picture("data", title, images, list(rows.values()), [name for name in classes for _ in range(each)])]


def describe(info: DataInfo) -> RenderableType:
    """Counts by split, class and group, then the notes and warnings."""
    counts = np.array(list(info.counts.values()))
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True, show_footer=True)
    table.add_column("class", "all", overflow="fold")
    table.add_column("group", overflow="fold")
    for name, total in zip(info.counts, counts.sum(axis=(1, 2)), strict=True):
        heading = {"shortcut_free_train": "oracle\ntrain", "validation": "val"}.get(name, name.replace("_", "\n"))
        table.add_column(heading, f"{total:,}", justify="right", no_wrap=True)
    cells = np.argwhere(counts.any(axis=0))
    for label, value in cells[:_MOST_ROWS]:
        names = _plain(info.class_names[label]), _plain(info.shortcut_names[value])
        table.add_row(*names, *(f"{count:,}" for count in counts[:, label, value]))

    channels, height, width = info.image_shape
    listed = f" of the {info.images_listed:,} listed" if info.images_listed > info.images_used else ""
    shape = f"{height} x {width}, {'grey' if channels == 1 else 'colour'}"
    parts: list[RenderableType] = [
        _plain(f"{info.images_used:,}{listed} images; {shape}; fingerprint {info.fingerprint}"),
        table,
    ]
    if len(cells) > _MOST_ROWS:
        parts.append(_plain(f"{len(cells) - _MOST_ROWS:,} more groups are not shown."))
    parts += [_plain(f"no {split}: {reason}") for split, reason in info.unavailable.items()]
    parts += [_plain(f"note: {note}") for note in info.notes]
    parts += [_plain(f"note: a method given {split} is {note}") for split, note in info.split_notes.items()]
    parts += [_plain(f"warning: {warning}", "yellow") for warning in info.warnings]
    return Group(*parts)


def _plain(text: str, style: str = "") -> Text:
    """A user's names are neither markup nor terminal codes."""
    return Text("".join(character if character.isprintable() else " " for character in text), style)
