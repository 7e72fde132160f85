import numpy as np
import pytest
from PIL import Image
from small_sets import prepared, refusal, tiff

from shortcut_bench.datasets.reading.images import read_images

RECIPE = {"channels": 1, "height": 8, "width": 8, "crop": "center", "interpolation": "nearest"}
DATA = {"source": "folders", "images": "scans", "size": 8, "channels": 1}
FIFTHS = np.tile([0, 1, 2, 3, 4, 5, 0, 0], (8, 1))
TIFFS = {
    "black is zero": (tiff((FIFTHS * 13107).astype("<u2").tobytes(), 16), 51 * FIFTHS),
    "white is zero, 8 bits": (tiff((FIFTHS * 51).astype("u1").tobytes(), 8, photometric=0), 255 - 51 * FIFTHS),
    "white is zero, 16 bits": (tiff((FIFTHS * 13107).astype("<u2").tobytes(), 16, photometric=0), 255 - 51 * FIFTHS),
    "white is zero, float": (tiff((FIFTHS / 5).astype("<f4").tobytes(), 32, 0, sample_format=3), 255 - 51 * FIFTHS),
    "12 bits": (tiff(bytes.fromhex("000333666999cccfff000000") * 8, 12), 51 * FIFTHS),
}


def write_scans(folder, step):
    """Each scan holds 0 to 5 steps, and differs from the others in its last two columns."""
    for number in range(12):
        (folder / "scans" / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        own = np.where(np.arange(64).reshape(8, 8) == 8 * (number // 2) + 6 + number % 2, 1, FIFTHS)
        Image.fromarray((own * step).astype(np.uint16)).save(folder / "scans" / "ab"[number % 2] / f"{number}.png")


@pytest.mark.parametrize("name", TIFFS)
def test_a_tiff_is_read_as_its_tags_say(tmp_path, name):
    content, expected = TIFFS[name]
    (tmp_path / "scan.tif").write_bytes(content)
    assert np.array_equal(read_images([tmp_path / "scan.tif"], RECIPE)[0, 0], expected)


def test_12_bits_in_16_are_refused_until_the_white_level_is_stated(tmp_path):
    write_scans(tmp_path, 819)
    Image.new("L", (8, 8)).save(tmp_path / "scans/a/black.png")
    message = refusal(tmp_path, DATA)
    assert message.startswith("12 images") and "nearly black; set data.white_level" in message
    assert np.asarray(prepared(tmp_path, DATA | {"white_level": 65535}).splits["train"].images).max() == 16


def test_scans_that_use_all_16_bits_need_no_key(tmp_path):
    write_scans(tmp_path, 13107)
    assert np.asarray(prepared(tmp_path, DATA).splits["train"].images).max() == 255


@pytest.mark.parametrize(("step", "level"), [(819, 4095), (100, "brightest")])
def test_the_white_level_stretches_the_suites_images_and_new_ones(tmp_path, step, level):
    write_scans(tmp_path, step)
    data = prepared(tmp_path, DATA | {"white_level": level})
    assert (np.asarray(data.splits["train"].images) == 51 * FIFTHS)[..., :6].all()
    assert (read_images([tmp_path / "scans/a/0.png"], data.info.preprocessing) == 51 * FIFTHS)[..., :6].all()


def test_values_above_the_white_level_are_refused(tmp_path):
    write_scans(tmp_path, 1000)
    assert "has values up to 5000; raise data.white_level" in refusal(tmp_path, DATA | {"white_level": 4095})
