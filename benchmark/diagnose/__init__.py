"""Diagnosing a trained model: `audit` and `discover`."""
