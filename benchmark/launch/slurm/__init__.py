"""Scripts, submission, jobs, the queue and cancelling."""
