"""The names that users give their classes, groups and splits."""

import re
from collections.abc import Iterable

SPLIT_NAMES = {
    **dict.fromkeys(("train", "training"), 0),
    **dict.fromkeys(("val", "valid", "validation", "validate", "dev"), 1),
    **dict.fromkeys(("test", "testing"), 2),
}


def in_order(names: Iterable[str]) -> list[str]:
    """The distinct names, alphabetically and with 2 before 10. Their order in a file plays no part."""

    def key(name: str) -> tuple[list[str], str]:
        return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", name.casefold())], name

    return sorted(set(names), key=key)
