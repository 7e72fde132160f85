"""Time `report` on made-up records: 9 methods x 5 seeds on 20,000 test images, and ten times the runs in three ways.

python scripts/measure/report.py
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from shortcut_bench.store.store import Store

ROOT = Path(__file__).parents[2]
sys.path.insert(0, str(ROOT / "tests" / "support"))
from made_up_records import ROBUST, Model, write_sweep  # noqa: E402

CASES = [(9, 1, 5), (9, 1, 50), (9, 10, 5), (90, 1, 5)]
"""Methods, candidates of each, seeds."""


def timed_report(results: str) -> str:
    command = [sys.executable, str(ROOT / "run_all.py"), "report", "--suite", "made_up", "--results", results]
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{' '.join(command)} failed.")
    megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return f"{time.perf_counter() - start:.1f} | {usage.ru_utime + usage.ru_stime:.1f} | {megabytes:.0f}"


def main() -> None:
    print("| Methods × candidates × seeds | Wall, s | CPU, s | Memory, MB |\n| --- | --: | --: | --: |")
    for methods, candidates, seeds in CASES:
        with tempfile.TemporaryDirectory() as results:
            models = [Model(f"method_{number}", [ROBUST] * candidates) for number in range(methods)]
            write_sweep(Store(Path(results, "made_up")), models, seeds, size=20_000)
            print(f"| {methods} × {candidates} × {seeds} | {timed_report(results)} |", flush=True)
            if (methods, candidates, seeds) == CASES[0]:
                print(f"| the same again, its figures unchanged | {timed_report(results)} |", flush=True)


if __name__ == "__main__":
    main()
