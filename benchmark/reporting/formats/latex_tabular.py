"""One `tabular`, in LaTeX that needs only booktabs."""

import re
from collections.abc import Iterator

from shortcut_bench.reporting.escaping import latex
from shortcut_bench.reporting.formats import latex_layout
from shortcut_bench.reporting.formats.latex_layout import EM, ITALIC, MINUS, Layout, as_printed, text_width
from shortcut_bench.reporting.tables.marks import SIGNS
from shortcut_bench.reporting.tables.table import Cell, Column, Line, Table

_SUBSCRIPTS = {"train": "tr", "neutral": "neut", "anti": "anti", "all": "all", "test": "test"}
_MINUS_SIGN = r"\\ensuremath{-}"
_CODE = re.compile(r"(?<=Chroma-VAE \()z([12])(?=\))")


def tabular(table: Table, layout: Layout, edge: str = "") -> str:
    alignment = "".join("l" if column.is_text else "r" for column in table.columns)
    lines = [f"\\begin{{tabular}}{{{edge}l{alignment}{edge}}}", r"\toprule"]
    if any(column.group for column in table.columns):
        lines += _group_headings(table.columns, layout, edge)
    lines.append(_row(["Method", *map(_heading, table.columns, layout.widths[1:])]))
    tails = latex_layout.tail_lengths(table)
    for section in table.sections:
        lines.append(r"\midrule")
        if section.title or section.title_latex:
            title = f"\\textit{{{_text(section.title_latex, section.title, layout.width / ITALIC)}}}"
            lines.append(_row([f"\\multicolumn{{{len(layout.widths)}}}{{{edge}l{edge}}}{{{title}}}"]))
        for line in section.lines:
            cells = zip(line.cells, table.columns, layout.widths[1:], tails, strict=True)
            lines.append(_row([_label(line, layout), *(_cell(*each, layout.stacked) for each in cells)]))
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}"])


def cell_text(cell: Cell) -> str:
    return " ".join(filter(None, [_mean(cell), _spread(cell)]))


def prose(text: str) -> str:
    """Plain text, but with Chroma-VAE's codes set as its paper sets them."""
    return _CODE.sub(r"$z_\1$", latex(text))


def _row(cells: list[str]) -> str:
    return " & ".join(cells) + r" \\"


def _group_headings(columns: list[Column], layout: Layout, edge: str) -> list[str]:
    headings, rules = [""], ""
    for start, count, column in latex_layout.groups(columns):
        room, is_last = layout.span(start, count), start + count > len(columns)
        heading = _text(column.group_latex, column.group, room, "b", r"\centering")
        headings.append(f"\\multicolumn{{{count}}}{{c{edge if is_last else ''}}}{{{heading}}}")
        trim = "l" if is_last and edge else "lr"
        rules += f"\\cmidrule({trim}){{{start + 1}-{start + count}}}" if column.group else ""
    return [_row(headings), rules]


def _heading(column: Column, room: float) -> str:
    if column.is_distribution and column.name in _SUBSCRIPTS and not column.name_latex:
        return f"$\\mathcal{{D}}_{{\\mathrm{{{_SUBSCRIPTS[column.name]}}}}}$"
    return _text(column.name_latex, column.name, room, "b", r"\raggedright" if column.is_text else r"\raggedleft")


def _label(line: Line, layout: Layout) -> str:
    room, width = layout.widths[0], latex_layout.label_width(line)
    flags = f" {{\\scriptsize {latex(line.flag_text.strip())}}}" if line.flags else ""
    label = line.label_latex or breakable(line.label, room)
    # After a rule or a row's end, LaTeX would read these as the start of an option.
    guard = "{}" if label.lstrip().startswith(("(", "[", "*")) else ""
    source = guard + label + raised(line.marks) + flags
    if layout.folded and width > room:
        return f"\\sblabel{{{room / EM:.2f}em}}{{{source}}}"
    return _wrapped(source, width, room)


def _cell(cell: Cell, column: Column, room: float, tail_length: int, stacked: bool) -> str:
    """Means line up, whatever follows them."""
    if column.is_text and not cell.muted:
        return _text("", cell.text, room)
    tail = _spread(cell) + raised(cell.marks) + r"\enspace" * latex_layout.padding(cell, tail_length, stacked)
    if stacked and cell.spread:
        return f"\\sbpair{{{_mean(cell)}}}{{{tail}}}"
    return f"{_mean(cell)} {tail}" if cell.spread else _mean(cell) + tail


def _mean(cell: Cell) -> str:
    text = MINUS.sub(_MINUS_SIGN, latex(cell.text))
    return f"\\textbf{{{text}}}" if cell.bold else f"\\textit{{{text}}}" if cell.muted else text


def _spread(cell: Cell) -> str:
    return MINUS.sub(_MINUS_SIGN, cell.spread).replace("±", r"$\pm$")


def raised(marks: str) -> str:
    return f"$^{{{''.join(SIGNS[mark].latex for mark in marks)}}}$" if marks else ""


def _text(raw: str, plain: str, room: float, position: str = "t", shape: str = r"\raggedright") -> str:
    return _wrapped(raw or breakable(plain, room), text_width(as_printed(raw, plain)), room, position, shape)


def _wrapped(source: str, width: float, room: float, position: str = "t", shape: str = r"\raggedright") -> str:
    if width <= room + 0.01:
        return source
    return f"\\parbox[{position}]{{{room / EM:.2f}em}}{{{shape}\\strut {source}\\strut}}"


def breakable(text: str, room: float) -> str:
    """A word that is longer than a line may break after a sign, or failing that after any letter."""

    def pieces(word: str) -> Iterator[str]:
        for part in re.findall(r"[^-_./,]*[-_./,]+|[^-_./,]+", word):
            yield from [part] if text_width(part) <= room * 0.8 else re.findall(r"\w\W*|\W+", part)

    if all(text_width(word) <= room for word in text.split()):
        return prose(text)
    words = ([word] if text_width(word) <= room else pieces(word) for word in text.split())
    return " ".join(r"\allowbreak{}".join(map(latex, word)) for word in words)
