"""Invariant: Naive-Class on data whose shortcut is removed, or independent of the label. An oracle."""

from dataclasses import dataclass

from shortcut_bench.core.needs import Need
from shortcut_bench.methods.naive_class import NaiveClass
from shortcut_bench.methods.shared.method import register


@register("invariant", label="Invariant")
@dataclass(frozen=True)
class Invariant(NaiveClass):
    needs = (Need.SHORTCUT_FREE_DATA,)
