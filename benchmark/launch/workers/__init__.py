"""Worker processes, and the process that supervises them, on this machine or inside a SLURM job."""
