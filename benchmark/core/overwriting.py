"""No command replaces a file that it reads, nor, without --force, one that it did not write.

A command knows its own output by its contents. So nothing is kept beside it, it may be moved or copied, and what an
earlier release wrote is known too.
"""

from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from shortcut_bench.core.errors import InputError
from shortcut_bench.core.folders import Where

_OPENING_BYTES = 4096


def check_outputs(
    outputs: Iterable[Path],
    is_ours: Callable[[Path], bool],
    *,
    inputs: Iterable[Where] = (),
    force: bool = False,
    cure: str = "Give --out another name",
) -> None:
    """Raise InputError unless the command may write all of `outputs`. Call it once, before the work starts.

    is_ours: whether this command, in any release, wrote the file that lies there now. It is asked only about plain
        files that are not empty. For text, `opens_with` will do; a manifest of checksums may answer too.
    inputs: the files that the user named for reading. Even `force` does not replace one, under any name or link.
    force: the command's --force, which `cli.arguments.add_force` adds. In Python, it is the keyword `force`.
    cure: how to write elsewhere, with no full stop.
    """
    present = [path for path in outputs if path.exists()]
    for path in present:
        if not path.is_file():
            raise InputError(f"{path} is {'a folder' if path.is_dir() else 'not a plain file'}.\n{cure}.")
    for source in inputs:
        for path in present:
            with suppress(OSError, ValueError):  # The input may be a pattern, or be gone.
                if path.samefile(source):
                    raise InputError(f"{path} is an input, and would be overwritten.\n{cure}.")
    for path in present:
        if not force and path.stat().st_size and not is_ours(path):
            raise InputError(
                f"{path} would be overwritten, and this command did not write it.\n{cure}, or add --force."
            )


def opens_with(*openings: str) -> Callable[[Path], bool]:
    """An `is_ours` for text that starts with one of these, such as a CSV file's header or a first comment."""

    def is_ours(path: Path) -> bool:
        with path.open("rb") as file:
            return file.read(_OPENING_BYTES).startswith(tuple(opening.encode() for opening in openings))

    return is_ours
