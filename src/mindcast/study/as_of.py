"""The date that a study has reached, and the study as it was known on an earlier date."""

from dataclasses import replace
from datetime import date, datetime
from zoneinfo import ZoneInfo

import polars as pl

from mindcast.study.study import Study
from mindcast.utils.errors import InputError


def get_study_now(study: Study) -> datetime:
    """Get the naive clock time in the study's time zone, or in the machine's if it has none."""
    timezone = study.spec.timezone
    return datetime.now(ZoneInfo(timezone) if timezone else None).replace(tzinfo=None)


def get_study_today(study: Study) -> date:
    """Get the date of `get_study_now`."""
    return get_study_now(study).date()


def find_last_data_date(study: Study, until: date) -> date | None:
    """Find the last date with an answer or a reading that is not after `until`."""
    return _collect_dates(study).filter(pl.col("date") <= until).max().item()


def parse_date_option(name: str, value: date | str) -> date:
    """Parse the `value` of the option `name` as an ISO date."""
    try:
        return datetime.fromisoformat(str(value)).date()
    except ValueError:
        message = f"The option `{name}` takes a date such as 2025-03-31; got {value!r}."
        raise InputError(message) from None


def resolve_as_of_date(study: Study, as_of: date | str | None) -> tuple[date, int]:
    """Parse `as_of`, or default to the study's last date that is not in the future.

    Also return the number of rows that the default excludes because they are dated in the future.
    """
    if as_of is not None:
        return parse_date_option("as_of", as_of), 0
    today = get_study_today(study)
    day = find_last_data_date(study, today) or find_last_data_date(study, date.max) or today
    return day, _collect_dates(study).filter(pl.col("date") > day).height


def truncate_study(study: Study, last_date: date) -> Study:
    """Remove the rows dated after `last_date`. Rows without a date stay."""
    is_later = pl.col("date") > last_date
    return replace(
        study,
        days=study.days.remove(is_later),
        answers=study.answers.remove(is_later),
        withdrawn_alerts=study.withdrawn_alerts.remove(is_later),
        faults=study.faults.remove(is_later),
        wake_times=study.wake_times.remove(is_later),
    )


def _collect_dates(study: Study) -> pl.DataFrame:
    return pl.concat([study.days.select("date"), study.answers.select("date")])
