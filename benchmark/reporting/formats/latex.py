"""Tables as LaTeX floats that fit a paper and need only booktabs."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from math import ceil

from shortcut_bench.reporting.formats import latex_layout
from shortcut_bench.reporting.formats.latex_layout import Block, Layout, as_printed, text_width
from shortcut_bench.reporting.formats.latex_tabular import breakable, prose, raised, tabular
from shortcut_bench.reporting.style import Style
from shortcut_bench.reporting.tables.table import Footnote, Table

_HEADER = "% Written by Shortcut Bench. Needs \\usepackage{booktabs}.\n"
_FIT = r"""% \sbfit sets a tabular in the largest type, down to \scriptsize, that fits where it stands.
\providecommand{\sbpair}[2]{#1 #2}\providecommand{\sblabel}[2]{#2}%
\providecommand{\sbfit}[2][\textheight]{{\sbox0{#2}%
  \def\sbnarrow##1##2{\ifdim\wd0>\linewidth\sbox0{##1\tabcolsep=##2pt #2}\fi}%
  \def\sbshrink##1{\ifdim\dimexpr\ht0+\dp0>\dimexpr#1\relax\sbox0{##1#2}\fi\sbnarrow{##1}4}%
  \def\sbtight{\scriptsize\spaceskip=1.3pt}%
  \def\sbfold{\scriptsize\def\sblabel####1####2{\parbox[t]{####1}{\raggedright\strut####2\strut}}}%
  \def\sbstack{\sbfold\def\sbpair####1####2{\begin{tabular}[t]{@{}r@{}}####1\\{}####2\end{tabular}}}%
  \sbshrink\small\sbshrink\footnotesize\sbshrink\scriptsize\sbnarrow\scriptsize3\sbnarrow\scriptsize2%
  \sbnarrow\sbtight2\sbnarrow\sbtight{1.5}\sbnarrow\sbfold2\sbnarrow{\sbfold\sbtight}{1.5}%
  \sbnarrow\sbstack4\sbnarrow\sbstack2\sbnarrow{\sbstack\sbtight}{1.5}%
  \usebox0}}%
"""
_COMPACT = r"\scriptsize\let\small\scriptsize\let\footnotesize\scriptsize\def\arraystretch{0.9}"
_PAGE_HEIGHT = 550.0
"""In points: that of LaTeX's `article`."""
_CAPTION_SKIP = 18.0
_CAPTION_WORDS = 50
_LEAST_ROOM = 150.0
_FLOATS_IN_WAITING = 12
"""LaTeX can hold only so many before it must print them."""


@dataclass
class _Float:
    blocks: list[Block] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    words_height: float = 0.0
    """Of its caption and notes."""

    @property
    def room(self) -> float:
        return _PAGE_HEIGHT - self.words_height - sum(block.height + latex_layout.LINE for block in self.blocks)


def to_latex(tables: Sequence[Table], style: Style) -> str:
    if style.bare:
        parts = [f"{_comments(table)}{tabular(table, latex_layout.measured(table))}\n" for table in tables]
        return _HEADER + "\n".join(parts)
    return _HEADER + _FIT + "\n".join(_floats(table, style) for table in tables)


def to_latex_sentence(text: str) -> str:
    return f"% Written by Shortcut Bench.\n{prose(text)}\n"


def _comments(table: Table) -> str:
    lines = [prose(table.caption), *(f"{raised(note.sign)} {prose(note.text)}".lstrip() for note in table.full_notes)]
    return "".join(f"% {line}\n" for line in lines)


def _printed(table: Table, style: Style) -> tuple[str, list[str]]:
    """The caption, and the paragraphs beneath the rows. Brief notes go on in our caption for as long as it is short."""
    labels = {prose(line.label): line.label_latex for line in table.lines if line.name}
    any_label = "|".join(map(re.escape, sorted(labels, key=len, reverse=True)))

    def source(text: str, sign: str = "") -> str:
        text = breakable(text, 0.7 * latex_layout.COLUMN_WIDTH)
        text = re.sub(rf"(?<![\w\\-])({any_label})(?![\w-])", lambda at: labels.get(at[0]) or at[0], text)
        return f"{raised(sign)}\\,{text}" if sign else text

    caption, own, notes = table.caption, table.own_caption_latex, table.notes
    if own is not None:
        notes = [Footnote(caption, table.protocol), *notes]
    if style.notes == "full":
        return source(caption) if own is None else own, [source(note.text, note.sign) for note in notes if note.text]
    below = []
    for note in {note.brief: note for note in notes if note.brief}.values():
        has_room = own is None and len(f"{caption} {note.brief}".split()) <= _CAPTION_WORDS
        if has_room and note.kind not in ("bold", "mark"):
            caption += f" {note.brief}"
        else:
            below.append(source(note.brief, note.sign))
    return source(caption) if own is None else own, ["\n".join(below)] if below else []


def _floats(table: Table, style: Style) -> str:
    """A float cannot break across pages, so a long table is several."""
    caption, paragraphs = _printed(table, style)
    environment = "table*"
    floats = _packed(latex_layout.panels(table, style.text_width), style.text_width, caption, paragraphs)
    if not style.wide and (layout := latex_layout.in_one_column(table)):
        narrow = _packed([(table, layout)], latex_layout.COLUMN_WIDTH, caption, paragraphs)
        environment, floats = ("table", narrow) if len(narrow) <= len(floats) else (environment, floats)
    text, heading = (
        "" if style.notes == "full" else _comments(table),
        f"\\caption{{{caption}}}\n\\label{{{table.label}}}\n",
    )
    compact = _COMPACT if table.is_compact else ""
    for number, contents in enumerate(floats, 1):
        text += _float(contents, environment, f"{heading}\\smallskip{compact}", is_alone=len(floats) == 1)
        heading = f"Table~\\ref{{{table.label}}}, continued.\\par"
        if number % _FLOATS_IN_WAITING == 0:
            text += "\\clearpage\n"
    return text


def _packed(panels: list[tuple[Table, Layout]], width: float, caption: str, paragraphs: list[str]) -> list[_Float]:
    """The first paragraph of notes always finds room beneath the rows."""
    caption_height = _CAPTION_SKIP + _height(f"Table 10: {caption}", width, 10)
    heights = [3 + _height(paragraph, width, 8) for paragraph in paragraphs]
    room = max(_LEAST_ROOM, _PAGE_HEIGHT - caption_height - latex_layout.LINE - sum(heights[:1]))
    floats = [_Float(words_height=caption_height)]

    def with_room(height: float) -> _Float:
        if height > floats[-1].room and (floats[-1].blocks or floats[-1].notes):
            floats.append(_Float(words_height=_CAPTION_SKIP))
        return floats[-1]

    blocks = [block for panel in panels for block in latex_layout.blocks(*panel, room)]
    for block in blocks:
        with_room(block.height + sum(heights[:1] if block is blocks[-1] else [])).blocks.append(block)
    for paragraph, height in zip(paragraphs, heights, strict=True):
        with_room(height).notes.append(paragraph)
        floats[-1].words_height += height
    return floats


def _float(contents: _Float, environment: str, heading: str, is_alone: bool) -> str:
    lines = [f"\\begin{{{environment}}}[tbp]", r"\centering", heading]
    if contents.blocks:
        body = "\\\\\\noalign{\\medskip}\n".join(tabular(block.table, block.layout, "@{}") for block in contents.blocks)
        if len(contents.blocks) > 1:
            body = f"\\begin{{tabular}}{{@{{}}l@{{}}}}\n{body}\n\\end{{tabular}}"
        body = body if is_alone else f"\\scriptsize\n{body}"  # The parts of one table are in one size.
        lines.append(f"\\sbfit[\\textheight-{contents.words_height + 5:.0f}pt]{{%\n{body}}}")
    if contents.notes:
        notes = "\\par\n".join(contents.notes)
        lines += [r"\par\smallskip", f"\\parbox{{\\linewidth}}{{\\footnotesize\\raggedright\n{notes}}}"]
    return "\n".join([*lines, f"\\end{{{environment}}}\n"])


def _height(text: str, width: float, points: float) -> float:
    """Of a paragraph in type of this size. Larger type has relatively narrower letters."""
    return 1.2 * points * ceil(text_width(as_printed(text).replace("\n", " ")) * (1 + 0.09 * (points - 7)) / width)
