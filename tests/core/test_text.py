import pytest

from shortcut_bench.core.errors import InputError
from shortcut_bench.core.text import decode
from shortcut_bench.suites.names import read_toml

WESTERN = ["é", "äöü", "hääyö", "jäääär", "þýðing", "coração", "½", "€€€€", "“a”…", "«\xa0à\xa0»", "<5 µg/m³", "plain"]
ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_western_text_of_any_length_is_read_as_it_was_written(encoding):
    for word in WESTERN:
        for text in (f'a="{word}"', *("file,label\n" + f"1.png,{word}\n" * rows for rows in (1, 30))):
            assert decode(text.encode(encoding)) == text


def test_one_line_of_windows_1252_does_not_change_how_utf_8_is_read():
    assert decode("héron\n".encode() * 500 + "héron\n".encode("cp1252")) == "héron\n" * 501


def test_padding_with_zeros_does_not_make_text_wide():
    assert decode(b"a,b\n" + bytes(60)) == "a,b\n" + "\0" * 60


@pytest.mark.parametrize("comment", ["настройки опыта".encode("cp1251"), "、設定".encode("shift_jis"), b"\x81"])
def test_a_suite_files_comments_may_be_in_any_code_page(tmp_path, comment):
    (tmp_path / "suite.toml").write_bytes(b"# " + comment + '\ntitle = "café"'.encode("cp1252"))
    assert read_toml(tmp_path / "suite.toml") == {"title": "café"}


@pytest.mark.parametrize("content", ['title = "кошки и собаки"'.encode("cp1251"), 'title = "a"'.encode("utf-16")[:-1]])
def test_a_suite_file_that_cannot_be_decoded_is_refused_with_the_cure(tmp_path, content):
    (tmp_path / "suite.toml").write_bytes(content)
    with pytest.raises(InputError, match="Save it again in UTF-8"):
        read_toml(tmp_path / "suite.toml")
