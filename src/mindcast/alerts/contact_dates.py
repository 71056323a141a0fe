"""Parse the dates of the contact log, which a spreadsheet saves in its own order.

A short log seldom has a date that settles the order of day and month. But a logged call is neither
in the future nor before the study, and the store knows the dates that it has already imported.
"""

import datetime as dt
from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple, get_args

import polars as pl

from mindcast.io.diagnostics import ErrorCollector
from mindcast.io.timestamps import is_plausible_date, parse_local_times
from mindcast.study import Study
from mindcast.study.table_spec import DateOrder, SourceSpec

DATE_ORDERS: tuple[DateOrder, ...] = get_args(DateOrder.__value__)


class ContactTime(NamedTuple):
    """One interpretation of a cell."""

    date: dt.date
    time: dt.datetime | None


def parse_contact_times(
    study: Study,
    rows: pl.DataFrame,
    source: SourceSpec,
    date_range: tuple[dt.date, dt.date],
    known_dates: Sequence[Collection[dt.date]],
) -> list[set[ContactTime]]:
    """Return the interpretations that remain for each row: one, unless it is invalid or ambiguous.

    Parameters
    ----------
    study
        Gives the time zone, and `[review] date_order`, which settles the order if it is set.
    rows
        The log, with its column `date`.
    source
        The keys that `rows` were read with.
    date_range
        The first and the last date that a contact is likely to have.
    known_dates
        For each row, the dates of the contacts that the store has with its participant.
    """
    orders = DATE_ORDERS
    if configured_order := study.spec.review.date_order:
        orders = (configured_order,)
    elif rows["date"].cast(pl.String).str.contains(r"^\d{4}-").all():
        orders = ("year-first",)  # every order gives the same result
    columns = [_parse_in_order(study, rows, source, order) for order in orders]
    times_by_row = [
        {order: time for order, time in zip(orders, times, strict=True) if time}
        for times in zip(*columns, strict=True)
    ]

    first_date, last_date = date_range
    likely_orders_by_row = [
        {order for order, time in times.items() if first_date <= time.date <= last_date}
        for times in times_by_row
    ]
    shared_orders = set(orders).intersection(*filter(None, likely_orders_by_row))
    known_counts = Counter(
        order
        for times, dates in zip(times_by_row, known_dates, strict=True)
        for order, time in times.items()
        if time.date in dates
    )
    # A stored date outweighs `date_range`, whose start moves with a rolling export.
    if known_counts:
        max_count = max(known_counts.values())
        known_orders = {order for order, count in known_counts.items() if count == max_count}
        shared_orders = (shared_orders & known_orders) or known_orders

    interpretations = []
    for times, likely_orders in zip(times_by_row, likely_orders_by_row, strict=True):
        row_orders = (likely_orders & shared_orders) or likely_orders or times.keys()
        interpretations.append({times[order] for order in row_orders})
    return interpretations


def _parse_in_order(
    study: Study, rows: pl.DataFrame, source: SourceSpec, order: DateOrder
) -> list[ContactTime | None]:
    """Parse the column as calendar dates. The study's `day_starts` is for answers only."""
    times = parse_local_times(
        rows,
        "date",
        source.model_copy(update={"date_order": order}),
        study.spec.timezone,
        error_policy=ErrorCollector(),
    )
    is_plausible = is_plausible_date(times["date"])
    return [
        ContactTime(date, time) if is_valid else None
        for date, time, is_valid in zip(times["date"], times["time"], is_plausible, strict=True)
    ]
