"""The entry point of a checkout; `shortcut-bench` is the same command, installed."""

import sys
from importlib.util import find_spec
from pathlib import Path
from shlex import join

if __name__ == "__main__":
    if find_spec("shortcut_bench") is None:
        install = join([sys.executable, "-m", "pip", "install", "-e", str(Path(__file__).resolve().parent)])
        print(f"error: Shortcut Bench is not installed in this Python.\nInstall it with: {install}", file=sys.stderr)
        sys.exit(2)

    from shortcut_bench.cli import main

    sys.exit(main())
