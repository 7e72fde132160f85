import re
import tempfile
from pathlib import Path

import pytest
from small_sets import loaded, prepared, refusal, write_image

DATA = {"source": "table", "file": "labels.csv", "size": 8}
ONE_HOT = DATA | {"label_column": ["MEL", "NV", "BCC"]}


def write(folder, header, *rows, on_disk=None):
    """Row n, which is on line n + 2, describes the image n."""
    lines = [f"file,{header}", *(f"{number:02d}.png,{row}" for number, row in enumerate(rows))]
    (folder / "labels.csv").write_text("\n".join(lines))
    for number in range(on_disk or len(rows)):
        write_image(folder / f"{number:02d}.png", number)


def test_one_hot_columns_are_the_classes_in_their_order(tmp_path):
    write(tmp_path, "BCC,MEL,NV", "1.0,0.0,0.0", "0,1,0", "FALSE,FALSE,TRUE", ",1,")
    found = loaded(tmp_path, ONE_HOT)
    assert (found.class_names, found.labels) == (["MEL", "NV", "BCC"], [2, 0, 1, 0])


@pytest.mark.parametrize(
    ("row", "cause"), [("0,0,0", "none of"), ("1,1,0", "'MEL' and 'NV'"), ("1,-1,0", "not 0 or 1")]
)
def test_a_one_hot_row_without_exactly_one_mark_is_refused_by_its_line(tmp_path, row, cause):
    write(tmp_path, "MEL,NV,BCC", "1,0,0", row)
    assert re.search(f"line 3: .*{cause}", refusal(tmp_path, ONE_HOT))


def test_numbers_are_cut_into_bins_that_include_their_lower_edge(tmp_path):
    write(tmp_path, "label,age", "a,39.9", "b,40", 'a,"59,5"', "b,60.0", "a,100")
    found = loaded(tmp_path, DATA | {"group_column": "age", "group_bins": [40, 60, 150]})
    assert found.group_names == ["under 40", "40 to under 60", "60 to under 150"]
    assert found.groups == [0, 1, 1, 2, 2]
    found = loaded(tmp_path, DATA | {"label_column": "age", "label_bins": [59.5]})
    assert (found.class_names, found.labels) == (["under 59.5", "59.5 and over"], [0, 0, 1, 1, 1])


@pytest.mark.parametrize(
    ("age", "bins", "cause"),
    [("058Y", [40], "line 3"), ('"1,234"', [40], "line 3"), ("nan", [40], "line 3"), ("50", [60, 40], "rising")],
)
def test_bins_refuse_what_they_cannot_place(tmp_path, age, bins, cause):
    write(tmp_path, "label,age", "a,30", f"b,{age}")
    assert cause in refusal(tmp_path, DATA | {"group_column": "age", "group_bins": bins})


def test_a_filter_chooses_rows_before_they_are_checked_and_is_noted_without_its_values(tmp_path):
    write(tmp_path, "label,view,age", "a,PA,1", "b,pa,2.0", ",Lateral,3", "b,AP,", "a,AP,5", "b,AP,6")
    found = loaded(tmp_path, DATA | {"keep_rows": {"view": ["PA", "AP"]}, "drop_rows": {"age": ["", 5]}})
    assert [Path(path).stem for path in found.images] == ["00", "01", "05"]
    assert found.notes == ["Rows chosen by age and view: 3 of 6."]
    assert "Did you mean Lateral" in refusal(tmp_path, DATA | {"drop_rows": {"view": "Laterl"}})
    assert "leave no row" in refusal(tmp_path, DATA | {"keep_rows": {"view": "PA", "age": 6}})


def test_split_names_give_a_meaning_to_any_value(tmp_path):
    write(tmp_path, "label,fold", "a,0", "b,1", "a,1.0")
    data = DATA | {"split_column": "fold"}
    assert loaded(tmp_path, data | {"split_names": {"0": "test", "1": "train"}}).splits == [2, 0, 0]
    assert loaded(tmp_path, data | {"split_names": {"0": "skip", "1": "train"}}).splits == [0, 0]
    assert "data.split_names" in refusal(tmp_path, data | {"split_names": {"1": "train"}})


@pytest.mark.parametrize("blank", ["", "nan"])
def test_images_without_a_patient_are_refused_until_each_may_be_its_own(tmp_path, blank):
    write(tmp_path, "label,id,split", "a,7,train", "b,7,train", f"a,{blank},train", f"b,{blank},test")
    data = DATA | {"patient_column": "id", "split_column": "split"}
    assert re.search("(?s)line 4.*data.allow_blank_patients", refusal(tmp_path, data))
    found = loaded(tmp_path, data | {"allow_blank_patients": True})
    assert found.patients[0] == found.patients[1] and len(set(found.patients)) == 3
    assert found.warnings == ["Images with no patient, each taken as a patient of its own: 2."]


@pytest.mark.parametrize("word", ["nan", "NaN", "NA", "<NA>", "NULL"])
def test_no_value_among_numbers_is_a_class_only_if_it_is_listed(tmp_path, word):
    write(tmp_path, "label", "0.0", "1.0", word)
    assert re.search("(?s)line 4.*data.classes", refusal(tmp_path, DATA))
    assert loaded(tmp_path, DATA | {"classes": [0, 1, word]}).labels == [0, 1, 2]


@pytest.mark.parametrize("classes", [["1.0", "0.0"], ["1", "0"], [1, 0], [1.0, 0.0]])
def test_classes_may_be_spelt_as_in_the_table(tmp_path, classes):
    write(tmp_path, "label", "0.0", "1.0")
    assert loaded(tmp_path, DATA | {"classes": classes}).labels == [1, 0]


@pytest.mark.parametrize("extension", [".png", ""])
@pytest.mark.parametrize("between", [0, 3])
def test_stray_quotes_that_swallow_rows_are_refused_at_the_first(tmp_path, extension, between):
    write(tmp_path, "label,note", "a,ok", 'b,"left lobe', *["a,ok"] * between, 'b,size 3"', "a,ok")
    (tmp_path / "labels.csv").write_text((tmp_path / "labels.csv").read_text().replace(".png", extension))
    assert f'line 3: a quote (") opens here and closes on line {4 + between}' in refusal(tmp_path, DATA)
    assert len(loaded(tmp_path, DATA | {"allow_multiline_cells": True}).images) == 3


def test_a_report_over_several_lines_is_one_cell(tmp_path):
    write(tmp_path, "label,note", 'a,"Heart, lungs, ribs:\nclear, clear, whole"', "b,ok")
    assert loaded(tmp_path, DATA).labels == [0, 1]


def test_many_missing_images_show_ten_the_count_and_a_file(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    write(tmp_path, "label", *"ab" * 20, on_disk=12)
    message = refusal(tmp_path, DATA)
    assert message.startswith("28 images") and message.count("is missing") == 10
    assert "data.allow_missing_images" in message
    assert Path(re.search("listed in (.+)", message)[1]).read_text().count("is missing") == 28


def test_a_list_may_name_more_images_than_are_on_disk(tmp_path):
    write(tmp_path, "label", *"ab" * 20, on_disk=12)
    info = prepared(tmp_path, DATA | {"allow_missing_images": True}).info
    assert (info.images_used, info.images_listed) == (12, 40)
    assert not any("repeat" in warning for warning in info.warnings)


def write_table(folder, text, images):
    for name in images:
        write_image(folder / f"{name}.png", 0)
    (folder / "labels.csv").write_text(text)
    return {"source": "table", "file": "labels.csv", "size": 8}


def test_swallowed_rows_are_known_by_their_images_even_without_extensions_or_a_last_cell(tmp_path):
    data = write_table(tmp_path, 'file,label,note,extra\na,x,"5 mm\nb,y\nc,x,7"\nd,y\n', "abcd")
    assert "line 2: a quote" in refusal(tmp_path, data)
    data = write_table(tmp_path, 'file,label,note\na,x,"red, raised, new\nitchy, sore, dry"\nd,y,\n', "ad")
    assert len(loaded(tmp_path, data).images) == 2


def test_nan_is_no_value_beside_true_and_false_and_among_patients(tmp_path):
    data = write_table(tmp_path, "file,label,id\na,True,P1\nb,False,nan\nc,nan,P2\n", "abc")
    assert "line 4: the 'label' cell is 'nan'" in refusal(tmp_path, data)
    data |= {"drop_rows": {"label": "nan"}, "patient_column": "id"}
    assert "line 3: the 'id' cell is 'nan'" in refusal(tmp_path, data)


def test_a_class_that_no_image_on_disk_has_is_no_class(tmp_path):
    data = write_table(tmp_path, "file,x,y,z,unknown\na,1,0,0,0\nb,0,1,0,0\nc,0,0,1,0\n", "ac")
    found = loaded(tmp_path, data | {"label_column": ["x", "y", "z", "unknown"], "allow_missing_images": True})
    assert (found.class_names, found.labels, found.listed) == (["x", "z"], [0, 1], 3)


def test_a_path_may_take_the_first_digits_of_an_id(tmp_path):
    data = write_table(tmp_path, "id,label\n1000,a\n1101,b\n", ["p10/1000", "p11/1101"])
    assert loaded(tmp_path, data | {"path_pattern": "p{id:.2}/{id}.png"}).labels == [0, 1]


def test_a_list_without_a_header_takes_its_groups_and_splits_from_its_paths(tmp_path):
    names = [f"{domain}/{label}/1" for domain in ("photo", "sketch") for label in ("dog", "horse")]
    data = write_table(tmp_path, "".join(f"{name}.png {at % 2 + 1}\n" for at, name in enumerate(names)), names)
    data |= {"columns": ["file", "label"], "column_pattern": "^(?P<domain>[a-z]+)/", "group_column": "domain"}
    found = loaded(tmp_path, data | {"split_column": "domain", "split_names": {"photo": "train", "sketch": "test"}})
    assert (found.class_names, found.group_names, found.splits) == (["1", "2"], ["photo", "sketch"], [0, 0, 2, 2])
