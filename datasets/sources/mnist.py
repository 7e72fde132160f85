"""MNIST (LeCun, Cortes and Burges)."""

from dataclasses import dataclass

from shortcut_bench.datasets.source import register_source
from shortcut_bench.datasets.sources.mnist_format.classes import DIGIT_NAMES
from shortcut_bench.datasets.sources.mnist_format.idx import IdxSource


@register_source("mnist")
@dataclass(frozen=True, kw_only=True)
class Mnist(IdxSource):
    classes: tuple[str | int, ...] = ("0-4", "5-9")

    folders = ("MNIST",)
    names = DIGIT_NAMES
    mirrors = ("https://ossci-datasets.s3.amazonaws.com/mnist/",)
    checksums = (
        "f68b3c2dcbeaaa9fbdd348bbdeb94873",
        "d53e105ee54ea40749a09fcbcd1e9432",
        "9fb629c4189551a2d022fa330f9573f3",
        "ec29112dd5afa0611ce80d1b7f02629c",
    )
