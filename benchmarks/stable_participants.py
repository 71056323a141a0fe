"""How often the list flags simulated participants who are stable, and those who rise sharply.

usage: python -m benchmarks.stable_participants [SEED]

Each participant's latent distress is a constant trait plus AR(1) noise, cut into equal levels.
Stable participants have traits in the better third of the scale, so any flag is a false positive.
Rising participants have `RISE` added to their last four answers.
"""

import sys
from datetime import date, timedelta
from itertools import product

import numpy as np
import polars as pl
from scipy.signal import lfilter

import mindcast
from benchmarks.common import print_table

STABLE_COUNT = 1000
RISING_COUNT = 200
CHRONIC_COUNT = 400  # their high answers keep the cohort's high levels at the worse half
ANSWER_COUNT = 32
FIRST_DATE = date(2024, 1, 1)
LEVEL_COUNTS = (2, 4, 5, 11)
GAP_DAYS = (1, 7)
# The following are fractions of the scale.
STABLE_TRAIT_RANGE = (0, 1 / 3)
CHRONIC_TRAIT_RANGE = (0.5, 1)
NOISE_SD_RANGE = (0.05, 0.2)
RISE = np.array([1, 1, 3, 2]) / 3 * 0.75
DAILY_AUTOCORRELATION = 0.3


def simulate_severities(rng, count, trait_range, gap_days):
    """Return latent answers of shape (count, ANSWER_COUNT), where 0 is best and 1 is worst."""
    correlation = DAILY_AUTOCORRELATION**gap_days
    innovations = rng.normal(size=(count, ANSWER_COUNT)) * np.sqrt(1 - correlation**2)
    noise = lfilter([1], [1, -correlation], innovations)
    return rng.uniform(*trait_range, (count, 1)) + rng.uniform(*NOISE_SD_RANGE, (count, 1)) * noise


def simulate_study(level_count, gap_days, seed):
    """Return a study's keys. Each participant's id starts with the name of their group."""
    rng = np.random.default_rng([seed, level_count, gap_days])
    groups = {
        "stable": simulate_severities(rng, STABLE_COUNT, STABLE_TRAIT_RANGE, gap_days),
        "rising": simulate_severities(rng, RISING_COUNT, STABLE_TRAIT_RANGE, gap_days),
        "chronic": simulate_severities(rng, CHRONIC_COUNT, CHRONIC_TRAIT_RANGE, gap_days),
    }
    groups["rising"][:, -len(RISE) :] += RISE
    ids = [f"{name}-{index}" for name, rows in groups.items() for index in range(len(rows))]
    dates = [FIRST_DATE + timedelta(gap_days * index) for index in range(ANSWER_COUNT)]
    levels = np.rint(np.vstack(list(groups.values())).clip(0, 1) * (level_count - 1))
    answers = pl.DataFrame(
        {"id": np.repeat(ids, ANSWER_COUNT), "date": dates * len(ids), "item": levels.ravel()}
    )
    return {
        "tables": [{"data": answers, "participant": "id", "time": "date"}],
        "targets": {"item": {"levels": list(range(level_count)), "worse": "high"}},
    }


def measure_flag_rates(seed):
    """Print the percentage of each group that `forecast` marks as elevated on the last day."""
    rows = []
    for level_count, gap_days in product(LEVEL_COUNTS, GAP_DAYS):
        checklist = mindcast.forecast(None, simulate_study(level_count, gap_days, seed)).checklist
        row = {"levels": level_count, "days between answers": gap_days}
        for group in ("stable", "rising"):
            members = checklist.filter(pl.col("participant").str.starts_with(group))
            row[f"{group} flagged %"] = 100 * (members["status"] == "elevated").mean()
        rows.append(row)
    print_table(rows, 1)


if __name__ == "__main__":
    measure_flag_rates(int(sys.argv[1]) if sys.argv[1:] else 0)
