"""Which column is which class's, which columns are ordered, and the worst group's interval."""

import re

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from torch import nn

import shortcut_bench as sb
from shortcut_bench.diagnose.audit.groups import GroupFigures, worst_of
from shortcut_bench.diagnose.score_columns import in_class_order, with_its_class_last


@pytest.mark.parametrize(
    ("columns", "classes", "order"),
    [
        ("p_smoker p_non_smoker", ["non_smoker", "smoker"], [1, 0]),
        ("maleScore femaleScore", ["female", "male"], [1, 0]),
        ("P(Pneumonia) P(no-finding)", ["No Finding", "pneumonia"], [1, 0]),
        ("cat_prob big_cat_prob probDog", ["big cat", "dog", "cat"], [1, 2, 0]),
        ("p_ill p_other", ["ill", "well"], [0, 1]),
        ("p_other p_ill", ["ill", "well"], [1, 0]),
        ("DOGSCORE CATSCORE", ["cat", "dog"], [1, 0]),
        ("pb pa", ["a", "b"], [1, 0]),
        ("p_1 p_0", ["0", "1"], [1, 0]),
        ("p_1 p_-1", ["-1", "1"], [1, 0]),
        ("out1 out2", ["0", "1"], [0, 1]),
        ("second first", ["s", "t"], [0, 1]),
    ],
)
def test_columns_that_name_the_classes_are_matched_by_name(columns, classes, order):
    assert in_class_order(columns.split(), classes) == [columns.split()[at] for at in order]


def test_names_that_contradict_the_order_and_leave_some_open_are_refused():
    with pytest.raises(sb.InputError, match="which of x, y is which"):
        in_class_order(["p_fox", "x", "y"], ["cat", "dog", "fox"])


@pytest.mark.parametrize(
    ("column", "classes", "last"),
    [
        ("p_cancer", ["cancer", "no_cancer"], "cancer"),
        ("p_big_cat", ["big_cat", "cat"], "big_cat"),
        ("p_not_cat", ["cat", "dog"], "dog"),
        ("cat_or_dog", ["cat", "dog"], "dog"),
        ("cancer_free_prob", ["cancer", "healthy"], "healthy"),
        ("p_0", ["0", "1"], "0"),
        ("fold_0", ["0", "1"], "1"),
    ],
)
def test_one_column_is_the_probability_of_the_class_that_it_names(column, classes, last):
    assert with_its_class_last(column, classes)[-1] == last


def audit(cells, name="when", **options):
    """The score rises with the row's number."""
    rows = np.arange(len(cells))
    table = pd.DataFrame({"y": rows % 2, "p": rows / len(rows), name: cells})
    return sb.audit(table, label_column="y", score_column="p", attributes=[name], **options)


def test_numbers_stay_ordered_among_words_and_bounds():
    ages = [str(age) for age in range(20, 90)] * 2
    found = audit(["<20"] * 40 + sorted(ages) + [">89"] * 40 + ["unknown"] * 200)
    assert list(found.groups.value[[1, 4, 5, 6, 7]]) == ["under 37", "72 and over", "<20", ">89", "unknown"]
    assert list(audit(["unknown", "10", "-2", "9.5", ">10"] * 20).groups.value[1:]) == [
        "-2",
        "9.5",
        "10",
        ">10",
        "unknown",
    ]


@pytest.mark.parametrize("form", [None, "%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "%d %b %Y", "%Y:%m:%d %H:%M:%S"])
def test_dates_are_cut_at_their_quartiles(form):
    days = pd.Series(pd.date_range("2020-01-01", periods=400))
    found = audit(days.dt.strftime(form).mask(days.index % 50 == 7, "unknown") if form else days).attributes.iloc[0]
    assert found.flagged and re.fullmatch(r"before 2020-04-1. 2020-10-2. and later", f"{found.lower} {found.higher}")


@pytest.mark.parametrize(("form", "step"), [("%d/%m/%Y", "MS"), ("%y/%m/%d", "D")])
def test_dates_whose_parts_could_be_in_another_order_are_refused(form, step):
    with pytest.raises(sb.InputError, match="could be read in several ways"):
        audit(pd.date_range("2020-01-01", periods=90, freq=step).strftime(form))


@pytest.mark.parametrize(
    ("cell", "first_group"),
    [
        ("{} mm".format, "under 50 mm"),
        (lambda at: f"{at // 60:02}:{at % 60:02}", "under 00:50:00"),
        (lambda at: pd.Timedelta(days=at), "under 50 days 00:00:00"),
        (lambda at: f"3.{at // 60}.{10 + at // 10}", "3.0.10"),
    ],
)
def test_measures_and_times_are_ordered_and_versions_are_no_dates(cell, first_group):
    assert audit([cell(at) for at in range(200)]).groups.value[1] == first_group


def test_an_attribute_may_have_the_name_of_the_row_for_all_images(tmp_path):
    found = audit(["a"] * 50 + ["b"] * 50, "(all)", out=tmp_path)
    assert "where (all) is" in found.worst_group and (tmp_path / "audit.html").read_text().count('scope="row"') == 3


def test_the_interval_of_the_lowest_of_forty_equal_groups_covers_the_truth():
    shares = np.random.default_rng(0).binomial(100, 0.8, (200, 40)) / 100
    found = [worst_of([GroupFigures("a", "b", 0, 100, 100, right, 100, 0) for right in table]) for table in shares]
    assert np.mean([low <= 0.8 <= high for _, low, high in found]) >= 0.95


def test_the_size_is_that_of_the_upright_photo_and_one_past_the_limit_is_refused(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("RGB", (12, 8)).save(tmp_path / "turned.jpg", exif=exif)
    Image.new("1", (9000, 9000)).save(tmp_path / "huge.png")
    model = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(3, 2))

    def audited(file):
        table = pd.DataFrame({"label": [0], "site": "a", "file": file})
        return sb.audit(table, attributes="site", model=model, images=tmp_path, classes=[0, 1])

    assert any("8 × 12" in note for note in audited("turned.jpg").notes)
    with pytest.raises(sb.InputError, match="the limit is"):
        audited("huge.png")
