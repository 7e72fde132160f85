import shutil

import numpy as np
import pytest
from PIL import Image
from small_sets import prepared, refusal, write_celeba

DATA, PATCH = {"source": "celeba", "size": 16}, {"kind": "patch"}
PAGE = "<!DOCTYPE html><html><title>Google Drive - Quota exceeded</title></html>"


@pytest.fixture
def home(tmp_path):
    write_celeba(tmp_path / "celeba")
    return tmp_path / "celeba"


def as_kaggle(home):
    for name, header, skipped in (
        ("list_attr_celeba", "image_id,Blond_Hair,Male,Smiling", 2),
        ("list_eval_partition", "image_id,partition", 0),
    ):
        lines = (home / f"{name}.txt").read_text().splitlines()[skipped:]
        (home / f"{name}.csv").write_text("\n".join([header, *(",".join(line.split()) for line in lines)]))
        (home / f"{name}.txt").unlink()
    faces = (home / "img_align_celeba").rename(home / "faces")
    (home / "img_align_celeba").mkdir()
    faces.rename(home / "img_align_celeba" / "img_align_celeba")


def edit_attributes(home, change):
    path = home / "list_attr_celeba.txt"
    path.write_text(change(path.read_text()))


def zipped(home):
    (home / "img_align_celeba" / "._000001.jpg").write_bytes(b"resource fork")
    shutil.make_archive(str(home / "img_align_celeba"), "zip", home, "img_align_celeba")
    shutil.rmtree(home / "img_align_celeba")


def linked(home):
    (home / "img_align_celeba").symlink_to((home / "img_align_celeba").rename(home.parent / "elsewhere"))


SPELLINGS = {
    "kaggle": as_kaggle,
    "zeros and ones": lambda home: edit_attributes(home, lambda text: text.replace("-1", "0")),
    "no count line": lambda home: edit_attributes(home, lambda text: text.partition("\n")[2]),
    "zip": zipped,
    "capitals": lambda home: home.rename(home.with_name("CelebA")),
    "link": linked,
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_other_spellings_read_like_the_official_layout(home, tmp_path, spelling):
    official = prepared(tmp_path, DATA, PATCH).info
    SPELLINGS[spelling](home)
    assert prepared(tmp_path / "again", DATA, PATCH, root=tmp_path).info == official


def test_the_data_root_may_be_the_celeba_folder(home, tmp_path):
    assert prepared(tmp_path / "other", DATA, PATCH, root=home).info == prepared(tmp_path, DATA, PATCH).info


def test_the_faces_on_disk_are_used_in_the_official_splits(home, tmp_path):
    data = prepared(tmp_path, DATA, PATCH)
    assert (data.info.images_used, data.info.images_listed) == (48, 60)
    assert sorted(data.splits["train"].image_ids) == list(range(24))
    test = data.splits["test_neutral"]
    assert sorted(test.image_ids) == list(range(36, 48))
    assert np.array_equal(test.labels, test.image_ids % 2)


def test_full_size_faces_are_cropped_to_the_central_square(tmp_path):
    write_celeba(tmp_path / "celeba", (178, 218))
    test = prepared(tmp_path, DATA | {"size": 64}, PATCH).splits["test_neutral"]
    with Image.open(tmp_path / "celeba" / "img_align_celeba" / f"{test.image_ids[0] + 1:06d}.jpg") as face:
        expected = np.asarray(face.crop((0, 20, 178, 198)).resize((64, 64), Image.Resampling.BILINEAR))
    assert np.array_equal(test.images[0], expected.transpose(2, 0, 1))


def test_faces_are_decoded_once_whatever_the_target(home, tmp_path):
    blond = prepared(tmp_path, DATA, PATCH)
    smiling = prepared(tmp_path, DATA | {"target": "smiling", "group": "Male"}, {"kind": "natural"})
    assert smiling.info.class_names == ["not Smiling", "Smiling"]
    assert smiling.info.fingerprint != blond.info.fingerprint
    assert len(list(tmp_path.glob(".cache/data/decoded-*/pixels.npy"))) == 1


def test_an_unknown_attribute_gets_the_nearest_names(home, tmp_path):
    assert "Did you mean Blond_Hair" in refusal(tmp_path, DATA | {"target": "Blonde_Hair"})


@pytest.mark.parametrize("name", ["list_attr_celeba.txt", "list_eval_partition.txt", "img_align_celeba.zip"])
def test_a_quota_page_is_recognised(home, tmp_path, name):
    zipped(home)
    (home / name).write_text(PAGE)
    assert f"{name} is a web page" in refusal(tmp_path, DATA)


def test_a_cut_archive_is_named(home, tmp_path):
    zipped(home)
    archive = home / "img_align_celeba.zip"
    archive.write_bytes(archive.read_bytes()[:5000])
    assert "img_align_celeba.zip is cut short" in refusal(tmp_path, DATA)


def test_a_cut_list_is_named_with_its_line(home, tmp_path):
    edit_attributes(home, lambda text: text[:-5])
    assert "list_attr_celeba.txt, line 62" in refusal(tmp_path, DATA)


def test_a_face_cut_after_caching_is_named(home, tmp_path):
    prepared(tmp_path, DATA)
    face = home / "img_align_celeba" / "000007.jpg"
    face.write_bytes(face.read_bytes()[:-60])
    assert "000007.jpg: is damaged" in refusal(tmp_path, DATA)


def test_missing_data_says_which_files_go_where_and_writes_nothing(tmp_path, monkeypatch):
    monkeypatch.setenv("SHORTCUT_BENCH_OFFLINE", "1")
    message = refusal(tmp_path, DATA)
    for expected in (str(tmp_path / "celeba"), "img_align_celeba/", "list_attr_celeba.txt", "--data-root"):
        assert expected in message
    assert not list(tmp_path.iterdir())
