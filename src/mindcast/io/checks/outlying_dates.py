"""Find dates that are in the future, or far from the same participant's other dates."""

from collections.abc import Iterator
from datetime import date, timedelta

import polars as pl

from mindcast.io.checks.messages import format_column_sources, format_participant_days
from mindcast.study.study import DAY_KEYS, Study

MIN_ISOLATING_GAP = timedelta(days=180)
# A participant whose median gap is longer is measured too rarely for a day to be an outlier.
MAX_USUAL_GAP = MIN_ISOLATING_GAP / 4
# An isolated run is an outlier if it has at most this many days, and this fraction of all.
MAX_OUTLIER_RUN_DAYS = 7
MAX_OUTLIER_RUN_FRACTION = 0.25
LAST_DEVICE_DEFAULT_DAY = 7  # an unset clock starts in the first week of some year
MAX_LISTED_DAYS = 6


def check_outlying_dates(study: Study) -> Iterator[str]:
    """Find days in the future, and a few days that lie months from a participant's others."""
    days = pl.concat([study.days.select(DAY_KEYS), study.answers.select(DAY_KEYS)])
    days = days.unique().sort(DAY_KEYS)
    tomorrow = date.today() + timedelta(days=1)
    future_days = days.filter(pl.col("date") > tomorrow, not study.spec.simulated)
    isolated_days = _find_isolated_days(days, len(study.participants))
    isolated_days = isolated_days.join(future_days, on=DAY_KEYS, how="anti", maintain_order="left")

    for outliers, heading in (
        (future_days, "In the future"),
        (isolated_days, "Months from the same person's other days"),
    ):
        if outliers.is_empty():
            continue
        first_participant, first_date = outliers.select(DAY_KEYS).row(0)
        sensor_values = study.days.filter(participant=first_participant, date=first_date)
        sensors = [sensor for sensor in study.sensors if sensor_values[sensor].count()]
        items = study.answers.filter(participant=first_participant, date=first_date)["item"]
        yield (
            f"{heading}: {format_participant_days(outliers, MAX_LISTED_DAYS)}. The first is in "
            f"{format_column_sources(study, *items, *sensors)}. Correct a date that is mistyped, "
            "leave out a device's default with the table's `unless`, or set `date_order` if day "
            "and month were swapped."
        )


def _find_isolated_days(days: pl.DataFrame, participant_count: int) -> pl.DataFrame:
    """Return the short runs of `days` that a long gap separates from the participant's others."""
    day = pl.col("date")
    gap = day.diff()
    run_number = (gap > MIN_ISOLATING_GAP).fill_null(True).cum_sum().over("participant")
    run_length = pl.len().over("participant", "run_number")
    isolated_days = days.with_columns(run_number=run_number).filter(
        (run_length <= MAX_OUTLIER_RUN_DAYS)
        & (run_length <= MAX_OUTLIER_RUN_FRACTION * pl.len().over("participant"))
        & (gap.median().over("participant") < MAX_USUAL_GAP)
    )
    # If most participants have such a run, it is a planned wave of the study. Only an early date
    # that they share, and that looks like a device's default, is then suspicious.
    is_planned_wave = isolated_days["participant"].n_unique() * 2 > participant_count > 2
    if is_planned_wave:
        return isolated_days.filter(
            day.dt.ordinal_day() <= LAST_DEVICE_DEFAULT_DAY,
            pl.len().over("date") > 1,
            day < days["date"].median(),
        )
    return isolated_days
