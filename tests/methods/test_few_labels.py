"""The labeller, and the method that spreads its answers."""

import numpy as np
import pandas as pd
import pytest
import torch

import shortcut_bench as sb
from shortcut_bench.core.errors import RunError
from shortcut_bench.core.task import Labeller
from shortcut_bench.methods.shared.label_spreading import Spreader, _margins, _ridge_regression


def shifted(n, classes, values, agreement, seed=0):
    """Each class has a faint direction of its own, and each value a strong one."""
    random = np.random.default_rng(seed)
    labels = np.arange(n) % classes
    shortcuts = np.where(random.random(n) < agreement, labels % values, random.integers(0, values, n))
    points = random.normal(size=(n, 20))
    points[np.arange(n), labels] += 2.5
    points[np.arange(n), 10 + shortcuts] += 6
    return torch.tensor(points).float(), torch.tensor(labels), torch.tensor(shortcuts)


def test_the_labeller_counts_different_examples_and_refuses_one_too_many():
    labeller = Labeller(2, 3, {"train": torch.tensor([0, 1, -1, 1]), "validation": torch.tensor([1, 0])})
    assert labeller.ask([1, 3, -1]).tolist() == [1, 1, 1]  # the last two are one example
    assert labeller.ask([1], "validation").tolist() == [0]
    assert labeller.can_label().tolist() == [True, True, False, True]
    with pytest.raises(RunError, match="4 group labels, and its budget is 3"):
        labeller.ask([0])


def test_the_margins_are_those_of_a_ridge_regression_refitted_without_each_example():
    points, labels, _ = shifted(30, 2, 2, 0.5)
    inputs, targets = np.pad(points.double().numpy(), [(0, 0), (0, 1)], constant_values=1), np.eye(2)[labels]
    for at in (0, 7):
        x, y = np.delete(inputs, at, 0), np.delete(targets, at, 0)
        scores = inputs[at] @ np.linalg.solve(x.T @ x / 30 + 1e-3 * np.eye(21), x.T @ y / 30)
        lead = scores[labels[at]] - scores[1 - labels[at]]
        assert _margins(_ridge_regression(points, labels, 2)[1], labels)[at] == pytest.approx(lead, abs=1e-5)


@pytest.mark.parametrize(("classes", "values"), [(2, 2), (3, 4), (4, 2)])
def test_a_hundred_answers_find_most_of_every_rare_group(classes, values):
    points, labels, shortcuts = shifted(2400, classes, values, 0.9)
    spreader, asked = Spreader(points, labels, classes, torch.Generator().manual_seed(0)), []
    spreader.ask_in_rounds(lambda indices: asked.extend(indices.tolist()) or shortcuts[indices], 100)
    groups = labels * values + shortcuts
    found = torch.bincount(groups, (spreader.own_values() == shortcuts).float()) / torch.bincount(groups)
    assert len(asked) == len(set(asked)) == 100 and found.min() > 0.8


def test_an_example_that_cannot_be_told_is_guessed_and_not_asked_again():
    points, labels, shortcuts = shifted(200, 2, 2, 0.5)
    spreader = Spreader(points, labels, 2, torch.Generator().manual_seed(0))
    spreader.learn(torch.arange(60), shortcuts[:60].masked_fill(torch.arange(60) < 5, -1))
    assert spreader.next_questions(500).sort().values.tolist() == list(range(60, 200))
    assert spreader.own_values()[:5].tolist() == shortcuts[:5].tolist()


@pytest.mark.slow
@pytest.mark.parametrize("labelled_training_rows", [3000, 30])
def test_it_beats_erm_within_its_budget_and_selects_on_no_true_group(tmp_path, labelled_training_rows):
    points, labels, shortcuts = shifted(5000, 2, 2, 0.9)
    table = pd.DataFrame(points.numpy()).add_prefix("x").assign(label=labels, group=np.array(["a", "b"])[shortcuts])
    table["split"] = np.repeat(["train", "val", "test"], [3000, 800, 1200])
    table.loc[labelled_training_rows:2999, "group"] = None
    table.to_csv(tmp_path / "rows.csv", index=False)
    data = {"source": "table", "file": str(tmp_path / "rows.csv"), "feature_columns": list(table.columns[:20])}
    data |= {"label_column": "label", "group_column": "group", "split_column": "split", "allow_blank_groups": True}
    settings = {f"data.{key}": value for key, value in data.items()} | {"model.head_width": 0, "training.steps": 200}
    (tmp_path / "rows.toml").write_text("selection = 'worst_class'\n[methods.few_labels]\nbudget = 80\n")
    folders = {"results": tmp_path / "results", "cache": tmp_path / "cache"}
    rows = sb.run(tmp_path / "rows.toml", methods=["erm", "few_labels"], settings=settings, **folders)
    worst = rows[(rows.metric == "worst_group_accuracy") & (rows.distribution == "all")].set_index("method")
    assert worst["mean"]["few_labels"] > worst["mean"]["naive_class"] + 10
    assert (worst["given"]["few_labels"], worst["rule"]["few_labels"]) == ("few_labels", "inferred_groups")
    records = [path.read_text() for path in tmp_path.glob("results/rows/runs/*/*.json")]
    assert sum('"labels_asked": 80,' in record for record in records) == 1


@pytest.mark.parametrize("n_values", [2, 3])
def test_the_probe_leads_over_the_class_only_if_the_features_show_the_attribute(n_values):
    random = torch.Generator().manual_seed(0)
    points, labels = torch.randn(2000, 20, generator=random), torch.arange(2000) % 2

    def lead(values):
        spreader = Spreader(points, labels, 2, random)
        spreader.ask_in_rounds(values.__getitem__, 200)
        return spreader.lead_over_the_class()

    assert lead(points[:, :n_values].argmax(1)) > 10
    assert max(lead(torch.randint(n_values, (2000,), generator=random)) for _ in range(5)) < np.log(20)
