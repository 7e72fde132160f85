"""The leaderboard's files, and the same table for a grid."""

import numpy as np
import pytest
from made_up_records import FOOLED, cell, read_csv, table_6, write_sweep
from report_tools import in_browser, report, typeset
from scipy import stats

from shortcut_bench.cli import main
from shortcut_bench.leaderboard import publishing
from shortcut_bench.store.store import Store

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


def test_it_needs_no_results_and_has_a_row_for_each_suite_method_and_regime(two_suites, capsys):
    table = leaderboard(two_suites, "none")
    assert "there is no folder" in capsys.readouterr().err
    assert [name for name in table if "Given" not in name][2:] == ["jtt", "lff", "Naive-Class", "group_dro"]
    assert table["jtt"][2].endswith("▲") and table["Naive-Class"][2].endswith("]")
    rows = read_csv(two_suites.folder / "leaderboard.csv")
    assert list(rows[0])[:10] == [
        "panel",
        "suite",
        "method",
        "regime",
        "given",
        "metric",
        "mean",
        "std",
        "n",
        "candidates",
    ]
    plain = {(row["suite"], row["regime"]): row for row in rows if row["method"] == "naive_class"}
    assert len(rows) == 10 and len(plain) == 4 and {row["provenance"] for row in rows} == {"verified"}
    report(store := two_suites.run("ours", two_suites.baselines()))
    usual = cell(store.folder, "naive_class_by_groups", "all", "worst_group_accuracy")
    shared = ["mean", "std", "ci_low", "ci_high", "n", "given", "candidates", "setting"]
    assert [plain["digits_patch", "validation_groups"][key] for key in shared] == [usual[key] for key in shared]
    log, text = typeset(two_suites.folder, r"\input{leaderboard}")
    assert "All rows are verified" in " ".join(text.split()) and "Overfull" not in log


def test_a_users_row_gets_the_mean_and_the_test_that_it_would_have_if_published(two_suites):
    def means(*results):
        leaderboard(two_suites, *results)
        return {(r["method"], r["regime"]): r for r in read_csv(two_suites.folder / "leaderboard-means.csv")}

    mine = two_suites.model("mine", [(0.9, 0.55, 0.6, 0.9)], needs=("training_groups",), regime="validation_groups")
    stores = [two_suites.run("mine", [mine], suite=suite) for suite in ("digits_patch", "celeba_patch")]
    own = means("mine")["mine", "validation_groups"]
    cells = [row for row in read_csv(two_suites.folder / "leaderboard.csv") if row["method"] == "mine"]
    assert float(own["mean"]) == pytest.approx(np.mean([float(row["mean"]) for row in cells]), abs=1e-3)
    list(map(two_suites.publish, stores))
    published = means("none")
    assert published["mine", "validation_groups"] == own | {"provenance": "verified"} != own
    baseline = published["naive_class", "validation_groups"]
    assert float(own["difference"]) == pytest.approx(float(own["mean"]) - float(baseline["mean"]), abs=1e-3)
    assert float(own["p"]) > 1e-3 and own["p_holm"] == own["p"]  # the larger of two
    assert float(own["ci_high"]) - float(own["mean"]) > stats.norm.ppf(0.975) * 100 * (0.2 / 200 / 3) ** 0.5


def test_every_sweep_of_the_same_task_joins_and_a_hole_says_why(two_suites, capsys):
    two_suites.run("mine", [two_suites.model("first")])
    failed = {"status": "failed", "reason": "no memory"}
    two_suites.run("mine", [two_suites.model("broken", record=failed)], started=2.0)
    two_suites.run("mine", [two_suites.model("older")], suite_version=0, started=3.0)
    two_suites.run("mine", [two_suites.model("first")], seeds=1, started=4.0)
    table, text = leaderboard(two_suites, "mine"), (two_suites.folder / "leaderboard.md").read_text()
    assert table["first (self-reported)"][1:] == ["*not run*", "*–*", "*–*"] and "Not ranked" not in text
    assert table["broken (self-reported)"][0] == "*failed*" and "no memory" in text
    assert "older" not in text and "version 0 of the suite" in capsys.readouterr().err


def test_a_panel_says_which_suites_it_lacks(board):
    leaderboard(board, "none")
    for ending in ("md", "tex", "html"):
        assert "is not yet trained" in (board.folder / f"leaderboard.{ending}").read_text()


def test_the_page_opens_with_a_plot_and_a_short_table_and_shows_commands(two_suites, tmp_path):
    more = [two_suites.model(name, [(0.9, 0.8, 0.8, 0.9)]) for name in ("afr", "xrm")]
    for suite in ("digits_patch", "celeba_patch"):
        two_suites.publish(two_suites.run("more", more, suite=suite))
        own = two_suites.model("mine", [FOOLED], label="</script><img src=x>")
        two_suites.run("mine", [own], suite=suite, command="my command")
    leaderboard(two_suites, "mine")
    script = """
        const all = (what) => [...document.querySelectorAll(what)];
        const names = (what) => all(what).map((each) => each.firstChild.textContent.trim());
        const dots = all(".dot.no_groups").map((dot) => parseFloat(dot.style.left));
        const commands = all("td a").map(
            (link) => document.getElementById(link.getAttribute("href").slice(1)).querySelector("pre").textContent);
        return [names(".method .name"), names(".short tbody th[scope]"), names("details:not([open]) tbody th[scope]"),
                dots, commands, document.images.length, document.documentElement.scrollWidth];
    """
    plotted, short, full, dots, commands, images, width = in_browser(
        tmp_path / "leaderboard.html", script, tmp_path, 400
    )
    assert (
        len(plotted) == 7 and len(full) == 8 and set(full) - set(short) == {"lff"} and "</script><img src=x>" in short
    )
    means = [row for row in read_csv(tmp_path / "leaderboard-means.csv") if row["regime"] == "no_groups"]
    assert dots == pytest.approx([float(row["mean"]) for row in means], abs=0.06) and dots == sorted(dots)[::-1]
    assert "my command" in commands and not images and width <= 400
    assert "python run_all.py --suite celeba_patch --protocol board --methods jtt" in commands


UNFAIR = """
import torch
import shortcut_bench as sb

class Plain(sb.Objective):
    def __init__(self, nets, train, is_own=False):
        super().__init__()
        own = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(768, 2))
        self.classifier = own if is_own else nets.classifier()

    def loss(self, batch):
        return torch.nn.functional.cross_entropy(self.classifier(batch.images), batch.labels)

def method(name, more_steps=0, **stage):
    @sb.register(name)
    class Own(sb.Method):
        search_space = {"training.learning_rate": sb.LogUniform(1, 2)}

        def fit(self, task, trainer):
            classifier = trainer.stage(Plain, task.train, **stage).classifier
            for _ in range(more_steps):
                torch.optim.SGD(classifier.parameters()).step()
            return classifier

method("fair")
method("big_batch", training={"batch_size": 24})
method("own_network", is_own=True)
method("own_loop", more_steps=1)
method("own_rate", training={"learning_rate": 0.05})
method("more_stops", training={"stops": 2})
"""


def test_real_runs_from_a_pack_are_ranked_only_if_they_kept_to_the_budget(empty_board, own_registries, monkeypatch):
    settings = {"training.steps": 2, "training.batch_size": 8, "training.stops": 1, "trials": 2, "seeds": 1}
    settings |= {"data.train_size": 64, "data.eval_copies": 1, "local.workers": 1}
    monkeypatch.setattr(publishing, "_FREE_SETTINGS", ["protocol", *settings])
    monkeypatch.chdir(folder := empty_board.folder)
    (folder / "mine.py").write_text(UNFAIR)
    words = ["--protocol=board", "--cache=cache", *(f"--set={key}={value}" for key, value in settings.items())]
    assert main([*words, "--methods=naive_class", "--results=ours"]) == 0
    empty_board.publish(Store(folder / "ours/digits_patch"))
    assert main([*words, "--plugin=mine.py", "--methods=fair,big_batch,own_network,own_loop,own_rate,more_stops"]) == 0
    assert main(["pack", "--out=mine.zip"]) == 0
    assert "*Not ranked, as outside the protocol*" in leaderboard(empty_board, "mine.zip")
    rows = [row for row in read_csv(folder / "leaderboard.csv") if row["provenance"] == "self-reported"]
    assert len(rows) == 12 and {row["method"]: (row["ranked"], row["differs"].split(",")[0]) for row in rows} == {
        "fair": ("true", ""),
        "big_batch": ("false", "24 examples in a batch"),
        "own_network": ("false", "its own network"),
        "own_loop": ("false", "its own training loop"),
        "own_rate": ("false", "its own learning rate in every stage"),
        "more_stops": ("false", "2 checkpoints"),
    }
    assert "own rate 0.05" in (folder / "results/digits_patch/tables/search.tex").read_text()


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
    assert [table[f"focal{where} (self-reported)"][0].split()[0] for where in ("", " (a.zip)")] == ["0.0", "100.0"]


def test_a_row_from_outside_the_protocol_changes_no_other_row_and_shows_what_it_was_given(board):
    def fields(file, *columns):
        return {(r["method"], r["regime"]): [r[key] for key in columns] for r in read_csv(board.folder / file)}

    twin = board.model("mine_by_groups", [FOOLED], regime="validation_groups", rule="worst_group")
    board.run("mine", [board.model("mine"), twin])
    leaderboard(board, "mine")
    before = fields("leaderboard-means.csv", "mean", "p_holm")
    outside = board.model("mine", [(1, 1, 1, 1)], regime="", needs=("training_groups",))
    board.run("other", [outside], protocol=0, started=2.0)
    assert "mine‡ (self-reported)" in leaderboard(board, "mine", "other")
    after = fields("leaderboard-means.csv", "mean", "p_holm")
    assert {key: after[key[0].replace("mine", "mine_2"), key[1]] for key in before} == before
    protocols = fields("leaderboard.csv", "protocol")
    assert protocols.pop(("mine", "validation_groups")) == ["0"] and all(each == ["1"] for each in protocols.values())
    assert "Protocol 1." in (board.folder / "leaderboard.tex").read_text()


def test_the_csv_says_how_each_row_was_chosen(board):
    leaderboard(board, "none")
    (jtt,) = [row for row in read_csv(board.folder / "leaderboard.csv") if row["method"] == "jtt"]
    assert (jtt["rule"], jtt["setting"], jtt["candidates"]) == ("train_accuracy", "choice = 1", "2")


def test_a_file_of_the_users_with_the_boards_name_stays_unless_forced(board):
    (page := board.folder / "leaderboard.md").write_text("# Leaderboard\n\nMy notes.")
    assert main(["leaderboard", f"--out={board.folder}"]) == 2
    assert "My notes" in page.read_text() and not (board.folder / "leaderboard.csv").exists()
    assert main(["leaderboard", f"--out={board.folder}", "--force"]) == 0 and "My notes" not in page.read_text()
