"""Training in worker processes on one machine."""
