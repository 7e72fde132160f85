"""`--set KEY=VALUE`."""

import re
import tomllib
from collections.abc import Iterable, Mapping
from typing import Any

from shortcut_bench.core.errors import InputError


def parse_override(text: str) -> dict[str, Any]:
    """`a.b=1` becomes `{"a": {"b": 1}}`."""
    key, equals, value = text.partition("=")
    parts = [part.strip() for part in key.split(".")]
    if not equals or not all(parts):
        raise InputError(f"--set {text!r} is not KEY=VALUE.\nWrite it like --set training.steps=500.")
    table = _parse_value(value.strip(), text)
    for part in reversed(parts):
        table = {part: table}
    return dict(table)


def flat_settings(overrides: Iterable[str]) -> dict[str, Any]:
    """`a.b=1` and `a={b=1}` both become `{"a.b": 1}`."""
    return {key: value for text in overrides for key, value in flattened(parse_override(text)).items()}


def flattened(table: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in table.items():
        flat |= flattened(value, f"{prefix}{key}.") if isinstance(value, Mapping) else {prefix + key: value}
    return flat


def _parse_value(value: str, text: str) -> Any:
    try:
        parsed = tomllib.loads(f"value = {value}")
        if len(parsed) == 1:
            return parsed["value"]
    except (tomllib.TOMLDecodeError, RecursionError):
        pass
    if value.lower() in ("true", "false"):
        return value.lower() == "true"
    if re.fullmatch(r"[-+]?(\d+\.|\.\d+)", value):
        return float(value)
    # A shell strips the quotes from ["a","b"].
    if re.fullmatch(r"\[[^\[\]{}]*\]", value):
        return [_parse_value(item.strip(), text) for item in value[1:-1].split(",")]
    if value[:1] in ("[", "{"):
        raise InputError(f"--set {text!r}: the value is not valid TOML.\nClose its brackets, and quote its text.")
    return value
