import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_equal
from scipy.stats import linregress

from mindcast.models import MODELS, TrainedModel, train_model
from mindcast.monitoring.data_sufficiency import compute_staleness_threshold
from mindcast.monitoring.indicators import TrendIndicators
from mindcast.monitoring.ranking import rank_participants
from mindcast.monitoring.risk_status import (
    ForecastOrigins,
    compute_risk_status,
    forecast_weekly_risk,
)
from mindcast.samples import AnswerHistory, SampleBuilder
from mindcast.samples.answers import AnswerSeries
from mindcast.study import AdverseOutcome
from tests.monitoring.studies import make_stress_answers, make_stress_study

COHORT_FREQUENCIES = np.array([0.4, 0.3, 0.2, 0.1])


def compute_final_status(answers, model="person", worse="high", forecast=COHORT_FREQUENCIES):
    """Compute the risk status at the end of the last listed day."""
    study = make_stress_study(make_stress_answers(a=answers), worse)
    today = study.answers["date"].cast(pl.Int64)[0] + len(answers) - 1
    target = study.targets["stress"]
    frequencies = COHORT_FREQUENCIES if worse == "high" else COHORT_FREQUENCIES[::-1]
    origins = ForecastOrigins.from_builder(
        SampleBuilder(study), target, 1, np.array([0]), np.array([today]), 7
    )
    weights = {"cohort": frequencies if forecast is COHORT_FREQUENCIES else forecast}
    return compute_risk_status(TrainedModel(MODELS[model], weights, frequencies, 0.9), origins)


@pytest.mark.parametrize(
    ("answers", "reason", "status"),
    [
        ([0, 1] * 10, None, "usual"),
        ([3] * 20, "persistently high", "elevated"),
        ([0] * 60 + [2] * 15, "persistently high", "elevated"),
        ([0] * 20 + [3], "high for this person", "elevated"),
        ([0] * 20 + [None] * 6, None, "usual"),
        ([0] * 20 + [None] * 7, "no recent answer", "no-data"),
        ([3] * 20 + [None] * 7, "high, then silent", "no-data"),
        ([0] * 20 + [3] + [None] * 41, "high, then silent", "no-data"),
        ([3] * 20 + [None] * 42, "no recent answer", "no-data"),
        ([0, 1] * 30 + [2, 2, 0, 2, 2, 1, 0], "high for most of the past week", "elevated"),
        ([0, 1] * 30 + [2, 2, 0, 2, 1, 1, 0], None, "usual"),
        ([0] * 30 + [0, 0, 1] * 5 + [0, 1, 1] * 5 + [1] * 12, "worsening for weeks", "elevated"),
        ([1] * 30 + [0, 1, 1] * 5 + [0, 0, 1] * 5 + [0] * 12, None, "usual"),
        ([0] * 45 + [1] * 32 + [0] * 7, None, "usual"),
        ([0, 0], "too new to have a usual level", "no-data"),
        ([3], "high, on few answers", "elevated"),
        ([3, 3], "high, on few answers", "elevated"),
        ([3, 3, 3], "persistently high", "elevated"),
        ([3, 3, 0, 0, 0] + [None] * 90 + [3], "high, on few answers", "elevated"),
        ([0, 1, 1, 2] * 8 + [None] * 7 + [2], "the past week's only answer was high", "elevated"),
        ([0, 1, 0, 1, 0, 0, 1] * 4 + [1, 1, 3, 2], "sharp rise", "elevated"),
        ([0] * 28 + [1, 3, 3, 1], "sharp rise", "elevated"),
        ([0] * 28 + [1, 3, 3, 0], None, "usual"),
        ([0] * 28 + [1], None, "usual"),
    ],
)
@pytest.mark.parametrize("worse", ["high", "low"])
def test_each_rule_applies_in_both_scale_directions(answers, reason, status, worse):
    mirrored = [answer if answer is None or worse == "high" else 3 - answer for answer in answers]
    result = compute_final_status(mirrored, worse=worse)
    assert (result.rules[0].reason, result.status[0]) == (reason, status)


@pytest.mark.parametrize("worse", ["high", "low"])
@pytest.mark.parametrize(
    ("level_count", "gap_days", "baseline"),
    [
        (4, 1, [0, 0, 1, 0] * 7),
        (4, 7, [0, 1, 0, 0]),
        (7, 2, [0, 0, 1] * 5),
        (10, 30, [0, 1, 0, 0]),
    ],
)
def test_sharp_rise_is_detected_on_any_scale_and_cadence(level_count, gap_days, baseline, worse):
    def spread_answers(values):
        levels = [value * (level_count - 1) // 3 for value in values]
        levels = [level if worse == "high" else level_count - 1 - level for level in levels]
        return [value for level in levels for value in [None] * (gap_days - 1) + [level]]

    rows = make_stress_answers(
        rising=spread_answers([*baseline, 1, 1, 3, 2]),
        stable=spread_answers([*baseline, 0, 1, 0, 1]),
        chronic=spread_answers([3] * (len(baseline) + 4)),
    )
    targets = {"stress": {"levels": list(range(level_count)), "worse": worse}}
    study = make_stress_study(rows, targets=targets)
    target = study.targets["stress"]
    today = np.full(3, study.answers["date"].cast(pl.Int64).max())
    staleness_days = compute_staleness_threshold(study, target)
    origins = ForecastOrigins.from_builder(
        SampleBuilder(study), target, 1, np.arange(3), today, staleness_days
    )
    indicators = TrendIndicators.from_history(
        origins.samples.past,
        origins.earlier_histories,
        AdverseOutcome.from_target(target),
        staleness_days,
    )
    assert study.participants == ("chronic", "rising", "stable")
    assert indicators.has_risen_sharply.tolist() == [False, True, False]


def test_daily_means_exclude_later_answers_and_other_participants():
    answers = AnswerSeries(
        person=np.array([0, 1, 1, 1, 1]),
        day=np.array([3, 3, 3, 5, 5]),
        second=np.array([0, 0, 43_200, 0, 43_200]),
        value=np.array([9.0, 1, 2, 3, 9]),
        first_second=np.zeros(5, int),
    )
    history = AnswerHistory.from_answers(
        answers, np.array([1, 1]), np.array([5, 2]), np.array([21_600, 0])
    )
    means, ages = history.get_latest_daily_means(np.square, 3)
    assert_equal(means, [[9, 2.5, np.nan], [np.nan] * 3])
    assert_equal(ages, [[0.25, 1.75, np.nan], [np.nan] * 3])


def test_forecast_above_the_persons_usual_is_elevated_though_no_answer_is_high():
    assert compute_final_status([0] * 20 + [1], "last").rules[0].reason == "high for this person"
    assert compute_final_status([1] * 20 + [1], "last").rules[0].reason is None


def test_risk_and_usual_match_hand_worked_values():
    result = compute_final_status([0, 0, 1, 2, 0, 0, 0])
    # (counts + 3 · cohort) / 10
    assert result.usual_probabilities[0] == pytest.approx([0.62, 0.19, 0.16, 0.03])
    assert result.risk[0] == pytest.approx(0.19)


def test_optimistic_model_cannot_override_a_run_of_high_answers():
    optimistic = np.array([1.0, 0, 0, 0])
    assert compute_final_status([3] * 10, "cohort", forecast=optimistic).status[0] == "elevated"


@settings(max_examples=15)
@given(st.integers(0, 10_000), st.floats(0, 3))
def test_worsening_trend_agrees_with_linear_regression(seed, rise):
    rng = np.random.default_rng(seed)
    values = (np.linspace(0, rise, 90) + rng.normal(0, 0.6, 90)).round().clip(0, 3).astype(int)
    study = make_stress_study(make_stress_answers(a=values.tolist()))
    target = study.targets["stress"]
    today = study.answers["date"].cast(pl.Int64).to_numpy()[-1:]
    origins = ForecastOrigins.from_builder(SampleBuilder(study), target, 1, np.array([0]), today, 7)
    indicators = TrendIndicators.from_history(
        origins.samples.past, origins.earlier_histories, AdverseOutcome.from_target(target), 7
    )
    regressions = [linregress(np.arange(days), values[-days:]) for days in (42, 84)]
    has_trend = any(
        regression.rvalue >= 0.5 and regression.slope >= 3 * regression.stderr
        for regression in regressions
    )
    assert indicators.is_worsening[0] == (has_trend and values[-7:].mean() >= values[-42:].mean())


def test_weekly_risk_averages_over_weekdays():
    study = make_stress_study(
        make_stress_answers(mondays=[3, 0, 0, 0, 0, 0, 0] * 12, others=[0, 3, 0, 3, 0, 0, 0] * 12)
    )
    builder = SampleBuilder(study)
    target = study.targets["stress"]
    answered = builder.build_labeled_samples(target, 1)
    trained_model, _ = train_model(
        MODELS["history"], answered, answered.day > answered.day.max() - 14, 0
    )
    monday = builder.build_samples(target, 1, np.arange(2), np.full(2, answered.day.max() + 1))
    tomorrow = trained_model.forecast(monday).probabilities[:, 3]
    weekly_risk = forecast_weekly_risk(trained_model, monday).risk
    assert tomorrow[0] > tomorrow[1]
    assert weekly_risk == pytest.approx([1 / 7, 2 / 7], abs=0.07)


@settings(max_examples=20)
@given(st.lists(st.integers(0, 3), min_size=1, max_size=12), st.integers(7, 40))
def test_participant_without_an_answer_for_a_week_is_not_ranked(answers, silent_days):
    result = compute_final_status(answers + [None] * silent_days)
    assert result.status[0] == "no-data"
    key = "stress", 1
    ranking = rank_participants(np.zeros(1), {key: result.rules}, key, result.risk, capacity=1)
    assert ranking.select("rank", "is_listed").row(0) == (None, False)


@pytest.mark.parametrize(
    ("frequencies", "expected_mask"),
    [
        ([0.25] * 4, [0, 0, 1, 1]),
        ([0.8, 0.1, 0.06, 0.04], [0, 1, 1, 1]),
        ([0, 0, 0, 1], [0, 0, 1, 1]),
    ],
)
def test_adverse_levels_are_the_worse_half_and_further_rare_levels(frequencies, expected_mask):
    target = make_stress_study(make_stress_answers(a=[1])).targets["stress"]
    assert (
        AdverseOutcome.from_target(target, np.array(frequencies)).adverse_level_mask.tolist()
        == expected_mask
    )


@pytest.mark.parametrize(("gap_days", "days"), [(1, 7), (7, 14), (30, 60)])
def test_staleness_threshold_grows_with_the_answer_interval(gap_days, days):
    study = make_stress_study(make_stress_answers(a=([1] + [None] * (gap_days - 1)) * 4))
    assert compute_staleness_threshold(study, study.targets["stress"]) == days
