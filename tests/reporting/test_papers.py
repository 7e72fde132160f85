import pytest
from made_up_records import CONSTANT, Model, table_6, write_sweep
from report_tools import build_paper, outputs, report, typeset

from shortcut_bench.store.store import Store

PERFECT, HOPELESS = (1, 1, 1, 1), (0, 0, 0, 0)
EVERYTHING = """
[tables.main]
sweep = "patch"
methods = ["chroma_z2", "naive_class"]
caption = "Our results"
[tables.rules]
sweep = "patch"
kind = "selection"
[tables.everywhere]
sweep = ["patch"]
kind = "suites"
[figures.drop]
sweep = "patch"
kind = "distributions"
[macros.numbers]
sweep = "patch"
decimals = 1
"""


@pytest.mark.slow
def test_a_spec_builds_named_files_that_compile_and_a_later_run_never_changes_them(store):
    plan = write_sweep(store, table_6(), origin="cluster")
    status, paper = build_paper(store, plan.sweep_id, EVERYTHING)
    before = outputs(paper)
    assert status == 0
    assert set(before) == {
        *("main.tex", "rules.tex", "everywhere.tex"),
        *("drop.pdf", "drop.png", "numbers.tex", "references.bib"),
    }
    write_sweep(store, [*table_6(), Model("debugging")], seeds=3, origin="laptop", started=9)
    assert build_paper(store, plan.sweep_id, EVERYTHING)[0] == 0
    assert outputs(paper) == before
    inputs = r"\input{numbers}\input{main}\input{rules}\input{everywhere}"
    log, text = typeset(paper, inputs + r"Only \sbresult{patch/majority/anti/accuracy} percent.")
    assert "Only 50.0 percent." in text, log
    assert "Our results" in text


def test_a_spec_exits_1_if_a_cell_that_it_shows_is_missing(store, capsys):
    plan = write_sweep(store, [Model("a"), Model("b")], skip=[("b", 0, 1)])
    assert build_paper(store, plan.sweep_id, '[tables.t]\nsweep = "patch"\nmethods = ["a"]')[0] == 0
    assert build_paper(store, plan.sweep_id, '[tables.t]\nsweep = "patch"')[0] == 1
    assert "t: b is partial in made_up" in capsys.readouterr().err


def test_a_spec_joins_the_sweeps_that_it_lists_unless_their_settings_differ(store, capsys):
    a, b = (write_sweep(store, [Model(name, [CONSTANT])]).sweep_id for name in ("alpha", "beta"))
    other = write_sweep(store, [Model("gamma")], settings_id="other").sweep_id
    status, paper = build_paper(store, [a, b], '[tables.t]\nsweep = "patch"')
    assert status == 0
    assert all(name in (paper / "t.tex").read_text() for name in ("alpha", "beta"))
    assert build_paper(store, [a, other], '[tables.t]\nsweep = "patch"')[0] == 2
    assert "has other settings or data" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("item", "words"),
    [
        ('[tables.t]\nsweep = "pach"', "Did you mean patch"),
        ('[tables.t]\nsweep = "patch"\ndecimal = 1', "Did you mean decimals"),
        ('[tables.t]\nsweep = "patch"\ndecimals = "two"', "[tables.t]"),
        ('[tables.t]\nsweep = "patch"\nkind = "score"', "Did you mean scores"),
        ('[tables.t]\nsweep = "patch"\nmethods = ["z"]', "unknown method 'z'"),
        ('[tables.t]\nsweep = "patch"\nrow_labels = {z = "Z"}', "unknown method 'z'"),
        ('[tables.t]\nsweep = "patch"\nrow_groups = [{methods = ["a", "a"]}]', "has a twice"),
        ('[tables.t]\nsweep = "patch"\nrow_groups = [{methods = ["a"], name = "A"}]', "unknown field `name`"),
        ('[figures.f]\nsweep = "patch"\nkind = "group"', "Did you mean groups"),
        ('[tables."../t"]\nsweep = "patch"', "is also a file's"),
        ('[macros.good]\nsweep = "patch"', "would overwrite good.tex"),
        ('[table.t]\nsweep = "patch"', "Did you mean tables"),
        ('[sweeps.loose]\nsuite = "made_up"', "`id`"),
    ],
)
def test_a_mistake_in_a_spec_exits_2_and_writes_nothing(store, capsys, item, words):
    plan = write_sweep(store, [Model("a")], 1)
    status, paper = build_paper(store, plan.sweep_id, f'[tables.good]\nsweep = "patch"\n{item}')
    assert status == 2
    assert words in capsys.readouterr().err
    assert not paper.exists()


def test_the_table_across_suites_ranks_the_methods_that_ran_everywhere(store):
    oracle = Model("oracle", [PERFECT], needs=("shortcut_free_data",))
    write_sweep(store, [Model("a", [PERFECT]), Model("b"), Model("c", [HOPELESS]), Model("d", [PERFECT]), oracle])
    second = [Model("a", [HOPELESS]), Model("b", [PERFECT]), Model("c", [HOPELESS]), oracle]
    write_sweep(Store(store.folder.with_name("second")), second)
    assert report(store, "--suite", "second") == 0
    lines = [line.strip("| ").split(" | ") for line in (store.folder.parent / "suites.md").read_text().splitlines()]
    ranks = {cells[0]: cells[-1] for cells in lines if cells[0] in ("a", "b", "c", "d", "oracle")}
    assert ranks == {"a": "1.75", "b": "1.50", "c": "2.75", "d": "*–*", "oracle": "*–*"}  # 1, 2, 3 and 2.5, 1, 2.5.
