"""The notes under a table: what casts doubt on its figures, why some are absent, and how the rest were made."""

from collections.abc import Callable, Iterable, Iterator, Mapping

import numpy as np

from shortcut_bench.core.data import SHORTCUT_FREE_TRAIN, TEST_PREFIX
from shortcut_bench.core.phrases import counted, listed, subjects_by_text
from shortcut_bench.reporting.results.findings import Findings, RowResult
from shortcut_bench.reporting.results.frame import Frame
from shortcut_bench.reporting.tables import captions
from shortcut_bench.reporting.tables.table import Footnote, NoteKind
from shortcut_bench.selection.metrics import COLLAPSE_SHARE
from shortcut_bench.selection.rules import RULE_MEANINGS
from shortcut_bench.store.plan import Plan
from shortcut_bench.store.record import Record

_LIMITS = {"training.steps": "steps", "training.epochs": "epochs"}
_LIMITS |= dict.fromkeys(["data.max_train", "data.train_size"], "images")


def notes_on(frame: Frame) -> list[Footnote]:
    """For any table of scores."""
    notes = [*_on_data(frame), *_on_holes(frame), *_on_comparisons(frame), provenance(frame)]
    return [*notes, *_on_rows(frame, _remarks), *_on_selection(frame)]


def _on_holes(frame: Frame) -> list[Footnote]:
    """Why a row lacks a figure or a rank."""
    apart = said_once((r.row.label, f"not ranked: {'; '.join(r.differs)}.") for r in frame.rows if r.differs)
    return [*_on_rows(frame, _holes, "key"), *(Footnote(text, text, "key") for text in apart)]


def merged(by_title: Mapping[str, list[Footnote]]) -> list[Footnote]:
    """Those of several data sets, each said once, with the data sets for which it holds."""
    every = [(title, note) for title, notes in by_title.items() for note in notes]
    kinds = {text: note.kind for _, note in every for text in (note.text, note.brief)}
    texts = subjects_by_text((title, note.text) for title, note in every if note.text)
    notes = [Footnote(f"{listed(titles)}: {text}", "", kinds[text]) for text, titles in texts.items()]
    for text, titles in subjects_by_text((title, note.brief) for title, note in every if note.brief).items():
        brief = text if len(titles) == len(by_title) else f"{text.removesuffix('.')} ({', '.join(titles)})."
        notes.append(Footnote("", brief, kinds[text]))
    return notes


def said_once(notes: Iterable[tuple[str, str]]) -> list[str]:
    """From pairs of a subject and a note on it. Subjects with the same note share it."""
    return [f"{listed(subjects)}: {note}" for note, subjects in subjects_by_text(notes).items()]


def by_seed(records: list[Record], notes_of: Callable[[Record], list[str]]) -> Iterator[str]:
    """Each note once, with its seeds unless all made it."""
    for note, seeds in subjects_by_text((str(run.seed), note) for run in records for note in notes_of(run)).items():
        yield note if len(seeds) == len(records) else f"({'seeds' if seeds[1:] else 'seed'} {listed(seeds)}) {note}"


def shown_settings(plan: Plan, is_private: bool) -> list[str]:
    """As for --set. For private data, the values of `data.*` keys name the user's files and columns."""
    return [
        f"{key}=..." if is_private and key.startswith("data.") else f"{key}={captions.value_text(value)}"
        for key, value in plan.settings.items()
    ]


def provenance(frame: Frame) -> Footnote:
    """What was run. A paper's table keeps what makes it less than the whole experiment."""
    plan, info = frame.found.plan, frame.found.info
    settings, brief = "; ".join(shown_settings(plan, frame.found.private)), _shortened(frame.found)
    data = counted(info.images_used, info.example_word) if info else "data not yet prepared"
    if info and info.images_listed > info.images_used:
        data = f"{info.images_used:,} of {info.images_listed:,} listed images"
        brief = f"{brief} Uses {info.images_used:,} of {info.images_listed:,} images.".lstrip()
    facts = [f"Preset {plan.preset} with {settings}" if settings else f"Preset {plan.preset}", data]
    facts.append(captions.seeds_text([frame]))
    if plan.protocol:
        facts.append(f"the leaderboard's protocol {plan.protocol}, with version {plan.suite_version} of the suite")
        brief = f"{brief} Protocol {plan.protocol}, suite version {plan.suite_version}.".lstrip()
    if rules := dict.fromkeys(rule for result in frame.rows if result.chosen for rule in result.rules_used):
        facts.append(f"selection {'rules' if len(rules) > 1 else 'rule'} {listed(rules)}")
    return Footnote(f"{'; '.join(facts)}.", brief, "key")


def rule_notes(found: Findings, rules: Iterable[str]) -> list[Footnote]:
    meanings = dict(RULE_MEANINGS)
    if not found.has_groups:
        meanings["worst_group"] = "the worst class on half of the validation data, since there are no groups"
    return [Footnote(f"{rule}: {meanings.get(rule, 'its own rule')}.") for rule in rules]


def _shortened(found: Findings) -> str:
    amounts = {unit: found.plan.settings.get(key) for key, unit in _LIMITS.items() if key in found.plan.settings}
    if limits := [f"{n:,} {unit}" for unit, n in amounts.items() if isinstance(n, int | float) and n > 0]:
        return f"Training limited to {listed(limits)}."
    if any(key.endswith((".steps", ".epochs", ".length")) for key in found.plan.settings):
        return "Training lengths were changed."
    # The suites of features have one protocol for both presets.
    frozen = any(row.candidates[0].config.get("model", {}).get("frozen") for row in found.plan.rows)
    return (
        "Quick preset."
        if found.plan.preset == "quick" and not (frozen or (found.info and found.info.has_features))
        else ""
    )


def _on_data(frame: Frame) -> Iterator[Footnote]:
    if (info := frame.found.info) is None:
        yield Footnote("The data has not been prepared, so nothing has run.", "Nothing has run yet.", "key")
        return
    for warning in info.coded_warnings:
        is_moot = warning.code == "tiny_validation_groups" and not any(r.selects_by_groups for r in frame.rows)
        brief = warning.full if warning.brief is None else warning.brief
        yield Footnote(f"Warning: {warning.full}", "" if is_moot else brief, "warning")
    for note in [*info.coded_notes, *frame.found.plan.coded_notes]:
        yield Footnote(note.full, note.brief or "", "key" if note.brief else "detail")
    absent = {split.removeprefix(TEST_PREFIX): why for split, why in info.unavailable.items() if TEST_PREFIX in split}
    for reason, names in subjects_by_text((absent | frame.found.lopsided).items()).items():
        text = f"{listed(names)} {'are' if names[1:] else 'is'} n/a: {sentence(reason)}"
        yield Footnote(text, f"The data cannot form {listed(f'‘{name}’' for name in names)}.", "key")
    if not np.any([info.counts[TEST_PREFIX + name] for name in info.distributions], axis=(0, 2)).all():
        text = "Balanced accuracy is n/a, since a class has no test example. The other scores leave that class out."
        yield Footnote(text, "A class has no test example.", "key")
    if repeats := info.split_notes.get(SHORTCUT_FREE_TRAIN):
        oracles = said_once((result.row.label, repeats) for result in frame.rows if result.is_oracle and result.chosen)
        yield from (Footnote(text, "The oracle repeats scarce examples.") for text in oracles)


def _on_comparisons(frame: Frame) -> Iterator[Footnote]:
    found, counts = frame.found, captions.seed_counts([frame])
    if frame.bounds_false_share:
        text = (
            f"A column with over {found.most_pairs_for_holm} pairs of rows has Benjamini and Hochberg's correction in "
            "place of Holm's, so up to 1 in 20 of the differences that it shows may be luck."
        )
        yield Footnote(text, "Tests allow a 5% false discovery rate.", "key")
    if counts[0] == 1:
        text = f"With one seed, 95% intervals and tests cover {found.split} sampling only, not the luck of training."
        yield Footnote(text, "", "key")
    if len(counts) > 1:
        yield Footnote(f"Seeds: {'; '.join(f'{r.row.label} {len(r.chosen.records)}' for r in frame.rows if r.chosen)}.")


def _on_selection(frame: Frame) -> Iterator[Footnote]:
    yield from _on_rows(frame, _choice)
    yield from rule_notes(frame.found, (result.rule for result in frame.rows if result.selects and result.chosen))
    seed = {"first_seed": "the first seed", "own_seed": "a seed that is not reported"}.get(frame.found.plan.search)
    if seed and any(len(result.trials) > 1 for result in frame.rows):
        yield Footnote(f"Settings were compared on {seed}. The best was then run with the other seeds.")
    if not all(result.selects for result in frame.rows):
        which = "The other methods were" if any(result.selects for result in frame.rows) else "Each method was"
        yield Footnote(f"{which} run with one setting, so there was nothing to choose.")


def _on_rows(
    frame: Frame, notes_of: Callable[[Findings, RowResult], Iterator[str]], kind: NoteKind = "detail"
) -> list[Footnote]:
    notes = ((result.row.label, note) for result in frame.rows for note in notes_of(frame.found, result))
    return [Footnote(text, "", kind) for text in said_once(notes)] if frame.found.info else []


def _holes(found: Findings, result: RowResult) -> Iterator[str]:
    runs = result.runs
    if holes := [f"{runs[state]} {state}" for state in ("failed", "unreadable", "missing") if runs[state]]:
        yield f"{result.status}; {runs['done']} of {counted(runs.total(), 'run')} done, {', '.join(holes)}."
    elif runs["done"] and result.chosen is None:
        yield f"n/a: this data has no validation split for the rule {result.rule}."
    for status, reason in list(dict.fromkeys((record.status, record.reason) for record in result.unfinished))[:3]:
        if status == "not_applicable":
            yield f"{'n/a in some runs' if runs['done'] else 'n/a'}: {sentence(reason)}"
        elif not found.private:  # An error's message can name any file.
            yield f"failed with: {sentence(reason)}"


def _remarks(found: Findings, result: RowResult) -> Iterator[str]:
    records = result.chosen_records
    if collapsed := result.scores.collapsed:
        which = f" in {collapsed} of {len(records)} seeds" if collapsed < len(records) else ""
        yield f"collapsed{which}, giving one answer to {COLLAPSE_SHARE:.0%} or more of every class."
    # The validation table shows every row's worst group, whether or not the row chooses by it.
    if name := result.row.group_labels if found.split == "validation" else result.group_labels:
        yield f"its group labels are those of the shortcut {name} alone."
    if captions.only_balanced_validation(result):
        yield "reads no group label, but uses a validation set whose groups were balanced."
    yield from by_seed(records, lambda record: record.notes)


def _choice(found: Findings, result: RowResult) -> Iterator[str]:
    if result.selects and result.chosen:
        count, scores = len(result.trials), [trial.scores.get(result.rule) for trial in result.trials]
        how = f"chosen from {count} candidates by" if count > 1 else "chosen by"
        if not result.stops and scores.count(scores[0]) == count:
            how = f"the first of {count} candidates, which all tied under"
        yield f"{captions.choice_text(result.chosen, result.rule)}, {how} {result.rule}."


def sentence(reason: str) -> str:
    text = " ".join(reason.split())
    return f"{text[:300]}..." if len(text) > 300 else f"{text.rstrip('.')}."
