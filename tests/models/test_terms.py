from dataclasses import replace
from functools import cache

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

from mindcast.model_selection.splits import PerParticipantTimeSplit
from mindcast.models import MODELS, train_model
from mindcast.models.ordinal import (
    compute_exceedance_probabilities,
    compute_ranked_probability_score,
)
from mindcast.models.terms import (
    AUTOREGRESSION_COEFFICIENT,
    CORRELATION_PSEUDOCOUNT,
    TermBuilder,
    TermType,
)
from mindcast.utils.sampling import make_participant_sample_mask
from tests.factories import build_answered_samples
from tests.models.planted_effects import make_planted_study


@cache
def train_on_planted_effect(model, shape):
    samples = build_answered_samples(make_planted_study(shape, people=50))
    (fold,) = PerParticipantTimeSplit().make_folds(samples)
    trained = train_model(model, samples[fold.training], fold.validation[fold.training], 0)[0]
    return trained, samples[fold.test]


def compute_test_error(model, shape):
    trained, test_samples = train_on_planted_effect(model, shape)
    return compute_ranked_probability_score(
        trained.forecast(test_samples).probabilities, test_samples.level
    ).mean()


@pytest.mark.parametrize(
    ("model", "shape", "term"),
    [
        (MODELS["personal"], "opposite", (TermType.PARTICIPANT_SLOPE, 0, 0)),
        (MODELS["personal"], "either extreme", (TermType.EXTREME, 0, 0)),
        (MODELS["personal"], "not worn", (TermType.NON_WEAR, 0, 0)),
        (MODELS["personal"], "lagged", (TermType.LAGGED, 0, 4)),
        (MODELS["personal"], "lagged extreme", (TermType.LAGGED_EXTREME, 0, 2)),
        (MODELS["personal"], "pair of concepts", (TermType.PAIR, 0, 2)),
    ],
)
def test_planted_term_is_selected_reduces_error_and_is_additive(model, shape, term):
    trained, test_samples = train_on_planted_effect(model, shape)
    assert tuple(trained.weights["terms"][0]) == term
    assert compute_test_error(model, shape) < compute_test_error(MODELS["history"], shape)
    forecast = trained.forecast(test_samples)
    total = forecast.usual + forecast.recent + forecast.contributions.sum(axis=1, keepdims=True)
    assert_allclose(
        expit(total), compute_exceedance_probabilities(forecast.probabilities), atol=1e-12
    )
    strongest_row = np.abs(forecast.contributions[:, 0]).argmax()
    lag = 0 if term[0] == TermType.PAIR else term[2]
    paired_sensor = term[2] if term[0] == TermType.PAIR else -1
    assert forecast.drivers[strongest_row, 0].tolist() == [0, 1, lag, paired_sensor]
    assert (forecast.drivers[forecast.contributions == 0, 0] == -1).all()


def test_sensors_without_effect_leave_forecast_unchanged():
    history, test_samples = train_on_planted_effect(MODELS["history"], "none")
    all_terms, _ = train_on_planted_effect(MODELS["personal"], "none")
    assert_array_equal(
        all_terms.forecast(test_samples).probabilities, history.forecast(test_samples).probabilities
    )


def test_predict_without_concept_removes_whole_interaction():
    trained, test_samples = train_on_planted_effect(MODELS["personal"], "pair of concepts")
    terms_only = replace(
        trained, weights=trained.weights | {"slopes": 0 * trained.weights["slopes"]}
    )
    forecast = terms_only.forecast(test_samples)
    assert_allclose(forecast.contributions[:, 0], forecast.contributions[:, 1])
    at_baseline = expit(forecast.usual + forecast.recent)
    assert_allclose(
        compute_exceedance_probabilities(forecast.predict_without_concept(0)),
        at_baseline,
        atol=1e-9,
    )


@pytest.mark.parametrize("horizon", [1, 3])
def test_participant_slope_uses_only_own_known_answers(horizon):
    study = make_planted_study("opposite", people=3, days=40)
    samples = build_answered_samples(study, horizon)
    days = study.days.with_columns(pl.col("date").cast(int))
    hours = {(p, d): x for p, d, x in days.select("participant", "date", "hours").rows()}
    values = TermBuilder(samples).compute_values(np.array([[TermType.PARTICIPANT_SLOPE, 0, 0]]))[
        :, 0
    ]
    z = samples.windows.z(samples.windows.days(1)[:, 0])[:, 0].clip(-3, 3)
    for row in np.flatnonzero(~np.isnan(z) & (samples.day > samples.day.min() + 20))[::5]:
        is_known = (samples.person == samples.person[row]) & (
            samples.day <= samples.day[row] - horizon
        )
        participant = study.participants[samples.person[row]]
        y = samples.value[is_known]
        y = y - AUTOREGRESSION_COEFFICIENT * np.r_[y[0], y[:-1]]
        x = np.array(
            [hours.get((participant, day - horizon)) for day in samples.day[is_known]], float
        )
        is_observed = ~np.isnan(x)
        shrunken_correlation = (
            np.corrcoef(x[is_observed], y[is_observed])[0, 1]
            * is_observed.sum()
            / (is_observed.sum() + CORRELATION_PSEUDOCOUNT)
        )
        assert values[row] == pytest.approx(z[row] * shrunken_correlation, abs=1e-4)


def test_smaller_participant_sample_is_subset_of_larger():
    person = np.arange(5000).repeat(4)
    small_mask = make_participant_sample_mask(person, 2000)
    large_mask = make_participant_sample_mask(person, 6000)
    assert abs(small_mask.sum() - 2000) < 40 and large_mask[small_mask].all()
    assert (small_mask.reshape(-1, 4).std(axis=1) == 0).all()
    assert make_participant_sample_mask(person[:400], 10).all()
