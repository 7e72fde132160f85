import pytest

from shortcut_bench.core.errors import InputError
from shortcut_bench.suites.names import read_toml


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
def test_a_suite_file_reads_as_editors_save_it(tmp_path, encoding):
    (tmp_path / "suite.toml").write_bytes('title = "“café” <5 µg"'.encode(encoding))
    assert read_toml(tmp_path / "suite.toml") == {"title": "“café” <5 µg"}


def test_a_suite_file_that_is_no_text_is_refused(tmp_path):
    (tmp_path / "suite.toml").write_bytes('title = "a"'.encode("utf-16")[:-1])
    with pytest.raises(InputError, match="not valid TOML"):
        read_toml(tmp_path / "suite.toml")
