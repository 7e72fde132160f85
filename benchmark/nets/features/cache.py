"""One encoder's features, filed under each image's contents, so that no image is encoded twice for any suite."""

import hashlib
import io
import uuid
import zipfile
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

import numpy as np

from shortcut_bench.core.console import warn
from shortcut_bench.core.files import write_atomically
from shortcut_bench.core.hashing import digest
from shortcut_bench.core.texts import are_texts, unpacked
from shortcut_bench.nets.kinds.choosing import kind_of
from shortcut_bench.nets.settings import ModelSettings

VERSION = 1
"""Raised when the same encoder and image come to give other features."""
_KEY_BYTES = 16


def image_key(image: np.ndarray) -> bytes:
    """Texts count without their padding, which depends on the longest one beside them."""
    content = repr(unpacked(image[None])).encode() if are_texts(image.shape) else np.ascontiguousarray(image).data
    return hashlib.sha256(content).digest()[:_KEY_BYTES]


class FeatureCache:
    """A folder of parts, each written whole. An interrupted encoding keeps the parts that it finished."""

    def __init__(self, cache: Path, model: ModelSettings, image_shape: tuple[int, ...], precision: str) -> None:
        self.precision = precision
        shape = image_shape[:1] if are_texts(image_shape) else image_shape
        self.key = digest([VERSION, kind_of(model).architecture(), model.contents, shape, precision])
        """The head plays no part."""
        self.folder = cache / "features" / self.key
        self.lock = self.folder / "lock"

    def add(self, keys: Sequence[bytes], features: np.ndarray) -> None:
        buffer = io.BytesIO()
        np.savez(buffer, keys=np.frombuffer(b"".join(keys), np.uint8).reshape(-1, _KEY_BYTES), features=features)
        write_atomically(self.folder / f"{uuid.uuid4().hex}.npz", buffer.getvalue())

    def keys(self) -> set[bytes]:
        return {key for keys, _ in self.find(None) for key in keys}

    def find(self, wanted: Collection[bytes] | None) -> Iterator[tuple[list[bytes], np.ndarray]]:
        """Those of the wanted images that have been encoded, a part at a time, each image once. None wants all."""
        left = set(wanted or ())
        for path in sorted(self.folder.glob("[!.]*.npz")):
            try:
                with zipfile.ZipFile(path) as part:
                    keys = enumerate(map(bytes, _read(part, "keys")))
                    rows = {key: row for row, key in keys if wanted is None or key in left}
                    features = _read(part, "features")[list(rows.values())] if rows else None
            except (MemoryError, PermissionError):
                raise
            except Exception as error:  # zipfile and numpy raise many types, by which byte is wrong
                warn(f"{path} is damaged ({error}). Its images are encoded again.")
                path.unlink()
                continue
            if features is not None:
                left -= rows.keys()
                yield list(rows), features


def _read(part: zipfile.ZipFile, name: str) -> np.ndarray:
    """Whole, since the checksum is checked only at the end, which a damaged header could keep numpy from reaching."""
    return np.asarray(np.load(io.BytesIO(part.read(f"{name}.npy")), allow_pickle=False))
