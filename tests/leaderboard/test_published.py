"""The published tables are those of the stored runs."""

import lzma
import re
import runpy
from pathlib import Path

import numpy as np
import pytest

from shortcut_bench.core.overrides import flattened
from shortcut_bench.leaderboard import stored
from shortcut_bench.leaderboard.joining import joined
from shortcut_bench.leaderboard.standings import figure_of
from shortcut_bench.nets.settings import ModelSettings
from shortcut_bench.suites import protocol
from shortcut_bench.suites.candidates import build_row
from shortcut_bench.suites.loading import load_suite
from shortcut_bench.suites.panels import board_suites
from shortcut_bench.suites.rows import all_recipes

CHECKOUT = Path(__file__).parents[2]


@pytest.mark.slow
def test_no_table_is_stale():
    script = runpy.run_path(str(CHECKOUT / "scripts/publish.py"))
    files = script["generated_files"]()
    stale = [path for path, text in files.items() if not path.is_file() or path.read_text("utf-8") != text]
    stale += [path for path in script["BOARD"].rglob("*.*") if path not in files]
    assert len(files) > 4 and not stale, "Run python scripts/publish.py board."


@pytest.mark.slow
def test_the_files_are_small_and_name_no_folder():
    files = list(stored.FOLDER.rglob("*.xz"))
    assert 0 < sum(file.stat().st_size for file in files) < 20e6
    assert not [
        file for file in files if re.search(rb"[\xa1-\xd9]/[a-z]{3,}/[a-z]{3}", lzma.decompress(file.read_bytes()))
    ]


@pytest.mark.slow
@pytest.mark.parametrize("name", stored.published_suites())
def test_a_published_suite_has_every_row_and_is_todays_task(name):
    published, suite = stored.read_published(name), load_suite(name, "quick", ["protocol=board"])[0]
    plan = published.suite.plan
    assert {each.row.method for each in published.rows} == set(board_suites()[name])
    assert all(each.cells or each.not_applicable[0].reason for each in published.rows)
    assert (plan.suite_version, plan.protocol, len(plan.seeds)) == (suite.version, protocol.VERSION, suite.seeds)
    assert plan.shared == {"model": suite.model, "training": suite.training, "vae": suite.vae}, "Raise its version."
    stated = flattened({"data": suite.data, "shortcut": suite.shortcut})
    resolved = flattened({"data": plan.variants[0].data, "shortcut": plan.variants[0].shortcut})
    paths = tuple(f"data.{key}" for key in plan.variants[0].path_keys)
    assert not [key for key in stated if not key.startswith(paths) and stated[key] != resolved[key]], (
        "Raise its version."
    )


@pytest.mark.slow
@pytest.mark.parametrize("name", stored.published_suites())
def test_the_published_rows_have_todays_methods_and_draws(name):
    def searched(row):
        return row.version, [candidate.varied for candidate in row.candidates]

    recipes = all_recipes(load_suite(name, "quick", ["protocol=board"])[0])
    rows = [each.row for each in stored.read_published(name).rows]
    stale = [
        row.name for row in rows if searched(row) != searched(build_row(recipes[row.method], ModelSettings(), [0]))
    ]
    assert not stale, "Train and publish these rows again."


@pytest.mark.slow
@pytest.mark.parametrize("name", stored.published_suites())
def test_a_published_suite_has_a_shortcut_worth_removing_and_enough_test_examples(name):
    found = joined(stored.read_published(name))
    means = {result: cell.mean for result in found.rows if (cell := result.scores.cells.get(figure_of(found)))}
    given_groups = [mean for result, mean in means.items() if result.competes and result.row.regime != "no_groups"]
    sizes = np.max([counts for split, counts in found.info.counts.items() if split.startswith("test_")], axis=0)
    assert max(given_groups) - means[found.baseline] >= 10
    assert sizes.min() >= 100 or figure_of(found) != found.headline
