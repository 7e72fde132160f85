"""references.bib: an entry for each method and data set that a table shows."""

import re
from collections.abc import Sequence
from pathlib import Path

from shortcut_bench.core.console import warn
from shortcut_bench.core.parts import SEVERAL, kind_names
from shortcut_bench.reporting.results.findings import Findings
from shortcut_bench.reporting.results.frame import Frame

_LIBRARY = Path(__file__).with_name("references.bib")
_HEADER = "% Written by Shortcut Bench"
_NAME, _SPARE_NAME = "references.bib", "shortcut-bench.bib"


def bibliography(frames: Sequence[Frame], folder: Path) -> dict[str, str]:
    """The file's name and its text. A paper's folder often has a references.bib of the author's own."""
    entries = _entries(_LIBRARY.read_text(encoding="utf-8"))
    keywords = {key: re.findall(r"[\w:+]+", entry.partition("keywords =")[2]) for key, entry in entries.items()}

    def keys_for(names: list[str]) -> list[str]:
        return [key for name in names for key in keywords if name in keywords[key]]

    cited: dict[str, list[str]] = {}
    for frame in frames:
        suite = frame.found.plan.suite
        cited[suite] = keys_for([f"suite:{suite}"]) or keys_for(_data_names(frame.found))
        for row in (result.row for result in frame.rows):
            entries |= (own := _entries(row.bibtex))
            cited[row.name] = [*own, *keys_for(row.method.split("+"))]
    # BibTeX has no comments: it takes an @ anywhere for the start of an entry.
    index = [f"% {_plain(name)}: {', '.join(dict.fromkeys(own)) or 'no entry is known'}" for name, own in cited.items()]
    used = sorted({key for keys in cited.values() for key in keys})
    text = "\n".join([f"{_HEADER}.", *index, *(f"\n{entries[key]}" for key in used)]) + "\n"
    path = folder / _NAME
    if path.is_file() and not path.read_bytes().startswith(_HEADER.encode()):
        warn(f"{path} is not one of ours, so the references go into {_SPARE_NAME}.")
        return {_SPARE_NAME: text}
    return {_NAME: text}


def _data_names(found: Findings) -> list[str]:
    data, kinds = found.variant.data, kind_names(found.variant.shortcut)
    names = [data.get("source"), *data.get("hospitals", []), *(f"{data.get('source')}+{kind}" for kind in kinds)]
    return [f"data:{name}" for name in ([*names, SEVERAL] if found.parts else names)]


def _entries(bibtex: str) -> dict[str, str]:
    """By key."""
    entries = (entry.strip() for entry in re.split(r"^\s*(?=@)", bibtex, flags=re.M))
    return {start[1]: entry for entry in entries if (start := re.match(r"@\w+\s*\{\s*([^\s,]+)\s*,", entry))}


def _plain(name: str) -> str:
    return re.sub(r"[^\w+.-]", " ", name, flags=re.ASCII)
