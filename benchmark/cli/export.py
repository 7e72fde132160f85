"""`export`: write a row's model as a file that torch alone can load."""

from argparse import ArgumentParser, Namespace

from shortcut_bench.cli.chosen_model import add_model_options, chosen_model
from shortcut_bench.core.console import say
from shortcut_bench.core.phrases import some
from shortcut_bench.reporting.escaping import plain


def add_arguments(parser: ArgumentParser) -> None:
    add_model_options(parser)
    parser.add_argument("--out", default="model.pt2", metavar="FILE.pt2", help="default: ./model.pt2")


def main(arguments: Namespace) -> int:
    from shortcut_bench.models.exporting import is_an_export

    model = chosen_model(arguments, is_an_export)
    model.export(arguments.out)
    shape = ", ".join(map(str, model.image_shape))
    given = "floats in [0, 1]" if model.image_shape[1:] else "features"
    say(f"Wrote {arguments.out}: from {given}, (n, {shape}), to scores of {plain(some(model.classes))}.")
    if not model.image_shape[1:]:
        say(model.input_in_words)
    say(f"Load it with torch.export.load({arguments.out!r}).module().")
    return 0
