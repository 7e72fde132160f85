"""Several shortcuts at once: `[shortcut]` holds a named table for each, and they are drawn one over another."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, fields, replace
from difflib import get_close_matches
from itertools import combinations as pairs_of
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from shortcut_bench.core.errors import InputError
from shortcut_bench.core.parts import SEVERAL, Part, combinations, combined_names, sizes_of
from shortcut_bench.core.settings import as_table, field_types, parse
from shortcut_bench.datasets.limits import MAX_GROUPS, MAX_PAIRINGS, check_limit
from shortcut_bench.datasets.shortcut import SHORTCUTS, Scene, Shortcut, ShortcutKind, drawn, register_shortcut
from shortcut_bench.datasets.source import LabelledImages, Source, checked


@dataclass(frozen=True)
class Member:
    name: str
    kind_name: str
    kind: ShortcutKind
    group_keys: Mapping[str, Any]
    """The source's keys that choose a natural part's groups. Without any, it has those of `[data]`."""


@contextmanager
def naming_the_part(name: str, group_keys: Collection[str] = ()) -> Iterator[None]:
    """A kind's errors name its keys as if it were alone. Say where they stand now."""
    try:
        yield
    except InputError as error:
        prefixes = r"shortcut(?=\.[a-z_]|: )" + (r"|data(?=\.group)" if group_keys else "")
        raise InputError(re.sub(rf"(?<![\w/.])(?:{prefixes})", f"shortcut.{name}", str(error))) from None


def check_size(classes: int, sizes: Sequence[int]) -> None:
    cure = "Use fewer shortcuts, values or classes."
    check_limit("the data", prod(sizes), "combinations of the shortcuts' values", MAX_GROUPS, cure)
    check_limit("the data", classes * prod(sizes), "pairings of class and combination", MAX_PAIRINGS, cure)


def independent(classes: int, rates: Sequence[np.ndarray]) -> np.ndarray:
    """rates[class, combined value], if within a class no part says anything about another."""
    combined = np.ones((classes, prod(own.shape[1] for own in rates)))
    for own, values in zip(rates, combinations([own.shape[1] for own in rates]), strict=True):
        combined *= own[:, values]
    return combined


def agreement(train: np.ndarray, anti: np.ndarray, pairs: Sequence[int] = ()) -> np.ndarray:
    """A value agrees with a class if `train` gives it to that class more often than `anti` does.

    At a rate that is mere chance none does. The class's own value then counts, so that a grid keeps its columns.
    """
    agrees = np.asarray(train) > np.asarray(anti) + 1e-9
    for label in np.flatnonzero(~agrees.any(axis=1)).tolist():
        agrees[label, pairs[label] if pairs else label % agrees.shape[1]] = True
    return agrees


_NAME = r"[A-Za-z][A-Za-z0-9_]*"
_MOST_PARTS = 8
_OWN_KEYS = ("kind", "order")


@dataclass(frozen=True, kw_only=True)
class CombinedImages(LabelledImages):
    """Each group is one value of every natural part."""

    value_names: Mapping[str, list[str]]
    """By part."""


@register_shortcut(SEVERAL)
@dataclass(frozen=True, kw_only=True)
class Several(ShortcutKind):
    members: tuple[Member, ...]

    @classmethod
    def from_table(cls, table: Mapping[str, Any], source: Source) -> "Several":
        members = []
        for name, kind, settings, group_keys in sections(table, type(source)):
            with naming_the_part(name):
                members.append(Member(name, table[name]["kind"], parse(kind, settings, "shortcut"), group_keys))
        return cls(members=tuple(members))

    def table(self) -> dict[str, Any]:
        """With the defaults filled in. The order is stated, since a digest and a saved plan may sort the keys."""
        parts = {each.name: {"kind": each.kind_name, **as_table(each.kind), **each.group_keys} for each in self.members}
        return {"order": list(parts), **parts}

    def fetch(self, data_root: Path) -> None:
        for member in self.members:
            member.kind.fetch(data_root)

    def files(self, data_root: Path) -> list[Path]:
        return [file for member in self.members for file in member.kind.files(data_root)]

    def sources(self, source: Source) -> dict[str, Source]:
        """For each natural part, the source with that part's keys for the groups in place of its own."""
        sources = {}
        for member in self.members:
            if not isinstance(member.kind, Shortcut):
                with naming_the_part(member.name, member.group_keys):
                    sources[member.name] = _regrouped(source, member.group_keys)
        return sources

    def load(self, source: Source, data_root: Path) -> CombinedImages:
        """The source is listed once for each natural part, so it needs to know of only one grouping at a time."""
        lists: dict[str, LabelledImages] = {}
        for name, own in self.sources(source).items():
            with naming_the_part(name, next(each.group_keys for each in self.members if each.name == name)):
                found = checked(own.load(data_root))
            _check_groups(name, found, lists, source)
            lists[name] = found
        first = next(iter(lists.values())) if lists else checked(source.load(data_root))
        names = {name: [str(value) for value in found.group_names] for name, found in lists.items()}
        combined = CombinedImages(
            **{each.name: getattr(first, each.name) for each in fields(LabelledImages)}, value_names=names
        )
        if not lists:
            return combined
        sizes = [len(own) for own in names.values()]
        check_size(len(first.class_names), sizes)
        groups = np.ravel_multi_index([np.asarray(found.groups, np.int64) for found in lists.values()], sizes)
        return replace(combined, groups=groups, group_names=combined_names(list(names), list(names.values())))


def sections(
    table: Mapping[str, Any], source: type[Source]
) -> Iterator[tuple[str, type[ShortcutKind], dict[str, Any], dict[str, Any]]]:
    """Each part's name, its kind, that kind's settings (which may still be grids), and its keys for the source."""
    for name in _names(table):
        own = dict(table[name])
        if not isinstance(kind_name := own.pop("kind", None), str) or kind_name == SEVERAL:
            others = ", ".join(each for each in SHORTCUTS.names() if each != SEVERAL)
            alike = get_close_matches(name, [each for each in _names(table) if each != name], n=1)
            raise InputError(
                f"shortcut.{name}.kind is missing, or is not one shortcut's kind.\n"
                f"Under [shortcut.{name}], set it to one of {others}."
                + "".join(f" Or did you mean shortcut.{each}?" for each in alike)
            )
        kind: type = SHORTCUTS.get(kind_name)
        for_source = [] if issubclass(kind, Shortcut) else [key for key in source.group_keys if key in own]
        group_keys = {key: own.pop(key) for key in for_source}
        if unknown := sorted(key for key in own.keys() - field_types(kind).keys() if key.startswith("group")):
            cure = (
                'Only the kinds "natural" and "none" use groups.' if issubclass(kind, Shortcut) else _cure(name, source)
            )
            raise InputError(f"unknown key 'shortcut.{name}.{unknown[0]}'.\n{cure}")
        yield name, kind, own, group_keys


def _names(table: Mapping[str, Any]) -> list[str]:
    """`false` in place of a part's table takes out a part that an earlier file gave."""
    names = [name for name in table if name not in _OWN_KEYS and table[name] is not False]
    for name in names:
        if not isinstance(table[name], Mapping):
            example = next((each for each in names if isinstance(table[each], Mapping)), "NAME")
            raise InputError(
                f'shortcut.{name} is not a table, and with kind = "{SEVERAL}" each shortcut has its own.\n'
                f"Say whose setting it is, as in shortcut.{example}.{name}."
            )
        if not re.fullmatch(_NAME, name):
            raise InputError(f"a shortcut cannot be called {name!r}.\nUse letters, digits and _, with a letter first.")
    if not 2 <= len(names) <= _MOST_PARTS:
        raise InputError(
            f'shortcut.kind = "{SEVERAL}" takes 2 to {_MOST_PARTS} shortcuts, and there are {len(names)}.\n'
            "Give each a table such as [shortcut.ink], with its own kind. One alone goes directly under [shortcut]."
        )
    order = table.get("order", names)
    if not isinstance(order, list) or sorted(order, key=str) != sorted(names):
        raise InputError(f"shortcut.order cannot be {order!r}.\nList each of {', '.join(names)} once, or leave it out.")
    return order


def _regrouped(source: Source, group_keys: Mapping[str, Any]) -> Source:
    if not group_keys:
        return source
    others = {key: value for key, value in as_table(source).items() if key not in source.group_keys}
    return parse(type(source), others | dict(group_keys), "data")


def _check_groups(name: str, found: LabelledImages, earlier: Mapping[str, LabelledImages], source: Source) -> None:
    if found.groups is None or len(found.group_names) < 2:
        raise InputError(f"shortcut.{name} is natural, so it needs two groups or more.\n{_cure(name, type(source))}")
    if np.min(found.groups) < 0:
        raise InputError(
            f"some rows have no group for shortcut.{name}, and several shortcuts need every row's.\n"
            "Leave those rows out with data.drop_rows, or take one shortcut at a time."
        )
    for other, theirs in earlier.items():
        if not np.array_equal(found.labels, theirs.labels):
            raise InputError(
                f"the source lists other images for shortcut.{name} than for shortcut.{other}.\n"
                "Its group_keys must change nothing but the groups."
            )
        if np.array_equal(found.groups, np.asarray(theirs.groups)):
            raise InputError(f"shortcut.{other} and shortcut.{name} have the same groups.\n{_cure(name, type(source))}")


def _cure(name: str, source: type[Source]) -> str:
    if source.group_keys:
        return f"Name this shortcut's own groups with shortcut.{name}.{source.group_keys[0]}."
    return 'This source has no key that chooses its groups. Draw this shortcut, or use data.source = "table".'


_TRIAL_IMAGES = 8


@dataclass(frozen=True, kw_only=True)
class Layers(Shortcut):
    """It draws combined values. Their names and rates come from the parts."""

    parts: Sequence[Part]
    layers: dict[int, Shortcut]
    """The drawn parts by position, lowest first."""

    def draw(self, images: np.ndarray, values: np.ndarray, scene: Scene) -> np.ndarray:
        return self._draw(images, combinations(sizes_of(self.parts))[:, values], scene, list(self.layers))

    def refuse_hidden(self, shape: Sequence[int], scene: Scene) -> None:
        """A layer that shows by itself must not be wiped out by any value of a later one."""
        noise = scene.random.randint(0, 256, (_TRIAL_IMAGES, *shape)).astype(np.uint8)

        def shows(lower: int, upper: int | None = None, value: int = 0) -> bool:
            versions = []
            for own in (0, len(self.parts[lower].value_names) - 1):
                values = np.full((len(self.parts), _TRIAL_IMAGES), value)
                values[lower] = own
                fixed = replace(scene, random=np.random.RandomState(0))
                versions.append(self._draw(noise.copy(), values, fixed, [lower] if upper is None else [lower, upper]))
            return not np.array_equal(versions[0], versions[1])

        for lower, upper in pairs_of(self.layers, 2):
            values = range(len(self.parts[upper].value_names))
            if shows(lower) and not all(shows(lower, upper, value) for value in values):
                raise InputError(
                    f"the shortcut {self.parts[upper].name} hides {self.parts[lower].name}.\n"
                    "Move one of them, or change shortcut.order."
                )

    def _draw(self, images: np.ndarray, values: np.ndarray, scene: Scene, positions: Sequence[int]) -> np.ndarray:
        # A stream for each, so that one layer's settings never move another's marks.
        seeds = scene.random.randint(2**31, size=len(self.parts), dtype=np.int64)
        for at in positions:
            own = replace(scene, random=np.random.RandomState(seeds[at]))
            images = np.require(drawn(self.layers[at], images, values[at], own), requirements=["C", "W"])
        return images


def layers_of(several: Several, parts: Sequence[Part]) -> Layers | None:
    """None if every part is natural."""
    layers = {at: member.kind for at, member in enumerate(several.members) if isinstance(member.kind, Shortcut)}
    return Layers(parts=parts, layers=layers) if layers else None
