"""Tables as Markdown."""

from collections.abc import Collection

from shortcut_bench.reporting.escaping import markdown
from shortcut_bench.reporting.tables.table import Cell, Footnote, Table

MARKDOWN_HEADER = "<!-- Written by Shortcut Bench. -->\n\n"


def to_markdown(table: Table, notes_given: Collection[Footnote] = ()) -> str:
    """`notes_given` are those that the document has already made."""
    rows = [
        ["Method", *(markdown(column.title) for column in table.columns)],
        [":--", *(":--" if column.is_text else "--:" for column in table.columns)],
    ]
    for section in table.sections:
        if section.title:
            rows.append([f"*{markdown(section.title)}*", *[""] * len(table.columns)])
        for line in section.lines:
            rows.append([markdown(line.label + line.marks + line.flag_text), *map(_cell, line.cells)])
    grid = "\n".join(f"| {' | '.join(row)} |" for row in rows)
    notes = "\n".join(f"- {markdown(str(note))}" for note in table.full_notes if note not in notes_given)
    return "\n\n".join(filter(None, [markdown(table.caption), grid, notes])) + "\n"


def _cell(cell: Cell) -> str:
    emphasis = "**" if cell.bold else "*" if cell.muted else ""
    return f"{emphasis}{markdown(cell.text)}{emphasis} {cell.spread}".strip() + cell.marks
