"""Read forecasts that were made by another tool, in the columns of `predictions.csv`."""

import re
from pathlib import Path
from typing import Any

import polars as pl

from mindcast.io.diagnostics import RAISE_ERRORS, raise_for_invalid_cells
from mindcast.io.frames import convert_to_text
from mindcast.io.internal_columns import SOURCE_LOCATION_COLUMNS, InternalColumn
from mindcast.io.numbers import convert_to_numbers, infer_decimal_mark
from mindcast.io.sources import read_source
from mindcast.io.timestamps import is_plausible_date, parse_clock_hours, parse_local_times
from mindcast.study.table_spec import SourceSpec
from mindcast.utils.csv_escaping import unescape_formulas
from mindcast.utils.errors import InputError

REQUIRED_COLUMNS = ("date", "target", "horizon")
OPTIONAL_COLUMNS = ("time", "model", "observed", "predicted")
PROBABILITY_COLUMN_PATTERN = re.compile(r"p\d+")
MAX_HORIZON_DAYS = 100_000
ROUNDING_MARGIN_SECONDS = 1e-6  # keeps a whole second from being truncated to the one before


def read_predictions(source: Any) -> tuple[pl.DataFrame, dict[str, str]]:
    """Read and validate predictions from a path or a frame.

    Returns
    -------
    predictions : polars.DataFrame
        Each row's source location, `participant`, `target`, `model`, `horizon`, `observed`,
        `predicted`, level probabilities, `date`, and `second` of the day. An optional column that
        is absent is null, except that `model` defaults to the file's name.
    hashes : dict of str to str
        The SHA-256 digest of the input.
    """
    path = Path(source) if isinstance(source, str | Path) else None
    spec = SourceSpec(
        path=str(path) if path else None, data=None if path else source, participant="participant"
    )
    label = spec.path or "the predictions"
    table = read_source(spec, Path(), label, REQUIRED_COLUMNS, OPTIONAL_COLUMNS, ["model"])
    rows = table.rows
    probability_columns = list(filter(PROBABILITY_COLUMN_PATTERN.fullmatch, rows.columns))
    if rows.is_empty() or not (probability_columns or "predicted" in rows.columns):
        raise InputError(
            f"There is no forecast in {label}. Give each test answer a row, with the levels' "
            "probabilities in p0, p1 and so on, or with a level in `predicted`."
        )
    defaults = {"model": path.stem if path else "outside"}
    rows = rows.with_columns(
        pl.lit(defaults.get(column), pl.String).alias(column)
        for column in OPTIONAL_COLUMNS
        if column not in rows.columns
    )

    numeric_columns = ["horizon", "observed", "predicted", *probability_columns]
    decimal_mark, rows = infer_decimal_mark(rows, numeric_columns)
    numbers = {
        column: convert_to_numbers(rows, column, decimal_mark, {}, RAISE_ERRORS).fill_nan(None)
        for column in numeric_columns
    }
    # The file may be one that mindcast wrote, with its text escaped for spreadsheets.
    names = {
        "participant": unescape_formulas(rows[InternalColumn.PARTICIPANT]),
        "target": unescape_formulas(convert_to_text(rows["target"])),
        "model": unescape_formulas(convert_to_text(rows["model"])),
    }
    dates = parse_local_times(rows, "date", spec, None)["date"]
    clock_texts = convert_to_text(rows["time"])
    exact_seconds = parse_clock_hours(pl.lit(clock_texts)) * 3600 + ROUNDING_MARGIN_SECONDS
    seconds = pl.select(exact_seconds.cast(pl.Int64)).to_series()
    predictions = rows.select(
        *SOURCE_LOCATION_COLUMNS, **names, **numbers, date=dates, second=seconds
    )

    for column in (*names, "horizon"):
        is_empty = predictions[column].is_null()
        raise_for_invalid_cells(predictions, is_empty, column, "is not allowed here. Fill it in.")
    lacks_date = ~is_plausible_date(dates).fill_null(False)
    raise_for_invalid_cells(rows, lacks_date, "date", "is not the answer's date.")
    is_invalid_time = seconds.is_null() & clock_texts.is_not_null()
    raise_for_invalid_cells(rows, is_invalid_time, "time", "is not a time such as 14:30:00.")
    horizons = predictions["horizon"]
    is_day_count = horizons.is_between(0, MAX_HORIZON_DAYS) & (horizons % 1 == 0)
    raise_for_invalid_cells(predictions, ~is_day_count, "horizon", "is not a number of days.")
    return predictions.cast({"horizon": pl.Int64}), table.hashes
