"""The contract test: what the benchmark relies on in a method."""
