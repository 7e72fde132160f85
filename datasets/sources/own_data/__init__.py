"""The parts of `table` and `folders`, the two sources for a user's own images."""
