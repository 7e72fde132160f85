"""How `audit`, `discover` and `fix` read a user's examples and model. Most options are keys of a suite's [data]."""

from argparse import ArgumentParser

from shortcut_bench.cli.arguments import add_force

_OPTIONS: dict[str, list[tuple[str, str, str | None]]] = {
    "the model": [
        ("model", "FILE.py:FUNCTION", "returns a module from images in [0, 1] to scores"),
        ("score-column", "NAME", "or else the last class's probability, or a column a class: a,b,c"),
        ("classes", "a,b", "all of them, in the model's order (default: sorted)"),
        ("threshold", "P", "for two classes (default: 0.5)"),
        ("size", "PIXELS", "the side that it takes (default: the first image's)"),
        ("channels", "1|3", "default: 3, or 1 if the model takes only that"),
        ("crop", "center|pad|none|SHARE", "default: center"),
        ("white-level", "N|brightest", "for images of more than 8 bits"),
        ("outputs", "logits|probabilities", "what it returns (default: told by their range)"),
        ("device", "cpu|cuda|mps", "default: the best one here"),
    ],
    "the examples, which your model should not have been trained on": [
        ("images", "DIR", "class folders, or where a table's paths start (default: the table's folder)"),
        ("label-column", "NAME", "the true class (default: label)"),
        ("patient-column", "NAME", "makes the intervals allow for patients"),
        ("split-column", "NAME", "train, val or test"),
        ("path-column", "NAME", "each image's file (default: file)"),
        ("path-pattern", "{a}/{b}.png", "or else its path, made from several columns"),
        ("image-column", "NAME", "or else the image itself, in Parquet"),
        ("text-column", "NAME", "or else, for `audit`, its text, or a pair: a,b; the model gets a list of them"),
        ("patient-pattern", "REGEX", "finds the patient in each file's path below its class's folder"),
    ],
    "further keys of a suite's [data], with the same values (docs/own-data.md)": [
        *((name, "TOML", None) for name in ("split-names", "keep-rows", "drop-rows", "rename-values")),
        *((name, "a,b", None) for name in ("label-bins", "columns", "levels", "skip-files")),
        *((f"{name}-pattern", "REGEX", None) for name in ("class", "group", "column")),
        ("encoding", "NAME", None),
        *((f"allow-{name}", "", None) for name in ("blank-patients", "missing-images", "unmatched-files")),
        *((f"allow-{name}", "", None) for name in ("multiline-cells", "bare-quotes")),
    ],
}


def add_subject_options(parser: ArgumentParser, without: tuple[str, ...] = ()) -> None:
    add_force(parser)
    parser.add_argument("--table", nargs="+", metavar="FILE", help="CSV, Parquet or JSON Lines, with a row an image")
    for title, options in _OPTIONS.items():
        group = parser.add_argument_group(title)
        for name, value, meaning in options:
            if name in without:
                continue
            if value:
                group.add_argument(f"--{name}", metavar=value, help=meaning)
            else:
                group.add_argument(f"--{name}", action="store_true", default=None)
