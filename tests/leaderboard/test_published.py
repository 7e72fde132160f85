"""The published tables are those of the stored runs."""

import lzma
import re
import runpy
from pathlib import Path

import pytest

from shortcut_bench.leaderboard import stored

CHECKOUT = Path(__file__).parents[2]


@pytest.mark.slow
def test_no_table_is_stale():
    script = runpy.run_path(str(CHECKOUT / "scripts/publish.py"))
    files = script["generated_files"]()
    stale = [path for path, text in files.items() if not path.is_file() or path.read_text("utf-8") != text]
    stale += [path for path in script["BOARD"].rglob("*.*") if path not in files]
    assert len(files) > 10 and not stale, "Run python scripts/publish.py board."


@pytest.mark.slow
def test_the_files_are_small_and_name_no_folder():
    files = list(stored.FOLDER.rglob("*.xz"))
    assert 0 < sum(file.stat().st_size for file in files) < 20e6
    assert not [
        file for file in files if re.search(rb"[\xa1-\xd9]/[a-z]{3,}/[a-z]{3}", lzma.decompress(file.read_bytes()))
    ]
