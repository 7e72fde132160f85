"""Publish results. Pictures and labels are never copied.

python scripts/publish.py board RESULTS|FILE.zip [SUITE ...]    store the latest sweep's rows on the leaderboard
python scripts/publish.py board                                 only write the leaderboard's tables again
python scripts/publish.py table RESULTS/SUITE results/published/FOLDER [--quoted]    copy any other table
"""

import shutil
import sys
from pathlib import Path

from shortcut_bench.core.errors import InputError
from shortcut_bench.leaderboard.leaderboard import gather_board, leaderboard_texts
from shortcut_bench.leaderboard.publishing import follows_the_protocol, publish
from shortcut_bench.leaderboard.stored import published_suites, read_published
from shortcut_bench.reporting.build import write_report
from shortcut_bench.reporting.outputs import write_if_changed
from shortcut_bench.reporting.results.findings import gather
from shortcut_bench.reporting.results.sweeps import pick_sweep
from shortcut_bench.reporting.style import Style
from shortcut_bench.store.archive import Archive
from shortcut_bench.store.packs import opened
from shortcut_bench.store.store import Store
from shortcut_bench.suites.panels import board_suites

CHECKOUT = Path(__file__).parents[1]
BOARD = CHECKOUT / "results/published/board"
_TABLES = ("table.tex", "table.md", "table.csv", "references.bib")


def store_rows(results: Path, suites: list[str]) -> list[str]:
    """Return why each suite was refused. The others are stored all the same."""
    refusals = []
    with opened([results]) as [folder]:
        for suite in suites or [name for name in board_suites() if (folder / name).is_dir()]:
            try:
                store_suite(folder / suite)
            except InputError as error:
                refusals.append(f"{suite} is left out: {error}")
    return refusals


def store_suite(folder: Path) -> None:
    archive, suite = Archive([Store(folder)]), folder.name
    [found] = gather(archive, pick_sweep(archive, None))
    earlier = read_published(suite).suite.rows if suite in published_suites() else []
    stored = publish(found)
    print(suite)
    for result in found.rows:
        if (name := result.row.name) in stored:
            fate = "replaced, as its settings have changed" if name in earlier else "added"
        elif follows_the_protocol(found, result):
            fate = "left as published, with the same settings"
        else:
            fate = f"left out ({result.status}), as it has not finished by the board's protocol"
        print(f"  {name}: {fate}.")


def generated_files() -> dict[Path, str]:
    """All that is made from the stored runs."""
    return {BOARD / name: text for name, text in leaderboard_texts(gather_board([]), BOARD).items()}


def copy_table(source: Path, target: Path, quoted: bool) -> None:
    archive = Archive([Store(source)])
    sweep = pick_sweep(archive, None)
    if not write_report(gather(archive, sweep), source, Style(quoted=quoted)).complete:
        sys.exit("The table has a hole. Run its command again first.")
    target.mkdir(parents=True, exist_ok=True)
    for name in _TABLES:
        shutil.copyfile(source / name, target / name)
    then = f"python run_all.py report --suite {sweep.plan.suite} --quoted\n" if quoted else ""
    (target / "command.txt").write_text(f"{sweep.plan.command}\n{then}")


def main(arguments: list[str]) -> None:
    match arguments:
        case ["table", source, target, *flags]:
            copy_table(Path(source), Path(target), "--quoted" in flags)
        case ["board", *words]:
            refusals = store_rows(Path(words[0]), words[1:]) if words else []
            for path, text in generated_files().items():
                write_if_changed(path, text.encode())
            if refusals:
                sys.exit("\n".join(refusals))
        case _:
            sys.exit(__doc__)


if __name__ == "__main__":
    try:
        main(sys.argv[1:])
    except InputError as error:
        sys.exit(f"error: {error}")
