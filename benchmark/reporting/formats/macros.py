"""LaTeX macros, so that a paper's prose cites a cell and stays in step with its table."""

from collections.abc import Mapping

from shortcut_bench.reporting.escaping import latex, slug
from shortcut_bench.reporting.formats.latex_tabular import cell_text
from shortcut_bench.reporting.results.frame import Frame
from shortcut_bench.reporting.style import Style
from shortcut_bench.reporting.tables.table import number_cell

_PREAMBLE = r"""% Written by Shortcut Bench. \sbresult{SUITE/METHOD/DISTRIBUTION/METRIC} is a cell's mean, and
% \sbresult[std]{...} its standard deviation; likewise low, high, n, and cell for the table's own text.
\providecommand{\sbresult}[2][mean]{%
  \ifcsname sb:\detokenize{#2/#1}\endcsname
    \csname sb:\detokenize{#2/#1}\endcsname
  \else
    \PackageError{shortcut-bench}{There is no #1 for \detokenize{#2}}{The file of macros lists every result.}%
  \fi}
\providecommand{\sbdefine}[2]{\expandafter\gdef\csname sb:\detokenize{#1}\endcsname{#2}}
"""


def to_macros(sweeps: Mapping[str, list[Frame]], style: Style) -> str:
    """A hole has no macro, and one seed has no `std`: citing either stops the paper from compiling."""
    lines: list[str] = []
    for name, frames in sweeps.items():
        warnings = (warning for frame in frames if frame.found.info for warning in frame.found.info.coded_warnings)
        lines += dict.fromkeys(f"% {latex(name)}: Warning: {latex(warning.full)}\n" for warning in warnings)
        for number, frame in enumerate(frames, 1):
            suite = f"{slug(name)}-{number}" if len(frames) > 1 else slug(name)
            for result, key, cell in ((r, *each) for r in frame.rows for each in r.scores.cells.items()):
                figures = {"mean": cell.mean, "std": cell.std, "low": cell.low, "high": cell.high}
                texts = {field: f"{value:z.{style.decimals}f}" for field, value in figures.items() if value is not None}
                texts |= {"n": str(cell.n), "cell": cell_text(number_cell(cell, style))}
                path = f"{suite}/{slug(result.row.name)}/{slug(key[0])}/{key[1]}"
                lines += [f"\\sbdefine{{{path}/{field}}}{{{text}}}%\n" for field, text in texts.items()]
    return _PREAMBLE + "".join(lines)
