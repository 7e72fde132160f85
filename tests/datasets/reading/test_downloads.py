"""Every download here goes to a server that the test starts on the loopback address."""

import hashlib
import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from small_sets import prepared, refusal, write_celeba, write_idx

from shortcut_bench.datasets.sources import celeba
from shortcut_bench.datasets.sources.mnist import FILES, Mnist

MNIST, CELEBA = {"source": "mnist"}, {"source": "celeba", "size": 16}


@pytest.fixture
def served(tmp_path, monkeypatch):
    folder = tmp_path / "served"
    write_idx(folder, zipped=True)
    write_celeba(folder)
    shutil.make_archive(str(folder / "img_align_celeba"), "zip", folder, "img_align_celeba")

    def md5(name):
        return hashlib.md5((folder / name).read_bytes()).hexdigest()

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}/"
        monkeypatch.setattr(Mnist, "mirrors", (address + "gone/", address))
        monkeypatch.setattr(Mnist, "checksums", tuple(md5(f"{name}.gz") for name in FILES))
        monkeypatch.setattr(celeba, "DRIVE", address)
        monkeypatch.setattr(celeba, "DOWNLOADS", {name: (name, md5(name)) for name in celeba.DOWNLOADS})
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("SHORTCUT_BENCH_OFFLINE", "0")
        yield folder
        server.shutdown()


def test_mnist_comes_from_the_mirror_that_answers_and_reads_like_unzipped_files(served, tmp_path):
    write_idx(tmp_path / "unzipped" / "MNIST" / "raw")
    assert prepared(tmp_path / "root", MNIST).info == prepared(tmp_path / "unzipped", MNIST).info


def test_celeba_is_fetched_and_read_from_its_archive(served, tmp_path):
    assert prepared(tmp_path / "root", CELEBA).info.images_used == 48
    assert (tmp_path / "root/celeba/img_align_celeba.zip").is_file()


@pytest.mark.parametrize(("content", "cause"), [(b"<html>Quota exceeded", "web page"), (b"PK\x03\x04", "checksum")])
def test_a_bad_download_is_explained_and_not_kept(served, tmp_path, content, cause):
    (served / "img_align_celeba.zip").write_bytes(content)
    assert cause in refusal(tmp_path / "root", CELEBA)
    assert [path.name for path in (tmp_path / "root/celeba").glob("*.zip*") if path.suffix != ".lock"] == []


def test_the_offline_switch_stops_a_download_that_would_work(served, tmp_path, monkeypatch):
    monkeypatch.setenv("SHORTCUT_BENCH_OFFLINE", "1")
    message = refusal(tmp_path / "root", MNIST)
    assert "SHORTCUT_BENCH_OFFLINE is set" in message and str(tmp_path / "root/MNIST/raw") in message


def test_a_root_that_cannot_be_written_is_explained(served, tmp_path):
    (tmp_path / "root").write_text("a file")
    assert "Not a directory" in refusal(tmp_path / "root", MNIST)


@pytest.mark.parametrize("zipped", [False, True])
def test_a_cut_idx_file_is_named(tmp_path, zipped):
    write_idx(tmp_path / "MNIST" / "raw", zipped)
    (path,) = tmp_path.glob("MNIST/raw/t10k-images*")
    path.write_bytes(path.read_bytes()[:-20])
    assert f"{path} is cut short" in refusal(tmp_path, MNIST)
