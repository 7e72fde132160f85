"""Telling a user's files from those of libraries."""

import pytest

from shortcut_bench.core.code_versions import imported_files


@pytest.mark.parametrize("folder", ["modules/torch-2.14/lib/python3.11/site-packages", "vendored", "project"])
def test_a_library_is_not_the_users_code_wherever_it_is_installed(tmp_path, monkeypatch, folder):
    files = {
        "project/mine.py": "import large, single, helper, shared",
        "project/helper.py": "",
        "lab/shared.py": "",
        "lab/lab.egg-info/PKG-INFO": "",
        f"{folder}/large/__init__.py": "import large.inner",
        f"{folder}/large/inner.py": "",
        f"{folder}/single.py": "",
    }
    if "site-packages" not in folder:  # As `pip install --target` leaves it.
        files[f"{folder}/large-1.0.dist-info/RECORD"] = "large/__init__.py,,\nlarge/inner.py,,\nsingle.py,,\n"
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    for each in (folder, "lab"):
        monkeypatch.syspath_prepend(tmp_path / each)
    assert {file.name for file in imported_files(tmp_path / "project/mine.py")} == {"mine.py", "helper.py", "shared.py"}
