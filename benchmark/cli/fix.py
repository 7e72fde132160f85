"""`fix`: from a folder of images to a model that leans less on a shortcut."""

from argparse import ArgumentParser, BooleanOptionalAction, Namespace

from shortcut_bench.cli.arguments import as_fields
from shortcut_bench.cli.own_model import add_subject_options


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("examples", nargs="?", metavar="FOLDER", help="a folder with a folder of images for each class, or a table")
    add("--out", metavar="DIR", help="for the model, the table, the page and your answers (default: ./fixed)")
    add("--words", nargs="+", metavar="SENTENCE", help="describe each value of the shortcut, in place of labelling")
    add("--labels", metavar="FILE", help="or give a table with `file` and `group` for some images")
    add("--ask", action=BooleanOptionalAction, help="whether to serve the labelling page (default: in a terminal)")
    add("--budget", type=int, metavar="N", help="how many images to ask about (default: 200)")
    add("--port", type=int, metavar="N", help="the page's port on 127.0.0.1 (default: a free one)")
    add("--unseen", action="store_true", help="your --model was not trained on the images marked train")
    add("--private", action="store_true", help="leave your pictures out of the page that is written")
    add("--encoder", metavar="NAME", help="the pretrained encoder (default: timm:resnet50.a1_in1k)")
    add("--text-encoder", metavar="NAME|none", help="guesses and reads words (default: SigLIP, 0.8 GB)")
    add("--cache", metavar="DIR", help="for decoded images and features (default: OUT/.cache)")
    parser.epilog = "Without --model, --size is the images' usual one, at most 224, and --crop is none."
    add_subject_options(parser, without=("score-column", "text-column"))


def main(arguments: Namespace) -> int:
    from shortcut_bench.core.console import say, warn
    from shortcut_bench.diagnose.fix.fix import IMAGES, MODEL, PAGE, fix
    from shortcut_bench.reporting.escaping import plain

    found = fix(**as_fields(arguments))
    print(*map(plain, filter(None, [found.answer, found.groups_from, found.needs])), sep="\n", flush=True)
    for warning in found.warnings:
        warn(plain(warning))
    say(f"Open {found.out / PAGE}; {MODEL} and {IMAGES} lie beside it.")
    return 0
