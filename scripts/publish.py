"""Copy a suite's latest table into results/published, with the command that made it. Pictures are never copied.

python scripts/publish.py RESULTS/SUITE results/published/SUITE[/VARIATION]
"""

import shutil
import sys
from pathlib import Path

from shortcut_bench.records.store import Store
from shortcut_bench.reporting.build import build_report
from shortcut_bench.reporting.results.sweeps import find_plan


def publish(source: Path, target: Path) -> None:
    store = Store(source)
    plan = find_plan(store)
    if not build_report(store, plan).complete:
        sys.exit("The table has a hole. Run its command again first.")
    target.mkdir(parents=True, exist_ok=True)
    for name in ("table.tex", "table.md", "table.csv"):
        shutil.copyfile(source / name, target / name)
    (target / "command.txt").write_text(plan.command + "\n")


if __name__ == "__main__":
    publish(Path(sys.argv[1]), Path(sys.argv[2]))
