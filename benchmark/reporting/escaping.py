"""Users' text stays text, in every format."""

import re
import unicodedata
from itertools import groupby

from shortcut_bench.core.hashing import digest

_LETTERS = "ss ae AE oe OE o O l L i"
_SIGNS = "pm times cdot leq geq approx rightarrow dagger ddagger mathsection ast"
_GREEK = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau upsilon phi chi psi "
    "omega Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega"
)
_LATEX = {
    **{mark: f"\\{mark}" for mark in "_%&#${}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "`": r"\`{}",
    # After the \\ that ends a row, a bare [ or * would be read as its argument.
    **{mark: f"{{{mark}}}" for mark in "[]*"},
    **dict(zip("–—‘’“”", ["--", "---", "`", "'", "``", "''"], strict=True)),
    **{mark: f"\\{name}{{}}" for mark, name in zip("ßæÆœŒøØłŁı", _LETTERS.split(), strict=True)},
    **{mark: f"\\ensuremath{{\\{name}}}" for mark, name in zip("±×·≤≥≈→†‡§∗", _SIGNS.split(), strict=True)},
    **{
        letter: f"\\ensuremath{{\\{name}}}"
        for letter, name in zip("αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ", _GREEK.split(), strict=True)
    },
    "−": r"\ensuremath{-}",
    "°": r"\ensuremath{^\circ}",
    # LaTeX's default font encoding has no such letters.
    "đ": r"{\rlap{\kern.25em\raise.3ex\hbox{-}}d}",
    "Đ": r"{\rlap{\raise.3ex\hbox{-}}D}",
}
_RAISED = {"<super>": r"\textsuperscript", "<sub>": r"\textsubscript"}
_ACCENTS = dict(
    zip(
        "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0323\u0327\u0328\u0331",
        "`'^~=u.\"rHvdccb",  # The default encoding has no ogonek either; a cedilla is the nearest.
        strict=True,
    )
)


def plain(text: str) -> str:
    """One line, with nothing that a terminal would obey."""
    hidden = ("Cc", "Cf", "Cs", "Zl", "Zp")
    return text if text.isprintable() else "".join(" " if unicodedata.category(c) in hidden else c for c in text)


def latex(text: str) -> str:
    """Plain ASCII that needs no package. A character that pdflatex cannot draw becomes its code point."""
    # Taken apart like any other character, the power in 10³ would become a digit of 103.
    runs = groupby(text, lambda character: _RAISED.get(unicodedata.decomposition(character).partition(" ")[0]))
    set_runs = [(command, _on_the_line("".join(run))) for command, run in runs]
    return "".join(f"{command}{{{run}}}" if command else run for command, run in set_runs)


def _on_the_line(text: str) -> str:
    pieces: list[str] = []
    for character in re.sub(r"-(?=-)", "-\0", unicodedata.normalize("NFKD", plain(text))):
        if character in _ACCENTS:
            base = pieces.pop() if pieces else ""
            base = r"\i" if base == "i" and _ACCENTS[character] not in "dcb" else base
            pieces.append(f"\\{_ACCENTS[character]}{{{base}}}")
        elif character == "\0":
            pieces.append("{}")  # Keeps -- from becoming a dash.
        else:
            pieces.append(_LATEX.get(character, character if character.isascii() else f"{{[}}U+{ord(character):04X}]"))
    return "".join(pieces)


def markdown(text: str) -> str:
    escaped = plain(text).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    # An underscore inside a word is never emphasis, and names are full of them.
    return re.sub(r"[\\`*\[\]|~$#]|(?<![^\W_])_|_(?![^\W_])|^[-+]", lambda mark: f"\\{mark[0]}", escaped)


def spreadsheet(text: str) -> str:
    """A leading apostrophe keeps a spreadsheet from running the name as a formula."""
    text = plain(text)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def slug(text: str) -> str:
    """For a file's name or a LaTeX key. Two texts never share one."""
    if re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,79}", text):
        return text
    return f"{re.sub(r'[^A-Za-z0-9]+', '-', text).strip('-')[:60] or 'x'}-{digest(text)[:6]}"
