"""The words of each note and warning that has a code. One that every output prints as it is needs no code."""

from collections.abc import Collection
from dataclasses import dataclass
from string import Formatter


@dataclass(frozen=True)
class Wording:
    """Each text may name the note's values, as in `{count}`."""

    full: str
    brief: str | None = None
    """For a paper's caption, if it changes what the figures mean. The terminal then shows the note too.

    Without it, a caption has a warning in full, and no note. An empty one keeps a warning out of the caption.
    """

    def fits(self, values: Collection[str]) -> bool:
        return all(name in values for _, name, _, _ in Formatter().parse(f"{self.full}{self.brief}") if name)


SUITE_NOTES = {
    "@vae_defaults": Wording(
        "We looked at shifted data while choosing the VAE methods' defaults, so their scores may be optimistic."
    ),
    "@vae_search": Wording(
        "The VAE settings were chosen with sight of shifted data, on validation images mixed as in the three test "
        "distributions. The VAE methods' scores may therefore be optimistic.",
        brief="VAE settings were chosen with sight of shifted data.",
    ),
    "@inferred_groups": Wording(
        "The groups are model-labelled: `discover` inferred them from the images, the labels and the model's answers. "
        "Nobody has checked them, so the true worst group may be lower.",
        brief="The groups are model-labelled.",
    ),
    "@vae_defaults_from_celeba": Wording(
        "The VAE methods use CelebA's defaults. We looked at CelebA's shifted data while choosing them."
    ),
}
"""A built-in suite lists these codes among its `notes`."""

WORDINGS = SUITE_NOTES | {
    "text": Wording("{text}"),
    "leak": Wording(
        "{count} images are identical to one in another split, which flatters the scores.",
        brief="Images that leak between splits: {count}.",
    ),
    "copies_left_out": Wording(
        "Copies of a held-out example were left out: {training} from training, and {validation} from validation.",
        brief="Copies of held-out examples left out: {training} in training, {validation} in validation.",
    ),
    "conflicting_copies": Wording(
        "Identical examples whose classes conflict, so that no model can be right on all of them: {count}.", brief=""
    ),
    "partial_chexpert": Wording(
        "CheXpert is read in part: {missing} of its {listed} images of pneumonia or of no finding ({share}) are "
        "missing. {cure}",
        brief="CheXpert is read in part.",
    ),
    "other_files": Wording("Files that hold no image were left out: {count} ({kinds}).", brief=""),
    "repeated_rows": Wording("Rows that repeat an earlier one, and count once: {count}.", brief=""),
    "tiny_training_groups": Wording("Tiny groups in training: {groups}.", brief=""),
    "tiny_validation_groups": Wording(
        "Tiny groups in a half of validation, so choices by worst group are noisy: {groups}.",
        brief="Some validation groups are tiny.",
    ),
    "tiny_test_groups": Wording(
        "Tiny groups in testing, so their accuracy is very uncertain: {groups}.",
        brief="Some test groups are tiny.",
    ),
    "no_groups": Wording(
        "There is one test distribution, and a group is a class. "
        "Name a group column or add a [shortcut] to measure more.",
        brief="A group is a class.",
    ),
    "some_groups": Wording(
        "Figures by group, and every distribution but test, use only the rows that have a group: {test} in testing, "
        "{validation} in validation and {training} in training.",
        brief="Groups are known for {test} test rows.",
    ),
    "resized": Wording(
        "The published rows read the same images with slightly other pixels, as resizing or another decoder gives.",
        brief="The published rows' pixels differ slightly.",
    ),
    "validation_was_seen": Wording(
        "The model may have been trained on the validation images, which were cut from the training split. "
        "Methods mend it better with images that it has not seen: mark some as val.",
        brief="The model may have seen the validation images.",
    ),
}

SHORT_TITLES = {
    "CelebA with a patch": "CelebA patch",
    "CelebA: attractive, trained where it is the opposite of smiling": "CelebA attractive",
    "CelebA: blond hair, trained on blond women and non-blond men": "CelebA blond",
    "CelebA with a scanner's grain": "CelebA scanner",
    "CelebA with a moving mark": "CelebA mark",
    "CelebA attractive, frozen features": "CelebA attractive",
    "Chest X-rays, frozen features": "Chest X-ray",
    "Digits 0-4 against 5-9, with a blue patch": "Digits patch",
    "Digits with two shortcuts, a colour and a patch": "Two shortcuts",
    "MF-Dominoes: coat or dress, under a digit": "MF-Dominoes",
    "Pneumonia in chest X-rays from two hospitals": "Chest X-ray",
}
"""To head a column. They go by title and not by suite, so that a user's own title is never replaced."""
