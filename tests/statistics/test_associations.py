from datetime import datetime, timedelta
from itertools import product

import numpy as np
import polars as pl
import pytest
from scipy import stats

import mindcast
from benchmarks import designs
from mindcast.evaluation import findings
from mindcast.statistics import heterogeneity, sign_flip
from mindcast.statistics import panel as panel_module
from mindcast.statistics.adjustment import PanelResiduals
from mindcast.statistics.effect_sizes import (
    estimate_between_participant_effect,
    estimate_within_participant_effects,
)
from mindcast.statistics.heterogeneity import HeterogeneityTestResult
from mindcast.statistics.moments import ResidualMoments
from mindcast.statistics.panel import PanelData
from tests.factories import make_single_participant_study


def evaluate_design(design, seed=0, **sizes):
    cohort = designs.simulate_design(design, seed, **sizes)
    return mindcast.evaluate(cohort.study, models=["person"], horizons=[1])


def get_sleep_association(result):
    return result.associations.filter(sensor="sleep").row(0, named=True)


def compute_moments(y, x):
    """Compute the moments of (n_participants, n_days) arrays that only need centering."""
    participants, days = np.indices(y.shape).reshape(2, -1)
    panel = PanelData(participants, days, *[y.ravel()] * 4)
    centered = (panel.center_within_participant(values.reshape(-1, 1)) for values in (y, x))
    return ResidualMoments.from_residuals(
        panel, PanelResiduals(*centered, panel.row_counts - 1.0), days // 10, len(y)
    )


@pytest.mark.parametrize(
    ("design", "shape", "reading"),
    [
        ("strong", "linear", "latest day"),
        ("either_extreme", "either-extreme", "latest day"),
        ("not_worn", "not-worn", "latest day"),
        ("delayed", "linear", "two days before"),
    ],
)
def test_selected_term_matches_the_planted_shape(design, shape, reading):
    row = get_sleep_association(evaluate_design(design, people=50))
    assert (row["shape"], row["reading"]) == (shape, reading)
    assert row["p"] <= sign_flip.SIGN_FLIP_ALPHA and row["low"] * row["high"] > 0


@pytest.mark.parametrize("sizes", [{}, {"people": 1, "days": 200}], ids=["cohort", "one person"])
def test_effect_is_in_the_scales_own_units(sizes):
    trait = designs.simulate_design("strong", 0, **sizes).trait
    result = evaluate_design("strong", **sizes)
    row = get_sleep_association(result)
    true_slopes = designs.compute_true_slope(-0.6, trait)
    assert row["low"] < true_slopes.mean() < row["high"] < row["low"] + 0.3
    effects = result.person_effects.filter(sensor="sleep").sort(pl.col("participant").cast(int))
    assert (
        (effects["low"].to_numpy() < true_slopes) & (true_slopes < effects["high"].to_numpy())
    ).mean() > 0.8


def test_participant_effects_have_the_planted_sign():
    effects = evaluate_design("opposite", days=120).person_effects.filter(sensor="sleep")
    planted = 1 - 2 * (effects["participant"].cast(int) % 2)
    assert (effects["effect"].sign() == planted).mean() > 0.9


def test_pooled_slope_matches_a_t_test_on_participant_slopes():
    rng = np.random.default_rng(0)
    x = stats.zscore(rng.normal(size=(25, 50)), axis=1)
    slopes = rng.normal(0.3, 0.2, 25)
    bounds = stats.ttest_1samp(slopes, 0).confidence_interval()
    result = estimate_within_participant_effects(compute_moments(slopes[:, None] * x, x))[:, 0]
    assert result == pytest.approx([slopes.mean(), *bounds], abs=1e-6)


def test_simulated_null_matches_the_exact_sign_flip_distribution():
    scores = np.random.default_rng(0).normal(size=(8, 3))
    signs = np.array(list(product([1, -1], repeat=8)))
    exact = (np.abs(signs @ scores) / np.linalg.norm(scores, axis=0) - [0, 0, 0.5]).max(axis=1)
    simulated = sign_flip.simulate_max_t_null(scores, np.array([0, 0, 0.5]), seed=0)
    assert stats.ks_2samp(exact, simulated).statistic < 0.04


def test_common_slope_with_unequal_noise_is_not_heterogeneous():
    rng = np.random.default_rng(0)
    x, noise = rng.normal(size=(2, 40, 200))
    y = 0.5 * x + np.resize([0.4, 2], (40, 1)) * noise
    assert HeterogeneityTestResult.from_moments(compute_moments(y, x)).p_values > 0.05
    assert (
        HeterogeneityTestResult.from_moments(
            compute_moments(y + np.resize([0, 0, 0.5], (40, 1)) * x, x)
        ).p_values
        < 1e-4
    )


def test_variance_of_correlations_is_recovered():
    rng = np.random.default_rng(1)
    x, noise = rng.normal(size=(2, 300, 100))
    correlations = rng.normal(0, 0.15, (300, 1))
    result = HeterogeneityTestResult.from_moments(
        compute_moments(correlations * x + np.sqrt(1 - correlations**2) * noise, x)
    )
    assert result.lower_bounds < correlations.var() < result.upper_bounds < 2 * result.lower_bounds


def test_rare_values_that_never_coincide_are_not_significant():
    y, x = np.zeros((2, 40, 60))
    y[:, 10] = 1
    x[:, 40] = 1
    moments = compute_moments(y, x)
    assert sign_flip.SignFlipTestResult.from_moments(moments, np.zeros(1), 0).p_values > 0.2


def test_site_level_day_effects_raise_the_design_effect():
    rng = np.random.default_rng(0)
    independent = rng.normal(size=(2, 30, 60))
    site_effects = rng.normal(size=(2, 2, 60)).repeat(15, axis=1)
    assert compute_moments(*independent).design_effects == 1
    assert compute_moments(*(independent + site_effects)).design_effects > 3


def test_batched_analysis_approximates_a_single_batch(monkeypatch):
    single_batch = get_sleep_association(evaluate_design("strong", people=90))
    monkeypatch.setattr(panel_module, "READINGS_PER_BATCH", 1000)
    batched = get_sleep_association(evaluate_design("strong", people=90))
    assert (batched["people"], batched["days"]) == (single_batch["people"], single_batch["days"])
    assert batched["effect"] != single_batch["effect"] == pytest.approx(batched["effect"], abs=0.02)


def test_large_study_is_subsampled_and_the_report_says_so(monkeypatch):
    monkeypatch.setattr(findings, "MAX_READINGS", 1000)
    monkeypatch.setattr(findings, "SUBSAMPLE_READINGS", 1000)
    monkeypatch.setattr(findings, "MIN_SUBSAMPLE_PARTICIPANTS", 10)
    result = evaluate_design("strong")
    assert (
        get_sleep_association(result)["people"]
        == result.person_effects["participant"].n_unique()
        == 10
    )
    assert "even sample of 10 of its 30 participants" in result.html


def test_several_prompts_count_as_one_day():
    rng = np.random.default_rng(0)
    start = datetime(2025, 1, 6, 9)
    prompts = [start + timedelta(days, hours=hour) for days in range(60) for hour in (0, 4, 8)]
    columns = {
        "when": prompts,
        "mood": rng.integers(3, size=180),
        "steps": rng.random(60).repeat(3),
    }
    study = make_single_participant_study(columns, target={"levels": [0, 1, 2], "per_day": "each"})
    result = mindcast.evaluate(study, models=["person"], horizons=[0])
    assert result.associations["days"].item() == 60


@pytest.mark.slow
def test_effects_agree_with_statsmodels():
    from statsmodels.api import OLS, add_constant

    from benchmarks.findings import compare_with_mixed_model

    for row in compare_with_mixed_model():
        assert row["effect"] == pytest.approx(row["mixed"], abs=0.75 * row["mixed margin"])
    answers, readings = np.random.default_rng(0).normal(size=(2, 20))
    scores = stats.zscore(stats.norm.ppf((stats.rankdata(readings) - 0.5) / 20))
    fit = OLS(answers, add_constant(scores)).fit(cov_type="HC3", use_t=True)
    assert estimate_between_participant_effect(answers, readings) == pytest.approx(
        [fit.params[1], *fit.conf_int()[1]]
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("names", "seeds", "days"),
    [(list(designs.NULL_DESIGNS), 2, 60), (["season", "weekends"], 8, 20)],
    ids=["long", "short"],
)
def test_false_positive_rate_is_controlled_on_null_cohorts(names, seeds, days):
    tables = [
        evaluate_design(*case, days=days).associations for case in product(names, range(seeds))
    ]
    is_significant = (pl.col("p") <= sign_flip.SIGN_FLIP_ALPHA) | (
        pl.col("p_differ") <= heterogeneity.HETEROGENEITY_ALPHA
    )
    assert np.mean([len(table.filter(is_significant)) > 0 for table in tables]) < 0.13
