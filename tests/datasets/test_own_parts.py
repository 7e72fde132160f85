"""Users' own sources and shortcuts."""

import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from small_sets import noise, prepared, refusal

from shortcut_bench.datasets.shortcut import SHORTCUTS, Shortcut, register_shortcut
from shortcut_bench.datasets.source import SOURCES, LabelledImages, Source, register_source

CHECKOUT = Path(__file__).resolve().parents[2]
PIXELS = np.stack([noise(number) for number in range(60)])


@pytest.fixture(autouse=True)
def registries_are_restored(monkeypatch):
    for registry in (SOURCES, SHORTCUTS):
        for name in registry.built_in:
            registry.get(name)
        monkeypatch.setattr(registry, "_entries", dict(registry._entries))


def own_source(**changes):
    @register_source("own")
    @dataclass(frozen=True)
    class Own(Source):
        def load(self, data_root):
            given = {"images": PIXELS.transpose(0, 3, 1, 2), "labels": [0, 1] * 30, "class_names": ["a", "b"]}
            return LabelledImages(**given | changes)

    return {"source": "own", "size": 8}


def test_a_shortcut_needs_only_draw(tmp_path):
    @register_shortcut("stripe")
    @dataclass(frozen=True)
    class Stripe(Shortcut):
        def draw(self, images, values, scene):
            images[np.arange(len(images)), :, values] = 255
            return images

    data = prepared(tmp_path, own_source(), {"kind": "stripe", "probability": 1.0})
    anti = data.splits["test_anti"]
    assert np.array_equal((anti.images == 255).all(axis=(1, 3)).argmax(axis=1), 1 - anti.labels)
    assert data.info.private


def test_pil_images_and_arrays_are_the_same_data(tmp_path):
    from_arrays = prepared(tmp_path, own_source()).info
    assert prepared(tmp_path, own_source(images=[Image.fromarray(image) for image in PIXELS])).info == from_arrays


@pytest.mark.parametrize(
    ("mistake", "expected"),
    [
        ({"labels": [0, 1]}, "2 labels for 60 images"),
        ({"labels": ["a", "b"] * 30}, "indices into class_names"),
        ({"groups": [0, 1] * 30}, "group_names"),
        ({"images": PIXELS / 255}, "Give uint8"),
        ({"images": PIXELS[..., :2]}, "1 or 3 channels"),
        ({"labels": np.eye(2, dtype=int)[[0, 1] * 30]}, "have the shape (60, 2)"),
    ],
)
def test_a_sources_mistake_is_explained(tmp_path, mistake, expected):
    assert expected in refusal(tmp_path, own_source(**mistake))


def test_arrays_as_medmnist_saves_them_read_like_plain_ones(tmp_path):
    plain = prepared(tmp_path, own_source(labels=[0, 1] * 30)).info
    assert prepared(tmp_path, own_source(images=PIXELS, labels=np.array([[0], [1]] * 30, np.uint8))).info == plain


def test_a_shortcut_that_returns_floats_is_explained(tmp_path):
    @register_shortcut("dim")
    @dataclass(frozen=True)
    class Dim(Shortcut):
        def draw(self, images, values, scene):
            return images / 2

    assert "Dim.draw() returned float64" in refusal(tmp_path, own_source(), {"kind": "dim"})


def test_an_exception_in_a_users_code_is_shown_at_their_line(tmp_path):
    @register_shortcut("typo")
    @dataclass(frozen=True)
    class Typo(Shortcut):
        def draw(self, images, values, scene):
            return np.stack([images, values])

    message = refusal(tmp_path, own_source(), {"kind": "typo"})
    assert message.startswith(f"{__file__}, line {Typo.draw.__code__.co_firstlineno + 1}, in draw")
    assert "np.stack([images, values])\nValueError" in message


PLUGIN = """
from dataclasses import dataclass
from pathlib import Path
import strength
from shortcut_bench.datasets.preparation import locate
from shortcut_bench.datasets.preparation import resolve
from shortcut_bench.datasets.shortcut import Shortcut
from shortcut_bench.datasets.shortcut import register_shortcut

@register_shortcut("own")
@dataclass(frozen=True)
class Own(Shortcut):
    pass

print(locate(*resolve({"source": "digits"}, {"kind": "own"}, Path()), Path()))
"""


@pytest.mark.slow
def test_editing_a_plugin_or_a_module_that_it_imports_changes_the_stamp(tmp_path):
    def stamp(plugin, module):
        (tmp_path / "plugin.py").write_text(plugin)
        (tmp_path / "strength.py").write_text(module)
        return subprocess.check_output([sys.executable, "-B", "plugin.py"], cwd=tmp_path)

    first = stamp(PLUGIN, "VALUE = 1")
    assert stamp(PLUGIN, "VALUE = 1") == first
    assert stamp(PLUGIN, "VALUE = 2") != first
    assert stamp(PLUGIN.replace("pass", "width: int = 1"), "VALUE = 1") != first


def in_checkout(code, path=""):
    """-S leaves out the installed packages, so that the only other `datasets` is the one on `path`."""
    command = [sys.executable, "-S", "-c", code]
    return subprocess.run(command, cwd=CHECKOUT, env=os.environ | {"PYTHONPATH": path}, capture_output=True, text=True)


def test_another_package_called_datasets_imports_from_the_checkout(tmp_path):
    (tmp_path / "datasets").mkdir()
    (tmp_path / "datasets/__init__.py").write_text("from .table import Table")
    (tmp_path / "datasets/table.py").write_text("Table = 'theirs'")
    code = "import datasets.table; from datasets import Table; print(Table, datasets.table.Table)"
    assert in_checkout(code, str(tmp_path)).stdout == "theirs theirs\n"


def test_without_such_a_package_the_bare_name_is_not_found():
    assert "ModuleNotFoundError: No module named 'datasets'" in in_checkout("import datasets").stderr


def test_the_manuals_source_and_shortcut_work(tmp_path):
    code = (CHECKOUT / "docs/own-data.md").read_text(encoding="utf-8").split("```python")[1].split("```")[0]
    exec(code, {"__name__": __name__})
    np.savez(tmp_path / "cells.npz", images=PIXELS[..., 0], labels=[0, 1] * 30)
    anti = prepared(tmp_path, {"source": "arrays", "size": 8}, {"kind": "stripe"}).splits["test_anti"]
    assert np.array_equal((anti.images == 255).all(axis=(1, 3)).argmax(axis=1), anti.shortcuts)
