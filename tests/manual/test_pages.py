"""The manual's links lead somewhere, and its lists agree with the code."""

import dataclasses
import json
import re
import runpy
import sys
from collections import Counter
from importlib import import_module
from pathlib import Path
from urllib.parse import unquote

import pytest

import shortcut_bench
from shortcut_bench import testing
from shortcut_bench.cli.dispatch import COMMANDS
from shortcut_bench.methods.shared.method import METHODS

CHECKOUT = Path(__file__).parents[2]
DOCS = sorted((CHECKOUT / "docs").rglob("*.md"))
PAGES = [CHECKOUT / "README.md", CHECKOUT / "CHANGELOG.md", *DOCS, CHECKOUT / "results/published/README.md"]


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text("utf-8"), flags=re.DOTALL | re.MULTILINE)


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = (re.sub(r"\]\(.*?\)", "", text) for text in re.findall(r"^#+ +(.*?) *$", prose(page), re.MULTILINE))
    counts = Counter(re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings)
    return {f"{name}-{repeat}" if repeat else name for name, count in counts.items() for repeat in range(count)}


def links(page):
    targets = re.findall(r"\]\(([^)\s]+)[^)]*\)", re.sub(r"`[^`\n]*`", "", prose(page)))
    return [unquote(target) for target in targets if not re.match(r"[a-z]+:", target)]


def broken_links(page):
    def works(link):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        return target.exists() and (not anchor or (target.suffix == ".md" and anchor in anchors(target)))

    return [link for link in links(page) if not works(link)]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(CHECKOUT).as_posix())
def test_every_relative_link_and_anchor_exists(page):
    assert broken_links(page) == []


def test_a_missing_file_or_heading_counts_as_broken(tmp_path):
    (tmp_path / "a.md").write_text(
        "# The paper's `[vae]`\n```sh\n# comment\n```\n"
        "[1](#the-papers-vae) [2](a.md#comment) ![3](b.png) [4](https://example.org) [`5`](a.md#other) `[6](c.md)`"
    )
    assert broken_links(tmp_path / "a.md") == ["a.md#comment", "b.png", "a.md#other"]


def test_the_readme_links_every_page():
    linked = {CHECKOUT / link.partition("#")[0] for link in links(CHECKOUT / "README.md")}
    assert set(DOCS) - linked == set()


def test_one_table_has_every_command():
    table = (CHECKOUT / "docs/running.md").read_text("utf-8").split("## Commands")[1].split("\n#")[0]
    assert sorted(re.findall(r"^\| `(\w+)`", table, re.MULTILINE)) == sorted(COMMANDS)


@pytest.fixture
def writer(monkeypatch):
    monkeypatch.syspath_prepend(CHECKOUT / "scripts")
    return lambda name: import_module(f"write_{name}_page")


@pytest.mark.parametrize("name", ["settings", "reference"])
def test_a_generated_page_is_current(writer, name):
    script = writer(name)
    assert script.PAGE.read_text("utf-8") == script.page(), f"Run python scripts/write_{name}_page.py."


def test_every_setting_has_a_docstring(writer):
    settings = [(method, f.name) for method in map(METHODS.get, METHODS.built_in) for f in dataclasses.fields(method)]
    assert settings and [setting for setting in settings if not writer("settings").meaning(*setting)] == []


def test_the_reference_has_every_exported_name():
    headings = re.findall(r"^### `(\w+)`", (CHECKOUT / "docs/reference.md").read_text("utf-8"), re.MULTILINE)
    assert sorted(headings) == sorted([*shortcut_bench.__all__, *testing.__all__])


@pytest.mark.slow
def test_the_script_behind_the_memory_table_trains(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["try", "digits_patch", "naive_class", "30", "--cache", str(tmp_path)])
    runpy.run_path(str(CHECKOUT / "scripts/measure/memory.py"), run_name="__main__")
    found = json.loads(capsys.readouterr().out)
    assert found["steps"] == 30 and found["last_loss"] < found["first_loss"]
