"""What each hospital's reader hands to the `chest_xray` source."""

from typing import NamedTuple


class Radiograph(NamedTuple):
    path: str | None
    """None if the hospital's list names it and it is not on disk."""
    pneumonia: bool
    patient: str
