"""The full notes under a table: what casts doubt on its figures, why some are absent, and how the rest were made."""

from collections.abc import Callable, Iterable

import numpy as np

from shortcut_bench.core.data import SHORTCUT_FREE_TRAIN, TEST_PREFIX
from shortcut_bench.core.notes import Note
from shortcut_bench.core.phrases import counted, listed, subjects_by_text
from shortcut_bench.reporting.results.findings import Findings, RowResult
from shortcut_bench.reporting.tables import captions
from shortcut_bench.reporting.tables.ranking import column_pairs
from shortcut_bench.selection.metrics import COLLAPSE_SHARE
from shortcut_bench.selection.rules import RULE_MEANINGS, Trial
from shortcut_bench.store.record import Record


def said_once(notes: Iterable[tuple[str, str]]) -> list[str]:
    """From pairs of a subject and a note on it. Subjects with the same note share it."""
    return [f"{listed(subjects)}: {note}" for note, subjects in subjects_by_text(notes).items()]


def warnings(found: Findings) -> list[str]:
    """Whatever preparing the data warned of."""
    return [f"Warning: {warning.full}" for warning in found.info.coded_warnings] if found.info else []


def key_notes(found: Findings, rows: list[RowResult]) -> list[str]:
    """Why a row lacks runs or figures, and the data's and the suite's notes that change what the figures mean."""
    holes = _on_rows(found, rows, _holes) if found.info else ["The data has not been prepared, so nothing has run."]
    return [*holes, *(note.full for note in [*stored_notes(found), *correction(found, rows)] if note.brief)]


def correction(found: Findings, rows: list[RowResult]) -> list[Note]:
    """Says so if it is not Holm's. The worst group has the largest family of tests."""
    fdr = found.bounds_false_share(column_pairs(found, found.headline, rows))
    return [Note("many_pairs", {"pairs": int(found.most_pairs_for_holm)})] if fdr else []


def absent_columns(found: Findings) -> list[str]:
    if found.info is None:
        return []
    unavailable = found.info.unavailable | {TEST_PREFIX + name: reason for name, reason in found.lopsided.items()}
    by_reason = subjects_by_text(
        (split.removeprefix(TEST_PREFIX), _sentence(reason))
        for split, reason in unavailable.items()
        if split.startswith(TEST_PREFIX)
    )
    notes = [f"{listed(names)} {'are' if names[1:] else 'is'} n/a: {reason}" for reason, names in by_reason.items()]
    no_class = "Balanced accuracy is n/a, since a class has no test image. The other scores leave that class out."
    return notes + [no_class] * lacks_a_class(found)


def lacks_a_class(found: Findings) -> bool:
    """Whether some class has no test image at all."""
    counts = [found.info.counts[TEST_PREFIX + name] for name in found.distributions] if found.info else []
    return bool(counts) and not np.any(counts, axis=(0, 2)).all()


def stored_notes(found: Findings) -> list[Note]:
    """The data's and the suite's."""
    return [*(found.info.coded_notes if found.info else []), *found.plan.coded_notes]


def background(notes: list[Note]) -> list[str]:
    """Those of the stored notes that are no key notes."""
    return list(dict.fromkeys(note.full for note in notes if not note.brief))


def run_notes(found: Findings, rows: list[RowResult]) -> list[str]:
    """Collapses, and what the runs had to say."""
    notes = _on_rows(found, rows, _remarks)
    if len(captions.seed_counts(found, rows)) > 1:
        notes.append("Seeds: " + "; ".join(f"{r.row.label} {len(r.chosen.records)}" for r in rows if r.chosen) + ".")
    return notes


def selection_notes(found: Findings, rows: list[RowResult]) -> list[str]:
    notes = _on_rows(found, rows, _choice)
    notes += rule_notes(found, (result.rule for result in rows if result.selects and result.chosen))
    if any(
        len(trial.candidate.run_ids) > trial.expected or found.plan.searches(r.row) for r in rows for trial in r.trials
    ):
        notes.append("Settings were compared on the first seed. The best was then run with the other seeds.")
    if not all(result.selects for result in rows):
        which = "The other methods were" if any(result.selects for result in rows) else "Each method was"
        notes.append(f"{which} run with one setting, so there was nothing to choose.")
    return notes


def rule_notes(found: Findings, rules: Iterable[str]) -> list[str]:
    by_class = {"worst_group": "the worst class on half of the validation data, since there are no groups"}
    meanings = RULE_MEANINGS | (by_class if found.group_word == "class" else {})
    return [f"{rule}: {meanings.get(rule, 'its own rule')}." for rule in dict.fromkeys(rules)]


def _on_rows(found: Findings, rows: list[RowResult], notes_on: Callable[[Findings, RowResult], list[str]]) -> list[str]:
    return said_once((result.row.label, note) for result in rows for note in notes_on(found, result))


def _holes(found: Findings, result: RowResult) -> list[str]:
    runs, notes = result.runs, []
    if holes := [f"{runs[state]} {state}" for state in ("failed", "unreadable", "missing") if runs[state]]:
        notes.append(f"{result.status}; {runs['done']} of {counted(runs.total(), 'run')} done, {', '.join(holes)}.")
    elif runs["done"] and result.chosen is None:
        notes.append(f"n/a: this data has no validation split for the rule {result.rule}.")
    reasons = dict.fromkeys((record.status, record.reason) for record in result.unfinished)
    for status, reason in list(reasons)[:3]:
        if status == "not_applicable":
            notes.append(f"n/a{' in some runs' if runs['done'] else ''}: {_sentence(reason)}")
        elif not found.private:  # An error's message can name any file.
            notes.append(f"failed with: {_sentence(reason)}")
    return notes


def _remarks(found: Findings, result: RowResult) -> list[str]:
    if result.chosen is None:
        return []
    notes = []
    if collapsed := result.scores.collapsed:
        seeds = len(result.chosen.records)
        which = f" in {collapsed} of {seeds} seeds" if collapsed < seeds else ""
        notes.append(f"collapsed{which}, giving one answer to {COLLAPSE_SHARE:.0%} or more of every class.")
    # The validation table shows every row's worst group, whether or not the row chooses by it.
    if name := result.row.group_labels if found.split == "validation" else result.group_labels:
        notes.append(f"its group labels are those of the shortcut {name} alone.")
    if captions.leans_on_balanced_validation(result):
        notes.append("reads no group label, but uses a validation set whose groups were balanced.")
    if result.is_oracle and found.info and SHORTCUT_FREE_TRAIN in found.info.split_notes:
        notes.append(found.info.split_notes[SHORTCUT_FREE_TRAIN])
    return [*notes, *by_seed(result.chosen.records, lambda record: record.notes)]


def by_seed(records: list[Record], notes_of: Callable[[Record], list[str]]) -> list[str]:
    """Each note once, with its seeds unless all made it."""
    seeds = subjects_by_text((str(record.seed), note) for record in records for note in notes_of(record))
    return [
        note if len(own) == len(records) else f"(seed{'s' * (len(own) > 1)} {listed(own)}) {note}"
        for note, own in seeds.items()
    ]


def _choice(found: Findings, result: RowResult) -> list[str]:
    if not (result.selects and result.chosen):
        return []
    setting = captions.choice_text(found, result.chosen, result.rule)
    return [f"{setting}, {_how_chosen(result, result.chosen)} {result.rule}."]


def _how_chosen(result: RowResult, chosen: Trial) -> str:
    if len(result.trials) == 1:
        return "chosen by"
    if not result.stops and all(
        trial.scores.get(result.rule) == chosen.scores.get(result.rule) for trial in result.trials
    ):
        return f"the first of {len(result.trials)} candidates, which all tied under"
    return f"chosen from {len(result.trials)} candidates by"


def _sentence(reason: str) -> str:
    text = " ".join(reason.split())
    return f"{text[:300]}..." if len(text) > 300 else f"{text.rstrip('.')}."
