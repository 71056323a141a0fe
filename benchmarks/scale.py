"""Time and memory of `evaluate` on large simulated studies of 365 days and three targets.

usage: python -m benchmarks.scale [default] [people] [complete] [learners] [wide]
"""

import sys
import tempfile
from pathlib import Path

import polars as pl

from benchmarks.common import print_table, run_command

DAYS = 365
LIGHT_MODELS = "cohort,last,person,history,personal"
CASES = {
    "default": [(10_000, 50, ""), (10_000, 50, "", "0,1")],
    "people": [(1000, 50, LIGHT_MODELS), (10_000, 50, LIGHT_MODELS)],
    "complete": [(1000, 50, LIGHT_MODELS, "1", True), (10_000, 50, LIGHT_MODELS, "1", True)],
    "learners": [(1000, 50, "cit"), (1000, 50, "xgboost")],
    "wide": [(200, 2000, "")],
}


def fill_gaps(path):
    """Give every participant a complete row on every day, by forward and backward filling."""
    table = pl.scan_csv(path, try_parse_dates=True)
    days = table.select(pl.col("date").unique().sort().head(DAYS))
    grid = table.select(pl.col("id").unique()).join(days, how="cross")
    values = pl.exclude("id", "date").forward_fill().backward_fill().over("id")
    filled = grid.join(table, ["id", "date"], "left").sort("id", "date").with_columns(values)
    filled.collect().write_csv(path)


def measure_evaluation(people, features, models, horizons="1", complete=False):
    size = {"people": people, "days": DAYS, "features": features}
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory)
        run_command(
            "simulate", "-o", directory, *(f"--{name}={value}" for name, value in size.items())
        )
        for name in ("sensors.csv", "answers.csv") if complete else ():
            fill_gaps(directory / name)
        options = "--models", models, "--horizons", horizons
        usage = run_command("evaluate", directory / "study.toml", "-o", directory, *options)
        columns = {"CPU seconds": usage.cpu_seconds}
        columns |= {"page MB": (directory / "report.html").stat().st_size / 1e6}
        return (
            size
            | {"models": models or "default", "horizons": horizons}
            | usage.to_columns()
            | columns
        )


if __name__ == "__main__":
    for part in sys.argv[1:] or CASES:
        print_table([measure_evaluation(*case) for case in CASES[part]], 1)
