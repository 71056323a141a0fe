"""The study file's `[[alerts]]` and `[review]` sections."""

from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl
from pydantic import Field, model_validator

from mindcast.study.table_spec import ColumnNames, DateOrder, StrictModel


class AlertRule(StrictModel):
    """A threshold on raw answers that calls for contact, whatever any model forecasts."""

    name: str
    """The alert's name on pages and in files. Each rule needs its own."""
    column: str
    """The self-report column to monitor."""
    above: float | None = None
    """An answer greater than this raises the alert. Give this or `below`."""
    below: float | None = None
    """An answer less than this raises the alert. Give this or `above`."""
    instructions: str = Field(min_length=1)
    """What the team should do, shown with each alert."""
    overdue_after: int | None = Field(default=None, ge=1)
    """The number of days without an answer from anyone after which the column is overdue."""

    @model_validator(mode="after")
    def _validate_threshold(self) -> Self:
        if (self.above is None) == (self.below is None):
            raise ValueError("give one threshold, `above` or `below`")
        return self

    def is_triggered[Values: (pl.Expr, pl.Series, np.ndarray, float)](
        self, values: Values
    ) -> Values:
        """Return which of `values` raise this alert."""
        if self.above is not None:
            return values > self.above
        assert self.below is not None
        return values < self.below


class ReviewSpec(StrictModel):
    """The settings of the weekly check-on list."""

    target: str | None = None
    """The target by which the list ranks participants."""
    horizon: int = Field(default=1, ge=1, le=365)
    """The number of days ahead that the list forecasts."""
    capacity: int = Field(default=10, ge=1)
    """The number of contacts that the team can make in a week."""
    contacts: Any = Field(default=None, exclude=True, repr=False)
    """The path of the team's contact log or, from Python, a frame.

    The default is `contacts.csv` beside the study file.
    """
    date_order: DateOrder | None = None
    """The order of day, month and year in the contact log, where no date in it settles that."""
    store: str | Path | None = Field(default=None, exclude=True, repr=False)
    """The alert store: the path of an SQLite file, or a `postgresql://` URL.

    The default is `alert-store.sqlite` beside the study file.
    """
    ledger: str | Path | None = Field(default=None, exclude=True, repr=False)
    """The path of a CSV ledger of release 0.3.0, which a new alert store imports.

    The default is `alert-ledger.csv` beside the study file. Without `store`, the alert store is
    kept beside this path.
    """
    retired: ColumnNames = ()
    """Files of answers that have ended for good, as names or patterns.

    They are not reported as stopped, empty or gone.
    """
