"""A sweep: what is missing, and training that on this machine or in SLURM jobs."""
