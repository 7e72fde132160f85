"""The contract test that every built-in method passes, for users' methods too."""

from shortcut_bench.checks.contract.contract import check_method

__all__ = ["check_method"]
