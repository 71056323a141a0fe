"""Run the data quality checks on a loaded study. Each warning says how to resolve it."""

import logging
from collections.abc import Callable, Iterable, Iterator

from mindcast.io.checks.fill_values import (
    check_zero_filled_items,
    check_zero_filled_sensors,
    check_zero_filled_surveys,
)
from mindcast.io.checks.id_matching import check_partial_records, check_unmatched_ids
from mindcast.io.checks.night_dates import check_night_dates
from mindcast.io.checks.outlying_dates import check_outlying_dates
from mindcast.io.checks.target_leakage import check_sensors_resembling_answers
from mindcast.io.checks.unit_changes import check_unit_changes
from mindcast.study.study import DataQualityWarning, Study
from mindcast.utils.errors import format_truncated_list

logger = logging.getLogger(__name__)

type QualityCheck = Callable[[Study], Iterable[str]]  # yields a message for each finding


def check_constant_sensors(study: Study) -> Iterator[str]:
    """Find sensors that have no values, or only one."""
    constant_sensors = [
        sensor for sensor in study.sensors if study.days[sensor].min() == study.days[sensor].max()
    ]
    if constant_sensors:
        names = format_truncated_list(constant_sensors)
        yield f"Empty or constant: {names}. They do no harm, but check the export."


def check_guessed_directions(study: Study) -> Iterator[str]:
    """Find targets whose `worse` key is still the guess that `init` wrote."""
    guessed_targets = [name for name, target in study.targets.items() if target.worse_guessed]
    if guessed_targets:
        yield (
            f"Which end is worse is a guess for {format_truncated_list(guessed_targets)}. Check "
            "`worse` in the study file, then delete `worse_guessed`."
        )


# The kind of warning that each check gives, in the order in which they are shown.
QUALITY_CHECKS: tuple[tuple[str, QualityCheck], ...] = (
    ("Nights dated early", check_night_dates),
    ("Zero-filling", check_zero_filled_sensors),
    ("Zero-filling", check_zero_filled_items),
    ("Zero-filling", check_zero_filled_surveys),
    ("Placeholder dates", check_outlying_dates),
    ("Change of unit", check_unit_changes),
    ("Unmatched ids", check_unmatched_ids),
    ("Partial records", check_partial_records),
    ("Sensor like an answer", check_sensors_resembling_answers),
    ("Nothing to learn from", check_constant_sensors),
    ("Unconfirmed guess", check_guessed_directions),
)


def run_quality_checks(study: Study) -> tuple[DataQualityWarning, ...]:
    """Return the warnings of all `QUALITY_CHECKS`, followed by those raised during reading."""
    warnings = [
        DataQualityWarning(kind, message)
        for kind, check in QUALITY_CHECKS
        for message in check(study)
    ]
    warnings += [warning for table in study.tables for warning in table.warnings]
    logger.info("The data quality checks gave %d warnings", len(warnings))
    return tuple(warnings)
