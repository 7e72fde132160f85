"""`clean`: free the cache and keep the results."""

from argparse import ArgumentParser, Namespace

from rich.filesize import decimal

from shortcut_bench.cli.arguments import add_cache, add_results
from shortcut_bench.core.folders import Folders
from shortcut_bench.launch.slurm.queue import read_queue
from shortcut_bench.store.cache.cleaning import cached_entries, clean, size_of


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--suite", metavar="NAME", help="ignored: suites share their cache, and all of it is freed")
    add_results(parser)
    add_cache(parser)
    parser.add_argument("--dry-run", action="store_true", help="say how much would be freed, and delete nothing")


def main(arguments: Namespace) -> int:
    cache = Folders.of(results=arguments.results, cache=arguments.cache).cache
    if not (entries := cached_entries(cache)):
        print(f"There is nothing to free in {cache}.")
    elif arguments.dry_run:
        print(f"Cleaning would free {decimal(size_of(entries))} in {cache}.")
    else:
        print(f"Freed {decimal(clean(cache, read_queue))} in {cache}, for all suites. Finished runs are kept.")
    return 0
