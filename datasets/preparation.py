"""From a suite's `[data]` and `[shortcut]` tables to the arrays that runs read."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import partial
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
from shortcut_bench.datasets.shortcuts.several import CombinedImages, Layers, Several, layers_of, sections
from shortcut_bench.datasets.shortcuts.several_splits import plan_combined_splits
from shortcut_bench.datasets.source import SOURCES, FeatureRows, LabelledImages, Source, checked
from shortcut_bench.datasets.splits.image_list import TRAINING, ImageList, make_image_list, numbered
from shortcut_bench.datasets.splits.natural_groups import NaturalGroups
from shortcut_bench.datasets.splits.split_plan import SplitPlan, plan_drawn_splits
from shortcut_bench.store.cache.arrays import Writer, cached, verified
from shortcut_bench.store.cache.gathering import fits_in_memory

VERSION = 2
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
    source, kind = _settings(data, shortcut)
    data_root = data_root.absolute()
    with _users_code(source, kind):
        source.fetch(data_root)
        kind.fetch(data_root)
        stamp, found = _stamp_of(source, kind, data_root)
        if found is not None or not source.loads_pixels:
            _plan(source, kind, found or _load(source, kind, data_root))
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
    source, kind = _settings(data, shortcut)
    data_root = data_root.absolute()
    with _users_code(source, kind):
        stamp, listed = _stamp_of(source, kind, data_root)
    key = data_key(data, shortcut, stamp)
    if planned_key not in ("", key):
        raise InputError(
            "the data's files, or the plugin that reads them, changed after this sweep was planned.\n"
            "Run the same command again."
        )
    home, folder = cache / "data", _folder(cache, key)

    def build(writer: Writer) -> Any:
        found = listed or _load(source, kind, data_root)
        if isinstance(found.images, FeatureRows):
            contents = None if getattr(source, "allow_equal_rows", False) else found.images.contents()
            image_list, plan, drawing = _plan(source, kind, found, contents)
            stem = home / f"decoded-{digest([decoding.VERSION, images_stamp(found.images)])}"
            file, recipe, warnings = found.images.store(stem, plan.splits[TRAIN].rows)
            image_list.warnings.extend(warnings)
        else:
            recipe = source.preprocessing()
            file = decoding.decoded(found.images, recipe, home) / "pixels.npy"
            image_list, plan, drawing = _plan(source, kind, found, np.load(file.with_name("contents.npy")))
        if isinstance(drawing, Layers):
            scene = Scene(image_list.class_names, image_list.random("hidden"), TRAINING, data_root)
            drawing.refuse_hidden(shape_of(source.preprocessing()), scene)
        written = write_splits(writer, image_list, plan, drawing, file, data_root)
        info = summarise(image_list, plan, written, found.listed, recipe)
        return msgspec.to_builtins(info) | {"indexed_file": written.indexed_file}

    with _users_code(source, kind):
        return _open(folder, cached(folder, build))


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
    source = _source(data)
    with at_the_users_line(source):
        found = source.load(data_root)
    return len(found.images) * _bytes_each(source, found)


def estimate_bytes(data: Table, shortcut: Table, data_root: Path) -> int:
    """The size of the images that the splits add to the cache, beside the decoded source."""
    source, kind = _settings(data, shortcut)
    with _users_code(source, kind):
        image_list, plan, kind = _plan(source, kind, found := _load(source, kind, data_root))
        each = (
            _blank_example(image_list, kind, data_root).nbytes
            if isinstance(kind, Shortcut)
            else _bytes_each(source, found)
        )
    sizes = {name: len(selection.rows) * each for name, selection in plan.splits.items()}
    if isinstance(kind, Shortcut):
        return sum(sizes.values())
    for_methods = (sizes.get(name, 0) for name in (TRAIN, SHORTCUT_FREE_TRAIN, VALIDATION, GROUP_FIT))
    return sum(size for size in for_methods if not fits_in_memory(size, gives_features(data)))


def _bytes_each(source: Source, found: LabelledImages) -> int:
    images = found.images
    return 4 * images.rough_width if isinstance(images, FeatureRows) else prod(shape_of(source.preprocessing()))


def gives_features(data: Table) -> bool:
    """Whether its examples are rows of features, and not images."""
    return _source(data).gives_features()


def image_shape(data: Table, shortcut: Table, data_root: Path) -> tuple[int, ...]:
    """As a network gets them: a drawn shortcut may change it."""
    source, kind = _settings(data, shortcut)
    if isinstance(kind, NaturalGroups):
        return shape_of(source.preprocessing())
    locate(data, shortcut, data_root)
    with _users_code(source, kind):
        image_list, _, kind = _plan(source, kind, _load(source, kind, data_root))
        return _blank_example(image_list, kind, data_root).shape


def _blank_example(image_list: ImageList, kind: ShortcutKind, data_root: Path) -> np.ndarray:
    image = np.zeros((1, *shape_of(image_list.source.preprocessing())), np.uint8)
    if isinstance(kind, Shortcut):
        scene = Scene(image_list.class_names, image_list.random("estimate"), TRAINING, data_root)
        image = drawn(kind, image, np.zeros(1, np.int64), scene)
    return np.asarray(image[0])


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
    if source.gives_features() and any(isinstance(each, Shortcut) for each in _kinds_in(kind)):
        raise InputError(
            "the shortcut is drawn on images, and this data has features.\n"
            'Name the shortcut that the rows have with data.group_column, and set shortcut.kind = "none".'
        )
    return source, kind


def _kinds_in(kind: ShortcutKind) -> list[ShortcutKind]:
    return [kind, *(member.kind for member in kind.members)] if isinstance(kind, Several) else [kind]


def _users_code(source: Source, kind: ShortcutKind) -> AbstractContextManager[None]:
    return at_the_users_line(source, *_kinds_in(kind))


def _load(source: Source, kind: ShortcutKind, data_root: Path) -> LabelledImages:
    return kind.load(source, data_root) if isinstance(kind, Several) else checked(source.load(data_root))


def _stamp_of(source: Source, kind: ShortcutKind, data_root: Path) -> tuple[str, LabelledImages | None]:
    """The stamp, and the source's list if it had to be read for that."""
    files, found = source.files(data_root), None
    if files is None:
        found = _load(source, kind, data_root)
    elif isinstance(kind, Several):
        more = (file for own in kind.sources(source).values() for file in own.files(data_root) or ())
        files = list(dict.fromkeys([*files, *more]))
    content = images_stamp(files or []) if found is None else _listing_stamp(found)
    classes = [type(each) for each in (source, *_kinds_in(kind))]
    code = [[str(getattr(each, "version", 1)), *map(code_version, users_classes(each))] for each in classes]
    return digest([VERSION, decoding.VERSION, code, content, images_stamp(kind.files(data_root))]), found


def _listing_stamp(found: LabelledImages) -> str:
    columns = [found.labels, found.groups, found.splits]
    columns += [None if ids is None else numbered(ids) for ids in (found.patients, found.originals)]
    numbers = [None if column is None else array_digest(np.asarray(column, np.int64)) for column in columns]
    texts = [list(map(str, each)) for each in (found.class_names, found.group_names, found.notes, found.warnings)]
    return digest([images_stamp(found.images), numbers, texts, found.listed])


def _plan(
    source: Source, kind: ShortcutKind, found: LabelledImages, contents: np.ndarray | None = None
) -> tuple[ImageList, SplitPlan, ShortcutKind]:
    """The last is what draws the plan's values, if it is a `Shortcut`."""
    image_list = make_image_list(source, found, contents)
    if isinstance(kind, Several):
        assert isinstance(found, CombinedImages)
        plan = plan_combined_splits(image_list, found, kind)
        kind = layers_of(kind, plan.parts) or kind
    else:
        assert isinstance(kind, NaturalGroups | Shortcut)
        plan = kind.plan_splits(image_list) if isinstance(kind, NaturalGroups) else plan_drawn_splits(image_list, kind)
    for name, selection in plan.splits.items():
        if not len(selection.rows):
            raise InputError(
                f"there are too few images for the split {name!r}: it would be empty.\n"
                "Add images, or raise data.validation_share or data.max_eval. "
                "Validation is halved, so it needs two images (or patients) or more."
            )
    return image_list, plan, kind
