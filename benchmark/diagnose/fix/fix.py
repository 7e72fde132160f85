"""`fix` from start to end."""

import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from shortcut_bench.core.console import say
from shortcut_bench.core.errors import InputError, check_count
from shortcut_bench.core.files import set_aside, write_atomically
from shortcut_bench.core.folders import Where, absolute
from shortcut_bench.core.machine import limiting_threads
from shortcut_bench.core.overwriting import check_outputs, opens_with
from shortcut_bench.core.phrases import counted, some
from shortcut_bench.diagnose.audit.findings import has_title
from shortcut_bench.diagnose.discover import suite
from shortcut_bench.diagnose.discover.discover import check_apart
from shortcut_bench.diagnose.discover.findings import write_correctable
from shortcut_bench.diagnose.discover.pictures import examples_of, galleries_of
from shortcut_bench.diagnose.discover.search import Search, search
from shortcut_bench.diagnose.discover.words import NONE, WORDS, guessed_words
from shortcut_bench.diagnose.fix.answers import MOST_VALUES, Answers, read_answers
from shortcut_bench.diagnose.fix.attribute import Attributes
from shortcut_bench.diagnose.fix.findings import RETRAINED, Fix
from shortcut_bench.diagnose.fix.heads import FEWEST_IN_A_GROUP
from shortcut_bench.diagnose.fix.labelling import ANSWERS, Interview, serve
from shortcut_bench.diagnose.fix.retraining import Retrained, retrained
from shortcut_bench.diagnose.fix.start import Start
from shortcut_bench.diagnose.subject import examining
from shortcut_bench.models.exporting import is_an_export
from shortcut_bench.reporting.formats.templates import template
from shortcut_bench.store.cache.locks import locked
from shortcut_bench.store.cache.users import using_cache

MODEL, IMAGES, PAGE, TO_LABEL = "model.pt2", "images.csv", "fix.html", "to-label.csv"
_IMAGES_FOR_WORDS = 64
_NEEDS = (
    "To go further, say what the shortcut is. Run this in a terminal and label images on its page, or give --words "
    f"with a sentence for each value, or fill in {TO_LABEL} and give it as --labels."
)
_NOT_LEARNT = (
    "The attribute could not be learnt from the labelled training images, so the model may not see it either. Check "
    "the labels, or give more, of two values at least."
)
_MORE_IMAGES = "If this attribute is a shortcut, more images of the smallest groups would help to show a gain."


@limiting_threads(1, "blas")
def fix(
    examples: Any = None,
    *,
    out: Where = "fixed",
    words: Sequence[str] = (),
    labels: Any = None,
    ask: bool | None = None,
    budget: int = 200,
    port: int = 0,
    unseen: bool = False,
    private: bool = False,
    encoder: str | None = None,
    text_encoder: str | None = WORDS,
    cache: Where | None = None,
    force: bool = False,
    **options: Any,
) -> Fix:
    """Train a model on labelled images, look for a shortcut, and retrain it if that is better on held-out images.

    `examples` is a folder of class folders, or a table as for `audit`. `labels` is a file or a DataFrame. `ask=True`
    serves the labelling page even with no terminal, as in a notebook. The other keywords are the options of the `fix`
    command. The result has the sentence `answer`, `fixed`, the DataFrames `scores` and `images`, and the lists `notes`
    and `warnings`.
    """
    table, out, words = _table_of(examples, options), absolute(out), _checked(words, labels, text_encoder)
    check_count("--budget", budget)
    if out.is_file():
        raise InputError(f"{out} is a file.\nGive --out a folder.")
    check_apart(out, table, options)
    kept = absolute(cache) if cache else out / ".cache"
    with examining(table, options, needs_images=True, needs_scores=False) as subject, ExitStack() as stack:
        inputs = [*subject.rows.files, *([labels] if isinstance(labels, str | Path) else [])]
        written = [out / name for name in (MODEL, IMAGES, PAGE)]
        check_outputs(written, _is_ours, inputs=inputs, force=force, cure="Give --out another folder")
        answers = Answers() if labels is None else read_answers(labels, subject)
        stack.enter_context(locked(out / ".cache" / "fix.lock", "another `fix` with the same --out"))
        stack.enter_context(using_cache(kept, "fix"))
        if (is_open := labels is None and not words) and (out / ANSWERS).exists():
            answers = read_answers(out / ANSWERS, subject, is_ours=True)
        start = Start(subject, encoder, unseen, kept)
        attributes = Attributes(start.viewer, start.seen, search(start.viewer, start.division, start.seen))
        shown = _slices_shown(start, attributes.search, text_encoder if is_open else None)
        if words:
            answers = attributes.answered_by(words, str(text_encoder), budget)
        elif is_open and (bool(sys.stdin and sys.stdin.isatty()) if ask is None else ask):
            if not (interview := Interview(attributes, answers, budget, out)).is_over:
                page = _page("labelling.html", **shown(False), budget=budget, is_clear=attributes.clear)
                serve(interview, page, port)
            answers = interview.answers
        say("Checking the model on held-out images, and writing it.")
        new = retrained(start, attributes.spread(answers) if any(answers.values()) else attributes.clear, answers)
        if new.names and not any(answers.values()) and not new.beats_chance:
            new = new.without_groups()
            start.notes.append("Retrained on the groups that the search found, the model did not beat chance on each.")
        found = _findings(new, attributes.search, answers, words, out)
        model = start.exported(new.layer if found.fixed else None)
        if not found.fixed and _holds_a_retrained_model(out):
            found.warnings.append(f"The earlier, retrained model is kept as {set_aside(out / MODEL, 'earlier').name}.")
        if suite.folder_of(subject) is None:
            suite.copy_out_of_table(start.viewer.model, found.images["file"].tolist(), out)
        if found.needs == _NEEDS and not (out / TO_LABEL).exists():
            questions = found.images.loc[attributes.questions({}, budget), ["file"]]
            write_atomically(out / TO_LABEL, suite.images_csv(questions.assign(group="")))
        found.warnings += write_correctable(out, {IMAGES: suite.images_csv(found.images)})
        write_atomically(out / PAGE, _page(PAGE, **shown(private), found=found, fewest=FEWEST_IN_A_GROUP))
        write_atomically(out / MODEL, model)
    return found


def _table_of(examples: Any, options: dict[str, Any]) -> Any:
    """A folder goes into `options`."""
    is_path = isinstance(examples, str | Path)
    if is_path and not absolute(examples).exists():
        raise InputError(f"there is no {examples}.\nName a folder of class folders, or a table.")
    name = "images" if is_path and absolute(examples).is_dir() else "table"
    if examples is not None and options.get(name) is not None:
        raise InputError(f"the examples are given twice.\nLeave out --{name}.")
    options.update({} if examples is None else {name: examples})
    return options.pop("table", None)


def _checked(words: Sequence[str], labels: Any, text_encoder: str | None) -> tuple[str, ...]:
    words = (words,) if isinstance(words, str) else tuple(words)
    if words and (labels is not None or text_encoder in (None, NONE)):
        raise InputError("--words goes with neither --labels nor --text-encoder none.\nLeave one of them out.")
    if words and not 2 <= len({each.strip() for each in words} - {""}) == len(words) <= MOST_VALUES:
        raise InputError(
            f"--words needs 2 to {MOST_VALUES} different sentences.\n"
            'Give one for each value of the shortcut, as in --words "a photo of a forest" "a photo of a lake".'
        )
    return words


def _slices_shown(start: Start, found: Search, text_encoder: str | None) -> Callable[[bool], dict[str, Any]]:
    """For both pages, by whether they are private."""
    examples = examples_of(found, start.viewer, _IMAGES_FOR_WORDS)
    words = guessed_words(text_encoder, examples, start.viewer, start.notes)
    shown = {"slices": found.slices, "classes": start.subject.rows.classes, "words": words}
    galleries = lru_cache(partial(galleries_of, examples, start.viewer))
    return lambda private: shown | {"private": private, "galleries": galleries(private)}


def _findings(new: Retrained, searched: Search, answers: Answers, words: tuple[str, ...], out: Path) -> Fix:
    start, given = new.start, [row for row, value in answers.items() if value]
    rows, on_test = start.subject.rows, new.scores(new.test_rows) if len(new.test_rows) else None
    found = Fix(new.scores(searched.rows), on_test, new.images([] if words else given), out)
    found.notes = [*start.notes, *map(str, rows.notes), *start.division.notes]
    found.warnings = [*map(str, rows.warnings), *start.warnings, *searched.warnings]
    found.needs = "" if found.fixed else _MORE_IMAGES if new.names and given else "" if given else _NEEDS
    if rare := [f"({name})" for name in new.rare_groups()]:
        found.warnings.append(f"These groups have too few images to say how either model does on them: {some(rare)}.")
    if not new.names:
        if given:
            found.warnings.append(_NOT_LEARNT)
    elif words:
        found.groups_from = f"All groups are model-labelled: {len(given):,} by your words, and the rest from those."
    elif given:
        rest = " The other groups are model-labelled, from those." if len(given) < len(new.values) else ""
        found.groups_from = f"You labelled the groups of {counted(len(given), 'image')}.{rest}"
    else:
        found.groups_from = "All groups are model-labelled. Check on the page that their attribute should not matter."
    return found


def _is_ours(path: Path) -> bool:
    """Beside our page, the table counts even if the user has edited it, since it is then set aside."""
    if not (page := path.with_name(PAGE)).is_file() or not has_title(page, "Before and after"):
        return path.name == IMAGES and opens_with("file,label,before,")(path)
    return path.name != MODEL or is_an_export(path)


def _holds_a_retrained_model(out: Path) -> bool:
    return (out / MODEL).exists() and (out / PAGE).exists() and RETRAINED.encode() in (out / PAGE).read_bytes()


def _page(name: str, **parts: Any) -> str:
    return template(Path(__file__).parent, name).render(**parts)
