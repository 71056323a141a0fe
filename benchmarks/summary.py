"""The baseline summary beside pandas and mlforecast, with their values compared.

usage: python -m benchmarks.summary [PEOPLE]
"""

import sys

import mlforecast.lag_transforms as lags
import numpy as np
import pandas as pd
import polars as pl
from coreforecast import lag_transforms as kernels
from coreforecast.grouped_array import GroupedArray
from mlforecast import MLForecast

import mindcast
from benchmarks.common import print_table, time_call
from mindcast.samples import SampleBuilder, rolling
from mindcast.samples.time_keys import encode_participants_and_days

DAYS = 365
SENSORS = [f"s{n}" for n in range(50)]
WINDOW = 7
BASELINE = 28


def make_table(people, missing):
    """Return a row for every day, as the other libraries require. Values are exact in float32."""
    rng = np.random.default_rng(0)
    values = rng.normal(50, 9, (people * DAYS, len(SENSORS))).astype(np.float32).astype(float)
    values[:, 1:][rng.random((len(values), len(SENSORS) - 1)) < missing] = np.nan
    return pd.DataFrame(values, columns=SENSORS).assign(
        unique_id=np.repeat([f"{n:06}" for n in range(people)], DAYS),
        ds=np.tile(pd.date_range("2025-01-01", periods=DAYS), people),
    )


def convert_to_study(frame):
    rows = pl.from_pandas(frame).with_columns(mood=1)
    targets = {"mood": {"levels": [0, 1], "worse": "low"}}
    keys = {"participant": "unique_id", "time": "ds", "concepts": {"all": SENSORS}}
    return mindcast.load_study(rows, targets=targets, **keys)


def build_all_windows(study):
    return SampleBuilder(study).build_windows(
        *encode_participants_and_days(study.days, study.participants)
    )


def compute_four_statistics(windows):
    moments = rolling.compute_mean_and_std(windows._matrix.values, windows.rows, WINDOW)
    return [*moments, *windows.baseline]


def summarize_with_pandas(frame):
    values = frame[SENSORS]
    person = frame["unique_id"]
    time = values.notna().mul(np.tile(np.arange(DAYS), len(frame) // DAYS), axis=0)

    def build_rolling_window(columns, length=WINDOW, min_count=1):
        return columns.groupby(person).rolling(length, min_periods=min_count)

    earlier = build_rolling_window(values.groupby(person).shift(WINDOW), BASELINE, 3)
    mean, std, base_mean, base_std, count, times, squares, products = (
        statistic.to_numpy()
        for statistic in (
            *(
                build_rolling_window(values).mean(),
                build_rolling_window(values).std(),
                earlier.mean(),
                earlier.std(),
            ),
            *(
                build_rolling_window(terms).sum()
                for terms in (values.notna(), time, time**2, time * values)
            ),
        )
    )
    last = values.groupby(person).ffill(WINDOW - 1).to_numpy()
    with np.errstate(invalid="ignore", divide="ignore"):
        slope = np.where(
            count > 1, (products - times * mean) / (squares - times**2 / count), np.nan
        )
    z = [((value - base_mean) / base_std).clip(-10, 10) for value in (last, mean)]
    changes = [(value - base_mean) / abs(base_mean) for value in (mean, last)]
    return [mean, std, slope, last, 1 - count / WINDOW, base_mean, base_std, *z, *changes]


def summarize_with_mlforecast(frame):
    """Its lags start at 1, so row t + 1 holds the window that ends at t."""
    transforms = {
        1: [lags.RollingMean(WINDOW, 1), lags.RollingStd(WINDOW, 2)],
        1 + WINDOW: [lags.RollingMean(BASELINE, 3), lags.RollingStd(BASELINE, 3)],
    }
    model = MLForecast([], freq="D", lag_transforms=transforms)
    return [
        model.preprocess(frame[["unique_id", "ds", s]], target_col=s, dropna=False).iloc[:, 3:]
        for s in SENSORS
    ]


def summarize_with_coreforecast(columns):
    """Run mlforecast's compiled kernels on arrays. Unlike mlforecast, they can skip NaN."""
    transforms = [
        kernels.RollingMean(0, WINDOW, 1, skipna=True),
        kernels.RollingStd(0, WINDOW, 2, skipna=True),
        kernels.RollingMean(WINDOW, BASELINE, 3, skipna=True),
        kernels.RollingStd(WINDOW, BASELINE, 3, skipna=True),
    ]
    bounds = np.arange(0, columns.shape[1] + 1, DAYS, dtype=np.int32)
    return [[t.transform(GroupedArray(column, bounds)) for t in transforms] for column in columns]


def time_best_of_three(function):
    return min((time_call(function) for _ in range(3)), key=lambda run: run[0])


def compare_implementations(
    label, peer_name, run_mindcast, run_peer, align_result=np.asarray, rows=slice(None)
):
    mindcast_seconds, mindcast_result = time_best_of_three(run_mindcast)
    seconds, peer_result = time_best_of_three(run_peer)
    for actual, expected in zip(mindcast_result, align_result(peer_result), strict=True):
        np.testing.assert_allclose(actual[rows], expected[rows], rtol=1e-4, atol=1e-4)
    times = {
        "mindcast": mindcast_seconds,
        "its seconds": seconds,
        "ratio": seconds / mindcast_seconds,
    }
    return {"statistics": label, "beside": peer_name} | times


def main(people):
    gaps = make_table(people, missing=0.15)
    complete = make_table(people, missing=0)
    gaps_study = convert_to_study(gaps)
    complete_study = convert_to_study(complete)
    windows = build_all_windows(gaps_study)
    columns = np.ascontiguousarray(gaps[SENSORS].T)
    day = np.arange(len(complete)) % DAYS
    rows = [
        compare_implementations(
            "all 11, from the table",
            "pandas",
            lambda: build_all_windows(gaps_study).summary.values(),
            lambda: summarize_with_pandas(gaps),
        ),
        compare_implementations(
            "4, from a table without gaps",
            "mlforecast",
            lambda: compute_four_statistics(build_all_windows(complete_study)),
            lambda: summarize_with_mlforecast(complete),
            lambda frames: np.roll(np.transpose(frames), -1, axis=1),
            day < DAYS - 1,
        ),
        compare_implementations(
            "4, from arrays",
            "coreforecast",
            lambda: compute_four_statistics(windows),
            lambda: summarize_with_coreforecast(columns),
            lambda arrays: np.transpose(arrays, (1, 2, 0)),
            day >= WINDOW + BASELINE,  # before that, its minimum count includes NaNs
        ),
    ]
    print_table(rows, 2)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1000)
