"""List the participants to check on this week, with the reasons."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from pathlib import Path

import polars as pl

from mindcast.alerts.messages import append_alerts_to_errors, format_alert_suffix
from mindcast.api.load import StudySource, read_study
from mindcast.api.snapshots import require_readable_tables
from mindcast.monitoring.checklist import WeeklyChecklist, build_checklist
from mindcast.monitoring.snapshot import StudySnapshot, update_store_and_create_snapshot
from mindcast.report.monitoring import render_review_page
from mindcast.report.monitoring.notices import (
    collect_notices,
    format_headline,
    generate_call_list_lines,
)
from mindcast.report.page import wrap_in_iframe
from mindcast.utils.errors import InputError
from mindcast.utils.output import FileContent, write_files
from mindcast.utils.terminal import escape_control_characters
lazy from mindcast.api.fit import FittedModel, get_model_artifact

logger = logging.getLogger(__name__)

REVIEW_PAGE_NAME = "review.html"
MAX_LISTED_READ_ERRORS = 10  # in an exception's message
UNFINISHED_RUN_MESSAGE = (
    "The run has not finished. If it is no longer running, it was stopped: run it again."
)


@dataclass(frozen=True, eq=False, repr=False)
class Review:
    """The result of :func:`forecast`. Printing it gives the list of participants to call.

    Each frame has the rows of the CSV file with the same name. A notebook displays the page.

    Examples
    --------
    >>> import mindcast
    >>> review = mindcast.forecast(None, mindcast.simulate(people=10).study, as_of="2025-03-30")
    >>> review.as_of, review.checklist.height
    (datetime.date(2025, 3, 30), 10)
    """

    _checklist: WeeklyChecklist

    @property
    def as_of(self) -> date:
        """The day from whose end the forecasts were made."""
        return self._checklist.snapshot.day

    @property
    def forecasts(self) -> pl.DataFrame:
        """The status and level probabilities of each enrolled participant and target."""
        return self._checklist.forecast_table

    @property
    def alerts(self) -> pl.DataFrame:
        """The open alerts, sorted by rule and then newest first."""
        return self._checklist.snapshot.alerts

    @property
    def checklist(self) -> pl.DataFrame:
        """One row for each enrolled participant, in the order of the page."""
        return self._checklist.participant_table.drop("row")

    @property
    def summary(self) -> str:
        """The first sentences of the page."""
        return format_headline(self._checklist)

    @property
    def notices(self) -> list[str]:
        """The warnings on the page."""
        snapshot = self._checklist.snapshot
        notices = []
        if snapshot.is_stale:
            age = f"{snapshot.day} is {snapshot.age_days:,} days ago"
            notices.append(f"This is not current: {age}.")
        if self._checklist.failure:
            notices.append(self._checklist.failure)
        return [*notices, *collect_notices(self._checklist)]

    @cached_property
    def html(self) -> str:
        """The contents of ``review.html``."""
        with _preserve_alerts_on_error(self._checklist.snapshot):
            return render_review_page(self._checklist)

    def save(self, output_directory: str | Path) -> Path:
        """Write the page and its tables.

        Parameters
        ----------
        output_directory : str or pathlib.Path
            Created if it does not exist.

        Returns
        -------
        pathlib.Path
            The path of ``review.html``.
        """
        files: dict[str, FileContent] = {
            "alerts.csv": self.alerts,
            "forecasts.csv": self.forecasts,
            "checklist.csv": self.checklist,
            REVIEW_PAGE_NAME: self.html,
        }
        with append_alerts_to_errors(self.alerts):
            return write_files(output_directory, files) / REVIEW_PAGE_NAME

    def __str__(self) -> str:
        lines = [self.summary, *generate_call_list_lines(self._checklist)]
        return "\n".join(map(escape_control_characters, lines))

    def __repr__(self) -> str:
        return f"<Review as of {self.as_of}: {self.summary}>"

    def _repr_html_(self) -> str:
        return wrap_in_iframe(self.html)


class ForecastError(InputError):
    """Raised by :func:`forecast` if some data could not be read, checked or forecast.

    Attributes
    ----------
    review : Review
        Everything that could be computed, including the open alerts.

    Examples
    --------
    >>> import mindcast
    >>> try:
    ...     review = mindcast.forecast("no-such-model", mindcast.simulate(people=5).study)
    ... except mindcast.ForecastError as error:
    ...     review = error.review
    >>> review.alerts.columns[0]
    'participant'
    """

    def __init__(self, checklist: WeeklyChecklist) -> None:
        snapshot = checklist.snapshot
        read_errors = snapshot.read_errors
        lines = [*snapshot.alert_state.failures, *read_errors[:MAX_LISTED_READ_ERRORS]]
        if omitted_count := len(read_errors[MAX_LISTED_READ_ERRORS:]):
            lines.append(f"The page names {omitted_count:,} more faults.")
        lines += (checklist.failure or "").splitlines()
        super().__init__("\n".join(dict.fromkeys(lines)) + format_alert_suffix(snapshot.alerts))
        self.review = Review(checklist)


def forecast(
    model: FittedModel | str | Path | None,
    study: StudySource,
    *,
    as_of: date | str | None = None,
    replay: bool = False,
    output: str | Path | None = None,
) -> Review:
    """List the open alerts, and forecast for every enrolled participant.

    Unless `replay` is True, this records the alerts in the study's alert store.

    Parameters
    ----------
    model : FittedModel, str, pathlib.Path or None
        A result of :func:`fit`, or its directory. With None, the pretrained model is used.
    study : str, pathlib.Path, dict or Study
        Any source that :func:`load_study` accepts.
    as_of : datetime.date or str, optional
        The day from whose end to forecast. The default is the study's latest day. The alerts are
        today's, whatever this day is.
    replay : bool, default=False
        If True, alerts and contacts also end at `as_of`, and the store is not written.
    output : str or pathlib.Path, optional
        A directory to save the review in. The alerts are written before the sensors are read, so
        that a crash cannot lose them.

    Returns
    -------
    Review
        The alerts, the forecasts and the list of participants to call.

    Raises
    ------
    ForecastError
        If some data could not be read, checked or forecast. Its ``review`` has the rest.

    Examples
    --------
    >>> import mindcast
    >>> study = mindcast.simulate().study
    >>> model = mindcast.fit(study, as_of="2025-03-30")
    >>> mindcast.forecast(model, study, as_of="2025-04-06").forecasts.columns[:7]
    ['participant', 'date', 'target', 'horizon', 'status', 'likely', 'p0']
    """
    # The first pass reads only the tables that alert rules need.
    alert_snapshot = update_store_and_create_snapshot(
        read_study(study, alerts_only=True), as_of if replay else None, replay
    )
    logger.info("Found %d open alerts", alert_snapshot.alerts.height)
    if output:
        Review(WeeklyChecklist(alert_snapshot, None, UNFINISHED_RUN_MESSAGE)).save(output)
        alert_snapshot.alert_state.mark_alerts_shown()

    try:
        with _preserve_alerts_on_error(alert_snapshot):
            full_study = read_study(study, tolerant=True)
            snapshot = update_store_and_create_snapshot(full_study, as_of, replay, alert_snapshot)
        checklist = _build_checklist(snapshot, model)
        review = Review(checklist)
        _save_and_mark_shown(review, output)
    except ForecastError as error:
        _save_and_mark_shown(error.review, output)
        raise
    if snapshot.read_errors or not snapshot.alert_state.is_complete:
        raise ForecastError(checklist)
    return review


def _build_checklist(
    snapshot: StudySnapshot, model: FittedModel | str | Path | None
) -> WeeklyChecklist:
    with _preserve_alerts_on_error(snapshot):
        require_readable_tables(snapshot)
        checklist = build_checklist(snapshot, None if model is None else get_model_artifact(model))
        # Evaluate the cached properties here, where an exception preserves the alerts.
        _ = checklist.participant_table
        _ = checklist.forecast_table
        return checklist


def _save_and_mark_shown(review: Review, output_directory: str | Path | None) -> None:
    """Save `review` if there is a directory, and mark its alerts as shown."""
    if output_directory:
        review.save(output_directory)
    review._checklist.snapshot.alert_state.mark_alerts_shown()


@contextmanager
def _preserve_alerts_on_error(snapshot: StudySnapshot) -> Iterator[None]:
    """Convert any exception, even from a bug, to a `ForecastError` that carries the alerts."""
    try:
        yield
    except Exception as error:
        cause = str(error) if isinstance(error, InputError) else f"Unexpected {error!r}."
        raise ForecastError(WeeklyChecklist(snapshot, None, cause)) from error
