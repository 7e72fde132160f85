"""The command line: one module a command."""

from shortcut_bench.cli.dispatch import main

__all__ = ["main"]
