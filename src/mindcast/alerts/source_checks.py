"""Find the sources of a monitored column that are empty, gone or stopped."""

import datetime as dt
import statistics
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase

import polars as pl

from mindcast.alerts.detection import get_relative_file_name
from mindcast.alerts.events import EventKind
from mindcast.alerts.file_series import extract_date_text
from mindcast.alerts.history import EventRecorder, SourceRecord
from mindcast.alerts.participants import ParticipantResolver
from mindcast.alerts.sources import AnswerSource, EmptyFile, find_answer_sources
from mindcast.study import Study
from mindcast.study.cadence import DAYS_PER_WEEK
from mindcast.utils.errors import format_truncated_list

# A source of fewer enrolled participants that has no new answer is one participant's silence.
MIN_STOPPED_PARTICIPANTS = 2
MIN_EXPECTED_PARTICIPANTS = 3  # with fewer in one period, the next may have none
MAX_STRAY_DAYS = 2  # an id that answers on more days after a gap is a participant


@dataclass(frozen=True, eq=False)
class SourceChecker:
    """The checks of one column's sources on one day."""

    study: Study
    column: str
    day: dt.date
    sources: list[AnswerSource]
    empty_files: list[EmptyFile]
    departed_participants: set[str]  # who have ended or withdrawn

    @classmethod
    def from_study(cls, study: Study, column: str, day: dt.date) -> SourceChecker:
        has_departed = (pl.col("end") < day) | (pl.col("withdrawn") <= day)
        departed = set(study.enrollment.filter(has_departed)["participant"])
        return cls(study, column, day, *find_answer_sources(study, column, day), departed)

    @property
    def expects_answers(self) -> bool:
        """Whether the study is running, and anyone is enrolled."""
        has_started = (pl.col("start") <= self.day).fill_null(True)
        participants = {
            *self.study.enrollment.filter(has_started)["participant"],
            *(participant for source in self.sources for participant in source.latest_dates),
        }
        return not self.has_ended and any(map(self._is_enrolled, participants))

    @property
    def has_ended(self) -> bool:
        return self.study.spec.ended is not None and self.day > self.study.spec.ended

    def describe_empty_files(self) -> Iterator[str]:
        """A dated file may have only a header, unless answers were to be expected in its period.

        They were if another source has some, and several participants are in the previous file.
        """
        sizes = {source.series: len(source.newest_first_dates) for source in self.sources}
        current_periods = {extract_date_text(source.files[-1]) for source in self.sources}
        for file in self.empty_files:
            is_new_period = (
                file.has_header
                and file.series in sizes
                and not (
                    extract_date_text(file.name) in current_periods
                    and sizes[file.series] >= MIN_EXPECTED_PARTICIPANTS
                )
            )
            if not (is_new_period or self._is_retired(file.name, file.series)):
                problem = (
                    f"has no answer to {self.column!r} up to today"
                    if file.has_header
                    else "is empty"
                )
                yield f"{file.name} {problem}. Export it again. {_format_remedy(file.name)}"

    def describe_stopped_sources(self, overdue_days: int, is_configured: bool) -> Iterator[str]:
        """Unless `overdue_days` is configured, a source with a slower cadence is allowed longer.

        In a study that has ended, a source is compared with the latest answer of any source.
        """
        day = self.day
        if self.has_ended:
            day = max((source.latest_date for source in self.sources), default=day)
        for source in self.sources:
            enrolled_count = sum(map(self._is_enrolled, source.latest_dates))
            if enrolled_count < MIN_STOPPED_PARTICIPANTS:
                continue
            stop_date = _find_stop_date(source, day, overdue_days)
            age_days = (day - stop_date).days
            if (
                age_days > overdue_days
                and not self._is_continued(source, stop_date, overdue_days)
                and not self._is_retired(source.name, source.files[-1])
                and (is_configured or age_days > source.staleness_days)
            ):
                exception = " but for one id" if stop_date < source.latest_date else ""
                yield (
                    f"The answers to {self.column!r} in {source.files[-1]} stop on {stop_date}"
                    f"{exception}, while {enrolled_count:,} of its participants are enrolled. "
                    f"Export it again. {_format_remedy(source.name)}"
                )

    def compare_with_store(
        self, recorder: EventRecorder, resolver: ParticipantResolver
    ) -> list[str]:
        """Describe the stored sources that are gone, and record the changes to the others."""
        stored = {
            name: record
            for (column, name), record in recorder.history.sources.items()
            if column == self.column
        }
        stored_dates = {
            name: {
                resolver.resolve_id(participant) or participant: date
                for participant, date in record.last_dates.items()
            }
            for name, record in stored.items()
        }
        # Only a source in which a participant is new can have taken the place of another.
        moved_participants = {
            participant
            for source in self.sources
            for participant in source.latest_dates.keys() - stored_dates.get(source.name, {})
        }
        current = {source.name: source for source in self.sources}
        series = {source.series for source in self.sources}
        reported_files = {file.name for file in self.empty_files if file.series not in series}
        unreadable_files = self.study.faults.filter(pl.col("line").is_null(), item=self.column)
        reported_files |= {
            get_relative_file_name(self.study, file) for file in unreadable_files["file"]
        }

        failures = []
        for name in sorted(stored.keys() | current.keys()):
            record = stored.get(name)
            source = current.get(name)
            last_dates = stored_dates.get(name, {})
            if source and not (record and _has_lost_newest_file(source, record)):
                known_removals = record.removed_participants if record else frozenset()
                removed_ids = self._find_removed_participants(source, last_dates, known_removals)
                if removed_ids:
                    failures.append(
                        f"{source.files[-1]} no longer has the answers to {self.column!r} of "
                        f"{len(removed_ids):,} enrolled participants "
                        f"({format_truncated_list(removed_ids)}). Export it again in full. If they "
                        "were removed on purpose, add their ids to `retired` under [review]."
                    )
                self._record_source(source, record, set(last_dates), removed_ids, recorder)
                continue
            assert record is not None
            file_name = record.newest_file or name
            enrolled = set(filter(self._is_enrolled, last_dates))
            is_replaced = 2 * len(enrolled & moved_participants) >= len(enrolled)
            if is_replaced or self._is_retired(name, file_name):
                recorder.record_event(EventKind.SOURCE_ENDED, name, column=self.column)
            elif file_name not in reported_files:
                failures.append(
                    f"{file_name} had answers to {self.column!r} at an earlier run, and is now "
                    f"gone or has none. Restore it. {_format_remedy(file_name)}"
                )
        return failures

    def _find_removed_participants(
        self,
        source: AnswerSource,
        stored_dates: dict[str, dt.date | None],
        known_removals: frozenset[str],
    ) -> list[str]:
        """Find a group whose answers are gone from dates that the newest file covers.

        They remain removed, once a rolling export has moved on, until they are in a newest file.
        """
        first_date = statistics.median_high(source.newest_first_dates.values())
        expected = {name for name, date in stored_dates.items() if date and date > first_date}
        removed_ids = sorted(
            participant
            for participant in expected | known_removals
            if participant not in source.newest_first_dates
            and self._is_enrolled(participant)
            and not self._is_retired(participant)
            and not any(
                participant in other.latest_dates for other in self.sources if other is not source
            )
        )
        return removed_ids if len(removed_ids) >= MIN_STOPPED_PARTICIPANTS else []

    def _record_source(
        self,
        source: AnswerSource,
        record: SourceRecord | None,
        stored_participants: set[str],
        removed_ids: list[str],
        recorder: EventRecorder,
    ) -> None:
        """Track a source until another continues it, after which it may be deleted."""
        is_single_participant = source.is_per_participant and len(source.latest_dates) == 1
        if is_single_participant or self._is_continued(source, source.latest_date, DAYS_PER_WEEK):
            if record:
                recorder.record_event(EventKind.SOURCE_ENDED, source.name, column=self.column)
            return
        newest_file = None if source.is_per_participant else source.files[-1]
        has_new_participants = bool(source.latest_dates.keys() - stored_participants)
        if (
            record is None
            or has_new_participants
            or record.removed_participants != set(removed_ids)
            or record.newest_file != newest_file
            or (source.latest_date - record.latest_date).days >= DAYS_PER_WEEK
        ):
            recorder.record_event(
                EventKind.SOURCE_SEEN,
                source.name,
                column=self.column,
                last_dates=_format_last_dates(source),
                removed_participants=removed_ids or None,
                newest_file=newest_file,
                latest_date=source.latest_date.isoformat(),
            )

    def _is_continued(self, source: AnswerSource, end: dt.date, recent_days: int) -> bool:
        """Whether half of the enrolled participants who answered until its end go on elsewhere."""
        first_recent_date = end - dt.timedelta(recent_days)
        active = {
            participant
            for participant, date in source.latest_dates.items()
            if date >= first_recent_date and self._is_enrolled(participant)
        }
        return 2 * len(active & source.continued_participants) >= len(active)

    def _is_enrolled(self, participant: str) -> bool:
        return participant not in self.departed_participants

    def _is_retired(self, *names: str) -> bool:
        patterns = self.study.spec.review.retired
        return any(
            name == pattern or fnmatchcase(name, pattern) for name in names for pattern in patterns
        )


def _find_stop_date(source: AnswerSource, day: dt.date, overdue_days: int) -> dt.date:
    """Find the source's latest date. One id's answers after a gap, such as a test, do not count."""
    _, *other_dates = sorted(source.latest_dates.values(), reverse=True)
    is_recent = (day - source.latest_date).days <= overdue_days
    if not (is_recent and other_dates and (day - other_dates[0]).days > overdue_days):
        return source.latest_date
    stopped_count = sum((other_dates[0] - date).days <= overdue_days for date in other_dates)
    if stopped_count < MIN_STOPPED_PARTICIPANTS:
        return source.latest_date
    later_answers = source.answers.filter(pl.col("date") > other_dates[0])
    later_dates = later_answers.select("date").unique().collect()["date"].sort()
    has_gap = (later_dates[0] - other_dates[0]).days > overdue_days
    is_stray = has_gap and len(later_dates) <= MAX_STRAY_DAYS
    return other_dates[0] if is_stray else source.latest_date


def _format_last_dates(source: AnswerSource) -> dict[str, str | None]:
    """Give a date only to the participants whose answers the next export must still have.

    An export may leave out one who has dropped out. An id with one day of answers may be a typing
    error, which is corrected later.
    """
    first_recent_date = source.latest_date - dt.timedelta(DAYS_PER_WEEK)
    return {
        participant: str(date)
        if date > max(source.first_dates[participant], first_recent_date)
        else None
        for participant, date in sorted(source.latest_dates.items())
    }


def _has_lost_newest_file(source: AnswerSource, record: SourceRecord) -> bool:
    is_absent = record.newest_file is not None and record.newest_file not in source.files
    return is_absent and source.latest_date < record.latest_date


def _format_remedy(name: str) -> str:
    return f'If it has ended for good, add `retired = ["{name}"]` under [review].'
