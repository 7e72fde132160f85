"""Shortcut Bench: a benchmark for methods that keep image classifiers from learning shortcuts."""
