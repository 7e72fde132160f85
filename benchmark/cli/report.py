"""`report`: rebuild tables and figures from the records."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from shortcut_bench.cli.arguments import add_force, names, result_folders, suites_with_results
from shortcut_bench.core.errors import InputError
from shortcut_bench.core.needs import SELECTION_RULES
from shortcut_bench.suites.names import DEFAULT_SUITE, read_toml

if TYPE_CHECKING:
    from shortcut_bench.reporting.results.findings import Findings
    from shortcut_bench.reporting.style import Style
    from shortcut_bench.store.archive import Archive

_STYLE_OPTIONS: tuple[str, ...] = ("metric", "methods", "spread", "decimals", "caption", "label", "bare", "quoted")
_STYLE_OPTIONS += ("caption_latex", "columns", "notes", "wide", "text_width")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--suite", action="append", metavar="NAME", help=f"default {DEFAULT_SUITE}; give several for one table of all")
    add("--results", action="append", type=Path, metavar="DIR|FILE.zip", help="default ./results; several are merged")
    add("--with", dest="beside", choices=["published"], help="show your rows among the leaderboard's")
    add("--sweep", metavar="ID", help="a sweep's id, or its first characters; default: the latest")
    add("--selection", metavar="RULE", help=f"choose settings by {', '.join(SELECTION_RULES)}; default: the suite's")
    add(
        "--split",
        choices=["test", "validation"],
        help="validation shows how each setting did, and hides the test scores",
    )
    add("--spec", type=Path, metavar="FILE", help="rebuild a paper's named tables, figures and macros")
    add("--out", type=Path, metavar="DIR", help="where to write; default RESULTS/<suite>")
    add_force(parser)
    add = parser.add_argument_group("the table").add_argument
    add("--metric", help="accuracy, balanced_accuracy, worst_group_accuracy or auroc; default: the suite's")
    add("--methods", metavar="A,B", help="show only these rows, in this order")
    add("--columns", metavar="A,B", help="show only these columns of table.tex, in this order")
    add("--spread", choices=["std", "interval", "none"], help="what follows each mean; default std")
    add("--decimals", type=int, metavar="N", help="digits after the decimal point; default 2")
    add("--caption", metavar="TEXT", help="the caption of table.tex, as plain text")
    add("--caption-latex", metavar="LATEX", help="the caption of table.tex, as LaTeX that is copied unchanged")
    add(
        "--notes",
        nargs="?",
        const=True,
        choices=["brief", "full"],
        help="alone, prints every note in the terminal; full also prints them under a LaTeX table; default brief",
    )
    add("--wide", action="store_true", default=None, help="span both columns of a two-column paper")
    add("--text-width", type=float, metavar="PT", help="the width of your paper's text, in points; default 345")
    add("--label", help="the LaTeX label of table.tex; default tab:<suite>")
    add("--bare", action="store_true", default=None, help="write only the tabular, with no float around it")
    add("--quoted", action="store_true", default=None, help="show published figures beside ours")


def main(arguments: argparse.Namespace) -> int:
    from shortcut_bench.store.archive import warn_of_empty_folders
    from shortcut_bench.store.packs import is_pack, opened

    results, home = result_folders(arguments, must_exist=not (arguments.spec or arguments.beside))
    with opened(results) as folders:
        if arguments.spec:
            return _paper(arguments, folders if arguments.results else [])
        if arguments.beside:
            _refuse(arguments, ("selection",), "--with", "The published rows were chosen by their own rules.")
            if arguments.split == "validation":
                raise InputError("--split validation does not go with --with.\nLeave one of them out.")
        if is_pack(results[0]) and not arguments.suite:
            for suite in (packed := sorted(path.parent.name for path in folders[0].glob("*/sweeps"))):
                out = arguments.out if arguments.out and len(packed) == 1 else (arguments.out or home) / suite
                _one_suite(arguments, suite, folders, out)
            return 0
        suites = suites_with_results(arguments.suite, folders)
        warn_of_empty_folders(folders, suites)
        if len(suites) > 1:
            _across(arguments, suites, folders, arguments.out or home)
        else:
            _one_suite(arguments, suites[0], folders, arguments.out or home / suites[0])
    return 0


def _findings(arguments: argparse.Namespace, archive: "Archive") -> list["Findings"]:
    from shortcut_bench.core.console import say
    from shortcut_bench.leaderboard.joining import published_alone, with_published
    from shortcut_bench.reporting.results.findings import gather
    from shortcut_bench.reporting.results.sweeps import pick_sweep

    if arguments.beside and not (arguments.sweep or archive.plans() or archive.problems):
        say(f"These are the published rows alone, since {archive.stores[0].folder} has no sweep.")
        return published_alone(archive.stores[0].folder.name)
    findings = gather(archive, pick_sweep(archive, arguments.sweep), arguments.selection, arguments.split or "test")
    return with_published(findings) if arguments.beside else findings


def _one_suite(arguments: argparse.Namespace, suite: str, results: list[Path], out: Path) -> None:
    from shortcut_bench.core.console import say
    from shortcut_bench.reporting.build import write_report
    from shortcut_bench.reporting.results.sweeps import describe

    style, archive = _style(arguments), _archive(suite, results)
    report = write_report(_findings(arguments, archive), out, style, arguments.force)
    report.print(_wants_all_notes(arguments))
    shown = {plan.sweep_id for plan in report.frames[0].found.sweep.parts}
    if others := dict.fromkeys(f"\n  {describe(plan)}" for plan in archive.plans() if plan.sweep_id not in shown):
        say(f"Other sweeps, the latest first; --sweep ID rebuilds one:{''.join(others)}")


def _across(arguments: argparse.Namespace, suites: list[str], results: list[Path], out: Path) -> None:
    from shortcut_bench.core.console import say, warn
    from shortcut_bench.reporting.formats import terminal
    from shortcut_bench.reporting.formats.latex import to_latex
    from shortcut_bench.reporting.formats.markdown import MARKDOWN_HEADER, to_markdown
    from shortcut_bench.reporting.outputs import Outputs
    from shortcut_bench.reporting.references import bibliography
    from shortcut_bench.reporting.results.frame import frames_of
    from shortcut_bench.reporting.tables.across import suites_table

    _refuse(arguments, ("sweep", "split", "quoted"), "several suites", "Name one suite, or pin sweeps with --spec.")
    style, archives = _style(arguments), [_archive(suite, results) for suite in suites]
    frames = frames_of([found for archive in archives for found in _findings(arguments, archive)], style)
    table = suites_table(frames, style)
    files = {"suites.tex": to_latex([table], style), "suites.md": MARKDOWN_HEADER + to_markdown(table)}
    Outputs(out).write(files | bibliography(frames, out), force=arguments.force)
    for problem in (problem for archive in archives for problem in archive.problems):
        warn(f"skipped: {problem}.")
    terminal.show(table, all_notes=_wants_all_notes(arguments))
    if not _wants_all_notes(arguments):
        say("More notes are in suites.md; --notes prints them here.")
    say(f"suites.tex and suites.md are in {out}")


def _paper(arguments: argparse.Namespace, results: list[Path]) -> int:
    from shortcut_bench.leaderboard.joining import with_published
    from shortcut_bench.reporting.spec import build_paper

    options = ("suite", "sweep", "selection", "split", *_STYLE_OPTIONS)
    if arguments.beside:
        raise InputError("--with does not go with --spec.\nPut with_published = true under each of its [sweeps.NAME].")
    _refuse(arguments, options, "--spec", "The spec says what to build: put it there.")
    if arguments.out is None:
        raise InputError("--spec needs --out.\nAdd --out DIR, the folder that the paper reads its tables from.")
    spec = read_toml(arguments.spec)
    return 0 if build_paper(spec, arguments.spec, results, arguments.out, with_published, arguments.force) else 1


def _refuse(arguments: argparse.Namespace, options: tuple[str, ...], other: str, cure: str) -> None:
    for option in options:
        if getattr(arguments, option) is not None:
            raise InputError(f"--{option.replace('_', '-')} does not go with {other}.\n{cure}")


def _wants_all_notes(arguments: argparse.Namespace) -> bool:
    return arguments.notes in (True, "full")


def _archive(suite: str, results: list[Path]) -> "Archive":
    from shortcut_bench.store.archive import Archive
    from shortcut_bench.store.store import Store

    return Archive([Store(folder / suite) for folder in dict.fromkeys(results)])


def _style(arguments: argparse.Namespace) -> "Style":
    from shortcut_bench.reporting.style import Style

    chosen = {option: value for option in _STYLE_OPTIONS if (value := getattr(arguments, option)) is not None}
    if (methods := chosen.pop("methods", "all")) != "all":
        chosen["methods"] = names(methods)
    if "columns" in chosen:
        chosen["columns"] = names(chosen["columns"])
    if arguments.notes is True:  # To read the notes in the terminal must not change a paper's table.
        del chosen["notes"]
    style = Style(**chosen)
    style.check("the options")
    return style
