"""A paper's caption and notes: only what changes the meaning of a figure, in few words."""

import re
from collections.abc import Mapping, Sequence

from shortcut_bench.core.data import SHORTCUT_FREE_TRAIN, TEST_PREFIX
from shortcut_bench.core.notes import Note
from shortcut_bench.core.phrases import counted, listed
from shortcut_bench.reporting.results.findings import ALL, Findings, RowResult
from shortcut_bench.reporting.tables import captions, footnotes
from shortcut_bench.reporting.tables.table import Spread

MOST_WORDS = 50
"""In the caption, and again in the notes."""
_LONGEST_TITLE = 16
_LONGEST_SOURCE = 6
_CITATION = re.compile(r"([\w-]+ (?:et al\.|and [\w-]+)),? \(?(\d{4})")
_LIMITS = {
    "training.steps": "steps",
    "training.epochs": "epochs",
    "data.max_train": "images",
    "data.train_size": "images",
}


def lead(found: Findings, rows: list[RowResult], what: str, spread: Spread | None = None) -> str:
    """The caption's first sentence."""
    subject = captions.subject(found)
    if _words([subject]) > _LONGEST_TITLE:
        subject = " ".join(subject.split()[:_LONGEST_TITLE]) + " ..."
    return f"{subject}: {what}{spread_clause(captions.seed_counts(found, rows), spread) if spread else ''}."


def spread_clause(counts: list[int], spread: Spread) -> str:
    """`counts` are the rows' numbers of seeds, in rising order."""
    if counts == [1]:
        return ", one seed" + ", with 95% intervals" * (spread == "interval")
    seeds = counted(counts[0], "seed") if len(counts) == 1 else f"{counts[0]} to {counts[-1]} seeds"
    what = {"std": "mean ± standard deviation", "interval": "mean and 95% interval", "none": "mean"}[spread]
    return f", {what} over {seeds}"


def caveats(found: Findings, rows: list[RowResult]) -> list[str]:
    """The gravest first."""
    if (info := found.info) is None:
        return ["Nothing has run yet."]
    leaks = [warning.brief for warning in info.coded_warnings if warning.code == "leak"]
    lopsided = [f"‘{name}’" for name in found.lopsided if name != ALL]
    classes = ["A class has no test image."] * footnotes.lacks_a_class(found)
    classes += [f"A class is missing from {listed(lopsided)}."] if lopsided else []
    warnings = [_short_warning(warning, rows) for warning in info.coded_warnings if warning.code != "leak"]
    notes = [note.brief for note in [*footnotes.stored_notes(found), *footnotes.correction(found, rows)]]
    subset = [f"Uses {info.images_used:,} of {info.images_listed:,} images."] * (info.images_listed > info.images_used)
    absent = [f"‘{split.removeprefix(TEST_PREFIX)}’" for split in info.unavailable if split.startswith(TEST_PREFIX)]
    absent = [f"The data cannot form {listed(absent)}."] if absent else []
    repeats = SHORTCUT_FREE_TRAIN in info.split_notes and any(result.is_oracle and result.chosen for result in rows)
    oracle = ["The oracle repeats scarce images."] * repeats
    return list(filter(None, [*leaks, *classes, *_shortened(found), *warnings, *notes, *subset, *absent, *oracle]))


def shared_caveats(by_title: Mapping[str, list[str]]) -> list[str]:
    """Those of several data sets, each said once, and each data set's gravest first."""
    placed = sorted(((at, text) for own in by_title.values() for at, text in enumerate(own)), key=lambda pair: pair[0])
    sentences = []
    for text in dict.fromkeys(text for _, text in placed):
        titles = [title for title, own in by_title.items() if text in own]
        sentences.append(text if len(titles) == len(by_title) else f"{text.removesuffix('.')} ({', '.join(titles)}).")
    return sentences


def fitted(
    caption: str,
    legend: list[str],
    caveats: Sequence[str],
    sources: Mapping[str, str],
    optional: Sequence[str],
    extend_caption: bool,
) -> tuple[str, list[str]]:
    """The caption and the notes, with these sentences wherever there is room. Caveats that find none are counted.

    `sources` has the source of each heading of quoted columns. If room is short, they are cut to author and year.
    Beneath an author's own caption, the notes get the room that ours would have had.
    """

    def place(needed: list[str], reserve: int = 0) -> tuple[list[str], list[str], int]:
        above, left_out = [caption], 0
        below: list[str] = []
        for sentence in [*needed, *optional]:
            if _words([*above, sentence]) <= MOST_WORDS - reserve:
                above.append(sentence)
            elif _words([*legend, *below, sentence]) <= MOST_WORDS:
                below.append(sentence)
            else:
                left_out += sentence in needed
        return above, below, left_out

    above, below, left_out = place([*caveats, *(f"{heading}: from {source}." for heading, source in sources.items())])
    tight = [*(f"{heading}: from {_citation(source)}." for heading, source in sources.items()), *caveats]
    if left_out:
        above, below, left_out = place(tight)
    if left_out:
        above, below, left_out = place(tight, reserve=6)
        above += [f"Not shown here: {counted(left_out, 'more warning')}."] * bool(left_out)
    if extend_caption:
        return " ".join(above), [*legend, *below]
    return "", [*filter(None, above), *legend, *below]


def _citation(source: str) -> str:
    if match := _CITATION.search(source):
        return f"{match[1]} ({match[2]})"
    words = source.split()
    return " ".join(words[:_LONGEST_SOURCE]) + " .." * (len(words) > _LONGEST_SOURCE)


def _words(sentences: Sequence[str]) -> int:
    return sum(len(sentence.split()) for sentence in sentences)


def _short_warning(warning: Note, rows: list[RowResult]) -> str:
    if warning.code == "tiny_validation_groups" and not any(result.reads_validation_groups for result in rows):
        return ""
    return warning.full if warning.brief is None else warning.brief


def _shortened(found: Findings) -> list[str]:
    changed = {key.strip(): value.strip() for key, _, value in (text.partition("=") for text in found.plan.overrides)}
    amounts = {unit: changed.get(key, "") for key, unit in _LIMITS.items() if key in changed}
    limits = [f"{amount} {unit}" for unit, amount in amounts.items() if re.fullmatch(r"[\d._]*[1-9][\d._]*", amount)]
    if limits:
        return [f"Training limited to {listed(limits)}."]
    if any(key.endswith((".steps", ".epochs", ".length")) for key in changed):
        return ["Training lengths were changed."]
    # The suites of features have one protocol for both presets.
    frozen = any(row.candidates[0].config.get("model", {}).get("frozen") for row in found.plan.rows)
    frozen |= bool(found.info and found.info.has_features)
    return ["Quick preset."] * (found.plan.preset == "quick" and not frozen)
