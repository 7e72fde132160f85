"""Checks that users run: `doctor`, `speed` and the contract test."""
