"""The cache: entries that are built once under a lock, who is using them, and cleaning."""
