"""The options that `audit` and `discover` share."""

from collections.abc import Sequence
from typing import Any

from shortcut_bench.core.errors import InputError, unknown_name
from shortcut_bench.core.folders import Where, absolute

Names = str | Sequence[str] | None
"""A list, or one text with commas between the names."""


def names_in(given: Names) -> list[str]:
    parts = given.split(",") if isinstance(given, str) else map(str, () if given is None else given)
    return [name for name in map(str.strip, parts) if name]


def check_options(outputs: str, threshold: float | None, out: Where | None) -> None:
    if threshold is not None and not 0 < threshold < 1:
        raise InputError(f"--threshold cannot be {threshold}.\nGive a probability above 0 and below 1.")
    if outputs not in (kinds := ("auto", "logits", "probabilities")):
        raise unknown_name("kind", outputs, kinds, "--outputs")
    if out is not None and absolute(out).exists() and not absolute(out).is_dir():
        raise InputError(f"--out is {out}, which is a file.\nName a folder for the page and the tables.")


def check_threshold_fits(threshold: float | None, n_classes: int) -> None:
    if threshold is not None and n_classes > 2:
        raise InputError("--threshold is for two classes.\nLeave it out: the answer is then the likeliest class.")


def reading_of(
    size: int | None, channels: int | None, crop: str | float | None, white_level: int | str | None
) -> dict[str, Any]:
    """As keys of a suite's `[data]` table."""
    reading = {"size": size, "channels": channels, "crop": crop, "white_level": white_level}
    return {key: value for key, value in reading.items() if value is not None}
