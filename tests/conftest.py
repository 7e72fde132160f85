import os

# No test may reach for a data set's real download address.
os.environ["SHORTCUT_BENCH_OFFLINE"] = "1"
os.environ.setdefault("OMP_NUM_THREADS", "1")
