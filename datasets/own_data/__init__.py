"""A user's table or folders, read in one way for suites, `audit` and `discover`. Start at `reader`."""
