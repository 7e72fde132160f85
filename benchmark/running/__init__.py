"""One run from start to record, and the launchers that run a whole plan."""
