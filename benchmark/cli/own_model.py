"""The options by which `audit` and `discover` read a user's table, images and model."""

from argparse import _ActionsContainer
from contextlib import suppress


def add_table_options(parser: _ActionsContainer, required: bool) -> None:
    add = parser.add_argument
    forms = "CSV, Parquet or JSON Lines: a row an image, held out from training"
    add("--table", required=required, nargs="+", metavar="FILE", help=forms)
    add("--label-column", required=required, metavar="NAME", help="the true class")
    add("--score-column", metavar="NAME", help="the last class's probability, or a column a class: a,b,c")
    add("--patient-column", metavar="NAME", help="makes the intervals allow for patients")
    add("--path-column", metavar="NAME", help="each image's file")
    add("--path-pattern", metavar="{a}/{b}.png", help="or else its path, made from several columns")
    add("--image-column", metavar="NAME", help="or else the image itself, in Parquet")


def add_model_options(parser: _ActionsContainer) -> None:
    add = parser.add_argument
    add("--model", metavar="FILE.py:FUNCTION", help="returns a module from images in [0, 1] to scores")
    add("--classes", metavar="a,b", help="all of them, in the model's order (default: sorted)")
    add("--threshold", type=float, metavar="P", help="for two classes (default: 0.5)")
    add("--size", type=int, metavar="PIXELS", help="the side that it takes (default: the first image's)")
    add("--channels", type=int, metavar="1|3", help="default: 3, or 1 if the model takes only that")
    add("--crop", type=_number_or_word, metavar="center|pad|none|SHARE", help="default: center")
    add("--white-level", type=_number_or_word, metavar="N|brightest", help="for more than 8 bits")
    add("--outputs", metavar="logits|probabilities", help="what it returns (default: told by their range)")
    add("--device", metavar="cpu|cuda|mps", help="default: the best one here")


def _number_or_word(text: str) -> int | float | str:
    with suppress(ValueError):
        return int(text) if text.isdigit() else float(text)
    return text
