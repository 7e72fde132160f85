import struct
import zlib

import numpy as np
import pytest
from PIL import Image, PngImagePlugin
from small_sets import noise, prepared, tiff, write_table

from shortcut_bench.core.errors import InputError
from shortcut_bench.datasets.reading.images import read_images
from shortcut_bench.datasets.reading.scans import to_8_bits

RECIPE = {"channels": 3, "height": 8, "width": 8, "crop": "center", "interpolation": "nearest"}
COLOR = noise(0)
GREY = COLOR[..., 0]
# Built by hand, since `quantize` may merge colours.
PALETTED = Image.frombytes("P", (8, 8), bytes(range(64)))
PALETTED.putpalette(COLOR.tobytes())


def read(image, **changes):
    return read_images([image], RECIPE | changes)[0].transpose(1, 2, 0)


@pytest.mark.parametrize(
    ("name", "image", "expected"),
    [
        ("grey.png", Image.fromarray(GREY), GREY[..., None]),
        ("rgba.PNG", Image.fromarray(COLOR).convert("RGBA"), COLOR),
        ("cmyk.tif", Image.fromarray(COLOR).convert("CMYK"), COLOR),
        ("palette.gif", PALETTED, COLOR),
        ("16-bit.png", Image.fromarray(GREY.astype(np.uint16) * 257), GREY[..., None]),
        ("big-endian.tif", Image.fromarray((GREY.astype(np.uint16) * 257).astype(">u2")), GREY[..., None]),
        ("float.tif", Image.fromarray(GREY.astype(np.float32) / 255), GREY[..., None]),
        ("transparent.png", Image.new("RGBA", (8, 8), (9, 9, 9, 0)), 255),
    ],
)
def test_every_mode_gives_the_pixels_that_a_viewer_shows(tmp_path, name, image, expected):
    image.save(tmp_path / name)
    assert (read(tmp_path / name) == expected).all()
    assert (read(image) == expected).all()


@pytest.mark.parametrize("name", ["turned.png", "turned.tif"])
def test_exif_rotation_is_undone(tmp_path, name):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(COLOR)).save(tmp_path / name, exif=exif)
    assert np.array_equal(read(tmp_path / name), COLOR)


def test_a_wide_image_is_cropped_padded_or_stretched():
    wide = noise(1, (16, 8))
    image = Image.fromarray(wide)
    assert np.array_equal(read(image), wide[:, 4:12])
    assert np.array_equal(read(image, crop="none"), wide[:, 1::2])
    assert np.array_equal(read(image, crop=0.5)[::2, ::2], wide[2:6, 6:10])
    assert read(image, crop="pad").any(axis=(1, 2)).tolist() == [False] * 2 + [True] * 4 + [False] * 2


def test_a_huge_image_is_refused_from_its_header(tmp_path):
    Image.new("L", (1, 1)).save(tmp_path / "huge.png")
    content = bytearray((tmp_path / "huge.png").read_bytes())
    for side in (9_000, 60_000):
        content[16:24] = struct.pack(">2I", side, side)
        content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
        (tmp_path / "huge.png").write_bytes(content)
        with pytest.raises(InputError, match="80,000,000"):
            read(tmp_path / "huge.png")


def test_all_unreadable_images_are_named_with_their_causes(tmp_path):
    (tmp_path / "page.jpg").write_text("<html>")
    (tmp_path / "void.png").write_bytes(b"")
    with pytest.raises(
        InputError, match=r"(?s)3 images.*page.jpg: is a web page.*void.png: is empty.*gone.png: is missing"
    ):
        read_images([tmp_path / name for name in ("page.jpg", "void.png", "gone.png")], RECIPE)


def test_new_images_are_read_as_the_suites_own_were(tmp_path):
    table = write_table(tmp_path, {(label, "x", split): 2 for label in "ab" for split in ("train", "val", "test")})
    data = prepared(tmp_path, table | {"size": 12, "crop": 0.8, "channels": 1, "interpolation": "bicubic"})
    train = data.splits["train"]
    files = [tmp_path / f"{number:04d}.png" for number in train.image_ids]
    assert np.array_equal(read_images(files, data.info.preprocessing), train.images)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"\0\0\0\x18ftypheic\0\0\0\0mif1heic" + bytes(64), "is a HEIC photo; convert it"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 3\n", "git lfs pull"),
        (tiff(np.zeros((8, 8), "<f8").tobytes(), bits=64, sample_format=3), "is a TIFF.*64-bit"),
    ],
    ids=["heic", "lfs", "tiff"],
)
def test_a_file_that_pillow_does_not_know_is_named_for_what_it_is(tmp_path, content, cause):
    (tmp_path / "image.png").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        read(tmp_path / "image.png")


def test_odd_metadata_does_not_spoil_sound_pixels(tmp_path):
    history = PngImagePlugin.PngInfo()
    history.add_text("XML:com.adobe.xmp", "x" * 3_000_000, zip=True)
    Image.fromarray(COLOR).save(tmp_path / "long.png", pnginfo=history)
    Image.fromarray(COLOR).save(tmp_path / "garbled.png", exif=b"garbage!garbage")
    assert np.array_equal(read(tmp_path / "long.png"), COLOR)
    assert np.array_equal(read(tmp_path / "garbled.png"), COLOR)


@pytest.mark.parametrize(("values", "expected"), [([0.0, 0.2], [0, 51]), ([-1.0, 819.0], [0, 51])])
def test_a_white_level_neither_blackens_floats_up_to_one_nor_yields_to_a_negative_pixel(values, expected):
    assert to_8_bits(Image.fromarray(np.array([values], np.float32)), {}, {"white_level": 4095}).tolist() == [expected]
