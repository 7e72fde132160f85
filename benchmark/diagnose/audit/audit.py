"""An audit from start to end."""

from typing import Any

import numpy as np

from shortcut_bench.core.console import stepping
from shortcut_bench.core.errors import InputError, unknown_name
from shortcut_bench.core.folders import Where, absolute
from shortcut_bench.core.machine import limiting_threads
from shortcut_bench.core.overwriting import check_outputs
from shortcut_bench.core.phrases import counted, listed
from shortcut_bench.datasets.decoding import decoded_chunks
from shortcut_bench.datasets.own_data.texts import TextRows, text_batches
from shortcut_bench.datasets.reading.delimited import folded
from shortcut_bench.diagnose.audit.attributes import FEWEST_PATIENTS, MOST_VALUES, OTHER, Attribute, make_attribute
from shortcut_bench.diagnose.audit.effects import find_effects
from shortcut_bench.diagnose.audit.findings import FILES, Audit, is_an_audits, write_audit
from shortcut_bench.diagnose.audit.groups import Answers, score_groups
from shortcut_bench.diagnose.subject import Names, Subject, examining, names_in


@limiting_threads(1, "blas")
def audit(
    table: Any = None,
    *,
    attributes: Names,
    unbinned: Names = (),
    out: Where | None = None,
    force: bool = False,
    **options: Any,
) -> Audit:
    """Find which of the `attributes` a model's score depends on. Files are written only if `out` names a folder.

    Give the examples as a `table` (a DataFrame, or one or more files), as class folders in `images`, or as Datasets in
    `data`, as for `run`. A Dataset's groups are the attribute `group`. The other keywords are the options of the
    `audit` command, such as `label_column`, `score_column`, `patient_column`, `classes` and `model`, which may be a
    torch module.

    The result has the sentences `answer` and `worst_group`, the DataFrames `attributes` (`audit.csv`) and `groups`
    (`groups.csv`), and the lists `notes` and `warnings`.
    """
    names, unbinned = names_in(attributes), names_in(unbinned)
    _check_request(names, unbinned, options)
    with examining(table, options, dict.fromkeys(names, "--attributes")) as subject:
        rows, classes = subject.rows, subject.rows.classes
        written = [] if out is None else [absolute(out) / name for name in FILES]
        check_outputs(written, is_an_audits, inputs=rows.files, force=force, cure="Give --out another folder")
        labels, patients = rows.labels, rows.patients
        made = [make_attribute(name, rows.cells[name], patients, name not in unbinned) for name in names]
        word = "text" if subject.data.gives_texts() else "image"
        notes = _notes(subject, made, word)
        probabilities = _scored(subject, notes) if subject.probabilities is None else subject.probabilities
        warnings = [*map(str, rows.warnings), *subject.check_order(probabilities, np.arange(len(labels)), patients)]
    if len(classes) == 2:
        threshold = subject.scores.threshold or 0.5
        predicted = (probabilities[:, 1] >= threshold).astype(int)
        notes.append(f"The model's answer is {classes[1]} where its probability is {threshold:g} or more.")
    else:
        predicted = probabilities.argmax(axis=1)

    with stepping("Scoring each attribute's groups", len(made)) as advance:
        groups, cells = score_groups(made, Answers(labels, probabilities, predicted, patients), classes, advance)
    with stepping("Finding each attribute's effect", len(made)) as advance:
        effects = find_effects(made, labels, probabilities, patients, advance=advance)
    found = Audit(effects, groups, cells, classes, notes, warnings, word)
    if out is not None:
        write_audit(found, absolute(out))
    return found


def _check_request(names: list[str], unbinned: list[str], options: dict[str, Any]) -> None:
    if not names:
        raise InputError(
            "--attributes names no column.\nName what the model might lean on, such as view,sex,age. "
            "If no column says that, `discover` looks for it in the images."
        )
    for name in set(unbinned) - set(names):
        raise unknown_name("attribute", name, names, "--unbinned")
    others = [
        name
        for role in ("label", "score", "patient", "path", "text")
        for name in names_in(options.get(f"{role}_column"))
    ]
    columns = list(map(folded, [*names, *others]))
    if twice := [name for name in [*names, *others] if columns.count(folded(name)) > 1]:
        raise InputError(
            f"the column {twice[0]!r} is named twice.\n"
            "Give each column one part: the label, a score, the patient, the path or an attribute."
        )


def _scored(subject: Subject, notes: list[str]) -> np.ndarray:
    from shortcut_bench.diagnose.loaded_model import load_model

    model, parts, done = load_model(subject), [], 0
    assert model.scorer
    if isinstance(inputs := subject.rows.inputs, TextRows):
        batches = text_batches(inputs.texts)
    else:
        batches = decoded_chunks(inputs, model.preprocessing, "Scoring images")
    for batch in batches:
        parts.append(model.apply(model.scorer.probabilities, batch, range(done, done := done + len(batch))).numpy())
    notes += model.notes
    return np.concatenate(parts)


def _notes(subject: Subject, attributes: list[Attribute], word: str) -> list[str]:
    rows = subject.rows
    counts, patients = counted(len(rows.table), word), counted(rows.patients.max() + 1, "patient")
    notes = [
        f"{counts} of {patients}. The intervals allow for a patient's {word}s being alike."
        if "patient" in rows.table
        else f"{counts}, each taken as a patient of its own. If some share a patient, the intervals are too narrow "
        "without --patient-column.",
        *map(str, rows.notes),
    ]
    if "split" in rows.table and (training := int((rows.table["split"] == 0).sum())):
        notes.append(
            f"Training {word}s are among them: {training:,}. --split-names '{{train = \"skip\"}}' skips those."
        )
    if binned := [each.name for each in attributes if each.is_binned]:
        notes.append(f"Numbers and dates are cut at quartiles: {listed(binned)}. If they are codes, use --unbinned.")
    if merged := [each.name for each in attributes if OTHER in each.values]:
        notes.append(
            f"In {listed(merged)}, the values that fewer than {FEWEST_PATIENTS} patients have, or that are not among "
            f"the {MOST_VALUES} commonest, are one group."
        )
    return notes
