"""Tables as LaTeX that needs only booktabs."""

from collections.abc import Sequence
from itertools import groupby

from shortcut_bench.reporting.escaping import latex
from shortcut_bench.reporting.table import Cell, Column, Line, Section, Table

_SUBSCRIPTS = {"train": "tr", "neutral": "neut", "anti": "anti", "all": "all", "test": "test"}
_LINES_ON_A_PAGE = 32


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
    texts = [
        [_plain_label(line), *(f"{c.text} {c.spread}" for c in line.cells)] for s in table.sections for line in s.lines
    ]
    texts.append(["", *(column.name for column in table.columns)])
    width = sum(max(map(len, column)) + 2 for column in zip(*texts, strict=True))
    size = "" if width <= 72 else r"\small" if width <= 84 else r"\footnotesize" if width <= 94 else r"\scriptsize"
    return [size + r"\setlength{\tabcolsep}{3pt}"] if size else []


def _plain_label(line: Line) -> str:
    return " ".join([line.label, *line.flags])


def _pages(sections: list[Section]) -> list[list[Section]]:
    numbered = [(at, line) for at, section in enumerate(sections) for line in section.lines]
    return [
        [
            Section([line for _, line in run], sections[at].title)
            for at, run in groupby(numbered[start : start + _LINES_ON_A_PAGE], key=lambda pair: pair[0])
        ]
        for start in range(0, max(len(numbered), 1), _LINES_ON_A_PAGE)
    ]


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
    for section in sections:
        lines.append(r"\midrule")
        if section.title:
            lines.append(_row([f"\\multicolumn{{{len(columns) + 1}}}{{l}}{{\\textit{{{latex(section.title)}}}}}"]))
        lines += [_row([_label(line), *map(cell_text, line.cells)]) for line in section.lines]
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


def cell_text(cell: Cell) -> str:
    text = latex(cell.text)
    text = f"\\textbf{{{text}}}" if cell.bold else f"\\textit{{{text}}}" if cell.muted else text
    spread = cell.spread.replace("±", r"$\pm$")
    return f"{text} {spread}" if spread else text
