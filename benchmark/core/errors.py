"""The errors that users see."""

from collections.abc import Collection, Iterable
from difflib import get_close_matches


class InputError(Exception):
    """Raised for bad input. The message gives the cause and the cure, and a command then exits with status 2."""


class NotApplicable(Exception):
    """Raise it in `fit` if a method cannot work on this data. The table shows n/a, with the message as the reason."""


class RunError(Exception):
    """A run cannot go on, for a reason that the message explains. It is recorded as failed."""


class Diverged(RunError):
    """A loss or a score is no longer finite."""


class DamagedFile(Exception):
    """A file that we wrote no longer reads back whole."""


class NewerFormat(Exception):
    """A file was written by a later release. It is not damaged, and must be left as it is."""


class DeviceLost(Exception):
    """A CUDA error, after which nothing in this process can use the GPU."""


def check_count(flag: str, number: int | None, least: int = 1) -> None:
    if number is not None and number < least:
        raise InputError(f"{flag} cannot be {number}.\nGive a whole number that is at least {least}.")


def unknown_name(kind: str, name: str, known: Iterable[str], where: str = "") -> InputError:
    """An error for a misspelt name that offers the nearest ones."""
    by_folded = {option.casefold(): option for option in known}
    nearest = [by_folded[match] for match in get_close_matches(name.casefold(), by_folded, n=3, cutoff=0.55)]
    lines = [f"unknown {kind} {name!r}{f' in {where}' if where else ''}."]
    if nearest:
        lines.append(f"Did you mean {' or '.join(nearest)}?")
    lines.append(f"Choose from: {', '.join(sorted(by_folded.values())) or '(there are none)'}.")
    return InputError("\n".join(lines))


def check_names(kind: str, names: Iterable[str], known: Collection[str], where: str = "") -> None:
    for name in names:
        if name not in known:
            raise unknown_name(kind, name, known, where)
