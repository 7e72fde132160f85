"""Numbers and lists in sentences."""

from collections.abc import Iterable


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listed(names: Iterable[str]) -> str:
    *others, last = names
    if any("," in name for name in [*others, last]):
        return f"{'; '.join(others)}; and {last}" if others else last
    return f"{', '.join(others)} and {last}" if others else last
