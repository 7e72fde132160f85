"""Where runs happen: on this machine, or in SLURM jobs."""
