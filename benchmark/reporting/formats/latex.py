"""Tables as LaTeX that needs only booktabs."""

from collections.abc import Sequence
from itertools import groupby

from shortcut_bench.reporting.escaping import latex
from shortcut_bench.reporting.tables.table import Cell, Column, Line, Section, Table, spread_widths

_SUBSCRIPTS = {"train": "tr", "neutral": "neut", "anti": "anti", "all": "all", "test": "test"}
_LINES_ON_A_PAGE = 32
_LONG_TEXT = 40
_SIZES = [
    (72, ""),
    (84, r"\small\setlength{\tabcolsep}{3pt}"),
    (92, r"\footnotesize\setlength{\tabcolsep}{3pt}"),
    (98, r"\scriptsize\setlength{\tabcolsep}{3pt}"),
    (float("inf"), r"\scriptsize\setlength{\tabcolsep}{2pt}\spaceskip=1.2pt"),
]


def to_latex(tables: Sequence[Table], bare: bool = False) -> str:
    parts = [_bare(table) if bare else _floats(table) for table in tables]
    return "% Written by Shortcut Bench. Needs \\usepackage{booktabs}.\n" + "\n".join(parts)


def _bare(table: Table) -> str:
    comments = "".join(f"% {latex(text)}\n" for text in [table.caption, *table.notes])
    return f"{comments}{_tabular(table.columns, table.sections)}\n"


def _floats(table: Table) -> str:
    """A float cannot break across pages, so a long table is several."""
    pages, floats = _pages(table.sections), []
    for number, sections in enumerate(pages, 1):
        lines = [r"\begin{table}[tbp]", r"\centering"]
        if number == 1:
            lines += [f"\\caption{{{latex(table.caption)}}}", f"\\label{{{table.label}}}", r"\smallskip"]
        else:
            lines.append(f"Table~\\ref{{{table.label}}}, continued.\\par\\smallskip")
        lines += [*_size(table), _tabular(table.columns, sections)]
        if table.notes and number == len(pages):
            notes = "\\par\n".join(map(latex, table.notes))
            lines += [r"\par\smallskip", f"\\parbox{{\\linewidth}}{{\\footnotesize\\raggedright\n{notes}}}"]
        floats.append("\n".join([*lines, "\\end{table}\n"]))
    return "\\clearpage\n".join(floats)


def _size(table: Table) -> list[str]:
    """Smaller type for a wide table, judged by its characters: booktabs alone cannot scale a box."""
    lines = [line for section in table.sections for line in section.lines]
    texts = [[_plain_label(line), *(f"{cell.text} {cell.spread}" for cell in line.cells)] for line in lines]
    texts.append(["", *(column.name for column in table.columns)])
    width = sum(min(max(map(len, column)), _LONG_TEXT) + 2 for column in zip(*texts, strict=True))
    size = next(size for most, size in _SIZES if width <= most)
    return [size] if size else []


def _plain_label(line: Line) -> str:
    return " ".join([line.label, *line.flags])


def _pages(sections: list[Section]) -> list[list[Section]]:
    pages: list[list[Section]] = [[]]
    used = 0
    for section in sections:
        pages[-1].append(Section([], section.title))
        for line in section.lines:
            height = 1 + max(len(cell.text) for cell in line.cells) // _LONG_TEXT
            if used and used + height > _LINES_ON_A_PAGE:
                pages.append([Section([], section.title)])
                used = 0
            pages[-1][-1].lines.append(line)
            used += height
    return [[section for section in page if section.lines] for page in pages]


def _tabular(columns: list[Column], sections: list[Section]) -> str:
    alignment = "".join("l" if column.is_text else "r" for column in columns)
    lines = [f"\\begin{{tabular}}{{l{alignment}}}", r"\toprule"]
    if any(column.group for column in columns):
        headings, rules, start = [""], "", 2
        for group, run in groupby(column.group for column in columns):
            span = len(list(run))
            headings.append(f"\\multicolumn{{{span}}}{{c}}{{{latex(group)}}}")
            rules += f"\\cmidrule(lr){{{start}-{start + span - 1}}}" if group else ""
            start += span
        lines += [_row(headings), rules]
    lines.append(_row(["Method", *map(_heading, columns)]))
    widest = spread_widths(sections)
    for section in sections:
        lines.append(r"\midrule")
        if section.title:
            lines.append(_row([f"\\multicolumn{{{len(columns) + 1}}}{{l}}{{\\textit{{{latex(section.title)}}}}}"]))
        lines += [_row([_label(line), *map(_aligned, line.cells, widest)]) for line in section.lines]
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}"])


def _row(cells: list[str]) -> str:
    return " & ".join(cells) + r" \\"


def _heading(column: Column) -> str:
    if column.is_distribution and column.name in _SUBSCRIPTS:
        return f"$\\mathcal{{D}}_{{\\mathrm{{{_SUBSCRIPTS[column.name]}}}}}$"
    return latex(column.name)


def _label(line: Line) -> str:
    marks = f"$^{{{latex(line.marks)}}}$" if line.marks else ""
    flags = f" {{\\scriptsize ({', '.join(line.flags)})}}" if line.flags else ""
    # booktabs reads a ( after a rule as the start of its trimming option.
    return ("{}" if line.label.startswith("(") else "") + latex(line.label) + marks + flags


def _aligned(cell: Cell, spread_width: int) -> str:
    """Means line up, whatever the length of their spreads; a long text wraps."""
    if len(cell.text) > _LONG_TEXT:
        return f"\\parbox[t]{{0.3\\linewidth}}{{\\raggedright {latex(cell.text)}\\strut}}"
    return cell_text(cell) + r"\enspace" * (spread_width - len(cell.spread) if cell.spread else 0)


def cell_text(cell: Cell) -> str:
    text = latex(cell.text)
    text = f"\\textbf{{{text}}}" if cell.bold else f"\\textit{{{text}}}" if cell.muted else text
    spread = cell.spread.replace("±", r"$\pm$")
    return f"{text} {spread}" if spread else text
