"""The weekly check-on list: always the alerts, and the forecasts if a model can make them."""

from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from mindcast.alerts.messages import list_alerted_participants
from mindcast.monitoring.data_sufficiency import (
    compute_staleness_threshold,
    find_last_data_dates,
    has_recent_sensing,
)
from mindcast.monitoring.snapshot import StudySnapshot, build_status_table
from mindcast.samples import SampleBuilder
from mindcast.study import Target
from mindcast.study.cadence import DAYS_PER_WEEK
from mindcast.utils.errors import InputError
lazy from mindcast.monitoring.follow_up import evaluate_contacts
lazy from mindcast.monitoring.forecasts import forecast_cohort
lazy from mindcast.monitoring.overall_status import get_rules_by_key
lazy from mindcast.monitoring.ranking import rank_participants

# A dataclass resolves a lazy import in its annotations, which would load the models before the
# alerts are saved.
if TYPE_CHECKING:
    from mindcast.models.persistence import ModelArtifact
    from mindcast.monitoring.forecasts import CohortForecasts

# In display order. Only participants in "check on" count towards the capacity.
SECTIONS = ("alert", "fell silent", "check on", "beyond capacity", "done", "unranked")
CHECKLIST_COLUMNS = (
    "rank",
    "participant",
    "status",
    "reason",
    "risk",
    "last_week",
    "last_answer",
    "last_reading",
    "quiet",
    "unworn",
    "last_contact",
    "note",
    "last_attempt",
    "section",
    "contacted_by",
)


@dataclass(frozen=True, eq=False)
class WeeklyChecklist:
    """The results of one weekly review."""

    snapshot: StudySnapshot
    forecasts: CohortForecasts | None = None
    failure: str | None = None  # why there are no forecasts

    @cached_property
    def forecast_table(self) -> pl.DataFrame:
        """The contents of ``forecasts.csv``.

        Without forecasts it still lists all participants, so that it replaces last week's file.
        """
        if self.forecasts:
            return self.forecasts.table
        spec = self.snapshot.study.spec
        statuses = np.full(len(self.snapshot.enrolled_indices), "no-data")
        frames = [
            build_status_table(self.snapshot, target_name, spec.review.horizon, statuses)
            for target_name in spec.targets or [""]
        ]
        return pl.concat(frames).with_columns(likely=None).sort("participant", maintain_order=True)

    @property
    def target(self) -> Target | None:
        """The target that ranks the list, or None if the study could not be read."""
        if self.forecasts:
            return self.forecasts.target
        study = self.snapshot.study
        return study.targets.get(study.spec.review.target or next(iter(study.targets), ""))

    @cached_property
    def participant_table(self) -> pl.DataFrame:
        """All enrolled participants, in the order of every output.

        The columns are `row`, an index into the arrays of `forecasts`, and `CHECKLIST_COLUMNS`.
        """
        return self.detailed_table.select("row", *CHECKLIST_COLUMNS)

    @property
    def worsened_ids(self) -> list[str]:
        """The participants who would be done, had they not answered worse since their contact."""
        table = self.detailed_table.filter("is_worse_since_contact", pl.col("section") != "alert")
        return table["participant"].to_list()

    @cached_property
    def detailed_table(self) -> pl.DataFrame:
        """`participant_table`, with the intermediate columns that decide each `section`."""
        snapshot = self.snapshot
        table = pl.DataFrame({"participant": snapshot.enrolled_ids}, {"participant": pl.String})
        table = _join_by_participant(
            table.with_row_index("row"), snapshot.alert_state.last_contacts
        )
        alerted_ids = list_alerted_participants(snapshot.alerts)
        alert_order = pl.col("participant").replace_strict(
            {participant: index for index, participant in enumerate(alerted_ids)},
            default=None,
            return_dtype=pl.Int64,
        )
        has_alert = alert_order.is_not_null()
        table = self._add_contact_flags(self._add_data_recency(table))
        table = self._add_statuses(table, is_exempt=has_alert | pl.col("has_current_contact"))
        section = (
            pl.when(has_alert)
            .then(pl.lit("alert"))
            .when(pl.col("fell_silent") & ~pl.col("is_silence_covered"))
            .then(pl.lit("fell silent"))
            .when("has_current_contact")
            .then(pl.lit("done"))
            .when("is_listed")
            .then(pl.lit("check on"))
            .when(pl.col("rank").is_not_null())
            .then(pl.lit("beyond capacity"))
            .otherwise(pl.lit("unranked"))
        )
        status = pl.when(has_alert).then(pl.lit("alert")).otherwise("status")
        reason = pl.concat_str("reason", "contact_reason", separator="; ", ignore_nulls=True)
        table = table.with_columns(status=status, section=section, reason=reason.replace("", None))
        return table.sort(
            pl.col("section").cast(pl.Enum(SECTIONS)),
            alert_order,
            "rank",
            -pl.col("recent_severity"),
            "participant",
            nulls_last=True,
        )

    def _add_contact_flags(self, table: pl.DataFrame) -> pl.DataFrame:
        """Add the columns of `evaluate_contacts`. Without forecasts, no one is done."""
        if self.forecasts:
            return table.hstack(evaluate_contacts(self.forecasts, table["last_contact"]))
        return table.with_columns(
            has_current_contact=False,
            is_silence_covered=False,
            is_worse_since_contact=False,
            contact_reason=pl.lit(None, pl.String),
        )

    def _add_data_recency(self, table: pl.DataFrame) -> pl.DataFrame:
        """Add the columns `last_answer`, `last_reading`, `quiet` and `unworn`."""
        snapshot = self.snapshot
        study = snapshot.study
        target = self.target
        if not target or table.is_empty():
            null_date = pl.lit(None, pl.Date)
            return table.with_columns(
                last_answer=null_date, last_reading=null_date, quiet=None, unworn=None
            )
        if self.forecasts:
            windows = self.forecasts.windows
        else:
            days = np.full(len(snapshot.enrolled_indices), snapshot.day_number)
            windows = SampleBuilder(study).build_windows(snapshot.enrolled_indices, days)
        answer_age_days = (pl.lit(snapshot.day) - pl.col("last_answer")).dt.total_days()
        return _join_by_participant(table, find_last_data_dates(study, target)).with_columns(
            quiet=(answer_age_days >= compute_staleness_threshold(study, target)).fill_null(True),
            unworn=~has_recent_sensing(windows) & bool(study.sensors),
        )

    def _add_statuses(self, table: pl.DataFrame, is_exempt: pl.Expr) -> pl.DataFrame:
        """Add the columns of `rank_participants`, `recent_severity` and `last_week`."""
        forecasts = self.forecasts
        if not forecasts:
            null_number = pl.lit(None, pl.Float64)
            return table.with_columns(
                status=pl.lit("no-data"),
                reason=None,
                fell_silent=False,
                recent_severity=null_number,
                risk=null_number,
                rank=pl.lit(None, pl.UInt32),
                is_listed=False,
                last_week=None,
            )
        statuses = forecasts.risk_statuses
        ranking = rank_participants(
            np.full(table.height, self.snapshot.day_number),
            get_rules_by_key(statuses),
            forecasts.ranking_key,
            forecasts.weekly_risk.risk,
            self.snapshot.study.spec.review.capacity,
            table.select(is_exempt).to_series().to_numpy(),
        )
        severity = np.fmax.reduce([status.recent_severity for status in statuses.values()])
        previous_day = self.snapshot.day - timedelta(DAYS_PER_WEEK)
        previously_alerted = self.snapshot.alert_state.list_participants_alerted_on(previous_day)
        previous_statuses = forecasts.previous_statuses | dict.fromkeys(previously_alerted, "alert")
        return table.hstack(ranking).with_columns(
            recent_severity=pl.Series(severity, nan_to_null=True),
            last_week=pl.col("participant").replace_strict(
                previous_statuses, default=None, return_dtype=pl.String
            ),
        )


def build_checklist(snapshot: StudySnapshot, artifact: ModelArtifact | None) -> WeeklyChecklist:
    """Forecast with `artifact`, or else with the pretrained model, and make the list.

    Without `artifact` no model was requested, so an `InputError` only becomes the list's `failure`.
    """
    try:
        return WeeklyChecklist(snapshot, forecast_cohort(snapshot, artifact))
    except InputError as error:
        if artifact:
            raise
        return WeeklyChecklist(snapshot, None, str(error))


def _join_by_participant(table: pl.DataFrame, columns: pl.DataFrame) -> pl.DataFrame:
    return table.join(columns, on="participant", how="left", maintain_order="left")
