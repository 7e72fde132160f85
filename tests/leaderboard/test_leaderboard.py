"""The leaderboard's files, and the same table for a grid."""

import pytest
from made_up_records import FOOLED, cell, read_csv, table_6, write_sweep
from report_tools import in_browser, report, typeset

from shortcut_bench.cli import main
from shortcut_bench.leaderboard.leaderboard import gather_board
from shortcut_bench.reporting.results.frame import Frame

pytestmark = pytest.mark.slow


def leaderboard(board, *results):
    assert (
        main(["leaderboard", *(f"--results={board.folder / each}" for each in results), f"--out={board.folder}"]) == 0
    )
    rows = [line.split(" | ") for line in (board.folder / "leaderboard.md").read_text().splitlines() if " | " in line]
    return {row[0].strip("| "): [text.strip("| ") for text in row[1:]] for row in rows}


@pytest.fixture
def two_suites(board):
    worse = [board.model("lff", [(0.9, 0.4, 0.4, 0.9)]) if m.name == "lff" else m for m in board.baselines()]
    board.publish(board.run("ours", worse, suite="celeba_patch", title="Second"))
    return board


def test_it_needs_no_results_and_ranks_within_a_group(two_suites, capsys):
    table = leaderboard(two_suites, "none")
    assert "there is no folder" in capsys.readouterr().err
    assert [name for name in table if "Given" not in name][2:] == ["jtt", "lff", "Naive-Class", "group_dro"]
    assert [table[name][3] for name in ("group_dro", "Naive-Class")] == ["*–*", "3.00"]
    assert table["group_dro"][4] == "2 of 2" and "⋄" in table["lff"][0] + table["jtt"][0] and "⋄" not in table["lff"][1]
    rows = read_csv(two_suites.folder / "leaderboard.csv")
    assert list(rows[0])[:8] == ["track", "suite", "method", "given", "metric", "mean", "std", "n"] and len(rows) == 8
    assert float(table["lff"][2]) == pytest.approx(
        sum(float(r["mean"]) for r in rows if r["method"] == "lff") / 2, abs=0.06
    )
    report(store := two_suites.run("ours", two_suites.baselines()))
    usual = cell(store.folder, "naive_class", "all", "worst_group_accuracy")
    assert rows[0] == usual | {"track": "pixels", "published": "true", "sweep": ""}
    log, text = typeset(two_suites.folder, r"\input{leaderboard}")
    assert "Mean rank" in " ".join(text.split()) and "Overfull" not in log


def test_every_sweep_of_the_same_task_joins_and_a_hole_says_why(two_suites, capsys):
    two_suites.run("mine", [two_suites.model("first")])
    two_suites.run(
        "mine", [two_suites.model("broken", record={"status": "failed", "reason": "no memory"})], started=2.0
    )
    two_suites.run("mine", [two_suites.model("longer", training={"steps": 999})], started=3.0)
    two_suites.run("mine", [two_suites.model("first")], seeds=1, started=4.0)
    table = leaderboard(two_suites, "mine")
    assert "±" in table["first"][0] and table["first"][1:4] == ["*not run*", "*–*", "*–*"]
    assert table["broken"][0] == "*failed*" and "no memory" in (two_suites.folder / "leaderboard.md").read_text()
    assert "longer" not in table and "training.steps of the row longer" in capsys.readouterr().err


def test_published_rows_are_marked_by_name_whichever_suite_the_user_ran(two_suites):
    two_suites.publish(two_suites.run("ours", two_suites.baselines(), suite="bar"))
    two_suites.publish(two_suites.run("ours", [two_suites.model("sitar")], started=2.0))
    two_suites.run("mine", [two_suites.model("mine"), two_suites.model("sitar")], suite="celeba_patch", title="Second")
    table = leaderboard(two_suites, "mine")
    assert "lff¶" in table and "lff" not in table and "mine" in table
    assert ["¶" in text for text in table["sitar"][:2]] == [True, False]


def test_wins_and_ties_come_from_one_family_of_tests(two_suites, monkeypatch):
    helped = two_suites.model("lff", needs=("training_groups",))
    two_suites.publish(two_suites.run("ours", [helped], started=2.0))
    families, compare = set(), Frame.tests

    def watched(frame, key, pairs):
        families.add((frame.found.plan.suite, frozenset(pairs)))
        return compare(frame, key, pairs)

    monkeypatch.setattr(Frame, "tests", watched)
    gather_board([])
    assert sorted(suite for suite, _ in families) == ["celeba_patch", "digits_patch"]


def test_the_page_filters_sorts_plots_and_shows_commands(two_suites, tmp_path):
    two_suites.publish(two_suites.run("ours", two_suites.baselines(), suite="bar"))
    two_suites.run("mine", [two_suites.model("mine", [FOOLED], label="</script><img src=x>")], command="my command")
    leaderboard(two_suites, "mine")
    script = """
        const shown = (what) => [...document.querySelectorAll(what)].filter((each) => each.getClientRects().length);
        const seen = () => [shown("tbody th[scope]").map((th) => th.firstChild.textContent), shown("circle").length];
        const steps = [seen()];
        for (const button of ["[value=pixels]", "thead th:nth-child(3) button", "[value=training_groups]"]) {
            document.querySelector(button).click();
            steps.push(seen());
        }
        const commands = [...document.querySelectorAll("td a")].map(
            (link) => document.getElementById(link.getAttribute("href").slice(1)).querySelector("pre").textContent);
        return [steps, commands, document.images.length, document.documentElement.scrollWidth];
    """
    (every, pixels, by_second, dro), commands, images, width = in_browser(
        tmp_path / "leaderboard.html", script, tmp_path, 400
    )
    assert (len(every[0]), every[1], len(pixels[0]), pixels[1]) == (9, 18, 5, 10)
    assert by_second[0] == ["group_dro", "jtt", "lff", "Naive-Class", "</script><img src=x>"] and dro == [
        ["group_dro"],
        2,
    ]
    assert len(commands) == 13 and "my command" in commands and not images and width <= 400
    assert "python run_all.py --suite bar --preset quick --seeds 3 --search first_seed --methods jtt" in commands


def test_the_best_rank_sorts_first_and_no_name_leaves_its_plot(two_suites, tmp_path):
    two_suites.run("mine", [two_suites.model("mine", label="W" * 28)])
    leaderboard(two_suites, "mine")
    script = """
        document.querySelector("thead th:nth-last-child(2) button").click();
        const names = [...document.querySelectorAll("svg text[data-given]")].map((name) => name.getBBox());
        const first = document.querySelector("tbody th[scope]").firstChild.textContent;
        return [first, names.map((at) => [at.x, at.x + at.width])];
    """
    first, names = in_browser(tmp_path / "leaderboard.html", script, tmp_path, 1300)
    assert first == "jtt" and names and all(0 <= left < right <= 620 for left, right in names)


def test_a_grid_gives_one_table_of_methods_by_values(store):
    write_sweep(store, table_6(), rates=(0.5, 0.9))
    assert report(store) == 0
    assert "| Method | probability = 0.5 | probability = 0.9 | Mean |" in (store.folder / "grid.md").read_text()
    assert len(read_csv(store.folder / "grid.csv")) == 12 and typeset(store.folder, r"\input{grid}")[1]


def test_two_packs_rows_of_one_name_both_appear(board):
    for name, skill in {"a": (1, 1, 1, 1), "b": (1, 0, 0, 1)}.items():
        store = board.run(name, [board.model("focal", [skill])], started=ord(name))
        assert main(["pack", "--results", str(store.folder.parent), "--out", str(board.folder / f"{name}.zip")]) == 0
    table = leaderboard(board, "a.zip", "b.zip")
    assert (table["focal"][0], table["focal (a.zip)"][0]) == ("0.0 ± 0.0", "**100.0** ± 0.0")


def test_the_csv_says_how_each_row_was_chosen(board):
    leaderboard(board, "none")
    (jtt,) = [row for row in read_csv(board.folder / "leaderboard.csv") if row["method"] == "jtt"]
    assert (jtt["rule"], jtt["setting"], jtt["candidates"]) == ("train_accuracy", "choice = 1", "2")


def test_a_file_of_the_users_with_the_boards_name_stays_unless_forced(board):
    (page := board.folder / "leaderboard.md").write_text("# Leaderboard\n\nMy notes.")
    assert main(["leaderboard", f"--out={board.folder}"]) == 2
    assert "My notes" in page.read_text() and not (board.folder / "leaderboard.csv").exists()
    assert main(["leaderboard", f"--out={board.folder}", "--force"]) == 0 and "My notes" not in page.read_text()
