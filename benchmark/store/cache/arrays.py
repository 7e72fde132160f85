"""Folders of arrays that are built once, however many processes ask and whenever one is killed."""

import hashlib
import json
import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from shortcut_bench.core.console import warn
from shortcut_bench.core.files import write_atomically
from shortcut_bench.core.hashing import digest
from shortcut_bench.core.indexed_images import read_rows
from shortcut_bench.store.cache.locks import locked

_MANIFEST = "manifest.json"
_CHUNK_BYTES = 1 << 23
_ALWAYS_CHECKED_BYTES = 1 << 24
"""Larger files are hashed again only if their time has changed, which keeps a cached start fast."""

Digests = tuple[str, str]
"""Of an array's type and shape, and of its values."""


class Writer:
    """Writes arrays chunk by chunk. A writable memory map would turn a full disk into SIGBUS."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.files: dict[str, dict[str, Any]] = {}
        self.dependencies: dict[str, str] = {}

    def depend_on(self, neighbour: Path) -> None:
        """This folder counts as whole only while that one, which lies beside it, holds what it holds now."""
        self.dependencies[neighbour.name] = _contents(_manifest(neighbour))

    def save(self, name: str, array: np.ndarray) -> Digests:
        return self.stream(name, len(array), [array])

    def stream(self, name: str, rows: int, chunks: Iterable[np.ndarray]) -> Digests:
        path = self.folder / f"{name}.npy"
        try:
            with path.open("wb") as file:
                header, content = digests_of(rows, chunks, file)
                file.flush()
                # If a power cut spoils a smaller file, the next reader's check finds it.
                if file.tell() > _ALWAYS_CHECKED_BYTES:
                    os.fsync(file.fileno())
        except OSError as error:
            error.filename = error.filename or str(path)
            raise
        status = path.stat()
        self.files[name] = {"header": header, "content": content, "bytes": status.st_size, "time": status.st_mtime_ns}
        return header, content


def digests_of(rows: int, chunks: Iterable[np.ndarray], file: BinaryIO | None = None) -> Digests:
    """Of the array that the chunks make, which is written to `file` on the way if there is one."""
    header, content = None, hashlib.sha256()
    for chunk in chunks:
        if header is None:
            header = {"descr": chunk.dtype.str, "fortran_order": False, "shape": (rows, *chunk.shape[1:])}
            if file:
                np.lib.format.write_array_header_1_0(file, header)
        block = np.ascontiguousarray(chunk).data
        content.update(block)
        if file:
            file.write(block)
    return digest(header), content.hexdigest()


def cached(folder: Path, build: Callable[[Writer], Any]) -> Any:
    """Make sure that `folder` holds what `build` writes, and return the JSON value that `build` returned."""
    try:
        return verified(folder)
    except (OSError, ValueError):
        pass
    with locked(folder.with_name(f"{folder.name}.lock"), "another process that is preparing the same data"):
        if folder.exists():
            try:
                return verified(folder)
            except (FileNotFoundError, ValueError) as error:
                warn(f"the cached data in {folder} is damaged ({error}). Preparing it again.")
        return _build(folder, build)


def read_chunks(path: Path, rows: np.ndarray) -> Iterator[np.ndarray]:
    """`read_rows`, a few megabytes at a time. A random shortcut's pixels may depend on where the chunks end."""
    step = max(1, _CHUNK_BYTES // np.load(path, mmap_mode="r").strides[0])
    return (read_rows(path, rows[start : start + step]) for start in range(0, len(rows), step))


def _build(folder: Path, build: Callable[[Writer], Any]) -> Any:
    partial = folder.with_name(f"{folder.name}.partial")
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir(exist_ok=True)
    try:
        writer = Writer(partial)
        value = build(writer)
        body = {"value": value, "files": writer.files, "dependencies": writer.dependencies}
        write_atomically(partial / _MANIFEST, json.dumps({**body, "digest": digest(body)}))
        # File by file, the manifest last: on NFS a folder cannot be removed while another job maps a file in it.
        folder.mkdir(exist_ok=True)
        (folder / _MANIFEST).unlink(missing_ok=True)
        for name in [*(f"{name}.npy" for name in writer.files), _MANIFEST]:
            (partial / name).replace(folder / name)
        return value
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def verified(folder: Path) -> Any:
    """The value that was built with this folder. Raises OSError or ValueError unless all of it is there, unchanged."""
    manifest = _manifest(folder)
    for name, saved in manifest["files"].items():
        path = folder / f"{name}.npy"
        status, digests = path.stat(), (saved["header"], saved["content"])
        suspect = status.st_mtime_ns != saved["time"] or status.st_size <= _ALWAYS_CHECKED_BYTES
        if status.st_size != saved["bytes"] or (suspect and _saved_digests(path) != digests):
            raise ValueError(f"{path.name} has changed")
    for name, contents in manifest.get("dependencies", {}).items():
        verified(folder.with_name(name))
        if _contents(_manifest(folder.with_name(name))) != contents:
            raise ValueError(f"{name} has changed")
    return manifest["value"]


def _manifest(folder: Path) -> dict[str, Any]:
    manifest = json.loads((folder / _MANIFEST).read_bytes())
    if not isinstance(manifest, dict) or manifest.pop("digest", None) != digest(manifest):
        raise ValueError(f"{_MANIFEST} has changed")
    return manifest


def _contents(manifest: dict[str, Any]) -> str:
    return digest({name: [saved["header"], saved["content"]] for name, saved in manifest["files"].items()})


def _saved_digests(path: Path) -> Digests | None:
    with path.open("rb") as file:
        try:
            np.lib.format.read_magic(file)
            shape, fortran_order, dtype = np.lib.format.read_array_header_1_0(file)
        except Exception:  # NumPy parses the header as Python, so damage raises many types.
            return None
        header = digest({"descr": dtype.str, "fortran_order": fortran_order, "shape": shape})
        return header, hashlib.file_digest(file, "sha256").hexdigest()
