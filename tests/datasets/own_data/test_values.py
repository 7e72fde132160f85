"""Two spellings of a value are never silently two values, and two values are never silently one."""

import gzip
import re
import tomllib

import numpy as np
import pandas as pd
import pytest
from small_sets import loaded, prepared, refusal

import shortcut_bench as sb
from shortcut_bench.datasets.own_data.features import feature_batches

DATA = {"source": "table", "file": "t.csv", "feature_columns": ["x"]}


def write(folder, name="t.csv", rows=60, **columns):
    """Each list of cells is gone through in turn."""
    columns = {"x": np.random.default_rng(len(name)).random(rows), "label": ["a", "b"]} | columns
    table = pd.DataFrame(
        {name: pd.Series([cells[at % len(cells)] for at in range(rows)]) for name, cells in columns.items()}
    )
    table.to_parquet(folder / name) if name.endswith("parquet") else table.to_csv(folder / name, index=False)
    return table


def cure_in(message, key):
    """The key and the value that a message offers, read as TOML."""
    return tomllib.loads(re.search(rf"data\.({key} = \{{.*\}})", message)[1])


def features(data, split):
    own = data.splits[split]
    return own.images[:][np.argsort(own.image_ids)]


ROLES = [{"label_column": "v"}, {"group_column": "v"}, {"feature_columns": ["v"], "category_columns": ["v"]}]
ALIKE = [("low", "low."), ("Cat", "cat"), ("No Finding", "no_finding"), ("0.5", "0.50"), ("7", "007"), ("True", "1")]
ALIKE += [("3-9", "9-Mar"), ("10-19", "Oct-19")]
ALIKE += [("héron", "heron"), ("cat", "ｃａｔ"), ("1000", "1e3"), ("<=50K", "<= 50K"), ("dog", "'dog'")]
ALIKE += [("3-9", "3–9"), ("it's", "it’s"), ("St Louis", "St. Louis"), ("a-b", "a - b"), ("cat", "b'cat'")]
ALIKE += [("cat", "c\xadat"), ("$1000", "$1,000"), ("2020-01-01", "2020-01-01 00:00:00"), ("0.125", "0,125")]


@pytest.mark.parametrize(("first", "second", "keys"), [(*pair, ROLES[at % 3]) for at, pair in enumerate(ALIKE)])
def test_two_spellings_across_files_are_refused_with_the_key_that_joins_them(tmp_path, first, second, keys):
    write(tmp_path, "a.csv", v=[first, first, "other", "other"])
    write(tmp_path, "bb.csv", 40, v=[second, second, "other", "other"])
    data = DATA | {"file": {"train": "a.csv", "test": "bb.csv"}} | keys
    message = refusal(tmp_path, data)
    assert "bb.csv, line 2" in message and "another spelling" in message
    info = prepared(tmp_path, data | cure_in(message, "rename_values")).info
    names = {"label_column": info.class_names, "group_column": info.shortcut_names}
    assert names.get(min(keys), info.preprocessing["columns"][0].get("categories")) in (
        [first, "other"],
        ["other", first],
    )


@pytest.mark.parametrize(
    "names",
    [["<=50K", ">50K"], ["A+", "A-"], ["-1", "1"], ["1.5", "15"], ["C", "C#", "C++"], ["1-10", "11-0"], ["-", "+"]],
)
def test_names_that_differ_by_a_sign_stay_apart_without_a_key(tmp_path, names):
    write(tmp_path, label=names)
    assert sorted(loaded(tmp_path, DATA).class_names) == sorted(names)


def test_alike_names_that_are_listed_stay_apart(tmp_path):
    write(tmp_path, label=["1.1", "1.10"])
    assert loaded(tmp_path, DATA | {"classes": ["1.10", "1.1"]}).labels[:2] == [1, 0]


def test_long_ids_in_a_column_with_a_gap_keep_their_last_digit(tmp_path):
    ids = pd.array([2**60, 2**60 + 1, None] * 20, "Int64")
    table = write(tmp_path).assign(id=ids)
    table.to_parquet(tmp_path / "t.parquet")
    (tmp_path / "t.jsonl").write_text(
        "".join(f'{{"x": 1, "label": "{r.label}", "id": {r.id}}}\n' for r in table.itertuples()).replace("<NA>", "null")
    )
    for file in ("t.parquet", "t.jsonl"):
        found = loaded(tmp_path, DATA | {"file": file, "group_column": "id", "allow_blank_groups": True})
        assert found.group_names == [str(2**60), str(2**60 + 1)]


@pytest.mark.parametrize(
    "order",
    [[-10, -2, 0.25, 0.3, 3, 20], ["-2", "-1", "0.5mg", "3-9", "10-19", "unknown"], ["-0,75", "-0,5", "0,25", "0,5"]],
)
def test_numbers_sort_as_numbers(tmp_path, order):
    write(tmp_path, label=list(map(str, order))[::-1])
    assert loaded(tmp_path, DATA).class_names == list(map(str, order))


def test_a_truth_is_one_category_in_parquet_and_in_a_spreadsheet(tmp_path):
    write(tmp_path, "a.parquet", flag=[True, False])
    write(tmp_path, "b.csv", flag=["TRUE", "false"])
    data = prepared(tmp_path, DATA | {"file": {"train": "a.parquet", "test": "b.csv"}, "feature_columns": ["flag"]})
    assert features(data, "test_test")[:2].tolist() == [[0, 1], [1, 0]]


def test_categories_that_training_lacks_are_counted_and_named_also_for_new_rows(tmp_path, capsys):
    write(tmp_path, "a.csv", job=["cook", "smith"])
    write(tmp_path, "b.csv", job=["cook", "pilot", ""])
    info = prepared(tmp_path, DATA | {"file": {"train": "a.csv", "test": "b.csv"}, "feature_columns": ["job"]}).info
    assert "job 'pilot' (20), job '(blank)' (20)" in " ".join(info.warnings)
    assert np.vstack([*feature_batches(tmp_path / "b.csv", info.preprocessing)])[:2].tolist() == [[1, 0], [0, 0]]
    assert "'pilot' (20)" in capsys.readouterr().err


def test_a_blank_is_one_more_category_however_a_program_wrote_it(tmp_path):
    write(tmp_path, code=["1.0", "", "2.0", "nan", "NA"])
    info = prepared(tmp_path, DATA | {"feature_columns": ["code"], "category_columns": ["code"]}).info
    assert info.preprocessing["columns"][0]["categories"] == ["1", "2", ""]


def test_values_are_renamed_and_merged_before_rows_are_chosen(tmp_path):
    write(tmp_path, label=["1.0", ""], race=[0, 1, 2, 3, 4], age=range(60))
    keys = {
        "rename_values": {"label": {"": 0}, "race": {"0": "white", "1": "other", "2": "other"}},
        "group_column": "race",
    }
    keys |= {"keep_rows": {"race": ["white", "other"]}, "drop_rows": {"age": {"min": 10, "max": 19}}}
    found = loaded(tmp_path, DATA | keys)
    assert (found.class_names, found.group_names) == (["0", "1"], ["other", "white"])
    assert np.bincount(found.groups).tolist() == [20, 10]
    assert "unknown value '5'" in refusal(tmp_path, DATA | {"rename_values": {"race": {"5": "x"}}})


def test_a_value_with_a_dot_can_be_renamed_from_python(tmp_path):
    write(tmp_path, label=["a", "a.", "b"])
    (tmp_path / "s.toml").write_text('[data]\nsource = "table"\nfile = "t.csv"\nfeature_columns = ["x"]')
    settings = {"data": {"rename_values": {"label": {"a.": "a"}}}}
    assert sb.load_splits(tmp_path / "s.toml", settings=settings, cache=tmp_path)["train"].classes == ["a", "b"]


def test_a_filter_never_misses_another_spelling_in_silence(tmp_path):
    write(tmp_path, view=["PA", "PA.", "AP"])
    assert "'PA.', which may be another spelling of 'PA'" in refusal(tmp_path, DATA | {"keep_rows": {"view": "PA"}})


def test_minus_one_beside_zero_is_no_group_unless_it_is_listed(tmp_path):
    write(tmp_path, group=[-1, 0, 1])
    found = loaded(tmp_path, DATA | {"group_column": "group"})
    assert found.groups[:3] == [-1, 0, 1] and "data.groups" in found.warnings[0]
    assert loaded(tmp_path, DATA | {"group_column": "group", "groups": [-1, 0, 1]}).groups[:3] == [0, 1, 2]


@pytest.mark.parametrize("names", [("id_val", "val"), ("test", "test_ood"), ("dev", "validation")])
def test_two_held_out_sets_are_pooled_only_if_the_suite_says_so(tmp_path, names):
    for name in ("train", *names):
        write(tmp_path, f"{name}-00000-of-00001.csv", 20)
    data = DATA | {"file": "*.csv"}
    assert len(loaded(tmp_path, data | cure_in(refusal(tmp_path, data), "split_names")).labels) == 40
    assert loaded(tmp_path, data | {"split_names": dict.fromkeys(names, "test")}).splits.count(2) == 40


def test_dev_beside_val_in_a_column_is_refused_and_valid_beside_val_is_not(tmp_path):
    write(tmp_path, split=["train", "val", "Valid"])
    assert set(loaded(tmp_path, DATA | {"split_column": "split"}).splits) == {0, 1}
    write(tmp_path, split=["train", "val", "dev"])
    assert "would be pooled" in refusal(tmp_path, DATA | {"split_column": "split"})


@pytest.mark.parametrize("arrays", ["x_site*.npy", ["x_site10.npy", "x_site1.npy", "x_site2.npy"]])
def test_arrays_are_paired_with_tables_by_name_in_any_order(tmp_path, arrays):
    (tmp_path := tmp_path / "study1" / "round2").mkdir(parents=True)  # These numbers are no part of the names.
    for site in (1, 2, 10):
        write(tmp_path, f"site{site}_labels.csv", 20, site=[site])
        np.save(tmp_path / f"x_site{site}", np.column_stack([np.full(20, site), np.arange(20)]).astype("f"))
    tables = [f"site{site}_labels.csv" for site in (2, 10, 1)]
    data = {"source": "table", "file": tables, "features": arrays, "group_column": "site"}
    train = prepared(tmp_path, data).splits["train"]
    assert np.array_equal(train.images[:][:, 0], np.array([1, 2, 10])[train.shortcuts])
    (tmp_path / "x_site10.npy").rename(tmp_path / "x_site3.npy")
    assert "not clear which rows" in refusal(tmp_path, data | {"features": "x_*.npy"})


@pytest.mark.parametrize("keys", [{"features": "x.npy", "feature_columns": []}, {}])
@pytest.mark.parametrize(("offset", "unit"), [(1.7e15, 1), (1e9, 1e-3), (0, 1e-60)])
def test_numbers_keep_their_differences_until_they_are_standardised(tmp_path, keys, offset, unit):
    steps = np.arange(60.0)
    write(tmp_path, x=offset + unit * steps, split=["train"] * 40 + ["val"] * 10 + ["test"] * 10)
    np.save(tmp_path / "x.npy", (offset + unit * steps)[:, None])
    data = prepared(tmp_path, DATA | keys | {"split_column": "split"})
    expected = (steps - steps[:40].mean()) / steps[:40].std()
    assert features(data, "test_test")[:, 0] == pytest.approx(expected[50:], abs=1e-3)
    new = np.vstack([*feature_batches(tmp_path / keys.get("features", "t.csv"), data.info.preprocessing)])
    assert new[:, 0] == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("text", [lambda row: str(row.tolist()), str])
def test_vectors_saved_as_text_read_as_from_parquet_and_equal_ones_are_copies(tmp_path, text):
    vectors = list(np.random.default_rng(0).integers(-99, 99, (30, 3)) / 8)
    write(tmp_path, x=list(map(text, vectors)))
    write(tmp_path, "t.parquet", x=vectors)
    data = prepared(tmp_path, DATA)
    assert data.info.fingerprint == prepared(tmp_path, DATA | {"file": "t.parquet"}).info.fingerprint
    assert data.info.image_shape == (3,) and "Copies within one split" in data.info.notes[0]


@pytest.mark.parametrize(("cells", "codes"), [(["[0, 10)", "[10, 20)"], []), (["[0, 10]", "[11, 20]"], ["x"])])
def test_intervals_are_categories_and_no_vectors(tmp_path, cells, codes):
    write(tmp_path, x=cells)
    assert (
        prepared(tmp_path, DATA | {"category_columns": codes}).info.preprocessing["columns"][0]["categories"] == cells
    )


@pytest.mark.parametrize(
    ("count", "values", "unit", "are_copies"), [(3, 256, 0.3, 0), (16, 256, 1, 1), (16, 2, 0.3, 0)]
)
def test_equal_rows_are_copies_only_if_many_columns_hold_measurements(tmp_path, count, values, unit, are_copies):
    columns = {f"c{at}": unit * np.random.default_rng(at).integers(values, size=20) for at in range(count)}
    write(tmp_path, **columns)
    assert ("Copies" in " ".join(prepared(tmp_path, DATA | {"feature_columns": [*columns]}).info.notes)) == are_copies


@pytest.mark.parametrize("keys", [{}, {"features": "*.npy", "feature_columns": []}])
def test_a_copy_is_found_though_it_was_saved_with_other_digits(tmp_path, keys):
    vectors = np.random.default_rng(0).normal(size=(60, 3)).astype(np.float32)
    write(tmp_path, "train.parquet", x=vectors)
    write(tmp_path, "test.csv", 20, x=[f"[{', '.join(map(str, row))}]" for row in vectors])
    np.save(tmp_path / "train", vectors)
    np.save(tmp_path / "test", vectors[:20].astype(np.float16))
    info = prepared(tmp_path, DATA | {"file": ["train.parquet", "test.csv"]} | keys).info
    assert "left out: 20 from training" in " ".join(info.notes)


@pytest.mark.parametrize("keys", [{}, {"features": "x.npy", "feature_columns": []}])
def test_whole_numbers_that_float64_would_make_equal_are_refused(tmp_path, keys):
    np.save(tmp_path / "x", write(tmp_path, x=2**60 + np.arange(60))[["x"]])
    assert "float64 blurs its values" in refusal(tmp_path, DATA | keys)


@pytest.mark.parametrize(
    ("cells", "said"), [(pd.date_range("2020", periods=60), "a date"), (["inf", *"12345"], "not a finite number")]
)
def test_a_columns_first_cell_is_never_its_only_category(tmp_path, cells, said):
    write(tmp_path, "t.parquet", x=cells)
    assert said in refusal(tmp_path, DATA | {"file": "t.parquet"})


@pytest.mark.parametrize("names", [("trainset", "testset"), ("MyTrainRows", "MyTestRows"), ("DEVICE_TRAIN", "test")])
def test_files_names_give_the_splits_however_their_words_are_joined(tmp_path, names):
    for name, rows in zip(names, (30, 10), strict=True):
        write(tmp_path, f"{name}.csv", rows)
    assert np.bincount(loaded(tmp_path, DATA | {"file": "*.csv"}).splits).tolist() == [30, 0, 10]


@pytest.mark.parametrize(
    ("separator", "title"), [(", ", "|1x3 Cross validator\n"), (" ", ""), ("\t", "# A remark\n\n")]
)
def test_a_file_without_a_header_is_said_to_have_none_and_a_key_names_its_columns(tmp_path, separator, title):
    rows = [separator.join([str(at), "ab"[at % 2]]) for at in range(30)]
    (tmp_path / "t.csv").write_text(title + "\n".join(rows))
    assert re.search("(?s)no header.*its 2 columns.*data.columns", refusal(tmp_path, DATA))
    data = prepared(tmp_path, DATA | {"columns": ["x", "label"]})
    assert (
        data.info.images_used == 30 == len(np.vstack([*feature_batches(tmp_path / "t.csv", data.info.preprocessing)]))
    )
    assert "has 2 cells, and data.columns names 3" in refusal(tmp_path, DATA | {"columns": ["x", "y", "label"]})


def test_a_thousands_point_is_not_read_as_a_decimal_point_in_a_file_with_decimal_commas(tmp_path):
    (tmp_path / "t.csv").write_text("x;share;label\n950;0,5;a\n1.250;0,25;b\n")
    assert "line 3: 1.250 could be either of two numbers" in refusal(tmp_path, DATA)


def test_a_second_header_is_named_by_its_line(tmp_path):
    (tmp_path / "t.csv").write_text("x,site,label\nx,site,target\n1,p,a\n2,q,b\n")
    assert "line 2: this looks like a second header" in refusal(tmp_path, DATA)


def test_a_row_that_equals_a_header_of_numbers_is_kept(tmp_path):
    (tmp_path / "t.csv").write_text("0,1\n0,1\n2,0\n")
    assert loaded(tmp_path, DATA | {"feature_columns": ["0"], "label_column": "1"}).labels == [1, 0]


def test_two_columns_of_one_name_are_one_if_their_values_are_equal(tmp_path):
    (tmp_path / "t.csv").write_text("label,x,label\na,1,a\nb,2,b\n")
    assert loaded(tmp_path, DATA).labels == [0, 1]
    (tmp_path / "t.csv").write_text("label,x,label\na,1,a\nb,2,a\n")
    assert re.search("line 3.*two columns are called 'label'", refusal(tmp_path, DATA))


@pytest.mark.parametrize(("separator", "keys"), [("\t", {}), (",", {"allow_bare_quotes": True})])
def test_a_bare_quote_swallows_no_row(tmp_path, separator, keys):
    lines = ["text,x,label", '"Wait she said,1,a', "Fine,2,b", 'It rained.",3,a', '"Open,4,b']
    (tmp_path / "t.csv").write_text("\n".join(lines).replace(",", separator))
    assert loaded(tmp_path, DATA | keys).labels == [0, 1, 0, 1]
    assert not keys or "data.allow_bare_quotes = true" in refusal(tmp_path, DATA)


def test_a_line_is_named_rightly_after_cells_of_several_lines(tmp_path):
    (tmp_path / "t.csv").write_text('A title\nx,label,note\n1,a,"one\ntwo\nthree"\n\n2,,\n')
    assert "line 7: the 'label' cell is empty" in refusal(tmp_path, DATA)


def test_a_gzipped_table_reads_and_one_that_is_cut_short_is_refused(tmp_path):
    write(tmp_path)
    (tmp_path / "t.csv.gz").write_bytes(content := gzip.compress((tmp_path / "t.csv").read_bytes()))
    assert prepared(tmp_path, DATA | {"file": "t.csv.gz"}).info == prepared(tmp_path, DATA).info
    (tmp_path / "t.csv.gz").write_bytes(content[:-30])
    assert "cut short" in refusal(tmp_path, DATA | {"file": "t.csv.gz"})


def test_tables_that_need_joining_are_sent_to_pandas(tmp_path):
    write(tmp_path).drop(columns="label").to_csv(tmp_path / "scans.csv")
    assert "pandas.merge" in refusal(tmp_path, DATA | {"file": ["scans.csv", "t.csv"]})


def test_the_audit_refuses_two_spellings_too_and_names_its_own_option(tmp_path):
    table = write(tmp_path, site=["North", "North", "north.", "South"])
    options = {"attributes": "site", "score_column": "x"}
    with pytest.raises(sb.InputError, match="--rename-values '") as caught:
        sb.audit(table, **options)
    cure = re.search("--rename-values '(.*)'", str(caught.value))[1]
    assert "data." not in str(caught.value)
    assert list(sb.audit(table, rename_values=cure, **options).groups.value[1:]) == ["North", "South"]


@pytest.mark.parametrize(
    ("names", "file"), [(("test", "train"), "*.csv"), (("a", "b"), {"test": "a.csv", "train": "b.csv"})]
)
def test_each_row_gets_its_own_features_whatever_the_order_of_the_splits(tmp_path, names, file):
    for name, rows in zip(names, (20, 40), strict=True):
        write(tmp_path, f"{name}.csv", rows)
        np.save(tmp_path / name, rows + np.arange(rows)[:, None])
    data = prepared(tmp_path, {"source": "table", "file": file, "features": "*.npy"})
    assert features(data, "test_test")[:, 0].tolist() == [*range(20, 40)]


def test_one_array_is_refused_for_tables_that_could_be_sorted_in_two_ways(tmp_path):
    tables = [f"part{number}.csv" for number in (1, 10, 2)]
    for name in tables:
        write(tmp_path, name, 20)
    np.save(tmp_path / "x", np.arange(60)[:, None])
    data = {"source": "table", "features": "x.npy"}
    assert "list the tables in its order" in refusal(tmp_path, data | {"file": "part*.csv"})
    assert len(loaded(tmp_path, data | {"file": tables}).labels) == 60


def test_a_files_name_keeps_its_dots_as_a_group(tmp_path):
    for dose in (0.1, 0.5):
        write(tmp_path, f"{dose}.csv.gz")
    assert loaded(tmp_path, DATA | {"file": "*.gz", "group_column": "(table)"}).group_names == ["0.1", "0.5"]


def test_a_patient_who_lost_leading_zeros_in_one_file_is_not_taken_for_another(tmp_path):
    write(tmp_path, "train.csv", patient=["007", "008"])
    write(tmp_path, "test.csv", patient=[7, 9])
    assert "another spelling of '7'" in refusal(tmp_path, DATA | {"file": "*.csv", "patient_column": "patient"})


def test_a_file_of_words_without_a_header_is_said_to_have_none(tmp_path):
    (tmp_path / "t.csv").write_text("red,a\nblue,b\n" * 9)
    assert "no header" in refusal(tmp_path, DATA)


def test_the_limit_on_rows_holds_for_old_macs_line_ends(tmp_path, monkeypatch):
    monkeypatch.setattr("shortcut_bench.datasets.limits.MAX_IMAGES", 5)
    (tmp_path / "t.csv").write_bytes(b"x,label\r" + b"1,a\r2,b\r" * 9)
    assert "18 rows, and the limit is 5" in refusal(tmp_path, DATA)


def test_the_audit_refuses_two_spellings_of_a_word_among_numbers(tmp_path):
    with pytest.raises(sb.InputError, match="another spelling"):
        sb.audit(write(tmp_path, age=[*range(20), "Unknown", "unknown"]), attributes="age", score_column="x")
