"""`--set KEY=VALUE`."""

import re
import tomllib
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
