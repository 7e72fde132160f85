"""Grey images of more than 8 bits, and DICOM files, as a viewer shows them. pydicom is optional."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np
from PIL import Image

from shortcut_bench.core.errors import InputError
from shortcut_bench.core.key_names import key
from shortcut_bench.datasets.limits import MAX_PIXELS
from shortcut_bench.datasets.reading.unreadable import Unreadable

DICOM_SUFFIXES = (".dcm", ".dicom")
START_BYTES = 132
_BITS_PER_SAMPLE, _PHOTOMETRIC_INTERPRETATION, _WHITE_IS_ZERO = 258, 262, 0
_BARE_START = re.compile(rb"([\x02\x08]\x00[\x00-\x70]\x00|\x00\x08\x00[\x00-\x70])([A-Z]{2}|.\x00\x00\x00)", re.DOTALL)
"""Older scanners leave out the preamble. Their files start with an early tag, and its type or its length."""


def is_deep(image: Image.Image) -> bool:
    return image.mode == "F" or image.mode.startswith("I")


def to_8_bits(image: Image.Image, tags: Mapping[int, Any], preprocessing: Mapping[str, Any]) -> np.ndarray:
    """A TIFF's `tags` may say that it has 12 bits, or that zero is white. Pillow acts on neither."""
    values, white_level = np.nan_to_num(np.asarray(image, np.float32)), preprocessing.get("white_level")
    low, high = 0.0, 1.0 if image.mode == "F" else 4095.0 if tags.get(_BITS_PER_SAMPLE) == (12,) else 65535.0
    if white_level == "brightest":
        high = values.max()
    elif white_level is not None and not (image.mode == "F" and values.max() <= 1):
        values, high = values.clip(0), white_level
        if values.max() > high:
            raise Unreadable(f"has values up to {values.max():g}; raise {key('white_level')}, or set it to brightest")
    # A recipe without the key is of a model that was trained on such images as they came out.
    elif "white_level" in preprocessing and high == 65535 and values.min() >= 0 and 0 < values.max() < high / 4:
        raise Unreadable(
            f"has 16 bits and no value above {values.max():g}, so it would be nearly black; set {key('white_level')} "
            "to 4095 for 12 bits, to brightest to stretch each image, or to 65535 to keep them as they are"
        )
    if values.min() < low or values.max() > high:
        low, high = values.min(), values.max()
    return scaled(values, low, high, inverted=tags.get(_PHOTOMETRIC_INTERPRETATION) == _WHITE_IS_ZERO)


def scaled(values: np.ndarray, low: float, high: float, inverted: bool = False) -> np.ndarray:
    pixels = np.rint((values - low) * (255 / (high - low or 1))).clip(0, 255).astype(np.uint8)
    return 255 - pixels if inverted else pixels


def starts_as_dicom(start: bytes) -> bool:
    return start[128:START_BYTES] == b"DICM" or bool(_BARE_START.match(start))


def is_dicom_image(path: Path) -> bool:
    """By content, since scanners export files without an extension. DICOMDIR is such an export's index."""
    if path.name.upper() == "DICOMDIR" or not path.is_file():
        return False
    try:
        with path.open("rb") as file:
            return starts_as_dicom(file.read(START_BYTES))
    except OSError:
        return False


def read_dicom(file: IO[bytes]) -> Image.Image:
    try:
        from pydicom import dcmread, uid
        from pydicom.pixels import apply_color_lut
    except ImportError:
        raise InputError(
            'some of the images are DICOM files, which need pydicom.\nInstall it with: pip install "pydicom>=3"'
        ) from None
    scan = dcmread(file, force=True)
    if "TransferSyntaxUID" not in scan.file_meta:
        is_implicit, is_little = scan.original_encoding
        explicit = uid.ExplicitVRLittleEndian if is_little else uid.ExplicitVRBigEndian
        scan.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian if is_implicit else explicit
    values = _stored_values(scan)
    if scan.PhotometricInterpretation == "PALETTE COLOR":
        colors = apply_color_lut(values, scan)
        return Image.fromarray(scaled(colors, 0, np.iinfo(colors.dtype).max))
    if values.ndim == 3:
        return Image.fromarray(scaled(values, 0, 2**scan.BitsStored - 1))
    return Image.fromarray(scaled(*_windowed(values, scan), inverted=scan.PhotometricInterpretation == "MONOCHROME1"))


def _stored_values(scan: Any) -> np.ndarray:
    if not any(name in scan for name in ("PixelData", "FloatPixelData", "DoubleFloatPixelData")):
        raise Unreadable("is a DICOM file without an image, such as a report")
    if (frames := int(scan.get("NumberOfFrames") or 1)) > 1:
        raise Unreadable(f"is a DICOM file with {frames:,} frames; save the one that you mean as a file of its own")
    if scan.Rows * scan.Columns > MAX_PIXELS:
        raise Unreadable(f"has {scan.Columns:,} × {scan.Rows:,} pixels, and the limit is {MAX_PIXELS:,}")
    try:
        return np.asarray(scan.pixel_array)
    except RuntimeError:
        raise Unreadable(
            f"is a DICOM file ({scan.file_meta.TransferSyntaxUID.name}) that no installed decoder can unpack; "
            'try pip install "pylibjpeg[all]"'
        ) from None


def _windowed(stored: np.ndarray, scan: Any) -> tuple[np.ndarray, float, float]:
    """The values to show, and the two ends of their scale (DICOM PS3.3, C.11)."""
    from pydicom.pixels import apply_modality_lut
    from pydicom.pixels.processing import apply_voi, apply_windowing

    for name in ("RescaleSlope", "RescaleIntercept", "VOILUTFunction", "WindowCenter", "WindowWidth"):
        if name in scan and scan[name].is_empty:  # An empty tag says nothing, but pydicom would compute with it.
            del scan[name]
    values = apply_modality_lut(stored, scan)
    width = np.ravel(scan.get("WindowWidth", 0))[0]
    if "WindowCenter" in scan and (width >= 1 or (width > 0 and scan.get("VOILUTFunction", "LINEAR") != "LINEAR")):
        # pydicom's output range depends on several tags, so ask it for the ends.
        low, high = apply_windowing(np.array([-np.inf, np.inf]), scan)
        return apply_windowing(values, scan), low, high
    if tables := scan.get("VOILUTSequence"):
        entries, first, bits = tables[0].LUTDescriptor
        # pydicom indexes an 8-bit table with 8 bits, which wraps round past 256 entries.
        tables[0].LUTDescriptor = [entries, first, 16]
        return apply_voi(np.rint(values).astype(np.int64), scan), 0, 2**bits - 1
    is_padding = _padding(stored, scan)
    low, high = (float(end(values if is_padding.all() else values[~is_padding])) for end in (np.min, np.max))
    black = high if scan.PhotometricInterpretation == "MONOCHROME1" else low
    return np.where(is_padding, black, values.astype(np.float64)), low, high


def _padding(stored: np.ndarray, scan: Any) -> np.ndarray:
    """The pixels that only fill the frame, such as a CT's corners (PS3.3, C.7.5.1.1.2)."""
    names = (f"{kind}PixelPadding{end}" for kind in ("", "Float", "DoubleFloat") for end in ("Value", "RangeLimit"))
    # Through the pixels' own type, since many files give -2000 as 63536.
    ends = np.array([value for name in names if (value := scan.get(name)) is not None]).astype(stored.dtype)
    return (stored >= ends.min()) & (stored <= ends.max()) if len(ends) else np.zeros(stored.shape, bool)
