"""`discover`: find the images that a trained model fails on, with no column that names the shortcut."""

from argparse import ArgumentParser, Namespace

from shortcut_bench.cli.arguments import as_fields
from shortcut_bench.cli.own_model import add_subject_options


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--out", default="found", metavar="DIR", help="for the page, the tables and the suite (default: ./found)")
    add("--unseen", action="store_true", help="the model was trained on none of these images, so they may be split")
    add("--private", action="store_true", help="leave your pictures out of the page")
    add("--encoder", metavar="NAME|none", help="a pretrained encoder to look through (default: timm:resnet18.a1_in1k)")
    add("--words", metavar="NAME|none", help="an image-text encoder (default: hf:google/siglip-base-patch16-224)")
    add("--cache", metavar="DIR", help="for the encoder's features and the shallow networks (default: OUT/.cache)")
    add_subject_options(parser)


def main(arguments: Namespace) -> int:
    from shortcut_bench.core.console import say, warn
    from shortcut_bench.core.folders import absolute
    from shortcut_bench.diagnose.discover.discover import discover
    from shortcut_bench.diagnose.discover.findings import CAUTION
    from shortcut_bench.reporting.escaping import plain

    found = discover(**as_fields(arguments))
    slices = [f"{number}. {found.sentence_on(each)}" for number, each in enumerate(found.found, 1) if each.flagged]
    print(*map(plain, [found.answer, *slices, *([CAUTION] if slices else [])]), sep="\n", flush=True)
    for note in found.notes:
        say(plain(note))
    for warning in found.warnings:
        warn(plain(warning))
    holds = "" if arguments.private or not slices else " It holds some of your pictures; --private leaves them out."
    say(f"Open {absolute(arguments.out) / 'discover.html'}; slices.csv and images.csv lie beside it.{holds}")
    say(plain(found.next_step))
    return 0
