"""Find sensors whose unit seems to differ between participants or months."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from mindcast.io.checks.messages import format_column_sources
from mindcast.study.study import Study
from mindcast.utils.errors import format_truncated_list

# Hours to minutes is 60. A smaller change, such as from miles to kilometres, is not detected.
MIN_UNIT_FACTOR = 15
UNIT_PAIRS_BY_FACTOR = {
    24: "days and hours",
    60: "hours and minutes, or minutes and seconds",
    100: "shares and percentages",
    1000: "a unit and its thousandth",
    3600: "hours and seconds",
    60_000: "minutes and milliseconds",
}
MAX_FACTOR_MISMATCH = 1.5  # the ratio between the observed factor and a known one
# A participant-month is compared only if it has enough positive values, and they vary little.
MIN_DAYS_IN_MONTH = 7
MAX_LOG_STD = 1


def check_unit_changes(study: Study) -> Iterator[str]:
    """Find participant-months whose values are many times larger or smaller than all others."""
    months = study.days.select("participant", month=pl.col("date").dt.truncate("1mo"))
    for sensor in study.sensors:
        values = study.days[sensor]
        if not values.count() or (values < 0).any():
            continue
        steady_months = _summarize_steady_months(months, values)
        log_gaps = steady_months["log_value"].diff().to_numpy()[1:]
        if len(log_gaps) and log_gaps.max() > np.log(MIN_UNIT_FACTOR):
            split_index = int(log_gaps.argmax()) + 1
            low_months = steady_months[:split_index]
            high_months = steady_months[split_index:]
            yield from _describe_unit_change(study, sensor, low_months, high_months)


def _summarize_steady_months(months: pl.DataFrame, values: pl.Series) -> pl.DataFrame:
    """Return the median `log_value` of each steady participant-month, lowest first."""
    log_value = pl.col("log_value")
    return (
        months.with_columns(log_value=values.log())
        .filter(log_value.is_finite())
        .group_by("participant", "month")
        .agg(log_value.median(), log_std=log_value.std(), day_count=pl.len())
        .filter(pl.col("day_count") >= MIN_DAYS_IN_MONTH, pl.col("log_std") < MAX_LOG_STD)
        .sort("log_value", "participant")
    )


def _describe_unit_change(
    study: Study, sensor: str, low_months: pl.DataFrame, high_months: pl.DataFrame
) -> Iterator[str]:
    """Describe the smaller group of months, unless it may be a real difference between people."""
    factor = np.exp(np.median(high_months["log_value"]) - np.median(low_months["log_value"]))
    outliers_are_low = len(low_months) <= len(high_months)
    outliers = (low_months if outliers_are_low else high_months).sort("participant", "month")
    outlier_names = [
        f"{participant} in {month:%B %Y}"
        for participant, month in outliers.select("participant", "month").rows()
    ]
    observation = (
        f"In {format_column_sources(study, sensor)}, {sensor} is about {factor:,.0f} times "
        f"{'smaller' if outliers_are_low else 'larger'} for "
        f"{format_truncated_list(outlier_names, 3)} than elsewhere"
    )

    def measure_mismatch(known_factor: int) -> float:
        return abs(np.log(known_factor / factor))

    nearest_factor = min(UNIT_PAIRS_BY_FACTOR, key=measure_mismatch)
    if measure_mismatch(nearest_factor) < np.log(MAX_FACTOR_MISMATCH):
        correction = nearest_factor if outliers_are_low else 1 / nearest_factor
        yield (
            f"{observation}, as between {UNIT_PAIRS_BY_FACTOR[nearest_factor]}. If so, give those "
            f'rows a table of their own, with multiply = {{ "{sensor}" = {correction:.6g} }}.'
        )
    elif set(low_months["participant"]) & set(high_months["participant"]):
        yield (
            f"{observation}, which is no usual change of unit. If a device changed or failed, "
            "leave those rows out with `unless`, or rescale them with `multiply`."
        )
