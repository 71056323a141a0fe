"""Decide whether the latest contact with each participant still covers how they are."""

import numpy as np
import polars as pl

from mindcast.monitoring.data_sufficiency import compute_staleness_threshold
from mindcast.monitoring.forecasts import CohortForecasts
from mindcast.monitoring.indicators import compute_severity
from mindcast.samples.answers import AnswerSeries
from mindcast.samples.time_keys import EPOCH
from mindcast.study import AdverseOutcome, Study
from mindcast.study.as_of import truncate_study
from mindcast.study.cadence import DAYS_PER_WEEK
from mindcast.utils.arrays import TOLERANCE

DONE_DAYS = DAYS_PER_WEEK  # for which a contact counts, its own day included
MIN_WORSENING_FRACTION = 0.25  # of the scale, above the mean of the answers before a contact
WORSE_SINCE_CONTACT = "worse since the call"
WORSE_ON_CONTACT_DAY = "worse on the day of the call"


def evaluate_contacts(forecasts: CohortForecasts, last_contacts: pl.Series) -> pl.DataFrame:
    """Compare `last_contacts`, one date or null per enrolled participant, with their answers.

    Returns
    -------
    polars.DataFrame
        One row per enrolled participant, with these columns:

        - `has_current_contact`: they were reached in the last `DONE_DAYS` days, and have not
          answered worse since.
        - `is_silence_covered`: they were reached on or after the day on which each silent target
          was first flagged.
        - `is_worse_since_contact`: they were reached in those days, and answered worse later.
        - `contact_reason`: the targets with such an answer, or with one on the day of the contact.
    """
    snapshot = forecasts.snapshot
    statuses = forecasts.risk_statuses
    contact_days = last_contacts.cast(pl.Int64).cast(pl.Float64).to_numpy()  # NaN for null
    contact_ages = (snapshot.alert_state.day - EPOCH).days - contact_days
    was_reached = (contact_ages >= 0) & (contact_ages < DONE_DAYS)
    contacts = pl.DataFrame(
        {"participant": snapshot.enrolled_ids, "contact_day": contact_days}
    ).filter(was_reached)
    # Like the contacts, the answers since them are today's, even with an earlier `as_of`.
    study = snapshot.alert_state.study
    if contacts.height:  # copying the tables is needless without a contact
        study = truncate_study(study, snapshot.alert_state.day)

    worse_since: dict[str, list[str]] = {}  # target names, by participant
    worse_same_day: dict[str, list[str]] = {}
    outcomes = {name: status.outcome for (name, _), status in statuses.items()}
    for name, outcome in outcomes.items():
        if contacts.is_empty() or not outcome.target.has_dated_levels:
            continue
        for participant, is_later in _find_worse_answers(study, outcome, contacts).iter_rows():
            (worse_since if is_later else worse_same_day).setdefault(participant, []).append(name)

    def format_reason(participant: str) -> str | None:
        if participant in worse_since:
            return f"{', '.join(worse_since[participant])}: {WORSE_SINCE_CONTACT}"
        if participant in worse_same_day:
            return f"{', '.join(worse_same_day[participant])}: {WORSE_ON_CONTACT_DAY}"
        return None

    is_worse = np.array([participant in worse_since for participant in snapshot.enrolled_ids])
    silence_days = np.fmax.reduce([status.silence_flag_days for status in statuses.values()])
    return pl.DataFrame(
        {
            "has_current_contact": was_reached & ~is_worse,
            "is_silence_covered": contact_days >= silence_days,
            "is_worse_since_contact": is_worse,
            "contact_reason": pl.Series(map(format_reason, snapshot.enrolled_ids), dtype=pl.String),
        }
    )


def _find_worse_answers(
    study: Study, outcome: AdverseOutcome, contacts: pl.DataFrame
) -> pl.DataFrame:
    """Find each `participant` with a worse answer on or after `contact_day`.

    `is_later` is False if the only such answer has the contact's date, so that their order is
    unknown.
    """
    target = outcome.target
    series = AnswerSeries.from_study(study, target.column, target.per_day)
    levels = target.get_level_indices(series.value)
    answers = pl.DataFrame(
        {
            "participant": pl.Series(study.participants, dtype=pl.String).gather(series.person),
            "day": series.day,
            "severity": compute_severity(target, levels),
            "is_high": outcome.adverse_level_mask[levels],
        }
    ).join(contacts, on="participant", maintain_order="left")
    staleness_days = compute_staleness_threshold(study, target)
    contact_day = pl.col("contact_day")
    return (
        answers.group_by("participant")
        .agg(
            is_later=_has_worse_answer(contact_day, staleness_days),
            is_same_day_or_later=_has_worse_answer(contact_day - 1, staleness_days),
        )
        .filter(pl.col("is_later") | pl.col("is_same_day_or_later"))
        .select("participant", "is_later")
    )


def _has_worse_answer(reference_day: pl.Expr, staleness_days: int) -> pl.Expr:
    """Check for a high answer after `reference_day` that is worse than those recent on that day.

    It must exceed their maximum, or else both the last of them and, by `MIN_WORSENING_FRACTION`,
    their mean. If no answer was recent, any high answer counts.
    """
    age = reference_day - pl.col("day")
    known = pl.col("severity").filter(age >= 0, age < staleness_days)
    worst_later = pl.col("severity").filter(age < 0, "is_high").max()
    is_worse = (worst_later > known.max()) | (
        (worst_later > known.last())
        & (worst_later - known.mean() >= MIN_WORSENING_FRACTION - TOLERANCE)
    )
    return is_worse.fill_null(worst_later.is_not_null())
