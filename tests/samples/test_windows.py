import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from mindcast.samples import SUMMARY_STATISTICS, SampleBuilder
from mindcast.samples.periods import find_period_columns
from tests.factories import (
    START_DAY_NUMBER,
    build_answered_samples,
    make_cohort_study,
    make_single_participant_study,
)

nan = np.nan


def build_window(day, steps, days=None, **keys):
    study = make_single_participant_study({"steps": steps, "mood": [0] * len(steps)}, days, **keys)
    return SampleBuilder(study).build_windows(np.array([0]), np.array([START_DAY_NUMBER + day]))


def compute_summary(*args, **keys):
    return {name: values[0, 0] for name, values in build_window(*args, **keys).summary.items()}


def compute_reference_summary(values_by_day, end, window, baseline):
    """Compute the paper's definitions directly, for one window."""
    days = [day for day in range(end - window + 1, end + 1) if day in values_by_day]
    window_values = np.array([values_by_day[day] for day in days], float)
    baseline_values = np.array(
        [v for d, v in values_by_day.items() if end - window - baseline < d <= end - window]
    )
    mean, last = (window_values.mean(), window_values[-1]) if days else (nan, nan)
    base_mean, base_std = (
        (baseline_values.mean(), baseline_values.std(ddof=1))
        if len(baseline_values) >= 3
        else (nan, nan)
    )

    def z(value):
        with np.errstate(divide="ignore"):
            return 0 if value == base_mean else np.clip((value - base_mean) / base_std, -10, 10)

    def compute_change(value):
        return 0 if value == base_mean else (value - base_mean) / (abs(base_mean) or nan)

    std, slope = (
        (window_values.std(ddof=1), np.polyfit(days, window_values, 1)[0])
        if len(days) > 1
        else (nan, nan)
    )
    missing = 1 - len(days) / window
    raw_statistics = mean, std, slope, last, missing, base_mean, base_std
    return dict(
        zip(
            SUMMARY_STATISTICS,
            (*raw_statistics, z(last), z(mean), compute_change(mean), compute_change(last)),
            strict=True,
        )
    )


@settings(max_examples=60)
@given(
    st.dictionaries(st.integers(0, 60), st.integers(-20, 50), min_size=1),
    st.integers(-3, 110),
    st.integers(1, 9),
    st.integers(3, 28),
)
def test_summary_matches_reference_implementation(values_by_day, end, window, baseline):
    actual = compute_summary(
        end, list(values_by_day.values()), list(values_by_day), window=window, baseline=baseline
    )
    for name, expected in compute_reference_summary(values_by_day, end, window, baseline).items():
        assert_allclose(actual[name], expected, rtol=1e-4, atol=1e-4, err_msg=name)


def test_summary_matches_hand_computed_values():
    summary = compute_summary(5, [2, 4, 6, 7, None, 11], window=3, baseline=3)
    expected = [9, 8**0.5, 2, 11, 1 / 3, 4, 2, 3.5, 2.5, 1.25, 1.75]
    assert_allclose(list(summary.values()), expected, rtol=1e-6)


@pytest.mark.parametrize(("latest", "z"), [(0.1, 0), (0.2, 10), (0.0, -10)])
def test_constant_baseline_gives_zero_or_clipped_z_score(latest, z):
    summary = compute_summary(28, [0.1] * 28 + [latest], window=1)
    assert (summary["base_std"], summary["z_last"]) == (0, z)


def test_windows_count_days_and_leave_gaps_missing():
    days = build_window(5, [1, 2, 3], [0, 2, 5], window=4).days()
    assert_array_equal(days[0, :, 0], [2, nan, nan, 3])


def test_outlying_date_does_not_enlarge_sensor_matrix():
    windows = build_window(1, [5, 1, 2], [-9000, 0, 1])
    assert len(windows._matrix.values) < 200
    assert windows.compute_mean()[0, 0] == 1.5


def test_windows_exclude_previous_participants_rows():
    samples = build_answered_samples(make_cohort_study(people=4, days=30))
    first_rows = np.flatnonzero(np.diff(samples.person, prepend=-1))
    windows = samples.windows[first_rows]
    assert np.isnan(windows.baseline).all()
    assert np.isnan(samples.past.last[first_rows]).all()
    windows_before_start = SampleBuilder(make_cohort_study(people=4, days=30)).build_windows(
        np.arange(4), np.full(4, START_DAY_NUMBER - 1)
    )
    assert np.isnan(windows_before_start.days()).all()
    assert np.isnan(windows_before_start.compute_running_mean()).all()


def test_running_mean_stops_at_the_origin():
    assert build_window(2, [1, None, 5, 100]).compute_running_mean()[0, 0] == 3


def test_periods_replace_their_whole_day_column():
    sensors = ("a_ep_0", "a_ep_2", "a_ep_1", "a_ep_3", "a_ep_4", "sleep", "b_ep_1")
    assert find_period_columns(sensors).tolist() == [[2, 5, 6], [1, 5, 6], [3, 5, 6], [4, 5, 6]]
    assert find_period_columns(("x", "y")).tolist() == [[0, 1]]
