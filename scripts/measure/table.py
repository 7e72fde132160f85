"""Time a whole `run` command from an empty folder: wall time, peak memory, and the share that is not training. Linux.

python scripts/measure/table.py RESULTS [options of run]
"""

import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import msgspec

from shortcut_bench.core.machine import usable_cores
from shortcut_bench.store.record import Record


def megabytes(pid: int) -> float:
    """The proportional set size of a process and its descendants, which counts shared pages once."""
    total = 0.0
    with suppress(OSError):
        lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
        total += sum(int(line.split()[1]) / 1024 for line in lines if line.startswith("Pss:"))
        for children in Path(f"/proc/{pid}/task").glob("*/children"):
            total += sum(megabytes(int(child)) for child in children.read_text().split())
    return total


def main(results: Path, options: list[str]) -> None:
    if results.exists():
        sys.exit(f"{results} exists. Give a new folder, so that nothing is cached.")
    command = [sys.executable, str(Path(__file__).parents[2] / "run_all.py"), "--results", str(results), *options]
    started, memory = time.time(), [0.0]
    process = subprocess.Popen([*command, "--launcher", "local"], stdout=subprocess.DEVNULL)

    def watch() -> None:
        while process.returncode is None:
            memory.append(megabytes(process.pid))
            time.sleep(1)

    threading.Thread(target=watch, daemon=True).start()
    if process.wait():
        sys.exit("The command failed.")
    ended = time.time()

    files = list(results.glob("*/runs/*/*.json"))
    records = [msgspec.json.decode(file.read_bytes(), type=Record) for file in files]
    ends = [file.stat().st_mtime for file in files]
    start_up = min(end - record.wall_seconds for end, record in zip(ends, records, strict=True)) - started
    training = sum(stage.seconds for record in records for stage in record.stages if not stage.reused)
    # All that a run does outside the loop, waiting for another worker's stage included.
    evaluation = (sum(record.wall_seconds for record in records) - training) / min(usable_cores(), len(records))
    report, wall = ended - max(ends), ended - started
    print(f"wall {wall:.1f} s, peak memory {max(memory):.0f} MB")
    print(f"start-up {start_up:.1f} s, evaluation and saving {evaluation:.1f} s, report {report:.1f} s")
    print(f"not training: {(start_up + evaluation + report) / wall:.0%}")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
