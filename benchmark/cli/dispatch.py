"""Choosing the command. Its module is imported only when it runs, so that the light ones stay light."""

import argparse
import atexit
import errno
import gc
import io
import sys
from collections.abc import Sequence
from importlib import import_module

from shortcut_bench.core.errors import InputError, NewerFormat, unknown_name
from shortcut_bench.core.files import is_disk_full
from shortcut_bench.core.machine import limiting_threads

COMMANDS = {
    "run": "train a suite's methods and write its table (the default command)",
    "doctor": "check that a sweep will work on this machine or cluster",
    "report": "rebuild tables and figures from the records",
    "leaderboard": "rank the methods on four panels, from the published runs and yours",
    "import": "turn the predictions of your own training script into a row",
    "pack": "put results into one zip file, to hand on",
    "status": "show a sweep's done, running, pending and failed runs",
    "cancel": "cancel a sweep's SLURM jobs",
    "prepare": "fetch, check and cache a suite's data",
    "clean": "free the cache and keep the results",
    "list": "list the suites and the methods",
    "fix": "from a folder of images to a model that leans less on a shortcut, with a few labels of it",
    "audit": "find what a trained model's score moves with, and its worst group",
    "discover": "find the images that a trained model fails on, with no column that names the shortcut",
    "export": "write a row's model as a file that torch alone can load",
    "predict": "score image files with a row's model",
    "speed": "measure training speed against a conventional loop",
    "selftest": "try everything that uses a GPU in ten minutes, and write one file to send to us",
}


def main(argv: Sequence[str] | None = None) -> int:
    """Exit status: 0 done or submitted, 1 a run failed, 2 bad input, 130 interrupted."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # As on standard error: names may not fit an ASCII locale.
    atexit.register(gc.freeze)  # Python's last collection of torch's objects would take half a second.
    try:
        return _dispatch(list(sys.argv[1:] if argv is None else argv))
    except (InputError, NewerFormat) as error:
        return _fail(str(error), 2)
    except KeyboardInterrupt:
        print("\nInterrupted. The same command goes on where this one stopped.", file=sys.stderr)
        return 130
    except OSError as error:
        if is_disk_full(error):
            cure = "Free some space, or move --cache or --results. The same command then goes on where it stopped."
            return _fail(f"there is no room to write {error.filename or 'a file'}.\n{cure}", 1)
        if error.errno in (errno.EACCES, errno.EROFS, errno.ENOTDIR, errno.EEXIST, errno.EISDIR):
            cure = "Check that path; --results and --cache must be folders that you can write to."
            return _fail(f"cannot use {error.filename}: {error.strerror}.\n{cure}", 2)
        raise


def _dispatch(words: list[str]) -> int:
    named = bool(words) and not words[0].startswith("-")
    name = words.pop(0) if named else "run"
    if name not in COMMANDS:
        raise unknown_name("command", name, COMMANDS)
    overview = "commands (each has its own --help):\n" + "\n".join(f"  {c:13}{text}" for c, text in COMMANDS.items())
    parser = argparse.ArgumentParser(
        prog=f"shortcut-bench {name if named else '[COMMAND]'}",
        description=f"{name}: {COMMANDS[name]}",
        epilog=None if named else overview,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    command = import_module(f"shortcut_bench.cli.{name}")
    command.add_arguments(parser)
    arguments = parser.parse_args(words)
    with limiting_threads(1, "blas"):  # torch keeps its own threads.
        status: int = command.main(arguments)
    return status


def _fail(message: str, status: int) -> int:
    print(f"error: {message}", file=sys.stderr)
    return status
