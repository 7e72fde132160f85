"""slices.csv, images.csv and discover.html, which works offline."""

from pathlib import Path

import pandas as pd

from shortcut_bench.core.files import set_aside, write_atomically
from shortcut_bench.core.hashing import digest
from shortcut_bench.datasets.reading.cells import as_number
from shortcut_bench.diagnose.audit.outputs import as_csv
from shortcut_bench.diagnose.discover.findings import CAUTION, Discovery
from shortcut_bench.diagnose.discover.pictures import Gallery
from shortcut_bench.diagnose.discover.slices import LEAST_DROP, Slice
from shortcut_bench.reporting.escaping import spreadsheet
from shortcut_bench.reporting.formats.templates import template

FILES = ("slices.csv", "images.csv", "discover.html", "mend.toml")
_CORRECTABLE, _AS_WRITTEN = ("images.csv", "mend.toml"), ".written"


def as_cell(name: str) -> str:
    """So that it reads back as it was. A number such as -1 is no formula."""
    return spreadsheet(name) if as_number(name) is None else name


def write_discovery(
    found: Discovery, galleries: dict[Slice, tuple[Gallery, Gallery]], suite: str, private: bool, folder: Path
) -> None:
    note = folder / _AS_WRITTEN
    texts = {"slices.csv": as_csv(found.slices), "images.csv": _images_csv(found.images), "mend.toml": suite}
    for path in (folder / name for name in _CORRECTABLE if (folder / name).is_file()):
        if note.is_file() and digest(path.read_text("utf-8", "replace")) in note.read_text():
            path.unlink()
        else:
            found.warnings.append(f"{path.name} had been edited. It is kept as {set_aside(path, 'edited').name}.")
    texts["discover.html"] = template(Path(__file__).parent, "discover.html").render(
        found=found, galleries=galleries, caution=CAUTION, private=private, least_drop=LEAST_DROP
    )
    for name, text in texts.items():
        if text:
            write_atomically(folder / name, text)
    write_atomically(note, " ".join(digest(texts[name]) for name in _CORRECTABLE))


def _images_csv(images: pd.DataFrame) -> str:
    files = [file if spreadsheet(file[:1]) == file[:1] else f"./{file}" for file in images["file"]]
    cells = images.astype(object).map(lambda cell: "" if pd.isna(cell) else as_cell(str(cell))).assign(file=files)
    return str(cells.to_csv(index=False, lineterminator="\n"))
