"""A whole sweep: what is missing, launching that, a dry run, and each run's state."""
