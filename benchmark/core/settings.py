"""Settings are frozen dataclasses. This module fills them from TOML values and checks them."""

import dataclasses
import math
from collections.abc import Mapping
from functools import cache
from typing import Annotated, Any, TypeVar, get_type_hints

import msgspec
from msgspec import Meta
from msgspec import inspect as types

from shortcut_bench.core.errors import InputError, unknown_name
from shortcut_bench.core.key_names import key

T = TypeVar("T")

Count = Annotated[int, Meta(ge=1)]
Natural = Annotated[int, Meta(ge=0)]
Positive = Annotated[float, Meta(gt=0)]
NonNegative = Annotated[float, Meta(ge=0)]
Probability = Annotated[float, Meta(ge=0, le=1)]
Share = Annotated[float, Meta(gt=0, lt=1)]
Prompts = tuple[Annotated[str, Meta(pattern=r"\S")], ...]


@cache
def field_types(kind: type) -> dict[str, Any]:
    hints = get_type_hints(kind, include_extras=True)
    return {field.name: hints[field.name] for field in dataclasses.fields(kind) if field.init}


def parse(kind: type[T], values: Mapping[str, Any], section: str) -> T:
    """Build the dataclass `kind` from the table called `section`.

    Its `__post_init__` may raise ValueError for fields that contradict each other.
    """
    if not isinstance(values, Mapping):
        raise InputError(f"{section} must be a table of settings, not {values!r}.\nWrite {section}.KEY = VALUE.")
    fields = {name: parse_field(kind, name, value, section) for name, value in values.items()}
    for field in dataclasses.fields(kind):  # type: ignore[arg-type]
        has_default = field.default is not dataclasses.MISSING or field.default_factory is not dataclasses.MISSING
        if field.init and not has_default and field.name not in fields:
            raise InputError(f"{section}.{field.name} is missing.\nAdd it to the suite file, or give it with --set.")
    try:
        return kind(**fields)
    except ValueError as error:
        raise InputError(f"{section}: {error}") from None


def parse_field(kind: type, name: str, value: Any, section: str) -> Any:
    hints = field_types(kind)
    prefix = f"{section}." if section else ""
    if name not in hints:
        raise unknown_name("key", prefix + name, [prefix + known for known in hints])
    try:
        if isinstance(value, float) and not math.isfinite(value):
            raise msgspec.ValidationError
        return msgspec.convert(value, hints[name])
    except msgspec.ValidationError:
        wanted = _describe(types.type_info(hints[name]))
        raise InputError(f"{key(name, section)} cannot be {value!r}.\nSet it to {wanted}.") from None


def is_grid(kind: type, name: str, value: Any) -> bool:
    """Whether `value` lists several values of a field, as opposed to being one value that is a list."""
    if not isinstance(value, list) or name not in field_types(kind):
        return False
    try:
        msgspec.convert(value, field_types(kind)[name])
    except msgspec.ValidationError:
        takes_list = "list of" in _describe(types.type_info(field_types(kind)[name]))
        return not takes_list or (bool(value) and all(isinstance(item, list) for item in value))
    return False


def as_table(settings: Any) -> dict[str, Any]:
    """The fields as JSON values, which `parse` reads back."""
    table: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(settings))
    return table


def identity(settings: Any) -> dict[str, Any]:
    """The fields that differ from their defaults. Only these enter an id, so a new setting changes no id."""
    defaults = {field.name: field.default for field in dataclasses.fields(settings)}
    return {name: value for name, value in as_table(settings).items() if getattr(settings, name) != defaults[name]}


def _describe(info: types.Type) -> str:
    match info:
        case types.Metadata():
            return _describe(info.type)
        case types.IntType() | types.FloatType():
            limits = {"above": info.gt, "at least": info.ge, "below": info.lt, "at most": info.le}
            bounds = " and ".join(f"{word} {limit:g}" for word, limit in limits.items() if limit is not None)
            noun = "a whole number" if isinstance(info, types.IntType) else "a number"
            return f"{noun} that is {bounds}" if bounds else noun
        case types.BoolType():
            return "true or false"
        case types.StrType():
            return f"text that matches {info.pattern}" if info.pattern else "text (in quotes)"
        case types.LiteralType():
            return "one of " + ", ".join(map(str, info.values))
        case types.UnionType():
            return ", or ".join(_describe(option) for option in info.types if not isinstance(option, types.NoneType))
        case types.TupleType():
            items = "; ".join(dict.fromkeys(map(_describe, info.item_types)))
            return f"a list of {len(info.item_types)} values, each {items}"
        case types.VarTupleType() | types.ListType():
            return f"a list of {'one or more ' if info.min_length else ''}values, each {_describe(info.item_type)}"
        case types.DictType() | types.StructType() | types.DataclassType():
            return "a table"
        case _:
            return type(info).__name__.removesuffix("Type")
