from dataclasses import replace

import numpy as np
import pytest
import safetensors.numpy
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

from mindcast.models import MODELS, build_pretrained_model, train_model
from mindcast.models.ordinal import (
    compute_exceedance_probabilities,
    compute_ranked_probability_score,
)
from mindcast.models.prior import CohortStatistics, compute_prior_logits, fit_prior
from mindcast.models.prior.features import build_prior_features, stack_features
from mindcast.models.prior.network import SHIPPED_PRIOR_PATH
from mindcast.utils.errors import InputError
from tests.factories import build_answered_samples, make_cohort_study, make_single_participant_study

STUDY = make_cohort_study(people=8, days=40, features=4)
SAMPLES = build_answered_samples(STUDY)


def predict_with_prior(samples):
    return build_pretrained_model(samples).forecast(samples).probabilities


def build_rescaled_samples(slope, shift):
    """Apply an affine map to every item. A negative slope reverses the scale."""

    def transform_scale(values):
        return tuple(sorted(slope * value + shift for value in values))

    targets = {
        name: replace(
            target, levels=transform_scale(target.levels), edges=transform_scale(target.edges)
        )
        for name, target in STUDY.targets.items()
    }
    answers = STUDY.answers.with_columns(value=STUDY.answers["value"] * slope + shift)
    return build_answered_samples(replace(STUDY, targets=targets, answers=answers))


def test_prior_is_invariant_to_scale_and_direction():
    assert_allclose(
        predict_with_prior(build_rescaled_samples(25, 100)), predict_with_prior(SAMPLES), atol=1e-9
    )
    assert_allclose(
        predict_with_prior(build_rescaled_samples(-1, 3))[:, ::-1],
        predict_with_prior(SAMPLES),
        atol=1e-9,
    )


def test_recent_answers_matter_less_at_longer_horizon():
    study = make_single_participant_study({"mood": [0, 1, 0, 0, 1, 0, 0, 0, 1, 0] * 2 + [2] * 14})
    tomorrow, next_week = (
        predict_with_prior(build_answered_samples(study, horizon))[:, 2] for horizon in (1, 7)
    )
    assert tomorrow[19] < 0.1 < 0.6 < tomorrow[26]
    assert tomorrow[26] > next_week[32]  # both know the same answers


@pytest.mark.parametrize("count", [0, 1, 2, 5])
def test_prior_works_with_few_or_no_answers(count):
    probabilities = build_pretrained_model(SAMPLES[:count]).forecast(SAMPLES).probabilities
    assert (probabilities >= 0).all() and (probabilities[0] > 0.03).all()
    assert_allclose(probabilities.sum(axis=1), 1)


def test_constant_answers_give_high_but_not_certain_probability():
    assert (
        0.85
        < predict_with_prior(
            build_answered_samples(make_single_participant_study({"mood": [1] * 40}))
        )[-1, 1]
        < 0.9999
    )


def test_components_sum_to_forecast_logits():
    forecast = build_pretrained_model(SAMPLES).forecast(SAMPLES)
    assert_allclose(
        expit(forecast.usual + forecast.recent),
        compute_exceedance_probabilities(forecast.probabilities),
    )


def test_numpy_inference_matches_pytorch_training_network():
    import torch

    from benchmarks.prior.training import compute_logits

    weights = fit_prior(SAMPLES)
    long_run, recent = build_prior_features(SAMPLES, CohortStatistics.from_weights(weights))
    features = long_run + recent
    matrices = [torch.tensor(stack_features(group)) for group in (features.odd, features.even)]
    tensors = {name: torch.tensor(values).double() for name, values in weights.items()}
    logits = compute_prior_logits(weights, SAMPLES)
    assert_allclose(logits.usual.ravel(), compute_logits(tensors, "usual", *matrices), atol=1e-10)
    full_logits = (logits.usual + logits.recent).ravel()
    assert_allclose(full_logits, compute_logits(tensors, "whole", *matrices), atol=1e-10)


def test_feature_names_match_rows_of_shipped_first_layers():
    weights = fit_prior(SAMPLES)
    long_run, recent = build_prior_features(SAMPLES, CohortStatistics.from_weights(weights))
    for network, features in (("usual", long_run), ("whole", long_run + recent)):
        assert len(features.odd) == len(weights[f"{network}.signed"])
        assert len(features.even) == len(weights[f"{network}.plain"])


def test_reversing_scale_negates_odd_features_and_preserves_even_features():
    def build_features(samples):
        long_run, recent = build_prior_features(samples, CohortStatistics.from_samples(samples))
        return long_run + recent

    original = build_features(SAMPLES)
    mirrored = build_features(build_rescaled_samples(-1, 3))
    for sign, expected, actual in (
        (-1, original.odd, mirrored.odd),
        (1, original.even, mirrored.even),
    ):
        for name, values in actual.items():
            aligned = values[:, ::-1] if values.ndim == 2 else values
            assert_allclose(sign * aligned, expected[name], atol=1e-9, err_msg=name)


def test_history_fitted_on_first_answers_matches_participant_baseline():
    position = np.arange(len(SAMPLES)) - SAMPLES.person.searchsorted(SAMPLES.person)
    first_samples = SAMPLES[position < 2 - SAMPLES.person % 2]
    later_samples = SAMPLES[position >= 2]
    history, person = (
        compute_ranked_probability_score(
            train_model(MODELS[name], first_samples, np.zeros(len(first_samples), bool), 0)[0]
            .forecast(later_samples)
            .probabilities,
            later_samples.level,
        ).mean()
        for name in ("history", "person")
    )
    assert history < 1.03 * person


def test_trained_model_keeps_its_copy_of_the_prior(tmp_path, monkeypatch):
    trained = train_model(MODELS["history"], SAMPLES, np.arange(len(SAMPLES)) % 4 == 0, 0)[0]
    before = trained.forecast(SAMPLES).probabilities
    shipped_probabilities = predict_with_prior(SAMPLES)
    halved_weights = {
        name: values / 2 for name, values in safetensors.numpy.load_file(SHIPPED_PRIOR_PATH).items()
    }
    safetensors.numpy.save_file(halved_weights, tmp_path / "other")
    monkeypatch.setenv("MINDCAST_PRIOR", str(tmp_path / "other"))
    assert not np.allclose(predict_with_prior(SAMPLES), shipped_probabilities)
    assert_array_equal(trained.forecast(SAMPLES).probabilities, before)


@pytest.mark.parametrize(
    "content", [None, b"not weights", safetensors.numpy.save({"x": np.ones(1)})]
)
def test_invalid_prior_file_is_named_in_error(content, tmp_path, monkeypatch):
    if content:
        (tmp_path / "invalid").write_bytes(content)
    monkeypatch.setenv("MINDCAST_PRIOR", str(tmp_path / "invalid"))
    with pytest.raises(InputError, match=r"invalid.*MINDCAST_PRIOR"):
        build_pretrained_model(SAMPLES)


def test_model_card_credits_every_source():
    assert SHIPPED_PRIOR_PATH.stat().st_size < 1e6
    with safetensors.safe_open(SHIPPED_PRIOR_PATH, "numpy") as file:
        sources = set(file.metadata()["trained on"].split(", ")) - {"simulated"}
    card = SHIPPED_PRIOR_PATH.with_name("MODEL_CARD.md").read_text(encoding="utf-8")
    assert {name for name in sources if f"`{name}`" not in card} == set()
    assert not sources & {"pmdata", "lifesnaps", "ssaqs", "soccermon"}
