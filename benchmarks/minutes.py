"""Days from a simulated year of minutes, compared with plain pandas.

python -m benchmarks.minutes [PEOPLE]
"""

import sys
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import polars as pl

import mindcast
from benchmarks.common import print_table, run_python

STUDY = """
[[tables]]
path = "{path}"
participant = "id"
time = "time"
rhythms = {{ steps = "count", asleep = "asleep" }}

[[tables]]
path = "mood.csv"
participant = "id"
time = "date"

[targets]
mood = {{ levels = [0, 1], worse = "low" }}

[concepts]
activity = ["steps_*"]
sleep = ["asleep_*"]
"""
LAYOUTS = {"a file a person": "people/*.csv", "one file": "all.csv"}


def write_minute_files(directory, people):
    time = pl.datetime_range(datetime(2024, 1, 1), datetime(2024, 12, 30, 23, 59), "1m", eager=True)
    hour = time.dt.hour().to_numpy()
    rng = np.random.default_rng(0)
    text = time.dt.to_string("%Y-%m-%d %H:%M:%S")
    (directory / "people").mkdir()
    with (directory / "all.csv").open("wb") as combined_file:
        for person in range(people):
            asleep = (hour + rng.integers(-1, 2, 365).repeat(1440)) % 24 < 8
            columns = {"steps": rng.poisson(9 * ~asleep + 0.1), "asleep": asleep.astype(int)}
            rows = pl.DataFrame({"id": f"P{person:03}", "time": text} | columns)
            rows.write_csv(directory / f"people/{person}.csv")
            rows.write_csv(combined_file, include_header=not person)
    (directory / "mood.csv").write_text("id,date,mood\nP000,2024-02-01,1\n")


def run_mindcast(directory, path):
    (directory / "study.toml").write_text(STUDY.format(path=path))
    mindcast.load_study(directory / "study.toml").days.write_parquet(directory / "mindcast.parquet")


def run_pandas(directory, path):
    def compute_m10_and_l5(hours):
        around = pd.concat([hours, hours])
        return around.rolling(10).mean().max(), around.rolling(5).mean().min()

    days = []
    for file in sorted(directory.glob(path)):
        for person, rows in pd.read_csv(file, parse_dates=["time"], index_col="time").groupby("id"):
            hourly = rows["steps"].resample("h").sum()
            for day, minutes in rows.groupby(pd.Grouper(freq="D")):
                span = slice(day - pd.Timedelta(days=6), minutes.index[-1])
                week = hourly[span]
                asleep = rows["asleep"][span]
                profile = week.groupby(week.index.hour).mean()
                m10, l5 = compute_m10_and_l5(hourly[day : span.stop])
                profile_m10, profile_l5 = compute_m10_and_l5(profile)
                parts = minutes["steps"].resample("6h").sum()
                days.append(
                    dict(zip(("night", "morning", "afternoon", "evening"), parts, strict=True))
                    | {"participant": person, "wear_minutes": minutes["steps"].count()}
                    | {
                        "m10": m10,
                        "l5": l5,
                        "ra": (profile_m10 - profile_l5) / (profile_m10 + profile_l5),
                    }
                    | {"is": profile.var(ddof=0) / week.var(ddof=0)}
                    | {"iv": (week.diff() ** 2).mean() / week.var(ddof=0)}
                    | {"minutes": minutes["asleep"].sum()}
                    | {"sri": 100 - 200 * asleep.diff(1440).abs().mean()}
                )
    pd.DataFrame(days).to_parquet(directory / "pandas.parquet")


def compute_largest_difference(directory):
    actual, expected = (
        pl.read_parquet(directory / f"{name}.parquet") for name in ("mindcast", "pandas")
    )
    actual = actual.drop("participant", "date").rename(lambda name: name.partition("_")[2])
    expected = expected.sort("participant", maintain_order=True).select(actual.columns)
    return np.nanmax(np.abs(actual.to_numpy() - expected.to_numpy()))


def main(people=100):
    with TemporaryDirectory() as name:
        write_minute_files(Path(name), int(people))
        rows = []
        for implementation, layout in (
            *((run_mindcast, x) for x in LAYOUTS),
            (run_pandas, "a file a person"),
        ):
            call = f"{implementation.__name__}(Path({name!r}), {LAYOUTS[layout]!r})"
            usage = run_python("-c", f"from benchmarks.minutes import *; {call}")
            rows.append({"way": implementation.__name__, "layout": layout} | usage.to_columns())
        print_table(rows, 1)
        print(f"Largest difference: {compute_largest_difference(Path(name)):.1e}")


if __name__ == "__main__":
    main(*sys.argv[1:])
