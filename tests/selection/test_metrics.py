import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from made_up_records import predictions
from scipy.special import softmax
from sklearn import metrics as reference

from shortcut_bench.reporting.statistics.estimates import measure
from shortcut_bench.reporting.statistics.sampling import Sample
from shortcut_bench.selection import metrics
from shortcut_bench.store.record import Predictions


@settings(max_examples=25, deadline=None, derandomize=True)
@given(seed=st.integers(0, 2**30), classes=st.integers(2, 5), weighted=st.booleans())
@pytest.mark.slow
def test_metrics_and_cells_agree_with_scikit_learn(seed, classes, weighted):
    random, ids = np.random.default_rng(seed), np.arange(90)
    labels, shortcuts = random.permutation(ids % classes), random.integers(0, 3, 90)
    scores = random.normal(size=(90, classes)) + np.eye(classes)[labels]
    scores = (scores.round() if classes == 2 else scores).astype(np.float32)  # Rounding makes ties.
    weights = random.uniform(0.2, 3, 90) if weighted else np.ones(90)
    seen, answers = Predictions(scores, labels, shortcuts, ids, ids, weights), scores.argmax(axis=1)
    groups = [(labels == label) & (shortcuts == s) for label, s in set(zip(labels, shortcuts, strict=True))]
    ranked = scores[:, 1] - scores[:, 0] if classes == 2 else softmax(scores.astype(float), axis=1)
    expected = {
        "accuracy": reference.accuracy_score(labels, answers, sample_weight=weights),
        "balanced_accuracy": reference.balanced_accuracy_score(labels, answers, sample_weight=weights),
        "worst_group_accuracy": min(
            reference.accuracy_score(labels[g], answers[g], sample_weight=weights[g]) for g in groups
        ),
        "auroc": reference.roc_auc_score(labels, ranked, sample_weight=weights, multi_class="ovr"),
    }
    assert metrics.score(seen) == pytest.approx(expected)
    for metric, value in expected.items():
        estimate, _ = measure(metric, Sample(seen), [seen])
        assert estimate.mean == pytest.approx(100 * value)
        assert 0 <= estimate.low <= estimate.mean <= estimate.high <= 100


def test_an_empty_group_is_left_out_of_the_worst_group():
    seen = predictions([True, True, True, False], labels=[0, 0, 1, 1], shortcuts=[0, 0, 1, 1])
    assert metrics.worst_group_accuracy(seen) == 0.5


def test_a_constant_answer_with_log_probabilities_of_minus_infinity_has_an_auroc_of_one_half():
    ids, scores = np.arange(4), np.array([[0, -np.inf]] * 4, np.float32)
    assert metrics.auroc(Predictions(scores, ids % 2, ids * 0, ids, ids, np.ones(4))) == 0.5


def test_a_split_with_one_class_has_no_auroc():
    seen = predictions([True, False], labels=[1, 1])
    assert np.isnan(metrics.auroc(seen))
    assert measure("auroc", Sample(seen), [seen]) is None


def test_collapse_is_judged_class_by_class_so_a_good_model_of_a_rare_class_is_not_flagged():
    labels = np.arange(1000) < 20
    assert not metrics.is_collapsed(predictions(np.ones(1000, bool), labels.astype(int)))
    all_but_one_rare_image_wrong = ~labels | (np.arange(1000) == 0)
    assert metrics.is_collapsed(predictions(all_but_one_rare_image_wrong, labels.astype(int)))
