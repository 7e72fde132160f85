"""A look at prepared data: a picture of examples, and a table of counts."""

from collections.abc import Iterator
from itertools import compress

import numpy as np
from rich import box
from rich.cells import cell_len
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from shortcut_bench.core.data import (
    GROUP_FIT,
    GROUP_SELECT,
    SHORTCUT_FREE_TRAIN,
    TEST_PREFIX,
    TRAIN,
    VALIDATION,
    DataInfo,
    PreparedData,
)
from shortcut_bench.core.parts import disagreements, half_for, misled_groups
from shortcut_bench.core.phrases import some, subjects_by_text
from shortcut_bench.core.picture import Picture

_COLUMNS = 20
_MOST_CLASSES = 10
_MOST_ROWS = 200
_HEADINGS = {
    TRAIN: "training\nset",
    SHORTCUT_FREE_TRAIN: "oracle's\nset",
    VALIDATION: "validation\nset",
    GROUP_FIT: "half for\nfitting",
    GROUP_SELECT: "half for\nchoosing",
    TEST_PREFIX + "test": "test\n(unweighted)",
}
_LEGEND = (
    "In the oracle's set, the shortcut says nothing about the class. The two halves are validation examples from every "
    "group. A method with group labels may fit on one, and its setting is chosen on the other."
)
_ONE_PART = "A row with one shortcut's labels gets halves of its own, where the other shortcuts are as in training."


def data_pictures(prepared: PreparedData) -> list[Picture]:
    """Examples of each class in training and in each test distribution, in that distribution's mix of groups."""
    info = prepared.info
    if info.private or info.has_features or info.has_texts:
        return []
    classes = info.class_names[:_MOST_CLASSES]
    each = min(_COLUMNS // len(classes), 6)
    rows = {TRAIN: "training"} | {TEST_PREFIX + name: f"test: {name}" for name in info.distributions}
    images = np.full((len(rows), len(classes) * each, *info.image_shape), 255, np.uint8)
    for row, split in enumerate(prepared.splits[name] for name in rows):
        for label in range(len(classes)):
            members = np.flatnonzero(split.labels == label)
            shares = np.bincount(own := split.shortcuts[members].clip(0), split.weights[members])
            if len(members):
                quantiles = (np.arange(each) + 0.5) / each * shares.sum()
                values, counts = np.unique(np.searchsorted(np.cumsum(shares), quantiles), return_counts=True)
                groups = (members[own == value] for value in values)
                shown = np.concatenate([group[:count] for group, count in zip(groups, counts, strict=True)])
                images[row, label * each : label * each + len(shown)] = split.images[shown]
    title = "Examples of each class" if classes == info.class_names else f"Examples of the first {len(classes)} classes"
    return [Picture("data", title, images, list(rows.values()), [name for name in classes for _ in range(each)])]


def describe(info: DataInfo, columns: int = 80) -> RenderableType:
    """Counts by set, class and group, then the notes and warnings, for a terminal with this many columns."""
    info = info.with_blank_group()
    cells = np.argwhere(np.array(list(info.counts.values())).any(axis=0))
    tests = [name for name in info.counts if name.startswith(TEST_PREFIX)]
    for_one_part = [half_for(half, at) for at in range(len(info.parts)) for half in (GROUP_FIT, GROUP_SELECT)]
    others = [name for name in info.counts if name not in tests + for_one_part]
    listed = f" of the {info.images_listed:,} listed" if info.images_listed > info.images_used else ""
    word = info.example_word
    parts: list[RenderableType] = [
        _plain(f"{info.images_used:,}{listed} {word}s; {_shape(info)}; fingerprint {info.fingerprint}"),
        _plain(f"{word.title()}s for training and validation", "bold"),
        *_count_tables(info, others, cells[:_MOST_ROWS], columns),
        _plain(_LEGEND, "dim"),
        _plain(f"Test {word}s in each distribution", "bold"),
        *_count_tables(info, tests, cells[:_MOST_ROWS], columns),
    ]
    if len(cells) > _MOST_ROWS:
        parts.append(_plain(f"{len(cells) - _MOST_ROWS:,} more groups are not shown."))
    parts += _several_shortcuts(info, tests) if info.parts else []
    columns_read = info.preprocessing.get("columns", [])
    for kind, key in (("Numbers", "mean"), ("Categories", "categories")):
        widths = {each["name"]: len(each[key]) for each in columns_read if key in each}
        if own := [f"{name} ({width})" if width > 1 else name for name, width in widths.items()]:
            parts.append(_plain(f"{kind}: {some(own, 40)}."))
    absent = subjects_by_text(info.unavailable.items())
    parts += [_plain(f"no {', '.join(splits)}: {reason}") for reason, splits in absent.items()]
    parts += [_plain(f"note: {note.full}") for note in info.coded_notes]
    parts += [_plain(f"note: a method given {split} is {note}") for split, note in info.split_notes.items()]
    parts += [_plain(f"warning: {warning.full}", "yellow") for warning in info.coded_warnings]
    return Group(*parts)


def _shape(info: DataInfo) -> str:
    first, *sides = info.image_shape
    if info.has_texts:
        return f"{'pairs, each text ' if first == 2 else ''}of up to {sides[0]:,} bytes"
    return f"{sides[0]} x {sides[1]}, {'grey' if first == 1 else 'colour'}" if sides else f"{first:,} features"


def _several_shortcuts(info: DataInfo, tests: list[str]) -> Iterator[RenderableType]:
    """Which values agree with each class, and how many images each gap rests on."""
    misleading, training = disagreements(info.parts), np.array(info.counts[TRAIN])
    yield _plain("The shortcuts", "bold")
    for at, part in enumerate(info.parts):
        pairings = [
            f"{name} with {' or '.join(compress(part.value_names, agrees))}"
            for name, agrees in zip(info.class_names, part.agrees, strict=True)
        ]
        share = training[~misleading[..., at]].sum() / training.sum()
        yield _plain(f"{part.name} agrees with the class in {share:.1%} of the training set: {some(pairings)}.")
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    table.add_column("misleading shortcuts", overflow="fold")
    for name in (TRAIN, *tests):
        table.add_column(_HEADINGS.get(name, name.replace("_", ":\n", 1)), justify="right", no_wrap=True)
    titles = ["none", *(f"only {part.name}" for part in info.parts), "both" if len(info.parts) == 2 else "all"]
    for title, in_cell in zip(titles, [~misleading.any(axis=2), *misled_groups(info.parts)], strict=True):
        table.add_row(title, *(f"{np.array(info.counts[name])[in_cell].sum():,}" for name in (TRAIN, *tests)))
    yield table
    yield _plain(_ONE_PART, "dim")


def _count_tables(info: DataInfo, splits: list[str], cells: np.ndarray, columns: int) -> Iterator[Table]:
    """One table, or several if the counts would otherwise leave no room for the longest word of a name."""
    classes = [_plain(info.class_names[label]) for label, _ in cells]
    groups = [_plain(info.shortcut_names[value]) for _, value in cells]
    for_names = 2 * max(_longest_word(name.plain) for name in [Text("group"), *classes, *groups]) + 2
    room = 0
    pieces: list[list[tuple[str, str, str]]] = []
    for split in splits:
        heading, total = _HEADINGS.get(split, split.removeprefix(TEST_PREFIX)), f"{np.sum(info.counts[split]):,}"
        needed = max(map(len, [*heading.splitlines(), total])) + 2
        if needed > room:
            pieces.append([])
            room = columns - for_names
        pieces[-1].append((split, heading, total))
        room -= needed
    for piece in pieces:
        table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True, show_footer=True)
        table.add_column("class", "all", overflow="fold")
        table.add_column("group", overflow="fold")
        for _, heading, total in piece:
            table.add_column(heading, total, justify="right", no_wrap=True)
        for (label, value), name, group in zip(cells, classes, groups, strict=True):
            table.add_row(name, group, *(f"{info.counts[split][label][value]:,}" for split, _, _ in piece))
        yield table


def _longest_word(text: str) -> int:
    return max(map(cell_len, text.split()), default=0)


def _plain(text: str, style: str = "") -> Text:
    """A user's names are neither markup nor terminal codes."""
    return Text("".join(character if character.isprintable() else " " for character in text), style)
