"""`discover` from start to end."""

import shlex
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from shortcut_bench.core.errors import InputError
from shortcut_bench.core.folders import Where, absolute
from shortcut_bench.core.machine import limiting_threads
from shortcut_bench.core.overwriting import check_outputs
from shortcut_bench.core.phrases import counted, listed, some
from shortcut_bench.datasets.reading.images import shape_of
from shortcut_bench.diagnose.discover import suite
from shortcut_bench.diagnose.discover.findings import FILES, Discovery, is_discovers, write_discovery
from shortcut_bench.diagnose.discover.pictures import examples_of, galleries_of
from shortcut_bench.diagnose.discover.search import Division, Search, divided, search
from shortcut_bench.diagnose.discover.views import OWN, Seen, Viewer
from shortcut_bench.diagnose.discover.words import NONE, WORDS, guessed_words
from shortcut_bench.diagnose.frozen_encoder import FrozenEncoder, frozen_encoder
from shortcut_bench.diagnose.loaded_model import LoadedModel, load_model
from shortcut_bench.diagnose.subject import Subject, examining
from shortcut_bench.store.cache.users import using_cache

ENCODER, _ENCODER_SIDES = "timm:resnet18.a1_in1k", (64, 128)


@limiting_threads(1, "blas")
def discover(
    table: Any = None,
    *,
    out: Where | None = None,
    unseen: bool = False,
    private: bool = False,
    encoder: str | None = ENCODER,
    words: str | None = WORDS,
    cache: Where | None = None,
    force: bool = False,
    **options: Any,
) -> Discovery:
    """Find the slices of images on which a model fails. Files are written only if `out` names a folder.

    Give the examples and the model as for `audit`. The other keywords are the options of the `discover` command. The
    result has the sentence `answer`, the DataFrames `slices` and `images`, and the lists `notes` and `warnings`.
    """
    out = absolute(out) if out else None
    check_apart(out, table, options)
    with examining(table, options, needs_images=True) as subject, ExitStack() as stack:
        written = [out / name for name in FILES] if out else []
        check_outputs(written, is_discovers, inputs=subject.rows.files, force=force, cure="Give --out another folder")
        model = load_model(subject)
        division, notes = divided(model, unseen), list(model.notes)
        kept = absolute(cache) if cache else out / ".cache" if out else Path(stack.enter_context(TemporaryDirectory()))
        stack.enter_context(using_cache(kept, "discover"))
        viewer = Viewer(model, encoder_for(model, encoder, kept, notes), kept)
        seen = viewer.see(division.searched, "Looking at the images")
        order = check_order(subject, division, seen)
        result = search(viewer, division, seen)
        found = _findings(viewer, division, result, unseen, notes)
        found.warnings += order
        examples = examples_of(result, viewer)
        found.words = guessed_words(words, examples, viewer, found.notes)
        text, found.next_step = _suite(model, found, result, division.splits, unseen, out)
        if out:
            write_discovery(found, galleries_of(examples, viewer, private), text, private, out)
    return found


def check_apart(out: Path | None, table: Any, options: dict[str, Any]) -> None:
    images = options.get("images")
    if out and table is None and isinstance(images, str | Path) and out.is_relative_to(absolute(images)):
        raise InputError("--out lies among the images, where it would be taken for a class.\nName another folder.")


def check_order(subject: Subject, division: Division, seen: Seen) -> list[str]:
    rows = division.searched
    return subject.check_order(seen.logits.double().log_softmax(1).numpy(), rows, division.units[rows])


def encoder_for(model: LoadedModel, name: str | None, cache: Path, notes: list[str]) -> FrozenEncoder | None:
    """One that the user names must be there. The default may be out of reach."""
    cause = "none was asked for."
    if name not in (None, NONE):
        try:
            channels, *sides = shape_of(model.preprocessing)
            side = int(np.clip(max(sides), *_ENCODER_SIDES))
            return frozen_encoder(str(name), (channels, side, side), cache, model.device)
        except InputError as error:
            cause = str(error).splitlines()[0]
        if name != ENCODER:
            raise InputError(f"{cause}\nGive --encoder another name, a folder as timm:./FOLDER, or none.")
    notes.append(f"It did without a pretrained encoder, which sees backgrounds best: {cause}")
    return None


def _findings(viewer: Viewer, division: Division, result: Search, unseen: bool, notes: list[str]) -> Discovery:
    subject, views = viewer.model.subject, list(result.directions)
    images, has_patients = suite.images_table(viewer, result, division.splits), "patient" in subject.rows.table
    searched = images.iloc[result.rows]
    splits = list(searched["split"].unique()) if "split" in images else []
    patients = f" of {counted(len(np.unique(division.units[result.rows])), 'patient')}" if has_patients else ""
    where = f" in {listed(sorted(splits))}" if splits else ""
    right = (searched["label"] == searched["prediction"]).groupby(searched["label"], sort=False).mean()
    notes = [
        f"It searched {counted(len(searched), 'image')}{patients}{where}, through {listed(views)}.",
        f"The model is right on {some([f'{share:.1%} of {name}' for name, share in right.items()])}.",
        *map(str, subject.rows.notes),
        *division.notes,
        *notes,
    ]
    if OWN not in views:
        notes.append("The model's own features could not be read, as that takes a final nn.Linear.")
    if not has_patients:
        notes.append("Each image was taken as a patient of its own.")
    warnings = [*map(str, subject.rows.warnings), *result.warnings]
    if "train" in splits and not unseen:
        warnings.append("A model seldom fails on the images that it was trained on. Give it others, as val.")
    if right.min() == 0:
        warnings.append("The model is never right on one class. Check that it takes pixels from 0 to 1.")
    is_like_a_shortcut = bool(result.attribute) and not result.doubt
    return Discovery(
        result.slices, subject.rows.classes, len(searched), images, notes, warnings, {}, is_like_a_shortcut
    )


def _suite(
    model: LoadedModel, found: Discovery, result: Search, splits: np.ndarray | None, unseen: bool, out: Path | None
) -> tuple[str, str]:
    """The text of mend.toml, if there can be one, and what the user can do next."""
    if not any(each.flagged for each in result.slices):
        return "", "Nothing was flagged, so there are no groups and no suite."
    if not result.attribute:
        return "", "No slices of different classes are two sides of one attribute, so there are no groups and no suite."
    if out and suite.folder_of(model.subject) is None:
        suite.copy_out_of_table(model, found.images["file"].tolist(), out)
        found.notes.append(f"The table's images were copied to the folder {suite.COPIES}, for images.csv to name.")
    groups = "The column group of images.csv has the inferred attribute. It is model-labelled, and you may correct it."
    if (refusal := suite.why_no_suite(model, result, splits)) or out is None:
        return "", f"{groups} There is no mend.toml, since {refusal or 'no `out` was given'}."
    threshold = model.subject.scores.threshold
    at_half = [] if threshold is None else [f"The suite scores the model at a threshold of 0.5, not {threshold:g}."]
    found.warnings += at_half
    file = out / "mend.toml"
    shown = shlex.quote(str(file.relative_to(Path.cwd()) if file.is_relative_to(Path.cwd()) else file))
    text = suite.suite_text(model, found.images, unseen, at_half, out)
    return text, f"{groups} To refit the model's last layer on it: python run_all.py --suite {shown}"
