import numpy as np
import pytest
from scipy.special import expit
from sklearn import metrics
from sklearn.linear_model import LogisticRegression

from mindcast.assessment.calibration import ScoreCalibration
from mindcast.assessment.consistency import compute_consistency_metrics
from mindcast.assessment.signal_weight import SignalWeight
from mindcast.finetuning.comparison import compute_auc_gain, score_pairs
from mindcast.finetuning.pairs import TrainingPair


def simulate_scores(count, slope, intercept):
    rng = np.random.default_rng(0)
    score = rng.normal(size=count)
    return score, rng.random(count) < expit(slope * score + intercept)


def test_calibration_recovers_probabilities_of_rescaled_score():
    score, risk = simulate_scores(20_000, 2, -1)
    fit = ScoreCalibration.fit(score / 100 + 3, risk)
    assert fit.predict_probability(np.array([3, 3.01])) == pytest.approx(expit([-1, 1]), abs=0.02)


def test_calibration_matches_scikit_learn_on_standardized_scores():
    score, risk = simulate_scores(40, 2, -1)
    standardized = ((score - score.mean()) / score.std())[:, None]
    expected = LogisticRegression(tol=1e-10).fit(standardized, risk).predict_proba(standardized)
    actual = ScoreCalibration.fit(score, risk).predict_probability(score)
    assert actual == pytest.approx(expected[:, 1], abs=1e-5)


def test_rare_risk_is_flagged():
    score, risk = simulate_scores(2000, 1, -4)
    assert ScoreCalibration.fit(score, risk).predict_risk(score)[risk].mean() > 0.6


@pytest.mark.parametrize("sign", [0, -1])
def test_score_without_skill_predicts_risk_for_all(sign):
    score, risk = simulate_scores(200, 2, -2)
    assert ScoreCalibration.fit(sign * score, risk).predict_risk(score).all()


def test_too_few_weeks_of_one_class_give_identity_calibration():
    assert ScoreCalibration.fit(np.arange(20.0), np.arange(20) > 17) == ScoreCalibration()


def test_metrics_match_scikit_learn_and_count_failures():
    score, risk = simulate_scores(300, 1, 0)
    score[:10] = np.nan
    row = score_pairs(make_pairs(np.arange(300) // 10, risk), score, score > 0.3, seed=0)
    assert (row["cases"], row["scored"]) == (300, 290)
    assert row["auc"] == pytest.approx(metrics.roc_auc_score(risk[10:], score[10:]))
    for name in ("accuracy", "precision", "recall", "f1"):
        expected = getattr(metrics, f"{name}_score")(risk[10:], score[10:] > 0.3)
        assert row[f"{name}_low"] < row[name] == pytest.approx(expected)


def test_consistency_is_high_only_if_embeddings_separate_verdicts():
    noise, risk = np.random.default_rng(0).normal(size=(100, 5)), np.arange(100) % 2 == 0
    separated = compute_consistency_metrics(noise + 10 * (risk[:, None] - 0.5), risk, seed=0)
    unseparated = compute_consistency_metrics(noise, risk, seed=0)
    assert separated["silhouette"] > 0.8 and separated["consistency"] == 1
    assert unseparated["silhouette"] < 0.1 and unseparated["consistency"] < 0.7


def test_auc_gain_is_paired_on_cases_scored_by_both():
    person, outcome = np.arange(5), np.array([False, False, True, True, True])
    scores, reference_scores = np.array([1, 2, 3, 4, 0.0]), np.array([1, 3, 2, 4, np.nan])
    assert compute_auc_gain(make_pairs(person, outcome), scores, reference_scores, 0)[
        "auc_gain"
    ] == pytest.approx(1 - 0.75)
    assert set(compute_auc_gain(make_pairs(person, outcome), scores, scores, 0).values()) == {
        0,
        None,
    }


def make_pairs(person, risk):
    return [
        TrainingPair((), "Yes." if r else "No.", "", f"p{p}")
        for p, r in zip(person, risk, strict=True)
    ]


def test_perfect_auc_on_few_participants_has_nonzero_interval():
    risk = np.arange(12) % 2 == 0
    row = score_pairs(make_pairs(np.arange(12) // 4, risk), risk * 1.0, risk, seed=0)
    assert row["auc"] == 1 and row["auc_low"] == pytest.approx(3 / (3 + 1.96**2), abs=1e-3)


def fit_signal_weight(count, effect, seed, logit_shrinkage=1):
    """Fit on a score that is the forecast plus an independent signal with `effect`."""
    rng = np.random.default_rng(seed)
    logits, signal = rng.normal(size=(2, count))
    risk = rng.random(count) < expit(logits + effect * signal)
    score, logits = 5 + (3 * logits + signal) / 10, logits / logit_shrinkage
    return SignalWeight.fit(score, logits, risk, np.arange(count) % 20), score, logits, signal


def test_signal_weight_recovers_effect_beyond_forecast():
    weight, score, logits, signal = fit_signal_weight(20_000, 0.8, seed=0)
    assert weight.coefficient == pytest.approx(0.8, abs=0.05)
    assert np.abs(weight.adjust_logits(score, logits) - (logits + 0.8 * signal)).mean() < 0.05
    assert weight.adjust_logits(np.array([np.nan]), np.array([0.3])) == 0.3


@pytest.mark.parametrize(("effect", "logit_shrinkage"), [(0, 1), (0, 3), (-1, 1)])
def test_uninformative_or_inverted_score_rarely_gets_weight(effect, logit_shrinkage):
    coefficients = np.array(
        [fit_signal_weight(60, effect, seed, logit_shrinkage)[0].coefficient for seed in range(300)]
    )
    assert (coefficients > 0).mean() <= 0.04 and coefficients.min() == 0
