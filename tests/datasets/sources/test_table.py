import io
import unicodedata

import msgspec
import pytest
from rich.console import Console
from small_sets import assert_parts_are_disjoint, prepared, refusal, write_image

from shortcut_bench.datasets import limits, source
from shortcut_bench.datasets.overview import data_pictures, describe
from shortcut_bench.datasets.preparation import locate, path_free, resolve

UNSPLIT = {
    "source": "table",
    "file": "labels.csv",
    "images": "images",
    "label_column": "species",
    "group_column": "site",
    "patient_column": "patient",
    "size": 8,
}
DATA = UNSPLIT | {"split_column": "split"}
HEADER = "file,species,site,patient,split"
ROWS = [
    f"roll/{n:03d}.png,{('NA', 'héron')[n % 2]},{n // 2 % 2},{n // 2:03d},{('train', 'val', 'test')[n // 12]}"
    for n in range(36)
]
CLEAN = "\n".join([HEADER, *ROWS]) + "\n"


@pytest.fixture
def folder(tmp_path):
    for number in range(36):
        write_image(tmp_path / "images" / "roll" / f"{number:03d}.png", number)
    save(tmp_path, CLEAN)
    return tmp_path


def save(folder, content):
    (folder / "labels.csv").write_bytes(content.encode() if isinstance(content, str) else content)


SAVED = {
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "windows-1252": CLEAN.encode("cp1252"),
    "utf-32": CLEAN.encode("utf-32"),
    "russian in a column that is not used": "\n".join([f"{HEADER},remark", *(f"{row},@" for row in ROWS)])
    .encode("cp1252")
    .replace(b"@", "большая серая птица".encode("cp1251")),
    "decomposed accents": unicodedata.normalize("NFD", CLEAN),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "title": 'Birds by file species site patient split\n"Spring; 2024",,,,\n\n' + CLEAN,
    "excel's separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "empty rows": CLEAN.replace("\n", "\n\n,,,,\n  \n"),
    "spaces": CLEAN.replace(",", " , ").replace("\n", "\xa0\n"),
    "quotes": "\n".join('"' + line.replace(",", '", "') + '"' for line in CLEAN.splitlines()),
    "capitals": CLEAN.replace(HEADER, HEADER.upper()).replace("train", "Train").replace("test", "TEST"),
    "valid": CLEAN.replace(",val", ",valid"),
    "numbered splits": CLEAN.replace("train", "0").replace(",val", ",1").replace("test", "2"),
    "floats": CLEAN.replace(",0,", ",0.0,").replace(",1,", ",1.0,"),
    "backslashes": CLEAN.replace("roll/", ".\\roll\\"),
    "paths in capitals": CLEAN.replace("roll/", "Roll/").replace(".png", ".PNG"),
    "no extensions": CLEAN.replace(".png", ""),
    "paths from the table's folder": CLEAN.replace("roll/", "images/roll/"),
    "sorted otherwise": "\n".join([HEADER, *reversed(ROWS)]),
    "pandas' index": "\n".join([f",{HEADER}", *(f"{number},{row}" for number, row in enumerate(ROWS))]),
    "two files joined": "\n".join([HEADER, *ROWS[:9], HEADER, *ROWS[9:]]),
    "remarks over two lines": "\n".join([f"{HEADER},remark", *(f'{row},"a,\nb"' for row in ROWS)]),
}


@pytest.mark.parametrize("name", SAVED)
@pytest.mark.slow
def test_a_table_as_people_save_it_reads_like_the_clean_one(folder, name):
    clean = prepared(folder, DATA).info
    save(folder, SAVED[name])
    found = prepared(folder, DATA).info
    assert msgspec.structs.replace(found, notes=found.notes[-1:]) == clean
    assert ("was read as" in found.notes[0]) == (
        name in ("utf-16", "utf-32", "windows-1252", "russian in a column that is not used")
    )
    assert (clean.class_names, clean.counts["train"]) == (["héron", "NA"], [[3, 3], [3, 3]])


@pytest.mark.parametrize(
    ("line_4", "expected"),
    [
        ("roll/002.png,,1,001,train", "line 4: the 'species' cell is empty"),
        ("roll/002.png,#N/A,1,001,train", "line 4: the 'species' cell is '#N/A'"),
        ("roll/002.png,NA,1,001,holdout", "line 4: the 'split' cell is 'holdout', which is not a split"),
        ("roll/002.png,gull, common,1,001,train", "line 4: it has 6 cells"),
        ('roll/002.png,"NA,1,001,train', "line 4: a quote"),
        ("roll/002.png,Héron,1,001,train", "'Héron', which may be another spelling of 'héron' in line 3"),
        ("roll/002.png,NA,1,000,test", "line 4: patient '000' is in the test split here"),
        ("roll/001.png,NA,1,001,train", "line 4: 001.png is also in line 3"),
        ("roll/002.png,\x1b[31mNA,1,001,train", "control character"),
    ],
)
def test_an_ambiguous_row_is_refused_with_its_line(folder, line_4, expected):
    save(folder, CLEAN.replace(ROWS[2], line_4))
    assert expected in refusal(folder, DATA)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("", "is empty"),
        (HEADER, "no rows"),
        (b"PK\x03\x04workbook", "as CSV"),
        (CLEAN.replace("species", "specie"), "Did you mean specie"),
        (CLEAN.replace(HEADER, HEADER + ",site"), "two columns are called 'site'"),
        (CLEAN.replace("train", "1").replace(",val", ",0").replace("test", "0"), "only 0 and 1"),
        (CLEAN.encode("utf-16-be"), "data.encoding, such as utf-16-le"),
        (CLEAN.encode().replace("héron".encode(), "héron".encode("cp1252"), 9), "may be another spelling of 'h"),
        (CLEAN.replace("héron", "NA"), "two or more"),
        (CLEAN.replace("roll/", "film/"), "Set data.images"),
        (CLEAN.replace(ROWS[-1], ROWS[-1].replace("héron", "owl")), "training split has no image of 'owl'"),
    ],
    ids=lambda value: value[:20],
)
def test_an_unusable_table_is_refused_with_the_cause(folder, content, expected):
    save(folder, content)
    assert expected in refusal(folder, DATA)


@pytest.mark.parametrize(
    ("name", "encoding"), [("цапля", "cp1251"), ("ερωδιός", "cp1253"), ("きつつき", "shift_jis"), ("大白鹭", "gbk")]
)
@pytest.mark.slow
def test_another_code_page_is_read_once_it_is_named(folder, name, encoding):
    save(folder, CLEAN.replace("héron", name).encode(encoding))
    assert "set data.encoding" in prepared(folder, DATA).info.notes[0]
    assert prepared(folder, DATA | {"encoding": encoding}).info.class_names == ["NA", name]


def test_a_header_in_another_code_page_is_blamed_on_the_encoding(folder):
    save(folder, CLEAN.replace("héron", "heron").replace("species", "название птицы").encode("koi8_r"))
    assert "data.encoding" in refusal(folder, DATA | {"label_column": "название птицы"})


@pytest.mark.parametrize(
    ("encoding", "cause"), [("ascii", "is not text in ascii"), ("zip", "cannot be"), ("", "cannot be")]
)
def test_a_wrong_encoding_is_refused_with_its_key(folder, encoding, cause):
    save(folder, CLEAN.encode("cp1252"))
    message = refusal(folder, DATA | {"encoding": encoding})
    assert cause in message and "data.encoding" in message


def test_missing_and_damaged_images_are_listed_together(folder):
    (folder / "images/roll/003.png").unlink()
    (folder / "images/roll/010.png").write_bytes(b"")
    (folder / "images/roll/030.png").write_text("not pixels")
    message = refusal(folder, DATA)
    assert message.startswith("3 images cannot be read")
    assert all(part in message for part in ("line 5: 'roll/003.png' is missing", "010.png' is empty", "030.png"))


def test_made_splits_keep_patients_and_identical_images_together(folder):
    for number in (10, 20, 30):
        write_image(folder / "images" / "roll" / f"{number:03d}.png", 0)
    for seed in range(5):
        data = prepared(folder, UNSPLIT | {"seed": seed})
        assert_parts_are_disjoint(data)
        training = set(data.splits["train"].image_ids.tolist())
        assert len(training & {0, 10, 20, 30}) in (0, 4)
        assert training == {number ^ 1 for number in training}


def test_tiny_groups_are_warned_of(folder):
    warnings = " ".join(prepared(folder, DATA).info.warnings)
    assert "Tiny groups in testing" in warnings and "NA / 1 (3)" in warnings


def test_a_missing_validation_split_is_carved_from_training(folder):
    save(folder, CLEAN.replace(",val", ",train"))
    splits = prepared(folder, DATA).splits
    assert splits["validation"].image_ids.max() < 24
    assert sorted(splits["test_test"].image_ids) == list(range(24, 36))


@pytest.mark.parametrize("change", ["pixel", "label", "group"])
@pytest.mark.slow
def test_a_changed_image_label_or_group_changes_the_stamp_and_the_fingerprint(folder, change):
    def signs():
        return locate(*resolve(DATA, {}, folder), folder), prepared(folder, DATA).info.fingerprint

    before = signs()
    if change == "pixel":
        write_image(folder / "images/roll/000.png", 99)
    else:
        save(folder, CLEAN.replace("000.png,NA,0", "000.png,héron,0" if change == "label" else "000.png,NA,1"))
    assert not set(before) & set(signs())


def test_own_data_is_private_unless_asked(folder):
    save(folder, CLEAN.replace(",00", ",smith"))
    data = prepared(folder, DATA)
    shown = msgspec.json.encode([data.info, path_free(resolve(DATA, {}, folder)[0])]).decode()
    assert not any(secret in shown for secret in ("smith", ".png", "roll", str(folder)))
    assert data_pictures(data) == []
    assert len(data_pictures(prepared(folder, DATA | {"private": False}))) == 1


def test_the_overview_prints_counts_and_keeps_names_as_text(folder):
    save(folder, CLEAN.replace("héron", "[/bold]"))
    output = io.StringIO()
    Console(file=output, width=100).print(describe(prepared(folder, DATA).info))
    assert ["[/bold]", "0", "3", "3"] in [line.split()[:4] for line in output.getvalue().splitlines()]
    assert "warning: Tiny groups" in output.getvalue()


def test_resolving_twice_changes_nothing(folder):
    once = resolve(DATA, {"kind": "patch"}, folder)
    assert resolve(*once, folder / "elsewhere") == once
    assert once[0]["file"] == str(folder / "labels.csv")


def test_a_column_of_ids_taken_for_labels_is_refused_before_any_image_is_looked_for(tmp_path):
    save(tmp_path, "\n".join([HEADER, *(f"{n}.png,{n},a,{n},train" for n in range(1001))]))
    assert "1,001 classes, and the limit is 1,000" in refusal(tmp_path, DATA)


@pytest.mark.parametrize(("module", "limit"), [(limits, "MAX_TABLE_BYTES"), (source, "MAX_IMAGES")])
def test_a_table_beyond_a_limit_is_refused(folder, monkeypatch, module, limit):
    monkeypatch.setattr(module, limit, 35)
    assert "limit" in refusal(folder, DATA)
