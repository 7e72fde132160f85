"""From a suite's `[data]` and `[shortcut]` tables to the arrays that runs read."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from math import prod
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from shortcut_bench.core.code_versions import code_version
from shortcut_bench.core.data import GROUP_FIT, SHORTCUT_FREE_TRAIN, TRAIN, VALIDATION, DataInfo, PreparedData
from shortcut_bench.core.errors import InputError
from shortcut_bench.core.folders import each_path
from shortcut_bench.core.hashing import array_digest, digest
from shortcut_bench.core.package import users_classes
from shortcut_bench.core.parts import SEVERAL
from shortcut_bench.core.settings import as_table, field_types, parse
from shortcut_bench.core.user_mistakes import at_the_users_line
from shortcut_bench.datasets import decoding
from shortcut_bench.datasets.decoding import images_stamp
from shortcut_bench.datasets.prepared import open_splits, summarise, write_splits
from shortcut_bench.datasets.reading.images import shape_of
from shortcut_bench.datasets.shortcut import SHORTCUTS, Scene, Shortcut, ShortcutKind, drawn
from shortcut_bench.datasets.shortcuts.natural import NaturalGroups
from shortcut_bench.datasets.shortcuts.several import CombinedImages, Layers, Several, layers_of, sections
from shortcut_bench.datasets.shortcuts.several_splits import plan_combined_splits
from shortcut_bench.datasets.source import SOURCES, FeatureRows, LabelledImages, Source, checked
from shortcut_bench.datasets.splits.image_list import TRAINING, ImageList, make_image_list, numbered
from shortcut_bench.datasets.splits.split_plan import SplitPlan, plan_drawn_splits
from shortcut_bench.store.cache.arrays import Writer, cached, verified
from shortcut_bench.store.cache.gathering import fits_in_memory

VERSION = 3
"""Raised when the same sources and shortcuts come to give other splits, or another description of them."""

Table = dict[str, Any]


def resolve(data: Mapping[str, Any], shortcut: Mapping[str, Any], base: Path) -> tuple[Table, Table]:
    """Check both tables. Return them with the defaults filled in, and with paths made absolute against `base`."""
    source, kind = _settings(data, shortcut)
    table = {"source": data["source"], **as_table(source)}
    for key in source.path_keys:
        if table.get(key) is not None:
            table[key] = each_path(table[key], partial(_absolute, base))
    settings = kind.table() if isinstance(kind, Several) else as_table(kind)
    return table, {"kind": shortcut.get("kind", "none"), **settings}


def _absolute(base: Path, path: str) -> str:
    """A backslash separates folders, as in a suite file from Windows, unless a folder has one in its name."""
    plain = path if "\\" in path and (base / path).exists() else path.replace("\\", "/")
    return str((base / Path(plain).expanduser()).absolute())


def path_free(data: Mapping[str, Any]) -> Table:
    paths = SOURCES.get(data["source"]).path_keys
    return {key: value for key, value in data.items() if key not in paths}


def shortcut_sections(data: Mapping[str, Any], shortcut: Mapping[str, Any]) -> Iterator[tuple[str, type, Table]]:
    """For each shortcut: the start of its keys within `[shortcut]`, its kind, and settings that may still be grids."""
    kind = _kind_named(shortcut)
    if kind is Several:
        yield from ((f"{name}.", own, settings) for name, own, settings, _ in sections(shortcut, type(_source(data))))
    elif "kind" in shortcut:
        yield "", kind, {key: value for key, value in shortcut.items() if key != "kind"}


def locate(data: Table, shortcut: Table, data_root: Path) -> str:
    """Fetch what is missing, check all that can be checked without decoding, and return a stamp of the files."""
    with _reading(data, shortcut, data_root) as own:
        own.source.fetch(own.root)
        own.kind.fetch(own.root)
        stamp = own.stamp()
        if not own.source.loads_pixels:
            own.plan()
    return stamp


def users_splits(data: Table, data_root: Path) -> set[int] | None:
    """The splits that a user's own table or folders name. None for any other source."""
    source = _source(data)
    if not source.is_users_own:
        return None
    splits = source.load(data_root.absolute()).splits
    return set() if splits is None else set(np.unique(splits).tolist())


def data_key(data: Table, shortcut: Table, stamp: str) -> str:
    return digest([path_free(data), shortcut, stamp])


def prepare(data: Table, shortcut: Table, data_root: Path, cache: Path, planned_key: str = "") -> PreparedData:
    """This looks at every one of the source's files. With `planned_key`, it refuses files that have changed since."""
    with _reading(data, shortcut, data_root) as own:
        key = data_key(data, shortcut, own.stamp())
        if planned_key not in ("", key):
            raise InputError(
                "the data's files, or the plugin that reads them, changed after this sweep was planned.\n"
                "Run the same command again."
            )
        folder = _folder(cache, key)
        return _open(folder, cached(folder, partial(own.build, folder.parent)))


def open_prepared(cache: Path, key: str) -> PreparedData | None:
    """The data, if the cache holds it whole. This touches none of the source's files, and so spares a shared disk."""
    folder = _folder(cache, key)
    try:
        return _open(folder, verified(folder))
    except (OSError, ValueError):
        return None


def _folder(cache: Path, key: str) -> Path:
    return cache / "data" / f"prepared-{key}"


def _open(folder: Path, built: Table) -> PreparedData:
    info = msgspec.convert(built, DataInfo)
    return PreparedData(info, open_splits(folder, info.counts, built.get("indexed_file")))


def cache_bytes(data: Table, shortcuts: Sequence[Table], data_root: Path) -> int:
    """All the room that one source takes in the cache, prepared with each of these shortcuts."""
    return decoded_bytes(data, data_root) + sum(estimate_bytes(data, each, data_root) for each in shortcuts)


def decoded_bytes(data: Table, data_root: Path) -> int:
    """The size of the decoded source, which the cache holds once for all shortcuts."""
    with _reading(data, {}, data_root) as own:
        return len(own.found.images) * own.bytes_each(own.kind)


def estimate_bytes(data: Table, shortcut: Table, data_root: Path) -> int:
    """The size of the images that the splits add to the cache, beside the decoded source."""
    with _reading(data, shortcut, data_root) as own:
        _, plan, drawing = own.plan()
        each = own.bytes_each(drawing)
    sizes = {name: len(selection.rows) * each for name, selection in plan.splits.items()}
    if isinstance(drawing, Shortcut):
        return sum(sizes.values())
    for_methods = (sizes.get(name, 0) for name in (TRAIN, SHORTCUT_FREE_TRAIN, VALIDATION, GROUP_FIT))
    return sum(size for size in for_methods if not fits_in_memory(size, own.source.gives_features()))


def gives_features(data: Table) -> bool:
    """Whether its examples are rows of features, and not images."""
    return _source(data).gives_features()


def image_shape(data: Table, shortcut: Table, data_root: Path) -> tuple[int, ...]:
    """As a network gets them: a drawn shortcut may change it."""
    with _reading(data, shortcut, data_root) as own:
        if isinstance(own.kind, NaturalGroups):
            return own.shape(own.kind)
        locate(data, shortcut, data_root)
        return own.shape(own.plan()[2])


@dataclass(frozen=True)
class _Reading:
    """A source with a shortcut. The source is listed once, and only if that is needed."""

    source: Source
    kind: ShortcutKind
    root: Path

    @cached_property
    def found(self) -> LabelledImages:
        if isinstance(self.kind, Several):
            return self.kind.load(self.source, self.root)
        return checked(self.source.load(self.root))

    def stamp(self) -> str:
        files = self.source.files(self.root)
        if files is not None and isinstance(self.kind, Several):
            more = (file for own in self.kind.sources(self.source).values() for file in own.files(self.root) or ())
            files = list(dict.fromkeys([*files, *more]))
        content = _listing_stamp(self.found) if files is None else images_stamp(files)
        classes = [type(each) for each in (self.source, *_kinds_in(self.kind))]
        code = [[str(getattr(each, "version", 1)), *map(code_version, users_classes(each))] for each in classes]
        return digest([VERSION, decoding.VERSION, code, content, images_stamp(self.kind.files(self.root))])

    def plan(self, contents: np.ndarray | None = None) -> tuple[ImageList, SplitPlan, ShortcutKind]:
        """The last is what draws the plan's values, if it is a `Shortcut`."""
        images, kind = make_image_list(self.source, self.found, contents), self.kind
        if isinstance(kind, Several):
            assert isinstance(self.found, CombinedImages)
            plan = plan_combined_splits(images, self.found, kind)
            kind = layers_of(kind, plan.parts) or kind
        else:
            assert isinstance(kind, NaturalGroups | Shortcut)
            plan = kind.plan_splits(images) if isinstance(kind, NaturalGroups) else plan_drawn_splits(images, kind)
        if empty := [name for name, selection in plan.splits.items() if not len(selection.rows)]:
            raise InputError(
                f"there are too few images for the split {empty[0]!r}: it would be empty.\n"
                "Add images, or raise data.validation_share or data.max_eval. "
                "Validation is halved, so it needs two images (or patients) or more."
            )
        return images, plan, kind

    def build(self, home: Path, writer: Writer) -> Any:
        examples, recipe = self.found.images, self.source.preprocessing()
        if isinstance(examples, FeatureRows):
            are_distinct = getattr(self.source, "allow_equal_rows", False)
            images, plan, drawing = self.plan(None if are_distinct else examples.contents())
            stem = home / f"decoded-{digest([decoding.VERSION, images_stamp(examples)])}"
            file, recipe, warnings = examples.store(stem, plan.splits[TRAIN].rows)
            images.warnings.extend(warnings)
        else:
            file = decoding.decoded(examples, recipe, home) / "pixels.npy"
            images, plan, drawing = self.plan(np.load(file.with_name("contents.npy")))
        if isinstance(drawing, Layers):
            drawing.refuse_hidden(shape_of(recipe), self._scene())
        written = write_splits(writer, images, plan, drawing, file, self.root)
        info = summarise(images, plan, written, self.found.listed, recipe)
        return msgspec.to_builtins(info) | {"indexed_file": written.indexed_file}

    def shape(self, drawing: ShortcutKind) -> tuple[int, ...]:
        blank = np.zeros((1, *shape_of(self.source.preprocessing())), np.uint8)
        if isinstance(drawing, Shortcut):
            return drawn(drawing, blank, np.zeros(1, np.int64), self._scene()).shape[1:]
        return blank.shape[1:]

    def bytes_each(self, drawing: ShortcutKind) -> int:
        examples = self.found.images
        return 4 * examples.rough_width if isinstance(examples, FeatureRows) else prod(self.shape(drawing))

    def _scene(self) -> Scene:
        return Scene(list(map(str, self.found.class_names)), np.random.RandomState(0), TRAINING, self.root)


@contextmanager
def _reading(data: Table, shortcut: Table, data_root: Path) -> Iterator[_Reading]:
    source, kind = _settings(data, shortcut)
    with at_the_users_line(source, *_kinds_in(kind)):
        yield _Reading(source, kind, data_root.absolute())


def _source(data: Mapping[str, Any]) -> Source:
    if not isinstance(data, Mapping) or not isinstance(data.get("source"), str):
        raise InputError(
            f"data.source is missing, or is not a name.\nUnder [data], set it to one of {', '.join(SOURCES.names())}."
        )
    return parse(SOURCES.get(data["source"]), {key: data[key] for key in data if key != "source"}, "data")


def _kind_named(shortcut: Mapping[str, Any]) -> type[ShortcutKind]:
    name = shortcut.get("kind", "none") if isinstance(shortcut, Mapping) else None
    kind: Any = SHORTCUTS.get(name) if isinstance(name, str) else None
    if kind and kind is not Several:
        for key, value in shortcut.items():
            if isinstance(value, Mapping) and "kind" in value and key not in field_types(kind):
                raise InputError(
                    f"shortcut.{key} looks like one of several shortcuts.\n"
                    f'Under [shortcut], write only kind = "{SEVERAL}", and give each shortcut a table of its own.'
                )
    if kind is None or (shortcut and "kind" not in shortcut):
        cure = f"Under [shortcut], set it to one of {', '.join(SHORTCUTS.names())}."
        raise InputError(f"shortcut.kind is missing, or is not a name.\n{cure}")
    return kind


def _settings(data: Mapping[str, Any], shortcut: Mapping[str, Any]) -> tuple[Source, ShortcutKind]:
    source, named = _source(data), _kind_named(shortcut)
    keys = {key: value for key, value in shortcut.items() if key != "kind"}
    kind = Several.from_table(shortcut, source) if named is Several else parse(named, keys, "shortcut")
    has_pixels = not (source.gives_features() or source.gives_texts())
    if not has_pixels and any(isinstance(each, Shortcut) for each in _kinds_in(kind)):
        raise InputError(
            "the shortcut is drawn on images, and this data has none.\n"
            'Name the shortcut that the rows have with data.group_column, and set shortcut.kind = "none".'
        )
    return source, kind


def _kinds_in(kind: ShortcutKind) -> list[ShortcutKind]:
    return [kind, *(member.kind for member in kind.members)] if isinstance(kind, Several) else [kind]


def _listing_stamp(found: LabelledImages) -> str:
    columns = [found.labels, found.groups, found.splits]
    columns += [None if ids is None else numbered(ids) for ids in (found.patients, found.originals)]
    numbers = [None if column is None else array_digest(np.asarray(column, np.int64)) for column in columns]
    texts = [list(map(str, each)) for each in (found.class_names, found.group_names, found.notes, found.warnings)]
    return digest([images_stamp(found.images), numbers, texts, found.listed])
