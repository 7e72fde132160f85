import pytest
from small_sets import prepared, refusal, write_image

DATA = {"source": "folders", "images": "photos", "size": 8}


def write(folder, *places, each=20):
    for index, place in enumerate(places):
        for number in range(each):
            write_image(folder / "photos" / place / f"p{number // 2}_{number}.png", index * each + number)


def test_classes_are_the_folders_in_natural_order(tmp_path):
    write(tmp_path, "class10", "class2", "Birds")
    info = prepared(tmp_path, DATA).info
    assert info.class_names == ["Birds", "class2", "class10"]
    assert [info.counts[name][0] for name in ("train", "validation", "test_test")] == [[13], [3], [4]]


def test_clutter_capitals_and_circular_links_change_nothing(tmp_path):
    write(tmp_path, "cat", "dog")
    clean = prepared(tmp_path, DATA).info
    photos = tmp_path / "photos"
    (photos / "__MACOSX/cat").mkdir(parents=True)
    for name in (".DS_Store", "cat/Thumbs.db", "cat/._p0_0.png", "__MACOSX/cat/._p0_0.png"):
        (photos / name).write_bytes(b"clutter")
    (photos / "dog/p0_0.png").rename(photos / "dog/p0_0.PNG")
    (photos / "dog/again").symlink_to(photos / "dog")
    assert prepared(tmp_path, DATA).info == clean


def test_other_files_are_counted_without_their_names(tmp_path):
    write(tmp_path, "cat", "dog")
    (tmp_path / "photos/cat/smith.txt").write_text("notes")
    assert "Files that hold no image were left out: 1 (.txt)." in prepared(tmp_path, DATA).info.notes


def test_split_and_group_folders_are_read(tmp_path):
    write(tmp_path, *(f"{split}/{c}/{g}" for split in ("Train", "valid", "test") for c in "ab" for g in "xy"), each=2)
    info = prepared(tmp_path, DATA | {"group_folders": True}).info
    assert info.shortcut_names == ["x", "y"]
    assert info.counts["train"] == info.counts["validation"] == info.counts["test_test"] == [[2, 2], [2, 2]]


def test_a_pattern_names_the_patient(tmp_path):
    write(tmp_path, "cat", "dog")
    test = prepared(tmp_path, DATA | {"patient_pattern": "^p([0-9]+)_"}).splits["test_test"]
    assert (len(test.labels), len(set(test.patient_ids))) == (8, 2)
    assert "finds no patient" in refusal(tmp_path, DATA | {"patient_pattern": "^q"})
    assert "not a regular expression" in refusal(tmp_path, DATA | {"patient_pattern": "("})


def test_a_patient_in_two_split_folders_is_refused(tmp_path):
    write(tmp_path, "train/a", "train/b", "test/a", "test/b", each=4)
    assert "patient 'p0' is in the training split here, and in the test split" in refusal(
        tmp_path, DATA | {"patient_pattern": "^p[0-9]+"}
    )


@pytest.mark.parametrize(
    ("places", "expected"),
    [
        (["cat", "dog", "."], "is in no class's folder"),
        (["train/cat", "train/dog", "extra/cat"], "is not a split"),
        (["train/cat", "train/dog", "test/Cat"], "which may be another spelling of"),
        (["cat", "dog"], "three images"),
    ],
)
def test_an_unclear_layout_is_refused(tmp_path, places, expected):
    write(tmp_path, *places, each=1)
    assert expected in refusal(tmp_path, DATA)


def test_every_unreadable_image_is_listed_however_many(tmp_path):
    write(tmp_path, "cat", "dog")
    for number in range(230):
        (tmp_path / f"photos/cat/bad{number}.jpg").write_bytes(b"")
    assert "230 images cannot be read" in refusal(tmp_path, DATA)
    assert len((tmp_path / ".cache/data/unreadable-images.txt").read_text().splitlines()) == 230
    assert not list(tmp_path.glob(".cache/data/*/*"))


@pytest.mark.parametrize("each", [3, 5])
def test_a_handful_of_images_a_class_is_enough_to_try_things_out(tmp_path, each):
    write(tmp_path, "cat", "dog", each=each)
    info = prepared(tmp_path, DATA, {"kind": "patch"}).info
    assert info.counts["test_anti"] == [[0, 1], [1, 0]]
    assert sum(map(sum, info.counts["group_select"])) == each - 1


def test_an_image_is_known_by_its_contents_whatever_its_name(tmp_path):
    write(tmp_path, "cat", "dog")
    (tmp_path / "photos/cat/p0_0.png").rename(tmp_path / "photos/cat/p0_0.png_large")
    assert prepared(tmp_path, DATA).info.images_used == 40
