"""A note or warning as a code with its values, and how it is stored: as a sentence, with the code beside it."""

from collections.abc import Iterable, Mapping

from msgspec import Struct

from shortcut_bench.core.wordings import WORDINGS


class Note(Struct, frozen=True):
    code: str
    """A key of `WORDINGS`."""
    values: dict[str, int | str] = {}

    @property
    def full(self) -> str:
        return self._filled(WORDINGS[self.code].full)

    @property
    def brief(self) -> str | None:
        brief = WORDINGS[self.code].brief
        return brief and self._filled(brief)

    def __str__(self) -> str:
        return self.full

    def _filled(self, template: str) -> str:
        return template.format_map({name: f"{v:,}" if isinstance(v, int) else v for name, v in self.values.items()})


Sentence = str | Note
"""Plain text, such as a user's, or one of our coded notes."""


def as_sentences(notes: Iterable[Sentence]) -> list[str]:
    return [str(note) for note in notes]


def codes_of(notes: Iterable[Sentence]) -> dict[str, Note]:
    """By sentence, to be stored beside the sentences."""
    return {str(note): note for note in notes if isinstance(note, Note)}


def as_notes(sentences: Iterable[str], codes: Mapping[str, Note]) -> list[Note]:
    """Stored sentences, read back. One that has no code, or a code that this release cannot word, is plain text."""
    known = {s: note for s, note in codes.items() if note.code in WORDINGS and WORDINGS[note.code].fits(note.values)}
    return [known.get(sentence) or Note("text", {"text": sentence}) for sentence in sentences]
