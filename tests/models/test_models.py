from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

from mindcast.evaluation.diagnostics import compute_concept_importance
from mindcast.model_selection.splits import PerParticipantTimeSplit
from mindcast.models import MODELS, TrainedModel, train_and_validate_model, train_model
from mindcast.models.baselines import CohortFrequencyBaseline
from mindcast.models.ordinal import compute_exceedance_probabilities
from mindcast.models.training import MIN_CONFORMAL_QUANTILE, predict_balanced_level
from tests.factories import (
    build_answered_samples,
    make_cohort_study,
    make_single_participant_study,
    run_evaluation,
    shorten_training,
)

STUDY = make_cohort_study(people=12, days=80, features=5, effect=1.5)
SAMPLES = build_answered_samples(STUDY)
(FOLD,) = PerParticipantTimeSplit().make_folds(SAMPLES)
TEST_SAMPLES = SAMPLES[FOLD.test]


def train_on_fold(model, seed=0):
    return train_model(model, SAMPLES[FOLD.training], FOLD.validation[FOLD.training], seed)[0]


@cache
def get_trained_model(name):
    return train_on_fold(MODELS[name] if name == "cit" else shorten_training(MODELS[name]))


def test_baselines_match_hand_computed_values():
    samples = build_answered_samples(make_single_participant_study({"mood": [0, 0, 2, 0, 1]}))
    cohort, last, person = (
        train_model(MODELS[name], samples[:4], np.arange(4) == 3, 0)[0]
        .forecast(samples)
        .probabilities
        for name in ("cohort", "last", "person")
    )
    prior = np.array([3.5, 0.5, 1.5]) / 5.5
    assert_allclose(cohort, [prior] * 5)
    assert_allclose(last[[0, 1, 3]], [prior, [1, 0, 0], [0, 0, 1]])
    assert_allclose(person[[0, 3]], [prior, ([2, 0, 1] + 3 * prior) / 6])


@pytest.mark.parametrize("name", MODELS)
def test_forecast_is_a_distribution_independent_of_batch(name):
    forecast = get_trained_model(name).forecast(TEST_SAMPLES)
    assert (forecast.probabilities >= 0).all()
    assert_allclose(forecast.probabilities.sum(axis=1), 1)
    single_forecast = get_trained_model(name).forecast(TEST_SAMPLES[5:6])
    assert_allclose(single_forecast.probabilities, forecast.probabilities[5:6], atol=1e-12)
    assert get_trained_model(name).forecast(TEST_SAMPLES[:0]).probabilities.shape == (0, 4)


@pytest.mark.parametrize("name", ["personal", "sensors", "cit"])
def test_components_sum_to_forecast_logits(name):
    forecast = get_trained_model(name).forecast(TEST_SAMPLES)
    total = forecast.usual + forecast.recent + forecast.contributions.sum(axis=1, keepdims=True)
    assert_allclose(
        expit(total), compute_exceedance_probabilities(forecast.probabilities), atol=1e-12
    )
    assert np.abs(forecast.contributions).mean(axis=0).argmax() == 0  # sleep


@pytest.mark.parametrize("name", ["personal", "cit"])
def test_predict_without_concept_matches_window_at_baseline(name):
    row = int(np.abs(get_trained_model(name).forecast(TEST_SAMPLES).contributions[:, 0]).argmax())
    sample = TEST_SAMPLES[row : row + 1]
    participant = STUDY.participants[sample.person[0]]
    origin = sample.day[0] - 1
    days = STUDY.days.clone()
    age = origin - days["date"].cast(int).to_numpy()
    is_in_window = (days["participant"].to_numpy() == participant) & (age >= 0) & (age < 7)
    baseline_mean = sample.windows.baseline[0, 0, 0]
    days = days.with_columns(
        sleep_hours=np.where(is_in_window, baseline_mean, days["sleep_hours"].to_numpy())
    )
    baseline_sample = build_answered_samples(replace(STUDY, days=days))[FOLD.test][row : row + 1]
    counterfactual = get_trained_model(name).forecast(sample).predict_without_concept(0)
    # A day that was never recorded stays missing, which the network may weigh a little.
    assert_allclose(
        get_trained_model(name).forecast(baseline_sample).probabilities, counterfactual, atol=0.03
    )
    assert (
        np.abs(counterfactual - get_trained_model(name).forecast(sample).probabilities).max() > 0.05
    )


@pytest.mark.parametrize("name", ["sensors", "xgboost", "lstm", "cit-paper"])
def test_sensor_only_models_ignore_answers(name):
    constant_answer_samples = build_answered_samples(
        replace(STUDY, answers=STUDY.answers.with_columns(value=1.0))
    )[FOLD.test]
    assert_array_equal(
        *(
            get_trained_model(name).forecast(s).probabilities
            for s in (TEST_SAMPLES, constant_answer_samples)
        )
    )


@pytest.mark.parametrize("name", ["xgboost", "lstm", "cit-ocsvm", "cit-paper"])
def test_seed_determines_weights(name):
    first, repeated, other = (
        model.weights
        for model in (
            get_trained_model(name),
            *(train_on_fold(shorten_training(MODELS[name]), s) for s in (0, 1)),
        )
    )
    assert all(np.array_equal(first[key], repeated[key]) for key in first)
    assert not all(np.array_equal(first[key], other[key]) for key in first)


@pytest.mark.parametrize("name", ["xgboost", "lstm", "lstm-joint"])
def test_tree_and_lstm_models_detect_strong_effect(name):
    model = replace(MODELS[name], **({"trials": 3} if name == "xgboost" else {"epochs": 12}))
    expected = train_on_fold(model).forecast(TEST_SAMPLES).probabilities @ np.arange(4)
    assert np.corrcoef(expected, TEST_SAMPLES.level)[0, 1] > 0.3


def test_unsupervised_concept_head_does_not_change_paper_forecast():
    no_head, unsupervised, supervised = (
        get_trained_model(f"cit-paper{suffix}").forecast(TEST_SAMPLES).probabilities
        for suffix in ("-no-concepts", "-unsupervised", "")
    )
    assert_array_equal(no_head, unsupervised)
    assert not np.array_equal(no_head, supervised)


def test_tree_contributions_sum_to_logits_up_to_a_constant():
    forecast = get_trained_model("xgboost").forecast(TEST_SAMPLES)
    logits = np.log(1 / forecast.probabilities[:, 0] - 1)
    assert np.ptp(logits - forecast.contributions.sum(axis=1)) < 1e-4


@pytest.mark.parametrize("name", ["personal", "cit"])
def test_lagged_u_shaped_effect_is_detected_and_attributed_to_its_concept(name):
    study = make_cohort_study(people=40, features=5, effect=1, shape="lagged-u")
    results = run_evaluation(study, models=[name], targets=["anxiety"], horizons=[1])
    comparison = results.comparisons.filter(metric="rps", model=name, against="history")
    assert comparison["verdict"].item() == "better"
    importance = compute_concept_importance(results.task_results[0].predictions[name])
    assert importance.top_k(1, by="size")["concept"].item() == "sleep"


def test_balanced_level_divides_by_training_frequencies():
    probabilities = np.array([[0.7, 0.2, 0.1], [0.9, 0.09, 0.01], [0.6, 0.1, 0.3]])
    assert predict_balanced_level(probabilities, np.array([0.8, 0.15, 0.05])).tolist() == [1, 0, 2]


def test_range_excludes_only_tails_beyond_conformal_quantile():
    probabilities = np.array([[0.05, 0.5, 0.3, 0.15], [0.95, 0.05, 0, 0]])
    assert TrainedModel(None, {}, None, 0.9).predict_range(probabilities).tolist() == [
        [1, 3],
        [0, 0],
    ]


class BaselineWithoutValidation(CohortFrequencyBaseline):
    def fit(self, training, validation, seed):
        weights, _ = super().fit(training, validation, seed)
        return weights, None


def test_validation_probabilities_are_optional():
    arguments = BaselineWithoutValidation(), SAMPLES[FOLD.training], FOLD.validation[FOLD.training]
    trained, validation_probabilities = train_model(*arguments, seed=0)
    assert validation_probabilities is None
    assert trained.conformal_quantile == MIN_CONFORMAL_QUANTILE
    expected = get_trained_model("cohort").forecast(TEST_SAMPLES).probabilities
    assert_array_equal(trained.forecast(TEST_SAMPLES).probabilities, expected)
    with pytest.raises(TypeError, match="no validation probabilities"):
        train_and_validate_model(*arguments, seed=0)


@pytest.mark.parametrize("name", MODELS)
def test_built_in_model_has_only_numeric_weights(name):
    weights = get_trained_model(name).weights
    assert {values.dtype.kind for values in weights.values()} <= set("fiu")
