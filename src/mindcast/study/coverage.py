"""Which days have sensor data and answers, and how the answers are spread over levels."""

import numpy as np
import polars as pl

from mindcast.study.study import DAY_KEYS, Study


def compute_daily_coverage(study: Study) -> pl.DataFrame:
    """Return one row for each participant-day with any data, flagged `sensed` and `answered`."""
    # The test of `date` is always false. It keeps the expression valid without sensor columns.
    has_sensor_value = pl.any_horizontal(
        pl.col("date").is_null(), pl.col(study.sensors).is_not_null()
    )
    sensed_days = study.days.select(*DAY_KEYS, sensed=has_sensor_value).filter("sensed")
    answered_days = study.answers.select(*DAY_KEYS, answered=True).unique()
    days = sensed_days.join(answered_days, on=DAY_KEYS, how="full", coalesce=True)
    return days.with_columns(pl.col("sensed", "answered").fill_null(False)).sort(DAY_KEYS)


def compute_participant_coverage(study: Study) -> pl.DataFrame:
    """Return each participant's `first` and `last` date, and three counts of days.

    `days` counts the calendar days from `first` to `last`, of which `sensed` have sensor data and
    `answered` have an answer.
    """
    first_date = pl.col("date").min()
    last_date = pl.col("date").max()
    return (
        compute_daily_coverage(study)
        .group_by("participant", maintain_order=True)
        .agg(
            first=first_date,
            last=last_date,
            days=(last_date - first_date).dt.total_days() + 1,
            sensed=pl.sum("sensed"),
            answered=pl.sum("answered"),
        )
    )


def compute_concept_coverage(study: Study) -> pl.DataFrame:
    """Return the fractions of days on which each concept has `none`, `some` or `all` columns.

    The fractions are of all days from each participant's first to their last. `without` counts
    the participants who have no value of the concept on any day.
    """
    participants = compute_participant_coverage(study)
    total_days = max(int(participants["days"].sum()), 1)
    rows = []
    for concept, columns in study.concepts.items():
        value_count = pl.sum_horizontal(pl.col(columns).is_not_null())
        covered_days = study.days.select("participant", value_count=value_count).filter(
            pl.col("value_count") > 0
        )
        complete_day_count = int((covered_days["value_count"] == len(columns)).sum())
        rows.append(
            (
                concept,
                len(columns),
                (total_days - covered_days.height) / total_days,
                (covered_days.height - complete_day_count) / total_days,
                complete_day_count / total_days,
                participants.height - covered_days["participant"].n_unique(),
            )
        )
    return pl.DataFrame(
        rows, ["concept", "columns", "none", "some", "all", "without"], orient="row"
    )


def count_answers_by_level(study: Study) -> pl.DataFrame:
    """Count the raw answers at each level of each target whose answers lie on its levels."""
    rows = []
    for target in study.targets.values():
        if not target.has_dated_levels:
            continue
        values = study.answers.filter(item=target.column)["value"].to_numpy()
        counts = np.bincount(target.get_level_indices(values), minlength=len(target.levels))
        for label, count in zip(target.labels, counts.tolist(), strict=True):
            rows.append((target.name, label, count))
    schema = {"target": pl.String, "level": pl.String, "answers": pl.Int64}
    return pl.DataFrame(rows, schema, orient="row")
