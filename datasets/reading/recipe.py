"""What `images.read_image` does, in words, for someone who has only an exported model."""

from collections.abc import Mapping
from typing import Any

_DICOM = (
    "For DICOM, apply the rescale, then the first window, or else the first lookup table, or else the range of the "
    "pixels that are not padding. Invert MONOCHROME1, and round to 0 to 255."
)


def in_words(preprocessing: Mapping[str, Any]) -> str:
    if "columns" in preprocessing:
        return (
            "For each of preprocessing.columns in model.json, give (value - mean) / scale, or else a 1 or a 0 for "
            "each of its categories. Give float32, (rows, features)."
        )
    if "standardised" in preprocessing:
        return "Compute (x - mean) / scale in float64, by preprocessing.standardised. Give float32, (rows, features)."
    if "features" in preprocessing:
        return "Give the features as they were in the suite's file: float32, (rows, features)."
    colour = "L" if preprocessing.get("channels") == 1 else "RGB"
    steps = ["With Pillow, turn the image upright (ImageOps.exif_transpose).", _deep(preprocessing), _DICOM]
    steps += [f"Lay anything transparent on white, and convert the image to {colour}."]
    if border := preprocessing.get("border"):
        steps += [f"If it is {border['side']} pixels square, add a black border of {border['pixels']}."]
    steps += [f"Then {_fit(preprocessing)} ({preprocessing.get('interpolation')})."]
    return " ".join([*steps, "Divide by 255. Give float32, (images, channels, height, width)."])


def _deep(preprocessing: Mapping[str, Any]) -> str:
    match preprocessing.get("white_level"):
        case None:
            white = "65535 (4095 in a 12-bit TIFF, 1 for floats)"
        case "brightest":
            white = "its brightest value (white_level)"
        case level:
            white = f"{level} (white_level; 1 for floats that stay within 1)"
    return (
        f"If it is grey with more than 8 bits, do not let convert() clip it: multiply it by 255, divide it by {white}, "
        "and round. Stretch one with values outside that range from its own minimum to its maximum. "
        "Invert a TIFF whose zero is white."
    )


def _fit(preprocessing: Mapping[str, Any]) -> str:
    size = f"{preprocessing.get('width')} wide and {preprocessing.get('height')} high"
    match preprocessing.get("crop"):
        case "none":
            return f"stretch it to {size}"
        case "pad":
            return f"resize it to fit inside {size}, and centre it on black"
        case [high, wide]:
            return f"stretch it, and keep the central {high:g} of its height and {wide:g} of its width, as {size}"
        case "center":
            return f"keep the largest central square, and resize that to {size}"
        case share:
            return f"keep the central square of {share} of its short side, and resize that to {size}"
