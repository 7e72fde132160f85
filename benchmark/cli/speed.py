"""`speed`: a conventional loop, ours and the bare step, side by side."""

import json
from argparse import ArgumentParser, Namespace
from typing import Any

from rich.console import Console
from rich.table import Table

from shortcut_bench.core.errors import InputError


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--json", action="store_true", help="print a list of rows")
    add("--device", help="cpu, cuda or mps; default: the best there is")
    add("--preset", choices=("quick", "paper"), help="time this preset's networks (default: paper on CUDA, else quick)")
    add("--rounds", type=int, default=7, help="how many times each training loop is timed (default 7)")
    add("--seconds", type=float, default=1.0, help="how long each timing lasts (default 1)")


def main(arguments: Namespace) -> int:
    if arguments.rounds < 1 or not 0 < arguments.seconds <= 3600:
        raise InputError("--rounds or --seconds is out of range.\nGive at least 1 round, of up to 3600 seconds.")
    from shortcut_bench.checks.speed.comparison import RATIOS, compare

    rows = compare(arguments.preset, arguments.device, arguments.rounds, arguments.seconds)
    if arguments.json:
        print(json.dumps(rows, indent=2))
    else:
        _print_table(rows, RATIOS)
    return 0


def _print_table(rows: list[dict[str, Any]], ratios: dict[tuple[str, str], str]) -> None:
    first, best = rows[0], " and ".join(str(row["best_baseline_workers"]) for row in rows)
    table = Table("", *(row["workload"] for row in rows), box=None)
    for name, label in (
        ("baseline", f"baseline, {first['baseline_workers']} workers"),
        ("best_baseline", f"baseline, best ({best} workers)"),
        ("ours", f"ours ({first['precision']}, {first['path']})"),
        ("limit", "limit"),
        ("together", f"ours, {first['runs_together']} runs at once"),
    ):
        table.add_row(label, *("{:,.0f} ({:,.0f}-{:,.0f})".format(r[f"{name}_ips"], *r[f"{name}_range"]) for r in rows))
    table.add_row()
    for (above, below), label in ratios.items():
        name = f"{above}_over_{below}"
        table.add_row(label, *("{:.2f} ({:.2f}-{:.2f})".format(row[name], *row[f"{name}_range"]) for row in rows))
    print(
        f"Images a second on {first['device']}: median (range) of {first['rounds']} rounds, "
        f"{first['image_size']} pixels, batches of {first['batch_size']}, {first['threads']} threads."
    )
    Console(markup=False, highlight=False).print(table)
