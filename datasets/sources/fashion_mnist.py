"""Fashion-MNIST (Xiao, Rasul and Vollgraf, 2017)."""

from dataclasses import dataclass

from shortcut_bench.datasets.source import register_source
from shortcut_bench.datasets.sources.mnist_format.idx import IdxSource


@register_source("fashion_mnist")
@dataclass(frozen=True, kw_only=True)
class FashionMnist(IdxSource):
    classes: tuple[str | int, ...] = ("coat", "dress")

    folders = ("FashionMNIST", "Fashion-MNIST", "fashion_mnist")
    names = ("t-shirt", "trouser", "pullover", "dress", "coat", "sandal", "shirt", "sneaker", "bag", "ankle boot")
    mirrors = ("http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/",)
    checksums = (
        "8d4fb7e6c68d591d4c3dfef9ec88bf0d",
        "25c81989df183df01b3e8a0aad5dffbe",
        "bef4ecab320f06d8554ea6380940ec79",
        "bb300cfdad3c16e7a12a480ee83cd310",
    )
