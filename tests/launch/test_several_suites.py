"""A repeated --suite, and the leaderboard's."""

from argparse import ArgumentParser

import pytest
from made_up_records import cell
from small_sweeps import SUITE

from shortcut_bench.cli import run
from shortcut_bench.cli.arguments import each_suite
from shortcut_bench.suites.panels import board_suites


def with_second(sweep, text=None):
    (second := sweep.folder / "second.toml").write_text(text or SUITE.replace('"tiny"', '"second"'))
    return "--suite", str(second)


@pytest.mark.parametrize(
    "fixture", [pytest.param("sweep", marks=pytest.mark.slow), pytest.param("on_slurm", marks=pytest.mark.slurm)]
)
def test_each_suite_gets_its_table(request, fixture, capsys):
    sweep = request.getfixturevalue(fixture)
    waiting = ["--wait", "--set", "slurm.gpus=0"] * (fixture == "on_slurm")
    assert sweep.run(*with_second(sweep), "--methods", "naive_class", *waiting) == 0
    assert [cell(sweep.results / name, "naive_class")["n"] for name in ("tiny", "second")] == ["1", "1"]
    capsys.readouterr()
    assert sweep.run(*with_second(sweep), command="status") == 0 and capsys.readouterr().out.count("1 done") == 2


@pytest.mark.parametrize(("text", "said"), [("seeds = 0", "seeds cannot be 0"), (SUITE, "are called tiny")])
def test_a_mistake_in_a_later_suite_stops_all_before_any_trains(sweep, capsys, text, said):
    assert sweep.run(*with_second(sweep, text), "--methods", "naive_class") == 2
    assert said in capsys.readouterr().err and not sweep.results.exists()


def test_the_board_stands_for_its_suites_and_fills_in_only_what_was_left_open():
    run.add_arguments(parser := ArgumentParser())
    first, *board = each_suite(parser.parse_args(["--suite", "mf_dominoes", "--suite", "board", "--seeds", "5"]))
    assert (first.suite, first.methods, first.preset) == ("mf_dominoes", None, None)
    assert {each.suite: each.methods for each in board} == board_suites()
    assert {(each.seeds, each.protocol) for each in board} == {(5, "board")} and first.protocol is None
