"""Sizes beyond which input is refused at once. Each is far above real use."""

from shortcut_bench.core.errors import InputError

MAX_PIXELS = 80_000_000
"""In one image. A mammogram has about 20 million."""
MAX_IMAGES = 5_000_000
MAX_CLASSES = MAX_GROUPS = MAX_CATEGORIES = 1_000
MAX_PAIRINGS = 100_000
"""Classes times groups."""
MAX_TABLE_BYTES = 1_000_000_000
MAX_COLUMNS = 100_000
MAX_FEATURES = 200_000
MAX_FOLDER_DEPTH = 50


def check_limit(subject: object, count: int, what: str, limit: int, cure: str = "Use a part of it.") -> None:
    if count > limit:
        raise InputError(f"{subject} has {count:,} {what}, and the limit is {limit:,}.\n{cure}")
