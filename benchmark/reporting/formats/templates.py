"""Pages in which users' text stays text."""

from pathlib import Path

import jinja2

from shortcut_bench.reporting.escaping import plain


def template(folder: Path, name: str) -> jinja2.Template:
    """It may include this folder's opening, style sheet and script, and by its path a page beside `folder`."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([folder, folder.parent, Path(__file__).parent]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        finalize=lambda value: plain(value) if type(value) is str else value,
    )
    return environment.get_template(name)
