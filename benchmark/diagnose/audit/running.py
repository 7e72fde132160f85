"""An audit from start to end."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import pandas as pd

from shortcut_bench.core.console import stepping
from shortcut_bench.core.errors import InputError, unknown_name
from shortcut_bench.core.folders import Where, absolute
from shortcut_bench.core.overwriting import check_outputs
from shortcut_bench.core.phrases import counted, listed, some
from shortcut_bench.datasets.reading.tables import matching_files
from shortcut_bench.diagnose.audit.attributes import FEWEST_PATIENTS, MOST_VALUES, OTHER, Attribute, make_attribute
from shortcut_bench.diagnose.audit.effects import find_effects
from shortcut_bench.diagnose.audit.findings import Audit
from shortcut_bench.diagnose.audit.groups import Answers, overall_and_rest, score_groups
from shortcut_bench.diagnose.audit.images import ImagesAt
from shortcut_bench.diagnose.audit.options import Names, check_options, check_threshold_fits, names_in, reading_of
from shortcut_bench.diagnose.audit.outputs import FILES, write_audit
from shortcut_bench.diagnose.audit.table import Table

if TYPE_CHECKING:
    from torch import nn


def audit(
    table: pd.DataFrame | Where | Sequence[Where],
    *,
    label_column: str,
    attributes: Names,
    score_column: Names = (),
    patient_column: str | None = None,
    classes: Names = (),
    threshold: float | None = None,
    unbinned: Names = (),
    model: "str | nn.Module | None" = None,
    images: Where | None = None,
    path_column: str | None = None,
    path_pattern: str | None = None,
    image_column: str | None = None,
    size: int | None = None,
    channels: int | None = None,
    crop: str | float | None = None,
    white_level: int | str | None = None,
    outputs: str = "auto",
    device: str | None = None,
    out: Where | None = None,
) -> Audit:
    """Find what a model's score moves with. The keywords are the command's options; files are written only to `out`."""
    names, scores, unbinned = names_in(attributes), names_in(score_column), names_in(unbinned)
    _check_request(names, scores, unbinned, model is not None)
    place = (
        None
        if model is None
        else ImagesAt(path_column, path_pattern, image_column, absolute(images) if images else None)
    )
    check_options(outputs, threshold, out)
    columns = [label_column, *names, *scores, *filter(None, (patient_column, path_column))]
    if twice := [name for name in columns if list(map(str.casefold, columns)).count(name.casefold()) > 1]:
        raise InputError(
            f"the column {twice[0]!r} is named twice.\n"
            "Give each column one part: the label, a score, the patient, the path or an attribute."
        )
    written = [] if out is None else [absolute(out) / name for name in FILES]
    files = [] if isinstance(table, pd.DataFrame) else matching_files(table)
    check_outputs(written, lambda path: True, inputs=files, cure="Give --out another folder")
    columns += place.columns(in_files=bool(files)) if place else []
    rows = Table.of(table if isinstance(table, pd.DataFrame) else files, list(dict.fromkeys(columns)))
    labels, class_names = rows.labels(label_column, names_in(classes), scores)
    check_threshold_fits(threshold, len(class_names))
    patients = rows.patients(patient_column)
    made = [make_attribute(name, rows.named(name), patients, name not in unbinned) for name in names]
    notes = _notes(made, len(labels), patients.max() + 1 if patient_column else 0)

    if model is None or place is None:
        probabilities = rows.probabilities(scores, class_names)
    else:
        from shortcut_bench.diagnose.audit.scoring import load_model, score_images

        found_images, reading = place.find(rows), reading_of(size, channels, crop, white_level)
        loaded = load_model(model, found_images, class_names, reading, device, outputs)
        probabilities, notes = score_images(loaded, found_images), [*notes, loaded.note]
    if len(class_names) == 2:
        threshold = 0.5 if threshold is None else threshold
        predicted = (probabilities[:, 1] >= threshold).astype(int)
        notes.append(f"The model's answer is {class_names[1]} where its probability is {threshold:g} or more.")
    else:
        predicted = probabilities.argmax(axis=1)

    with stepping("Scoring each attribute's groups", len(made)) as advance:
        groups, cells = score_groups(made, Answers(labels, probabilities, predicted, patients), class_names, advance)
    with stepping("Finding each attribute's effect", len(made)) as advance:
        effects = find_effects(made, labels, probabilities, patients, advance=advance)
    found = Audit(effects, groups, cells, class_names, notes, _warnings(groups, class_names))
    if out is not None:
        write_audit(found, absolute(out))
    return found


def _check_request(names: list[str], scores: list[str], unbinned: list[str], has_model: bool) -> None:
    if not names:
        raise InputError(
            "--attributes names no column.\nName what the model might lean on, such as view,sex,age. "
            "If no column says that, `discover` looks for it in the images."
        )
    if bool(scores) == has_model:
        raise InputError(
            f"the scores come from --score-column or from --model, and {'both are' if scores else 'neither is'} given."
            "\nName the column of probabilities, or else give --model FILE.py:FUNCTION and --path-column."
        )
    for name in set(unbinned) - set(names):
        raise unknown_name("attribute", name, names, "--unbinned")


def _notes(attributes: list[Attribute], images: int, patients: int) -> list[str]:
    counts = counted(images, "image")
    notes = [
        f"{counts} of {counted(patients, 'patient')}. The intervals allow for a patient's images being alike."
        if patients
        else f"{counts}, each taken as a patient of its own. If some share a patient, the intervals are too narrow "
        "without --patient-column."
    ]
    if binned := [each.name for each in attributes if each.is_binned]:
        notes.append(
            f"Numbers and dates are cut at their quartiles: {listed(binned)}. If they are codes, use --unbinned."
        )
    if merged := [each.name for each in attributes if OTHER in each.values]:
        notes.append(
            f"In {listed(merged)}, the values that fewer than {FEWEST_PATIENTS} patients have, or that are not among "
            f"the {MOST_VALUES} commonest, are one group."
        )
    return notes


def _warnings(groups: pd.DataFrame, classes: list[str]) -> list[str]:
    if not (overall_and_rest(groups, classes)[0]["auroc_high"] < 0.5).any():
        return []
    return [
        f"The scores are worse than chance for a class. They were read in the order {some(classes)}, and one column "
        "as the last class's. If the model's order is another, give it with --classes."
    ]
