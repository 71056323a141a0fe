"""The weekly forecast of 1,000 people × 365 days, and the list's worth on the benchmark studies.

usage: python -m benchmarks.weekly speed [PEOPLE DAYS] | quality PRIORS

PRIORS is the directory from `python -m benchmarks.prior`,
so that no study is scored by weights that saw it.
"""

import statistics
import sys
import tempfile
from dataclasses import replace
from datetime import date, timedelta
from pathlib import Path

import polars as pl

import mindcast
from benchmarks.common import (
    evaluate_without_report,
    get_study_path,
    print_table,
    run_command,
    run_python,
    use_prior_without,
)
from mindcast.simulation import FIRST_DAY

LIST_STUDIES = ("pmdata", "jang", "lifesnaps", "covidaffect", "ssaqs", "westhoff", "openplay")
CAPACITY = 3  # the studies have a few dozen people at most in any week
ALERT_RULE = {"name": "Self-harm", "column": "self_harm", "above": 0, "instructions": "Phone."}
ANSWERS_PER_ALERT = 10_000
REPEAT_COUNT = 3
BASELINE_SCRIPT = "import sys, pandas; [pandas.read_csv(path) for path in sys.argv[1:]]"
API_SCRIPT = "import sys, mindcast; mindcast.forecast(*sys.argv[1:3], output=sys.argv[3])"


def save_speed_study(
    output_directory, participant_count, day_count, answers_per_alert=ANSWERS_PER_ALERT
):
    """Write a simulated study whose data end today, with an alert rule and some open alerts."""
    simulation = mindcast.simulate(participant_count, day_count)
    today = date.today()
    date_shift = today - (FIRST_DAY + timedelta(day_count - 1))
    sensors, answers = (
        table.with_columns(pl.col("date") + date_shift).filter(pl.col("date") <= today)
        for table in (simulation.sensors, simulation.answers)
    )
    is_alert = pl.int_range(pl.len()) % answers_per_alert == answers_per_alert - 1
    answers = answers.with_columns(is_alert.cast(pl.Int8).alias(ALERT_RULE["column"]))
    keys = simulation.keys | {"alerts": [ALERT_RULE]}
    return replace(simulation, sensors=sensors, answers=answers, keys=keys).save(output_directory)


def measure_speed(participant_count=1000, day_count=365):
    """Time the whole commands `fit` and `forecast`, and a process that calls the Python API."""
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        study = save_speed_study(directory, participant_count, day_count)
        model = directory / "model"
        output = directory / "week"
        fit_seconds = run_command("fit", study, "-o", model).cpu_seconds
        # The first run of a study records its alerts, and may bundle the chart scripts.
        run_command("forecast", model, study, "-o", output)
        page_megabytes = (output / "review.html").stat().st_size / 1e6
        alert_count = pl.read_csv(output / "alerts.csv").height

        command = ("-m", "mindcast", "forecast")
        runs = {
            "forecast": (*command, model, study, "-o", output),
            "forecast without a model": (*command, study, "-o", output),
            "mindcast.forecast()": ("-c", API_SCRIPT, model, study, output),
            "baseline: pandas reads the tables": (
                "-c",
                BASELINE_SCRIPT,
                directory / "sensors.csv",
                directory / "answers.csv",
            ),
        }
        rows = [{"command": "fit", "CPU seconds": fit_seconds}]
        for label, arguments in runs.items():
            seconds = [run_python(*arguments).cpu_seconds for _ in range(REPEAT_COUNT)]
            rows.append({"command": label, "CPU seconds": statistics.median(seconds)})
        print_table(rows, 1)
        print(f"review.html: {page_megabytes:.1f} MB, with {alert_count} open alerts\n")


def measure_list_quality(priors):
    """Score the list's precision and recall, and the 80% range, on the `calendar` split."""
    rows = []
    for name in LIST_STUDIES:
        study = mindcast.load_study(get_study_path(name))
        review = study.spec.review.model_copy(update={"capacity": CAPACITY})
        study = replace(study, spec=study.spec.model_copy(update={"review": review}))
        with use_prior_without(name, Path(priors)):
            results = evaluate_without_report(
                study, models=["last", "personal"], horizons=[1], split="calendar"
            )
        ranges = results.scores.filter(pl.col("metric").str.starts_with("range_"))
        both = pl.concat(t.select("model", "metric", "value") for t in (results.backtest, ranges))
        table = both.pivot("metric", index="model", values="value", aggregate_function="mean")
        # The columns above are means over all targets. These two are the ranking target's alone.
        ranking_target, _ = results.list_replay.ranking_key
        ranking_scores = results.backtest.filter(target=ranking_target).pivot(
            "metric", index="model", values="value"
        )
        table = table.join(
            ranking_scores.select("model", "precision", "recall"),
            on="model",
            suffix=" (ranking target)",
            maintain_order="left",
        )
        rows.append(table.select(pl.lit(name).alias("study"), pl.all()))
    print_table(pl.concat(rows))


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["speed"]:
            measure_speed()
        case ["speed", participant_count, day_count]:
            measure_speed(int(participant_count), int(day_count))
        case ["quality", priors]:
            measure_list_quality(priors)
        case _:
            sys.exit(__doc__)
