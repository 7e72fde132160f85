import sys

import numpy as np
import pytest
from pydicom import Dataset, uid
from pydicom.encaps import encapsulate
from small_sets import loaded, noise, refusal, write_image

from shortcut_bench.core.errors import InputError
from shortcut_bench.datasets.reading.images import read_images

RECIPE = {"channels": 3, "height": 8, "width": 8, "crop": "center", "interpolation": "nearest"}
DATA = {"source": "folders", "images": "scans", "size": 8}
STORED = np.tile(np.array([0, 1000, 1051, 1102, 1204, 1255, 2000, 2550], np.uint16), (8, 1))
WINDOW = {"WindowCenter": 1128, "WindowWidth": 256}
IN_WINDOW = [0, 0, 51, 102, 204, 255, 255, 255]
"""By PS3.3 C.11.2.1.2.1, that window takes 1000 to 1255 to 0 to 255."""


def scan_of(pixels=STORED, photometric="MONOCHROME2", **tags):
    scan = Dataset()
    scan.SOPClassUID = uid.SecondaryCaptureImageStorage
    scan.set_pixel_data(pixels, photometric, 12 if pixels.itemsize == 2 else 8)
    scan.update(tags)
    return scan


def save(scan, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    scan.save_as(path, enforce_file_format=True)
    return path


def read(scan, folder):
    return read_images([save(scan, folder / "scan.dcm")], RECIPE)[0].transpose(1, 2, 0)


@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        (WINDOW, IN_WINDOW),
        (WINDOW | {"VOILUTFunction": "", "RescaleSlope": None, "RescaleIntercept": None}, IN_WINDOW),
        (WINDOW | {"WindowWidth": 0.5}, [0, 100, 105, 110, 120, 126, 200, 255]),
        ({"WindowCenter": [1128, 40], "WindowWidth": [256, 400]}, IN_WINDOW),
        (WINDOW | {"photometric": "MONOCHROME1"}, [255, 255, 204, 153, 51, 0, 0, 0]),
        ({"RescaleSlope": 1, "RescaleIntercept": -1024, "WindowCenter": 104, "WindowWidth": 256}, IN_WINDOW),
        (
            {"WindowCenter": None, "WindowWidth": None, "pixels": STORED // 10 * 10},
            [0, 100, 105, 110, 120, 125, 200, 255],
        ),
    ],
    ids=[
        "window",
        "empty tags",
        "no usable window",
        "first of two windows",
        "monochrome1",
        "hounsfield units",
        "no window",
    ],
)
def test_a_scan_is_shown_through_its_window(tmp_path, tags, expected):
    assert read(scan_of(**tags), tmp_path)[0, :, 0].tolist() == expected


def test_a_lookup_table_takes_the_place_of_a_window(tmp_path):
    table = Dataset()
    table.add_new("LUTDescriptor", "US", [4096, 0, 8])
    table.add_new("LUTData", "US", [value // 16 for value in range(4096)])
    assert np.array_equal(read(scan_of(VOILUTSequence=[table]), tmp_path)[..., 0], STORED // 16)


def test_a_colour_image_keeps_its_values(tmp_path):
    assert np.array_equal(read(scan_of(noise(0), "RGB"), tmp_path), noise(0))


def test_a_volume_a_report_and_unknown_compression_are_refused_with_their_causes(tmp_path):
    report, packed = scan_of(), scan_of()
    del report.PixelData
    packed.file_meta.TransferSyntaxUID = uid.JPEGLSLossless
    packed.PixelData = encapsulate([b"packed"])
    for scan, cause in ((scan_of(np.stack([STORED] * 3)), "3 frames"), (report, "without an"), (packed, "pylibjpeg")):
        with pytest.raises(InputError, match=cause):
            read(scan, tmp_path)


def test_an_export_without_extensions_is_read_unless_other_images_lie_beside_it(tmp_path):
    for name in ("a/DICOMDIR", *(f"{'ab'[number % 2]}/IM{number:04d}" for number in range(10))):
        save(scan_of(**WINDOW), tmp_path / "scans" / name)
    assert len(loaded(tmp_path, DATA).images) == 10
    for label in "ab":
        write_image(tmp_path / "scans" / label / "converted.png", 0)
    assert "data.skip_files" in refusal(tmp_path, DATA)
    assert len(loaded(tmp_path, DATA | {"skip_files": ["IM*"]}).images) == 2


def test_without_pydicom_the_install_command_is_given_once(tmp_path, monkeypatch):
    for number in range(10):
        save(scan_of(), tmp_path / "scans" / "ab"[number % 2] / f"{number}.dcm")
    monkeypatch.setitem(sys.modules, "pydicom", None)
    assert refusal(tmp_path, DATA).count('pip install "pydicom>=3"') == 1


@pytest.mark.parametrize(("photometric", "ramp"), [("MONOCHROME2", [0, 255]), ("MONOCHROME1", [255, 0])])
@pytest.mark.parametrize(
    "padding", [{"PixelPaddingValue": 4000}, {"PixelPaddingValue": 4095, "PixelPaddingRangeLimit": 3900}]
)
def test_padding_is_black_and_takes_none_of_the_range(tmp_path, photometric, ramp, padding):
    scan = scan_of(np.where(np.eye(8, k=1), 4000, STORED).astype(np.uint16), photometric)
    for name, value in padding.items():
        scan.add_new(name, "US", value)
    pixels = read(scan, tmp_path)[..., 0]
    assert pixels[0, [0, -1]].tolist() == ramp and pixels[0, 1] == 0


@pytest.mark.parametrize("is_implicit", [True, False])
def test_a_file_without_a_preamble_is_read(tmp_path, is_implicit):
    for number in range(4):
        scan, folder = scan_of(**WINDOW), tmp_path / "scans" / "ab"[number % 2]
        del scan.file_meta
        folder.mkdir(parents=True, exist_ok=True)
        scan.save_as(folder / f"IM{number}", implicit_vr=is_implicit, little_endian=True)
    assert read_images(loaded(tmp_path, DATA).images, RECIPE)[:, 0, 0].tolist() == [IN_WINDOW] * 4
