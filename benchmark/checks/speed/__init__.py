"""Training speed: a conventional loop, ours, and the bare step, side by side."""
