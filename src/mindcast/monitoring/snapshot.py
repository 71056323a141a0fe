"""A study as it was known at the end of one day, with its enrolled participants and its alerts."""

from dataclasses import dataclass, replace
from datetime import date, timedelta
from functools import cached_property

import numpy as np
import polars as pl

from mindcast.alerts.state import AlertState
from mindcast.alerts.update import replay_alert_state, update_alert_store
from mindcast.samples.time_keys import EPOCH
from mindcast.study import Study
from mindcast.study.as_of import get_study_today, resolve_as_of_date, truncate_study
from mindcast.study.cadence import DAYS_PER_WEEK

MAX_CURRENT_AGE_DAYS = DAYS_PER_WEEK


@dataclass(frozen=True, eq=False)
class StudySnapshot:
    """The inputs of a weekly review."""

    # It has no answer or reading after `day`, and all enrolled participants, with data or not.
    study: Study
    day: date
    alert_state: AlertState  # as of today, whatever `day` is, unless this is a replay
    postdated_count: int = 0  # rows that were excluded because they are dated in the future

    @property
    def alerts(self) -> pl.DataFrame:
        """The open alerts, including those of participants who have left the study."""
        return self.alert_state.alerts

    @property
    def read_errors(self) -> list[str]:
        """The messages about unreadable data, except those already in `alert_state.failures`."""
        messages = self.alert_state.study.faults["message"].unique(maintain_order=True)
        return [message for message in messages if message not in self.alert_state.failures]

    @cached_property
    def enrolled_indices(self) -> np.ndarray:
        """The indices in `study.participants` of the participants enrolled on `day`."""
        return find_enrolled_participants(self.study, np.array([self.day_number]))[1]

    @property
    def enrolled_ids(self) -> list[str]:
        return [self.study.participants[index] for index in self.enrolled_indices]

    @property
    def day_number(self) -> int:
        """`day` as days since `EPOCH`."""
        return (self.day - EPOCH).days

    @property
    def age_days(self) -> int:
        """The number of days from `day` to today."""
        return (get_study_today(self.study) - self.day).days

    @property
    def is_stale(self) -> bool:
        return self.age_days > MAX_CURRENT_AGE_DAYS


def create_snapshot(
    study: Study, day: date, alert_state: AlertState, postdated_count: int = 0
) -> StudySnapshot:
    """Create the snapshot of `study` at the end of `day`. This reads and writes no file."""
    known_study = _add_participants_without_data(truncate_study(study, day), day)
    return StudySnapshot(known_study, day, alert_state, postdated_count)


def update_store_and_create_snapshot(
    study: Study,
    as_of: date | str | None = None,
    replay: bool = False,
    previous: StudySnapshot | None = None,
) -> StudySnapshot:
    """Record today's alerts in the store, and create the snapshot as of `as_of`.

    `as_of` defaults to the study's last date. With `replay`, the alerts are those of that date,
    and the store is not written. `previous` is an earlier snapshot of the same run.
    """
    day, postdated_count = resolve_as_of_date(study, as_of)
    if replay:
        alert_state = replay_alert_state(study, day)
    else:
        alert_state = update_alert_store(study, previous.alert_state if previous else None)
    return create_snapshot(study, day, alert_state, postdated_count)


def build_status_table(
    snapshot: StudySnapshot, target_name: str, horizon: int, statuses: np.ndarray
) -> pl.DataFrame:
    """Build the leading columns of ``forecasts.csv``. An open alert overrides `statuses`."""
    has_alert = pl.col("participant").is_in(snapshot.alerts["participant"].implode())
    model_status = pl.Series(statuses, dtype=pl.String)
    return pl.DataFrame({"participant": snapshot.enrolled_ids}, {"participant": pl.String}).select(
        "participant",
        date=snapshot.day + timedelta(horizon),
        target=pl.lit(target_name),
        horizon=pl.lit(horizon, pl.Int64),
        status=pl.when(has_alert).then(pl.lit("alert")).otherwise(model_status),
    )


def find_enrolled_participants(study: Study, days: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Find every pair of one of `days` and a participant enrolled on it, as two arrays.

    A participant without a start date is enrolled from their first row.
    """
    # Only a row that starts a run of one participant's rising dates can have their first date.
    starts_run = pl.any_horizontal(
        pl.col("participant").ne_missing(pl.col("participant").shift()),
        pl.col("date") < pl.col("date").shift(),
    )
    rows = pl.concat(
        table.select("participant", "date").filter(starts_run)
        for table in (study.days, study.answers)
    )
    periods = (
        rows.group_by("participant")
        .agg(pl.col("date").min())
        .join(study.enrollment.drop(study.groups), on="participant", how="left")
        .sort("participant")
        .select(
            first_day=pl.coalesce("start", "date").cast(pl.Int64),
            last_day=pl.min_horizontal(
                pl.col("end").cast(pl.Int64), pl.col("withdrawn").cast(pl.Int64) - 1
            ),
        )
    )
    first_days, last_days = periods.to_numpy().T
    has_started = first_days <= days[:, None]
    has_ended = days[:, None] > last_days  # False where the last day is NaN
    day_indices, participants = np.nonzero(has_started & ~has_ended)
    return days[day_indices], participants


def _add_participants_without_data(study: Study, day: date) -> Study:
    """Add an empty day for each listed participant without rows, so that the review shows them."""
    listed = study.enrollment.select("participant", date=day)
    missing = listed.filter(~pl.col("participant").is_in(study.participants))
    if missing.is_empty():
        return study
    days = pl.concat([study.days, missing], how="diagonal").sort("participant", "date")
    return replace(study, days=days)
