"""Read the team's contact log. An invalid row affects only itself."""

import datetime as dt
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from mindcast.alerts.contact_dates import ContactTime, parse_contact_times
from mindcast.alerts.events import ContactEntry
from mindcast.alerts.history import AlertHistory
from mindcast.alerts.participants import ParticipantResolver
from mindcast.io.diagnostics import ErrorCollector, format_source_location
from mindcast.io.formats import TABLE_SUFFIXES
from mindcast.io.frames import convert_to_text, get_data_columns
from mindcast.io.internal_columns import DUPLICATE_INFIX, InternalColumn
from mindcast.io.sources import read_source
from mindcast.io.timestamps import SPREADSHEET_EMPTY_DATE_PATTERN, parse_clock_hours
from mindcast.study import Study
from mindcast.study.table_spec import SourceSpec
from mindcast.utils.csv_escaping import unescape_formulas
from mindcast.utils.errors import InputError, format_truncated_list
from mindcast.utils.output import make_private_directory

DEFAULT_CONTACTS_FILE_NAME = "contacts.csv"
OPTIONAL_COLUMNS = ("reached", "time", "by", "alert", "note")
CONTACT_COLUMNS = ("participant", "date", *OPTIONAL_COLUMNS)
BLANK_FILE_SAMPLE_BYTES = 1 << 16
HOURS_PER_DAY = 24
MAX_NAMED_LINES = 50
REACHED_BY_WORD = {
    **dict.fromkeys(("yes", "y", "true", "reached"), True),
    **dict.fromkeys(("no", "n", "false", "0", "not reached", "no answer", "voicemail"), False),
}


@dataclass(frozen=True)
class ContactRow:
    """One row of the log."""

    line: int
    entry: ContactEntry
    problem: str | None = None  # completes a sentence whose subject is the row


@dataclass(frozen=True, eq=False)
class ContactLog:
    """The result of reading the log."""

    source: str  # its name in messages
    rows: list[ContactRow] | None = None  # None if it is absent or cannot be read
    notices: list[str] = field(default_factory=list)
    may_hide_rows: bool = False  # whether it may have rows that could not be read


def read_contact_log(
    study: Study, history: AlertHistory, resolver: ParticipantResolver, today: dt.date
) -> ContactLog:
    """Read the file or frame of `[review] contacts`, or else the default file."""
    configured = study.spec.review.contacts
    path = get_contact_log_path(study)
    source = str(configured or DEFAULT_CONTACTS_FILE_NAME) if path else "contacts"
    notices = list(_describe_unread_files(study, path)) if path else []
    if path and not path.exists():
        if configured or _has_imported_contacts(history):
            notices.append(
                f"The contacts file {source} does not exist, so no contact was imported from it."
            )
        return ContactLog(source, None, notices, _has_imported_contacts(history))
    if path and _is_blank_file(path):
        header = ",".join(CONTACT_COLUMNS)
        notices.append(
            f"{source} is empty, so no contact was imported from it. Restore it, or give it the "
            f"header {header}."
        )
        return ContactLog(source, None, notices, _has_imported_contacts(history))
    if path is None and configured is None:
        return ContactLog(source)

    source_spec = SourceSpec(
        path=str(path.absolute()) if path else None,
        data=None if path else configured,
        participant="participant",
    )
    collector = ErrorCollector()
    try:
        cells = read_source(
            source_spec,
            Path(),
            source,
            ["date"],
            OPTIONAL_COLUMNS,
            OPTIONAL_COLUMNS,
            error_policy=collector,
        ).rows
    except (InputError, OSError) as error:
        cause = str(error).rstrip(".")
        notices.append(
            f"{source} cannot be read ({cause}), so no contact was imported from it. Its columns "
            f"must be named {', '.join(CONTACT_COLUMNS)}, and it needs the first two."
        )
        return ContactLog(source, None, notices, may_hide_rows=True)

    rows, repeated_lines = _remove_repeated_rows(
        _parse_rows(study, cells, source_spec, history, resolver, today)
    )
    if repeated_lines:
        notices.append(
            f"{format_row_numbers(source, repeated_lines)}: equal to an earlier row in every cell, "
            "and counted once. If there was a second call, give it a `time` or a `note`."
        )
    rows += [
        ContactRow(
            error.line or 0,
            ContactEntry(participant=error.participant),
            f"cannot be read ({error.detail.strip(',: .')})",
        )
        for error in collector.records
    ]
    notices += _describe_columns(source, get_data_columns(cells))
    return ContactLog(source, sorted(rows, key=lambda row: row.line), notices)


def get_contact_log_path(study: Study) -> Path | None:
    """Return the path of the log, or None if the study has a frame or no directory."""
    configured = study.spec.review.contacts
    if isinstance(configured, str | Path):
        return study.resolve_path(configured)
    if configured is None and study.directory:
        return study.directory / DEFAULT_CONTACTS_FILE_NAME
    return None


def write_starter_contact_log(study: Study, history: AlertHistory) -> None:
    """Write a header to the default file, if there is no such file and never was one."""
    path = get_contact_log_path(study)
    if path is None or study.spec.review.contacts is not None or _has_imported_contacts(history):
        return
    # The file may exist, and a read-only directory only goes without it.
    with suppress(OSError), path.open("x", encoding="utf-8") as file:
        path.chmod(make_private_directory(path.parent))
        file.write(",".join(CONTACT_COLUMNS) + "\n")


def format_row_numbers(source: str, lines: Sequence[int]) -> str:
    """Name rows of the log, for the start of a message.

    >>> format_row_numbers("contacts.csv", [4, 9])
    'contacts.csv, line 4, 9'
    """
    numbers = format_truncated_list(list(map(str, lines)), MAX_NAMED_LINES)
    return format_source_location(source, lines[0]).removesuffix(str(lines[0])) + numbers


def _is_blank_file(path: Path) -> bool:
    with suppress(OSError), path.open("rb") as file:
        return not file.read(BLANK_FILE_SAMPLE_BYTES).strip()
    return False


def _remove_repeated_rows(rows: Iterable[ContactRow]) -> tuple[list[ContactRow], list[int]]:
    """Keep the first of equal rows. Also return the lines of the others."""
    first_rows: dict[tuple[ContactEntry, str | None], ContactRow] = {}
    repeated_lines = []
    for row in rows:
        if first_rows.setdefault((row.entry, row.problem), row) is not row:
            repeated_lines.append(row.line)
    return list(first_rows.values()), repeated_lines


def _has_imported_contacts(history: AlertHistory) -> bool:
    contacts = history.contacts.values()
    return any(contact.origin == "file" and not contact.is_retracted for contact in contacts)


def _parse_rows(
    study: Study,
    cells: pl.DataFrame,
    source_spec: SourceSpec,
    history: AlertHistory,
    resolver: ParticipantResolver,
    today: dt.date,
) -> Iterator[ContactRow]:
    texts = cells.select(
        **{
            name: convert_to_text(cells[name]) if name in cells.columns else None
            for name in ("date", *OPTIONAL_COLUMNS)
        },
        # An id that was copied from one of mindcast's tables may have its escape prefix.
        participant=unescape_formulas(pl.col(InternalColumn.PARTICIPANT)),
        line=InternalColumn.ROW,
    )
    time_text = pl.col("time").cast(pl.String).str.replace(SPREADSHEET_EMPTY_DATE_PATTERN, "")
    texts = texts.with_columns(hours=parse_clock_hours(time_text))
    dates_by_participant = defaultdict(set)
    for contact in history.contacts.values():
        if contact.entry.date and not contact.is_retracted:
            participant = resolver.resolve_id(contact.entry.participant)
            dates_by_participant[participant].add(contact.entry.date)
    times_by_row = parse_contact_times(
        study,
        cells,
        source_spec,
        (_find_first_date(study, history, today), today),
        [dates_by_participant[resolver.resolve_id(text)] for text in texts["participant"]],
    )

    for row, times in zip(texts.iter_rows(named=True), times_by_row, strict=True):
        if not any(row[name] for name in CONTACT_COLUMNS):
            continue
        date, time = next(iter(times)) if len(times) == 1 else (None, None)
        has_valid_time = row["hours"] is not None and row["hours"] < HOURS_PER_DAY
        if date and has_valid_time:
            time = dt.datetime.combine(date, dt.time(0)) + dt.timedelta(hours=row["hours"])
        entry = ContactEntry(
            participant=row["participant"],
            date=date,
            time=time,
            reached=REACHED_BY_WORD.get((row["reached"] or "").casefold().rstrip(".!")),
            alert_ids=tuple(re.findall(r"[^\s,;]+", (row["alert"] or "").upper())),
            by=row["by"],
            note=row["note"],
        )
        problem = _describe_date_problem(row["date"], times)
        if not problem and row["time"] and not has_valid_time:
            problem = f"has {row['time']!r} under `time`, which is not a time such as 14:30"
        if not problem and row["reached"] and entry.reached is None:
            problem = f"has {row['reached']!r} under `reached`, which is neither yes nor no"
        yield ContactRow(row["line"], entry, problem)


def _find_first_date(study: Study, history: AlertHistory, today: dt.date) -> dt.date:
    """Find the earliest date that the study or its store knows of."""
    dates = [
        study.answers.select(pl.col("date").min()).item(),
        study.enrollment.select(pl.col("start").min()).item(),
        *(alert.answer.date for alert in history.alerts.values()),
        *(contact.entry.date for contact in history.contacts.values()),
    ]
    return min(filter(None, dates), default=today)


def _describe_date_problem(text: str | None, times: set[ContactTime]) -> str | None:
    if text is None:
        return "has no date"
    if not times:
        return f"has {text!r} under `date`, which is not a date such as 2025-03-31"
    if len(times) > 1:
        dates = " or ".join(sorted(str(time.date) for time in times))
        return f"has the ambiguous date {text!r} ({dates}; set `date_order` under [review])"
    return None


def _describe_columns(source: str, columns: list[str]) -> Iterator[str]:
    unknown_columns = [
        repr(column.partition(DUPLICATE_INFIX)[0]) + " (repeated)" * (DUPLICATE_INFIX in column)
        for column in columns
        if column not in CONTACT_COLUMNS
    ]
    if unknown_columns:
        yield (
            f"{source} has columns that are not understood, and were ignored: "
            f"{format_truncated_list(unknown_columns, 12)}. The columns are "
            f"{', '.join(CONTACT_COLUMNS)}."
        )
    if "reached" not in columns:
        yield (
            f"{source} has no column `reached`, so each row is only an attempt and closes no "
            "alert. Add the column, with yes where the person was reached."
        )


def _describe_unread_files(study: Study, path: Path) -> Iterator[str]:
    """Name the files beside the log that look like another copy of it, such as contacts.xlsx."""
    table_names = {Path(name).name for name in study.hashes}
    table_names |= {Path(table.path).name for table in study.spec.tables if table.path}
    for sibling in sorted(path.parent.glob("*")):
        is_similar = sibling.stem.casefold().startswith(path.stem.casefold())
        is_table = sibling.suffix.lower() in (*TABLE_SUFFIXES, ".numbers")
        if is_similar and is_table and sibling.name not in {path.name, *table_names}:
            yield (
                f"{sibling.name} is not read, so its contacts close no alert. Move its rows to "
                f"{path.name}, or name it as `contacts` under [review]."
            )
