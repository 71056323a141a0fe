"""Participant-level values that have no date: covariates and undated outcomes."""

from collections.abc import Iterable

import numpy as np
import polars as pl

from mindcast.samples.answers import AnswerSeries
from mindcast.samples.outcomes import compute_worsening
from mindcast.samples.time_keys import END_OF_DAY
from mindcast.study import Study, UndatedTarget
from mindcast.utils.errors import InputError

MAX_CATEGORIES = 50
CATEGORY_SEPARATOR = "="  # Joins a column and a category, as in `diagnosis=MDD`.


def get_participant_attribute(study: Study, column: str) -> pl.Series:
    """Return a column of the participants table, in the order of `study.participants`."""
    return _align_to_participants(study, study.participant_attributes, column)


def encode_covariates(study: Study, columns: Iterable[str]) -> dict[str, np.ndarray]:
    """Encode columns as float arrays of shape (n_participants,), with NaN for missing.

    A column that is not numeric becomes one indicator per category.
    """
    encoded = {}
    for column in columns:
        values = get_participant_attribute(study, column)
        if values.dtype.is_numeric():
            encoded[column] = values
            continue
        categories = values.drop_nulls().unique().sort()
        if len(categories) > MAX_CATEGORIES:
            texts = values.filter(values.cast(pl.Float64, strict=False).is_null()).drop_nulls()
            raise InputError(
                f"The covariate {column!r} holds text, such as {texts[0]!r}, with "
                f"{len(categories):,} different values, and the limit is {MAX_CATEGORIES}. Make "
                "it numeric, merge its categories, or remove it from `covariates`."
            )
        for category in categories:
            encoded[f"{column}{CATEGORY_SEPARATOR}{category}"] = values == category
    return {name: values.cast(pl.Float64).to_numpy() for name, values in encoded.items()}


def build_undated_answers(study: Study, target: UndatedTarget) -> AnswerSeries:
    """Represent each participant's outcome as an answer on the day after their first days."""
    values = _get_numeric_attribute(study, target.column)
    if target.is_change and target.baseline:
        values = compute_worsening(target, values, _get_numeric_attribute(study, target.baseline))

    dates = pl.concat(table.select("participant", "date") for table in (study.days, study.answers))
    first_dates = _align_to_participants(study, dates.group_by("participant").min(), "date")
    start_dates = _align_to_participants(study, study.enrollment, "start").fill_null(first_dates)
    day = start_dates.cast(pl.Int64).to_numpy() + target.first_days
    second = np.full(len(values), END_OF_DAY)
    answers = AnswerSeries(np.arange(len(values)), day, second, values, first_second=second)
    return answers[~np.isnan(values)]


def _get_numeric_attribute(study: Study, column: str) -> np.ndarray:
    return get_participant_attribute(study, column).cast(pl.Float64).to_numpy()


def _align_to_participants(study: Study, table: pl.DataFrame, column: str) -> pl.Series:
    participants = pl.DataFrame({"participant": study.participants}, {"participant": pl.String})
    return participants.join(table, on="participant", how="left", maintain_order="left")[column]
