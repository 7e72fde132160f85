"""Pictures as one `.npz` file."""

import io
import json

import numpy as np

from shortcut_bench.core.picture import Picture


def encode_pictures(pictures: list[Picture]) -> bytes:
    captions = [[picture.name, picture.title, picture.row_labels, picture.column_labels] for picture in pictures]
    buffer = io.BytesIO()
    np.savez_compressed(buffer, *(picture.images for picture in pictures), captions=np.array(json.dumps(captions)))
    return buffer.getvalue()


def decode_pictures(content: bytes) -> list[Picture]:
    with np.load(io.BytesIO(content), allow_pickle=False) as arrays:
        return [
            Picture(name, title, arrays[f"arr_{index}"], rows, columns)
            for index, (name, title, rows, columns) in enumerate(json.loads(str(arrays["captions"])))
        ]
