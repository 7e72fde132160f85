"""Several shortcuts at once: `[shortcut]` holds a named table for each, of any other kind."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields, replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import numpy as np

from shortcut_bench.core.errors import InputError
from shortcut_bench.core.parts import SEVERAL, combined_names
from shortcut_bench.core.settings import as_table, field_types, parse
from shortcut_bench.datasets.shortcut import SHORTCUTS, Shortcut, ShortcutKind, register_shortcut
from shortcut_bench.datasets.source import LabelledImages, Source, check_loaded
from shortcut_bench.datasets.splits.parts import Member, check_size, naming_the_part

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
                found = own.load(data_root)
                check_loaded(found)
            _check_groups(name, found, lists, source)
            lists[name] = found
        first = next(iter(lists.values())) if lists else source.load(data_root)
        check_loaded(first)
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
        for key in sorted(own.keys() - field_types(kind).keys()):
            if key.startswith("group"):
                raise InputError(
                    f"unknown key 'shortcut.{name}.{key}'.\n"
                    + (
                        'Only the kinds "natural" and "none" use groups.'
                        if issubclass(kind, Shortcut)
                        else _cure(name, source)
                    )
                )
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
