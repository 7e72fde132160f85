from shortcut_bench.runs.stopping import choose_stops
from shortcut_bench.selection.rules import Score


def test_a_run_stops_where_its_own_rule_is_best_and_of_equals_the_later_wins():
    accuracy, worst = {10: 0.7, 20: 0.9, 30: 0.9, 40: 0.8}, {10: 0.6, 20: 0.2, 30: 0.1, 40: 0.0}
    scores = {
        step: {"train_accuracy": Score(accuracy[step], 0), "worst_group": Score(worst[step], 0)} for step in worst
    }
    assert choose_stops(scores, "worst_group").main_step == 10
    assert choose_stops(scores, "train_accuracy").main_step == 30
