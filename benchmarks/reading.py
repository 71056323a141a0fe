"""Time and peak memory of reading, each in its own process beside a bare read of the same file.

usage: python -m benchmarks.reading [--full]

--full uses 10,000 people and a 1 GB Apple Health export, in place of a tenth of each.
"""

import json
import subprocess
import sys
import tempfile
from datetime import date, datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.common import get_study_path, print_table, run_command

MINDCAST_READER = "from mindcast.api.load import read_study as read"
CSV_READER = "from polars import read_csv as read"
XML_READER = """from xml.etree.ElementTree import iterparse
def read(path):
    for _, element in iterparse(path):
        element.clear()"""
JSON_READER = """import json, pathlib
def read(directory):
    [json.loads(file.read_bytes()) and None for file in pathlib.Path(directory).rglob("*.json")]"""
# The peak that the kernel reports to a parent would include the parent's own, from before exec.
TIMING_SCRIPT = """
import json, sys, time
start = time.perf_counter()
read(sys.argv[1])
peak = next(line for line in open("/proc/self/status") if line.startswith("VmHWM"))
print(json.dumps([time.perf_counter() - start, int(peak.split()[1]) / 1000]))"""


def measure_reader(reader, path):
    process = subprocess.run(
        [sys.executable, "-c", reader + TIMING_SCRIPT, path], stdout=subprocess.PIPE, check=True
    )
    return json.loads(process.stdout)


def write_cohort(directory, people):
    rng = np.random.default_rng(0)
    days = pl.date_range(date(2024, 1, 1), date(2024, 12, 30), eager=True)
    with (directory / "days.csv").open("wb") as file:
        for first in range(0, people, 100):
            keys = pl.DataFrame({"id": range(first, first + 100)}).join(
                days.to_frame("date"), how="cross"
            )
            sensors = {f"s_{n}": rng.normal(50, 9, keys.height).round(2) for n in range(50)}
            rows = keys.hstack(pl.DataFrame(sensors | {"mood": rng.integers(1, 6, keys.height)}))
            rows.write_csv(file, include_header=first == 0)
    (directory / "study.toml").write_text(
        '[[tables]]\npath = "days.csv"\nparticipant = "id"\ntime = "date"\n[targets]\n'
        'mood = { levels = [1, 2, 3, 4, 5], worse = "low" }\n[concepts]\nall = ["s_*"]\n'
    )


def write_apple_export(directory, size):
    kinds = (
        ("StepCount", "count", "Phone"),
        ("StepCount", "count", "Watch"),
        ("HeartRate", "count/min", "Watch"),
    )
    moment = datetime(2018, 1, 1)
    with (directory / "export.xml").open("w") as file:
        written = file.write("<HealthData>\n")
        while written < size:
            moment += timedelta(minutes=3)
            timestamp = f'"{moment} +0100"'
            for kind, unit, device in kinds:
                written += file.write(
                    f' <Record type="HKQuantityTypeIdentifier{kind}" sourceName="{device}" '
                    f'sourceVersion="10.1" unit="{unit}" creationDate={timestamp} '
                    f"startDate={timestamp} "
                    f'endDate={timestamp} value="{60 + moment.minute}"/>\n'
                )
        file.write("</HealthData>\n")
    (directory / "apple.toml").write_text(
        '[[tables]]\npath = "export.xml"\nparticipant_id = "p1"\ntime = "date"\n'
        '[concepts]\nall = ["steps", "heart_mean"]\n'
    )


def measure_init_and_check(data, directory):
    study = directory / "drafted.toml"
    runs = run_command("init", data, "-o", study), run_command("check", study, "-o", directory)
    return sum(run.seconds for run in runs), 1000 * max(run.peak_gigabytes for run in runs)


def main():
    scale = 10 if "--full" in sys.argv else 1
    rows = {}
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory)
        jang = get_study_path("jang")
        pmdata = jang.resolve().parents[1] / "studies/pmdata"
        rows["Jang's table"] = (
            measure_reader(MINDCAST_READER, jang),
            measure_reader(CSV_READER, jang.with_suffix(".csv")),
        )
        rows["PMData, init and check"] = (
            measure_init_and_check(pmdata, directory),
            measure_reader(JSON_READER, pmdata),
        )
        for people in (100 * scale, 1000 * scale):
            write_cohort(directory, people)
            mindcast_usage = measure_reader(MINDCAST_READER, directory / "study.toml")
            baseline_usage = measure_reader(CSV_READER, directory / "days.csv")
            rows[f"{people:,} people × 365 days × 50"] = mindcast_usage, baseline_usage
        write_apple_export(directory, scale * 100_000_000)
        mindcast_usage = measure_reader(MINDCAST_READER, directory / "apple.toml")
        baseline_usage = measure_reader(XML_READER, directory / "export.xml")
        rows[f"Apple Health, {scale / 10:g} GB"] = mindcast_usage, baseline_usage
    names = ["input", "seconds", "peak MB", "bare seconds", "bare peak MB"]
    table = [
        (name, *mindcast_usage, *baseline_usage)
        for name, (mindcast_usage, baseline_usage) in rows.items()
    ]
    print_table(pl.DataFrame(table, names, orient="row"))


if __name__ == "__main__":
    main()
