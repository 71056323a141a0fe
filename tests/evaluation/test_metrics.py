import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics as oracle

from mindcast.evaluation.metrics import compute_metrics
from mindcast.statistics.bootstrap import ClusterBootstrap
from tests.oracles import macro_averaged_mean_absolute_error

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def simulate_forecasts(seed, level_count, size=120):
    rng = np.random.default_rng(seed)
    probabilities = (
        rng.multinomial(8, np.full(level_count, 1 / level_count), size) / 8
    )  # with many ties
    levels = np.array([rng.choice(level_count, p=p) for p in probabilities])
    return np.sort(rng.integers(6, size=size)), levels, probabilities, probabilities.argmax(axis=1)


def compute_metric_draws(participants, levels, probabilities, predicted, worse="high"):
    bootstrap = ClusterBootstrap.from_participants(participants, 0, 5)
    return bootstrap, compute_metrics(
        bootstrap,
        levels,
        probabilities,
        predicted,
        np.c_[predicted, predicted + 1],
        np.array([worse == "low", worse == "high"]),
    )


@settings(max_examples=20)
@given(st.integers(0, 9999), st.integers(2, 5), st.sampled_from(["high", "low"]))
def test_metrics_agree_with_scikit_learn_and_imbalanced_learn(seed, level_count, worse):
    participants, levels, probabilities, predicted = simulate_forecasts(seed, level_count)
    _, draws = compute_metric_draws(participants, levels, probabilities, predicted, worse)
    averaging = {"pos_label": int(worse == "high")} if level_count == 2 else {"average": "macro"}
    binary_problems = [
        (levels > k, probabilities[:, k + 1 :].sum(axis=1)) for k in range(level_count - 1)
    ]
    concordances = [
        np.sign(probability[i] - probability[j]) / 2 + 0.5
        for is_above, probability in binary_problems
        for i, j in np.argwhere(
            is_above[:, None] & ~is_above & (participants[:, None] == participants)
        )
    ]
    expected = {
        "rps": np.mean([oracle.brier_score_loss(*problem) for problem in binary_problems]),
        "mamae": macro_averaged_mean_absolute_error(levels, predicted),
        "mae": oracle.mean_absolute_error(levels, predicted),
        "balanced_accuracy": oracle.balanced_accuracy_score(levels, predicted),
        "accuracy": oracle.accuracy_score(levels, predicted),
        "precision": oracle.precision_score(levels, predicted, **averaging),
        "recall": oracle.recall_score(levels, predicted, **averaging),
        "f1": oracle.f1_score(levels, predicted, **averaging),
        "auc": np.mean([oracle.roc_auc_score(*problem) for problem in binary_problems]),
        "within_person_auc": np.mean(concordances),
        "range_coverage": np.isin(levels - predicted, [0, 1]).mean(),
    }
    assert {name: draws[name][0] for name in expected} == pytest.approx(expected)


def test_bootstrap_draw_equals_scoring_the_repeated_participants():
    participants, *arrays = simulate_forecasts(1, 3, size=600)
    bootstrap, draws = compute_metric_draws(participants, *arrays)
    rows = np.repeat(
        np.arange(len(participants)), bootstrap.cell_weights[3].astype(int)[participants]
    )
    _, repeated = compute_metric_draws(participants[rows], *(values[rows] for values in arrays))
    for name in ("rps", "mamae", "f1", "calibration_error"):
        assert draws[name][3] == pytest.approx(repeated[name][0])
    assert draws["auc"][3] == pytest.approx(repeated["auc"][0], abs=0.005)


def test_calibration_error_matches_a_hand_worked_value():
    probability = np.array([0.15, 0.15, 0.85, 0.85])
    levels = np.array([0, 1, 1, 1])
    _, draws = compute_metric_draws(
        np.arange(4), levels, np.c_[1 - probability, probability], levels
    )
    assert draws["calibration_error"][0] == pytest.approx((0.35 + 0.15) / 2)
