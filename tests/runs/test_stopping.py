import numpy as np
import pytest

from shortcut_bench.runs.stopping import choose_stops, worst_less_gap
from shortcut_bench.selection.rules import Score
from shortcut_bench.store.record import Predictions


def test_a_run_stops_where_its_own_rule_is_best_and_of_equals_the_later_wins():
    accuracy, worst = {10: 0.7, 20: 0.9, 30: 0.9, 40: 0.8}, {10: 0.6, 20: 0.2, 30: 0.1, 40: 0.0}
    scores = {
        step: {"train_accuracy": Score(accuracy[step], 0), "worst_group": Score(worst[step], 0)} for step in worst
    }
    assert choose_stops(scores, "worst_group").main_step == 10
    assert choose_stops(scores, "train_accuracy").main_step == 30


def right_of_ten(counts):
    """Predictions on four groups of ten."""
    groups, ids = np.repeat(np.arange(4), 10), np.arange(40)
    labels = groups // 2
    predicted = np.where(ids % 10 < np.array(counts)[groups], labels, 1 - labels)
    return Predictions(np.eye(2)[predicted], labels, groups % 2, ids, ids, np.ones(40))


@pytest.mark.parametrize(
    ("validation", "training", "score"),
    [
        ((8, 8, 8, 8), (8, 8, 8, 8), 0.8),
        ((9, 8, 9, 9), (10, 10, 10, 10), 0.8 - 0.2),  # memorised
        ((9, 9, 9, 9), (9, 5, 9, 9), 0.5 - 0.3),  # lucky on validation
        ((9, 1, 9, 9), (10, 10, 10, 10), 0),
    ],
)
def test_the_worst_group_loses_its_gap_to_the_training_groups_mean(validation, training, score):
    assert worst_less_gap(right_of_ten(validation), right_of_ten(training)) == pytest.approx(score)
