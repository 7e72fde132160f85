"""What is published is current: the runs are of today's methods and suites, and the tables are of those runs."""

import lzma
import re
import runpy
from pathlib import Path

import pytest

from shortcut_bench.core.parts import part_names
from shortcut_bench.core.settings import parse
from shortcut_bench.datasets.preparation import resolve
from shortcut_bench.leaderboard import stored
from shortcut_bench.leaderboard.publishing import reworded
from shortcut_bench.leaderboard.tracks import board_suites
from shortcut_bench.nets.settings import ModelSettings
from shortcut_bench.suites.loading import load_suite
from shortcut_bench.suites.rows import all_recipes, choose_rows

CHECKOUT = Path(__file__).parents[2]


@pytest.mark.slow
def test_no_table_is_stale():
    script = runpy.run_path(str(CHECKOUT / "scripts/publish.py"))
    files = script["generated_files"]()
    stale = [path for path, text in files.items() if not path.is_file() or path.read_text("utf-8") != text]
    stale += [path for path in script["BOARD"].rglob("*.*") if path not in files]
    assert len(files) > 10 and not stale, "Run python scripts/publish.py board."


@pytest.mark.slow
@pytest.mark.parametrize("name", stored.published_suites())
def test_the_published_rows_are_those_that_their_commands_train_today(name):
    published, (suite, folder) = stored.read_published(name), load_suite(name, "quick")
    variant, rows = published.suite.plan.variants[0], [each.row for each in published.rows]
    assert resolve(suite.data, suite.shortcut, folder) == (variant.data, variant.shortcut)
    assert reworded(published).suite == published.suite, "Run python scripts/publish.py board."
    recipes = all_recipes(suite, [row.name for row in rows])
    for row in rows:
        model = parse(ModelSettings, row.candidates[0].config["model"] | suite.model, "model")
        today = recipes[row.name].build(model, range(3), None, {}, part_names(variant.shortcut))
        assert (today.rule, [c.run_ids for c in today.candidates]) == (row.rule, [c.run_ids for c in row.candidates]), (
            row.name
        )


@pytest.mark.parametrize(("name", "rows"), board_suites().items())
def test_every_row_of_the_board_exists(name, rows):
    suite, _ = load_suite(name, "quick")
    assert len(choose_rows(all_recipes(suite, rows), suite, rows, [])) >= 22


def test_the_files_are_small_and_name_no_folder():
    files = list(stored.FOLDER.rglob("*.xz"))
    assert 0 < sum(file.stat().st_size for file in files) < 20e6
    assert not [
        file for file in files if re.search(rb"[\xa1-\xd9]/[a-z]{3,}/[a-z]{3}", lzma.decompress(file.read_bytes()))
    ]
