import errno
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from small_sets import prepared, write_celeba

from shortcut_bench.datasets import decoding
from shortcut_bench.store.cache import arrays as cache

DATA, PATCH = {"source": "celeba", "size": 16}, {"kind": "patch"}
PRELUDE = f"""
import os, signal, sys
from pathlib import Path
from shortcut_bench.store.cache import arrays as cache
from shortcut_bench.datasets import preparation

def prepare():
    tables = preparation.resolve({DATA}, {PATCH}, Path.cwd())
    return preparation.prepare(*tables, Path.cwd(), Path(".cache")).info.fingerprint
"""


@pytest.fixture
def folder(tmp_path):
    write_celeba(tmp_path / "celeba")
    return tmp_path


def run(folder, code):
    return subprocess.run([sys.executable, "-c", PRELUDE + code], cwd=folder, capture_output=True, text=True)


@pytest.mark.slow
def test_fifty_processes_at_once_decode_once_and_agree(folder):
    code = """
for _ in range(50):
    if os.fork() == 0:
        os.write(1, (prepare() + "\\n").encode())
        os._exit(0)
for _ in range(50):
    os.wait()
"""
    result = run(folder, code)
    assert result.stdout.split() == [prepared(folder, DATA, PATCH).info.fingerprint] * 50
    assert result.stderr.count("Decoding images: 0 of 48") == 1


@pytest.mark.parametrize("dying_after", ["pixels", "validation.images"])
@pytest.mark.slow
def test_a_killed_preparation_is_finished_by_the_next(folder, dying_after):
    code = f"""
stream = cache.Writer.stream
def die(self, name, *rest):
    stream(self, name, *rest)
    if name == {dying_after!r}:
        os.kill(os.getpid(), signal.SIGKILL)
cache.Writer.stream = die
prepare()
"""
    assert run(folder, code).returncode == -signal.SIGKILL
    assert list(folder.glob(".cache/data/*.partial"))
    assert prepared(folder, DATA, PATCH).info == prepared(folder / "fresh", DATA, PATCH, root=folder).info
    assert not list(folder.glob(".cache/data/*.partial"))


def test_a_full_disk_names_the_file_and_leaves_nothing_half_written(folder, monkeypatch):
    def full(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patched:
        patched.setattr(np.lib.format, "write_array_header_1_0", full)
        with pytest.raises(OSError, match=r"pixels\.npy"):
            prepared(folder, DATA, PATCH)
    assert not list(folder.glob(".cache/data/*/*"))
    assert prepared(folder, DATA, PATCH).info.images_used == 48


def test_a_large_file_is_checked_again_once_its_time_changes(folder, monkeypatch):
    monkeypatch.setattr(cache, "_ALWAYS_CHECKED_BYTES", 0)
    images = prepared(folder, DATA, PATCH).splits["train"].images
    whole = np.array(images)
    flip(Path(images.filename), -1)
    assert np.array_equal(prepared(folder, DATA, PATCH).splits["train"].images, whole)


def flip(path, position):
    content = bytearray(path.read_bytes())
    content[position] ^= 1
    path.write_bytes(content)


DAMAGE = {
    "a flipped bit": lambda folder: flip(folder / "train.images.npy", -1),
    "a broken header": lambda folder: flip(folder / "train.images.npy", 10),
    "a cut file": lambda folder: os.truncate(folder / "train.images.npy", 500),
    "a lost file": lambda folder: (folder / "train.labels.npy").unlink(),
    "an edited manifest": lambda folder: flip(folder / "manifest.json", 30),
    "an empty manifest": lambda folder: (folder / "manifest.json").write_text(""),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_cache_is_named_and_redone(folder, capsys, damage):
    first = prepared(folder, DATA, PATCH)
    images = np.array(first.splits["train"].images)
    DAMAGE[damage](Path(first.splits["train"].images.filename).parent)
    again = prepared(folder, DATA, PATCH)
    assert again.info == first.info
    assert np.array_equal(again.splits["train"].images, images)
    assert "is damaged" in capsys.readouterr().err


def test_cached_data_is_mapped_without_decoding_or_writing_to_the_data_root(folder, monkeypatch):
    before = set((folder / "celeba").rglob("*"))
    prepared(folder, DATA, PATCH)
    monkeypatch.delattr(decoding, "decoded")
    images = prepared(folder, DATA, PATCH).splits["train"].images
    assert isinstance(images, np.memmap) and not images.flags.writeable
    assert set((folder / "celeba").rglob("*")) == before


@pytest.mark.slow
def test_preparing_imports_no_torch(folder):
    assert run(folder, "prepare(); print('torch' in sys.modules)").stdout == "False\n"
