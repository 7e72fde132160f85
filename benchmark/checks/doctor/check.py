"""One line of the doctor's answer."""

from collections.abc import Callable

from msgspec import Struct

from shortcut_bench.core.errors import InputError
from shortcut_bench.core.user_mistakes import describe_mistake


class Check(Struct, frozen=True):
    check: str
    ok: bool
    detail: str
    """What was found. After a failure, the cause and the cure."""


def checked(name: str, look: Callable[[], str]) -> Check:
    """`look` says what it found, or raises InputError with the cause and the cure."""
    try:
        return Check(name, True, look())
    except InputError as error:
        return Check(name, False, str(error))
    except Exception as error:  # one check's surprise must not hide the others' answers
        return Check(name, False, f"{describe_mistake(error)}\nFix that, then run `doctor` again.")
