"""`discover` from start to end."""

import shlex
from collections.abc import Sequence
from contextlib import ExitStack
from math import log
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import torch
from torch import nn

from shortcut_bench.core.errors import InputError
from shortcut_bench.core.folders import Where, absolute
from shortcut_bench.core.overwriting import check_outputs
from shortcut_bench.core.phrases import counted, listed, some
from shortcut_bench.datasets.reading.tables import matching_files
from shortcut_bench.diagnose.audit.images import ImagesAt
from shortcut_bench.diagnose.audit.options import Names, check_options, check_threshold_fits, names_in, reading_of
from shortcut_bench.diagnose.audit.scoring import load_model, preprocessing_for
from shortcut_bench.diagnose.audit.table import Table
from shortcut_bench.diagnose.discover import mending
from shortcut_bench.diagnose.discover.describing import examples_of, galleries_of, words_for
from shortcut_bench.diagnose.discover.findings import Discovery
from shortcut_bench.diagnose.discover.outputs import FILES, as_cell, write_discovery
from shortcut_bench.diagnose.discover.photos import COPIES, Columns, Photos, from_folders, from_table
from shortcut_bench.diagnose.discover.searching import Search, rows_to_search, search
from shortcut_bench.diagnose.discover.views import OWN, Viewer
from shortcut_bench.nets.kinds.choosing import resolve_model
from shortcut_bench.nets.settings import ModelSettings
from shortcut_bench.store.cache.users import using_cache
from shortcut_bench.training.devices import choose_device

ENCODER, WORDS, NONE = "timm:resnet18.a1_in1k", "hf:google/siglip-base-patch16-224", "none"


def discover(
    table: pd.DataFrame | Where | Sequence[Where] | None = None,
    *,
    model: str | nn.Module | None = None,
    images: Where | None = None,
    out: Where | None = None,
    unseen: bool = False,
    private: bool = False,
    patient_pattern: str | None = None,
    encoder: str | None = ENCODER,
    words: str | None = WORDS,
    cache: Where | None = None,
    label_column: str | None = None,
    score_column: Names = (),
    patient_column: str | None = None,
    split_column: str | None = None,
    path_column: str | None = None,
    path_pattern: str | None = None,
    image_column: str | None = None,
    classes: Names = (),
    threshold: float | None = None,
    size: int | None = None,
    channels: int | None = None,
    crop: str | float | None = None,
    white_level: int | str | None = None,
    outputs: str = "auto",
    device: str | None = None,
) -> Discovery:
    """Find the images that a model fails on. The keywords are the command's options. Files go only to `out`."""
    check_options(outputs, threshold, out)
    scores, folder, out = names_in(score_column), absolute(images) if images else None, absolute(out) if out else None
    if bool(scores) == (model is not None):
        raise InputError("the scores come from --model FILE.py:FUNCTION, or from --score-column.\nGive one of them.")
    written = [out / name for name in FILES] if out else []
    columns = Columns(label_column or "", scores, patient_column, split_column)
    whereabouts = path_column, path_pattern, image_column
    with ExitStack() as stack:
        if table is None:
            if folder and any([*columns.named, *whereabouts]):
                raise InputError("a column is named, and there is no table.\nGive --table, or leave the columns out.")
            photos = from_folders(_class_folders(folder, out), names_in(classes), patient_pattern)
        elif not label_column or patient_pattern:
            raise InputError("a table needs --label-column, and takes no --patient-pattern.\nName its columns.")
        else:
            place = ImagesAt(*whereabouts, folder)
            files = [] if isinstance(table, pd.DataFrame) else matching_files(table)
            check_outputs(written, lambda path: True, inputs=files, cure="Give --out another folder")
            wanted = dict.fromkeys([*columns.named, *place.columns(in_files=bool(files))])
            photos = from_table(Table.of(files or table, list(wanted)), place, columns, names_in(classes))
        searched_rows, split = rows_to_search(photos, unseen)
        offsets, reading = _offsets(threshold, len(photos.classes)), reading_of(size, channels, crop, white_level)
        loaded = None if model is None else load_model(model, photos.images, photos.classes, reading, device, outputs)
        notes = [loaded.note] if loaded else []
        kept = absolute(cache) if cache else out / ".cache" if out else Path(stack.enter_context(TemporaryDirectory()))
        stack.enter_context(using_cache(kept, "discover"))
        preprocessing = loaded.preprocessing if loaded else preprocessing_for(next(iter(photos.images)), reading)
        where = torch.device(choose_device(device))
        viewer = Viewer(photos, loaded, preprocessing, _encoder(encoder, notes), where, kept)
        result = search(viewer, searched_rows, offsets)
        splits = mending.splits_for(photos, result.values, unseen and bool(result.attribute))
        found = _findings(photos, result, splits, split, unseen, notes)
        examples = examples_of(result, viewer)
        if examples and words not in (None, NONE):
            try:
                found.words = words_for(examples, f"hf:{str(words).removeprefix('hf:')}", viewer)
            except InputError as error:
                found.notes.append(f"It did without words: {str(error).splitlines()[0]}")
        galleries = galleries_of(examples, viewer, private) if out else {}
    suite, refusal = "", mending.why_no_suite(splits, model, loaded) if result.attribute else ""
    if out and result.attribute and photos.folder is None:
        mending.copy_out_of_table(photos, preprocessing, out)
        found.notes.append(f"The table's images were copied to the folder {COPIES}, for images.csv to name.")
    if out and loaded and result.attribute and not refusal:
        at_half = [] if threshold is None else [f"The suite scores the model at a threshold of 0.5, not {threshold:g}."]
        spelt = list(map(as_cell, photos.classes))
        suite = mending.suite_text(photos, spelt, str(model), loaded, outputs, at_half, out)
        found.warnings += at_half
    found.next_step = _next_step(result, refusal, out)
    if out:
        write_discovery(found, galleries, suite, private, out)
    return found


def _class_folders(folder: Path | None, out: Path | None) -> Path:
    if folder is None:
        raise InputError("there are no images.\nGive --images with class folders, or --table with its columns.")
    if out and out.is_relative_to(folder):
        raise InputError("--out lies among the images, where it would be taken for a class.\nName another folder.")
    return folder


def _offsets(threshold: float | None, n_classes: int) -> torch.Tensor:
    check_threshold_fits(threshold, n_classes)
    return torch.zeros(n_classes) if threshold is None else torch.tensor([0, log((1 - threshold) / threshold)])


def _encoder(name: str | None, notes: list[str]) -> ModelSettings | None:
    """One that the user names must be there. The default may be out of reach."""
    try:
        if name not in (None, NONE):
            return resolve_model({"encoder": name, "frozen": True}, None)
        cause = "none was asked for."
    except InputError as error:
        if name != ENCODER:
            raise InputError(
                str(error).replace("--set model.encoder=", "--encoder ").replace("model.encoder", "--encoder")
            ) from None
        cause = str(error).splitlines()[0]
    notes.append(f"It did without a pretrained encoder, which sees backgrounds best: {cause}")
    return None


def _findings(
    photos: Photos, result: Search, splits: np.ndarray | None, split: str, unseen: bool, notes: list[str]
) -> Discovery:
    classes, rows = np.array(photos.classes, object), result.rows
    numbers = pd.array([None] * len(photos.labels), "Int64")
    for number, each in enumerate(result.slices, 1):
        if each.flagged:
            numbers[rows[each.members]] = number
    names = mending.value_names(result.attribute[0].rule, photos.classes) if result.attribute else [None]
    columns = {"file": photos.files, "label": classes[photos.labels], "prediction": classes[result.answers]}
    columns |= {"slice": numbers, "group": np.array(names, object)[result.values]}
    columns |= {} if splits is None else {"split": mending.SPLIT_WORDS[splits]}
    columns |= {} if photos.patients is None else {"patient": photos.patients}
    patients = f" of {counted(len(np.unique(photos.units[rows])), 'patient')}" * (photos.patients is not None)
    notes = [
        f"It searched {counted(len(rows), 'image')}{patients}{f' in {split}' * bool(split)}, "
        f"through {listed(result.views)}.",
        *["The model's own features could not be read, as that takes a final nn.Linear."] * (OWN not in result.views),
        *["Each image was taken as a patient of its own."] * (photos.patients is None),
        *notes,
    ]
    right = pd.Series((result.answers == photos.labels)[rows]).groupby(classes[photos.labels[rows]], sort=False).mean()
    notes.insert(1, f"The model is right on {some([f'{share:.1%} of {name}' for name, share in right.items()])}.")
    warnings = [*photos.warnings, *result.doubts]
    if split == "train" and not unseen:
        warnings.append("A model seldom fails on the images that it was trained on. Give it others, as val.")
    if result.attribute and splits is not None and 2 in splits[rows]:
        notes.append("The groups' rule was fitted on images that are now among the suite's test images.")
    if right.mean() < 1 / len(classes) or right.min() == 0:
        warnings.append(
            f"The model is worse than chance, or never right on a class. It was taken to score {some(photos.classes)}"
            ", in that order, from pixels between 0 and 1. Check that, and --classes."
        )
    is_like_a_shortcut = bool(result.attribute) and not result.doubts
    return Discovery(
        result.slices, photos.classes, len(rows), pd.DataFrame(columns), notes, warnings, {}, is_like_a_shortcut
    )


def _next_step(result: Search, refusal: str, out: Path | None) -> str:
    if not any(each.flagged for each in result.slices):
        return "Nothing was flagged, so there are no groups and no suite."
    if not result.attribute:
        return "No slices of different classes are two sides of one attribute, so there are no groups and no suite."
    groups = "The column group of images.csv has the inferred attribute. It is model-labelled, and you may correct it."
    if refusal or out is None:
        return f"{groups} There is no mend.toml, since {refusal or 'no `out` was given'}."
    suite = out / "mend.toml"
    shown = suite.relative_to(Path.cwd()) if suite.is_relative_to(Path.cwd()) else suite
    return f"{groups} To refit the model's last layer on it: python run_all.py --suite {shlex.quote(str(shown))}"
