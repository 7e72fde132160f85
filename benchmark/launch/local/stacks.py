"""Reading where a worker stood from the stacks that `faulthandler` printed."""

import linecache
import re
from pathlib import Path

from shortcut_bench.core.package import is_users

_FRAME = re.compile(r'^  File "([^<].*)", line (\d+) in (.*)$', re.MULTILINE)
_START_OF_A_WORKER = re.compile(r" in _live\n(?:  .*\n?)*")
"""Below it, a forked worker's stack holds its parent's frames, which may be the user's script."""


def where_it_stood(stacks: str) -> str:
    """The user's innermost line, or else the main thread's. Empty if there are no stacks."""
    threads = reversed(_START_OF_A_WORKER.sub(" in _live\n", stacks).split("\n\n"))
    frames = [
        (file.encode().decode("unicode_escape", "replace"), int(line), function)
        for thread in threads
        for file, line, function in _FRAME.findall(thread)
    ]
    if not frames:
        return ""
    file, line, function = next((frame for frame in frames if is_users(Path(frame[0]).resolve())), frames[0])
    # Reports show this, so it names the file without its folder.
    return f"{Path(file).name}, line {line}, in {function}:\n    {linecache.getline(file, line).strip()}"
