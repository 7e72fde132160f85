"""The fast path on a GPU, and the checks that it works there."""
