from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import mindcast
from benchmarks import designs
from mindcast.evaluation.skill_gains import apply_calendar_correction
from mindcast.models.ordinal import compute_ranked_probability_score
from tests.factories import build_answered_samples, make_single_participant_study


def evaluate_design(design, seed=0, people=30, days=60, models=("personal",), **options):
    study = designs.simulate_design(design, seed, people, days).study
    result = mindcast.evaluate(study, models=models, horizons=[1], **options)
    for row in result.findings.drop_nulls("estimate").to_dicts():
        assert row["low"] <= row["estimate"] <= row["high"]
        assert row["verdict"] != "yes" or row["low"] > 0
        assert row["verdict"] != "no" or row["high"] < options.get("smallest_gain", 0.01)
        assert (row["verdict"] == "unclear") == bool(row["more_weeks"])
    return result, {row["question"]: row for row in result.findings.to_dicts()}


def get_verdicts(*design, **options):
    return [row["verdict"] for row in evaluate_design(*design, **options)[1].values()]


def test_strong_effect_is_detected_and_named_from_more_than_the_test_set():
    result, findings = evaluate_design("strong")
    assert " ".join(result.findings.columns[:7]) == (
        "target horizon question verdict estimate low high"
    )
    assert [row["verdict"] for row in findings.values()][:3] == ["yes"] * 3
    assert findings["sensors-related"]["about"] == "sleep"
    assert findings["forecastable"]["answers"] > 3 * result.scores["answers"][0]
    assert "improve the forecast? Yes for distress, mostly through sleep." in result.verdict


def test_shared_seasonality_gives_no_finding():
    result, findings = evaluate_design("season", split="new-people")
    comparison = result.comparisons.filter(model="personal", against="history", metric="rps")
    assert comparison["difference"].item() < 0
    assert "yes" not in [row["verdict"] for row in findings.values()][1:]


def test_noise_is_not_forecastable_although_a_model_beats_person():
    result, findings = evaluate_design("noise", split="new-people")
    assert result.scores.filter(model="personal", metric="skill")["value"].item() > 0
    assert findings["forecastable"]["verdict"] == "no"


def test_opposite_effects_are_heterogeneous_and_therefore_related():
    assert get_verdicts("opposite", models=["person"]) == ["unclear", "yes", "unclear", "yes"]


def test_significant_heterogeneity_below_smallest_gain_is_a_no():
    findings = evaluate_design("opposite", models=["person"], smallest_gain=0.5)[1]["people-differ"]
    assert findings["low"] > 0 and findings["verdict"] == "no"


def test_no_requires_enough_data_or_a_larger_smallest_gain():
    assert get_verdicts("plain", people=12, days=40)[1:] == ["unclear"] * 3
    assert get_verdicts("plain", people=12, days=40, smallest_gain=0.3)[1:] == ["no"] * 3
    assert get_verdicts("plain", people=150, models=["person"])[1] == "no"


def test_model_without_selected_sensors_gets_a_note_and_the_association_bound():
    _, findings = evaluate_design("plain", people=12, days=40)
    assert "kept no sensor" in findings["sensors-help"]["note"]
    assert findings["sensors-help"]["high"] >= findings["sensors-related"]["high"] > 0


def test_small_sample_never_gives_a_no_verdict():
    assert "no" not in get_verdicts("noise", people=4, days=25)


def test_untestable_questions_have_a_note():
    result = mindcast.evaluate(make_single_participant_study({"mood": [0, 1, 2, 2, 1] * 8}))
    assert result.findings["note"][1:].to_list() == ["The study has no sensor columns."] * 3
    assert result.associations.is_empty() and result.person_effects.is_empty()


@pytest.fixture(scope="module")
def seasonal_samples():
    samples = build_answered_samples(
        mindcast.load_study(designs.simulate_design("season", 0).study)
    )
    return samples, np.tile(np.bincount(samples.level) / len(samples), (len(samples), 1))


def test_calendar_correction_learns_the_season(seasonal_samples):
    samples, constant_forecast = seasonal_samples
    before, after = (
        compute_ranked_probability_score(probabilities, samples.level).mean()
        for probabilities in (
            constant_forecast,
            apply_calendar_correction(samples, constant_forecast, constant_forecast),
        )
    )
    assert after < 0.9 * before


def test_calendar_correction_uses_nothing_after_the_origin(seasonal_samples):
    samples, constant_forecast = seasonal_samples
    cutoff_day = np.median(samples.day)
    changed = replace(samples, value=np.where(samples.day >= cutoff_day, 0, samples.value))
    is_unchanged = np.isclose(
        *(
            apply_calendar_correction(variant, constant_forecast, constant_forecast)
            for variant in (samples, changed)
        )
    ).all(axis=1)
    assert (is_unchanged == (samples.day <= cutoff_day)).all()


@pytest.mark.slow
def test_last_nights_sleep_helps_on_pmdata(real_data):
    study = real_data / "benchmark/pmdata.toml"
    result = mindcast.evaluate(study, models=["personal"], targets=["slept_well"])
    is_sensor_question = pl.col("question").str.starts_with("sensors")
    assert result.findings.filter(is_sensor_question, horizon=0)["verdict"].to_list() == [
        "yes",
        "yes",
    ]
