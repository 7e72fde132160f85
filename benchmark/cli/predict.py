"""`predict`: score image files with a row's model."""

import csv
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from shortcut_bench.cli.chosen_model import add_model_options, chosen_model
from shortcut_bench.core.console import counting, say, warn
from shortcut_bench.core.errors import InputError
from shortcut_bench.core.key_names import naming_options
from shortcut_bench.core.overwriting import opens_with

if TYPE_CHECKING:
    from shortcut_bench.models.model import Model

_IMAGES_AT_ONCE = 256


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "images",
        nargs="+",
        metavar="IMAGE_OR_FOLDER",
        help="a folder is searched at every depth; for features or texts, their file",
    )
    add_model_options(parser)
    parser.add_argument("--white-level", metavar="N|brightest", help="for images of over 8 bits (default: the suite's)")
    parser.add_argument("--out", default="scores.csv", metavar="FILE.csv", help="default: ./scores.csv")


def main(arguments: Namespace) -> int:
    from shortcut_bench.core.files import replacing
    from shortcut_bench.core.folders import absolute
    from shortcut_bench.core.phrases import counted
    from shortcut_bench.core.settings import parse_field
    from shortcut_bench.datasets.source import Source
    from shortcut_bench.reporting.escaping import spreadsheet

    files = list(dict.fromkeys(file for given in arguments.images for file in _files_in(given)))
    model = chosen_model(arguments, opens_with("file,prediction,p_", "file,row,prediction,p_"), files)
    if level := arguments.white_level:
        with naming_options():
            level = parse_field(Source, "white_level", int(level) if level.isdecimal() else level, "")
        model.preprocessing = model.preprocessing | {"white_level": level}
    has_images = len(model.image_shape) > 2
    count = 0
    with replacing(absolute(arguments.out)) as temporary, temporary.open("w", encoding="utf-8", newline="") as text:
        table = csv.writer(text, lineterminator="\n")
        shares = [spreadsheet(f"p_{name}") for name in model.classes]
        table.writerow(["file", *([] if has_images else ["row"]), "prediction", *shares])
        for place, scores in (_scored_images if has_images else _scored_rows)(model, files):
            table.writerow([*map(spreadsheet, [*place, model.classes[scores.argmax()]]), *scores])
            count += 1
    say(f"Wrote the scores of {counted(count, 'image' if has_images else 'row')} to {arguments.out}.")
    return 0


def _scored_images(model: "Model", files: list[str]) -> Iterator[tuple[list[str], Any]]:
    with counting("Scoring images") as progress, naming_options():
        for start in range(0, len(files), _IMAGES_AT_ONCE):
            batch = files[start : start + _IMAGES_AT_ONCE]
            yield from (([file], scores) for file, scores in zip(batch, model.probabilities(batch), strict=True))
            progress(start + len(batch), len(files))


def _scored_rows(model: "Model", files: list[str]) -> Iterator[tuple[list[str], Any]]:
    return (([file, str(row)], scores) for file in files for row, scores in enumerate(model.probabilities(Path(file))))


def _files_in(given: str) -> list[str]:
    from shortcut_bench.core.phrases import counted, some
    from shortcut_bench.datasets.reading.files import files_under, is_image_name
    from shortcut_bench.datasets.reading.images import holds_image

    if not Path(given).exists():
        raise InputError(
            f"{given} does not exist.\nName image files, folders that hold them, or files of features or texts."
        )
    if not Path(given).is_dir():
        return [given]
    found: list[str] = []
    others: list[str] = []
    for entry in files_under(given):
        (found if is_image_name(entry.name) or holds_image(Path(entry)) else others).append(entry.path)
    if not found:
        raise InputError(f"there is no image under {given}.\nName a folder of images, or a file of features or texts.")
    if others:
        warn(f"Left out {counted(len(others), 'file')} with no image: {some(others, 3)}.")
    return found
