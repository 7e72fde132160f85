import re
from pathlib import Path

import pytest
from small_sets import loaded, refusal

DATA = {"source": "folders", "images": "photos"}
MANUAL = (Path(__file__).parents[3] / "docs/own-data.md").read_text(encoding="utf-8")


def touch(folder, *names):
    for name in names:
        (folder / "photos" / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / "photos" / name).touch()


def column(folder, found, values, names=None):
    """From each file to its value."""
    files = (Path(path).relative_to(folder / "photos").as_posix() for path in found.images)
    return {file: names[value] if names else value for file, value in zip(files, values, strict=True)}


@pytest.mark.parametrize(
    "tops",
    [("training_set", "test_set"), ("seg_train/seg_train", "seg_test/seg_test"), ("val", "test"), ("lernen", "probe")],
)
@pytest.mark.parametrize("below", ["", "/indoors"])
def test_splits_under_other_names_are_not_taken_for_classes(tmp_path, tops, below):
    touch(tmp_path, *(f"{top}/{label}{below}/0.png" for top in tops for label in ("cat", "dog")))
    first, second = (top.split("/")[0] for top in tops)
    message = refusal(tmp_path, DATA)
    assert all(part in message for part in (first, second, "data.split_names", "data.levels"))
    levels = ["split", *["any"] * tops[0].count("/"), "class"]
    found = loaded(tmp_path, DATA | {"split_names": {first: "train", second: "test"}, "levels": levels})
    assert (found.class_names, sorted(found.splits), found.labels) == (["cat", "dog"], [0, 0, 2, 2], [0, 1, 0, 1])
    assert all((split == 0) == file.startswith(first) for file, split in column(tmp_path, found, found.splits).items())


def test_splits_are_suspected_above_groups_and_when_one_lacks_a_class(tmp_path):
    touch(tmp_path / "1", *(f"{top}/{label}/{group}/0.png" for top in "AB" for label in "cd" for group in "xy"))
    assert "same folders (x, y)" in refusal(tmp_path / "1", DATA | {"group_folders": True})
    touch(tmp_path / "2", "TrainSet/cat/0.png", "TrainSet/dog/0.png", "testset/cat/0.png")
    assert "named like splits" in refusal(tmp_path / "2", DATA)


def test_split_names_alone_make_the_top_level_the_splits_and_can_skip_one(tmp_path):
    touch(tmp_path, "fit/cat/0.png", "fit/dog/0.png", "Test/cat/0.png", "unlabelled/0.png")
    found = loaded(tmp_path, DATA | {"split_names": {"Fit": "train", "unlabelled": "skip"}})
    assert column(tmp_path, found, found.splits) == {"fit/cat/0.png": 0, "fit/dog/0.png": 0, "Test/cat/0.png": 2}


def test_stated_levels_are_never_doubted(tmp_path):
    touch(tmp_path, *(f"{label}/{year}/0.png" for label in ("bus", "train") for year in (2023, 2024)))
    assert 'data.levels = ["class"]' in refusal(tmp_path, DATA)
    assert loaded(tmp_path, DATA | {"levels": ["class"]}).class_names == ["bus", "train"]


def test_classes_with_subfolders_of_their_own_need_no_key(tmp_path):
    touch(tmp_path, *(f"{place}/0.png" for place in ("valid/p1", "valid/p2", "invalid/p2", "invalid/p3")))
    assert loaded(tmp_path, DATA).class_names == ["invalid", "valid"]


def test_levels_put_groups_or_patients_above_classes(tmp_path):
    touch(tmp_path, "sand/pug/0.png", "snow/collie/0.png", "snow/pug/0.png")
    (tmp_path / "photos/sand/collie").mkdir()
    found = loaded(tmp_path, DATA | {"levels": ["group", "class"]})
    assert (found.class_names, found.labels) == (["collie", "pug"], [1, 0, 1])
    assert (found.group_names, found.groups) == (["sand", "snow"], [0, 1, 1])
    assert list(loaded(tmp_path, DATA | {"levels": ["patient", "class"]}).patients) == ["sand", "snow", "snow"]


def test_a_pattern_finds_the_class_in_the_files_name(tmp_path):
    touch(tmp_path, "train/high jump_10.png", "train/ice_hockey_2.png", "test/high jump_3.png")
    assert "data.class_pattern" in refusal(tmp_path, DATA)
    found = loaded(tmp_path, DATA | {"class_pattern": "^(.+)_"})
    assert (found.class_names, found.labels, list(found.splits)) == (["high jump", "ice_hockey"], [0, 0, 1], [2, 0, 0])
    assert loaded(tmp_path, DATA | {"class_pattern": "^(.+)_", "images": "photos/train"}).splits is None
    assert "finds no class in" in refusal(tmp_path, DATA | {"class_pattern": "^(ice.+)_"})


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"levels": ["group"]}, "where the class is"),
        ({"levels": ["class"], "group_folders": True}, "where the group is"),
        ({"levels": ["class"], "class_pattern": "^."}, "class is given twice"),
        ({"levels": ["class", "site"]}, "one of any, class"),
        ({"class_pattern": "("}, "data.class_pattern is not a regular expression"),
    ],
)
def test_keys_that_contradict_each_other_are_refused(tmp_path, keys, expected):
    assert expected in refusal(tmp_path, DATA | keys)


def test_a_pattern_that_makes_two_patients_of_one_is_refused_with_two_files(tmp_path):
    touch(tmp_path, "cat/2023/p0_1.png", "dog/2023/p1_1.png", "cat/2024/p0_2.png")
    message = refusal(tmp_path, DATA | {"patient_pattern": "^([^_]+)_"})
    assert all(part in message for part in ("'p0'", "2023/p0_1.png", "2024/p0_2.png"))
    one, two = re.findall(r"'([^' ]*\[[^' ]*)'", message)
    assert list(loaded(tmp_path, DATA | {"patient_pattern": one}).patients) == ["p0", "p0", "p1"]
    assert list(loaded(tmp_path, DATA | {"patient_pattern": two}).patients) == ["2023/p0", "2024/p0", "2023/p1"]


def test_the_manuals_pattern_finds_a_patient_at_any_depth(tmp_path):
    touch(tmp_path, "cat/2023/p0_1.png", "cat/batch_2/p0_left_2.png", "dog/p0_3.png")
    pattern = re.search(r"patient_pattern = '(.+?)'", MANUAL)[1]
    assert set(loaded(tmp_path, DATA | {"patient_pattern": pattern}).patients) == {"p0"}


@pytest.mark.parametrize(
    "folders",
    [
        ["entrenamiento/cat", "entrenamiento/dog", "entrenamiento/owl", "prueba/cat", "prueba/dog"],
        ["train/sand/cat", "train/sand/dog", "train/grass/cat", "train/grass/dog"],
    ],
)
def test_classes_that_repeat_each_others_folders_are_refused(tmp_path, folders):
    touch(tmp_path, *(f"{folder}/1.png" for folder in folders))
    assert "may be splits or groups" in refusal(tmp_path, DATA)


def test_classes_may_have_a_splits_word_in_their_names(tmp_path):
    touch(tmp_path, "bullet_train/1.png", "dog/1.png", "test_tube/1.png")
    assert loaded(tmp_path, DATA).class_names == ["bullet_train", "dog", "test_tube"]


def test_a_lone_folder_in_each_split_is_refused_with_the_levels_that_read_it(tmp_path):
    touch(tmp_path, *(f"{split}/{split}/{label}/1.png" for split in ("train", "test") for label in ("cat", "dog")))
    assert '["split", "any", "class"]' in refusal(tmp_path, DATA)


def test_a_slash_that_a_pattern_only_excludes_does_not_excuse_it(tmp_path):
    touch(tmp_path, "cat/2023/p0_1.png", "cat/2024/p0_2.png", "dog/p1_1.png")
    assert "'p0' counts as two patients" in refusal(tmp_path, DATA | {"patient_pattern": "^([^_]+)_[^/]*$"})


def test_patterns_search_the_path_if_no_name_matches_and_masks_are_no_images(tmp_path):
    places = [f"obj-{thing}_bg-{back}/7" for thing in ("country", "urban") for back in ("country", "urban")]
    touch(tmp_path, *(place + end for place in places for end in (".jpg", "_mask.png", "_other_obj_mask.png")))
    data = DATA | {"class_pattern": "obj-([a-z]+)", "group_pattern": "bg-([a-z]+)"}
    found = loaded(tmp_path, data)
    assert (found.labels, found.groups) == ([0, 0, 1, 1], [0, 1, 0, 1]) and found.notes[0].endswith(": 8.")
    assert [len(loaded(tmp_path, data | {"skip_files": own}).labels) for own in ([], ["*obj_mask*"])] == [12, 8]


def test_parts_of_a_name_are_columns_to_cut_merge_and_choose_by(tmp_path):
    touch(tmp_path, *(f"{age}_{age % 2}_{age % 3}_2017.jpg" for age in range(6, 30)), "39_1_2017.jpg")
    data = DATA | {
        "column_pattern": r"^(?P<age>\d+)_(?P<sex>\d)_(?P<race>\d)_",
        "label_column": "age",
        "label_bins": [20],
    }
    data |= {"group_column": "race", "rename_values": {"race": {"0": "x", "1": "y", "2": "y"}}}
    data |= {"drop_rows": {"age": {"min": 11, "max": 19}}}
    assert re.search("(?s)1 file: .*39_1_2017.jpg.*data.allow_unmatched_files", refusal(tmp_path, data))
    found = loaded(tmp_path, data | {"allow_unmatched_files": True})
    assert (found.class_names, found.group_names) == (["under 20", "20 and over"], ["x", "y"])
    assert (found.labels.count(0), found.labels.count(1), found.groups.count(0)) == (5, 10, 5)
    assert found.notes[0].endswith("finds nothing in them: 1.")


def test_an_empty_class_folder_is_refused(tmp_path):
    touch(tmp_path, "train/cat/1.png", "train/dog/1.png", "train/owl/notes.txt")
    assert "owl has no images" in refusal(tmp_path, DATA)
