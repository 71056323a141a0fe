"""Read all of a study's tables, join them, and validate the result."""

import logging
from dataclasses import dataclass, replace
from itertools import product, takewhile
from pathlib import Path

import polars as pl

from mindcast.io.alert_inputs import concatenate_alert_inputs, get_context_columns
from mindcast.io.alerts_only import restrict_study_to_alerts, restrict_table_to_alerts
from mindcast.io.checks.target_leakage import validate_no_copied_answers
from mindcast.io.column_roles import resolve_concept_columns
from mindcast.io.context import TableContext
from mindcast.io.diagnostics import RAISE_ERRORS, ErrorCollector, ErrorPolicy, ParseErrorRecord
from mindcast.io.fault_table import build_fault_table, get_alert_input_columns
from mindcast.io.joining import get_available_columns, join_tables
from mindcast.io.participant_ids import ParticipantIdResolver
from mindcast.io.participants import ParticipantData, read_participants
from mindcast.io.tables import LoadedTable, ReadContext, read_table
from mindcast.io.withdrawal import drop_withdrawn_data
from mindcast.study.cleaning_log import CleaningLog
from mindcast.study.limits import MAX_PARTICIPANTS, MAX_YEARS, validate_limit
from mindcast.study.spec import StudySpec
from mindcast.study.study import Study
from mindcast.study.table_spec import TableSpec
from mindcast.study.target import Target
from mindcast.utils.errors import InputError

logger = logging.getLogger(__name__)

# A table with any of these keys holds sensors.
SENSOR_TABLE_KEYS = ("overnight", "next_morning", "daily", "rhythms", "sleep_start", "wear")


@dataclass(frozen=True)
class StudyFile:
    """A study's validated keys, and where they came from."""

    spec: StudySpec
    base_directory: Path  # that the tables' paths are relative to
    name: str  # for messages
    path: Path | None = None  # beside which the contact log and the alert store are kept


@dataclass(frozen=True)
class _TableAttempt:
    """The result of trying to read one table."""

    spec: TableSpec  # as the study file has it, even when only alerts are read
    context: TableContext  # with the table's own errors and cleaning counts
    table: LoadedTable | None  # None if tolerant reading had to skip it


def read_study_file(file: StudyFile, tolerant: bool = False, alerts_only: bool = False) -> Study:
    """Read the study that `file` describes.

    Parameters
    ----------
    file
        The study's keys and location.
    tolerant
        If false, raise `InputError` at the first error. If true, skip what cannot be read, and
        list it in the study's `faults`.
    alerts_only
        Read only the columns that alert rules depend on. This implies `tolerant`.
    """
    spec = restrict_study_to_alerts(file.spec) if alerts_only else file.spec
    error_policy = ErrorCollector() if tolerant or alerts_only else RAISE_ERRORS
    participants_log = CleaningLog()
    join_log = CleaningLog()

    id_resolver = ParticipantIdResolver(spec.loose_ids)
    with error_policy.catch_file_error("ids"):
        id_resolver.load_id_table(spec, file.base_directory, error_policy)
    participants = ParticipantData()
    with error_policy.catch_file_error("participants"):
        participants = read_participants(
            spec, file.base_directory, id_resolver, error_policy, participants_log
        )
    read_context = ReadContext(file.base_directory, id_resolver, participants.timezones)
    attempts, row_faults = _read_tables(file.spec, spec, read_context, error_policy, alerts_only)
    tables = [attempt.table for attempt in attempts if attempt.table]

    concepts = {}
    if not alerts_only:
        with error_policy.catch_file_error(file.name):
            concepts = resolve_concept_columns(spec, get_available_columns(tables), file.name)
    study = replace(
        join_tables(spec, tables, concepts, join_log),
        enrollment=participants.enrollment,
        participant_attributes=participants.attributes,
    )
    study = drop_withdrawn_data(study, join_log)
    if not alerts_only:
        with error_policy.catch_file_error(file.name):
            _validate_study(study, tables, file.name)

    logs = [
        ("participants", participants_log),
        *((attempt.context.label, attempt.context.cleaning_log) for attempt in attempts),
        ("all tables", join_log),
    ]
    faults = pl.concat(
        [
            *row_faults,
            *(_build_file_faults(attempt, tables) for attempt in attempts),
            build_fault_table(error_policy.records, spec),
        ]
    )
    alert_tables = [table for table in tables if table.alert_inputs.files.height]
    alert_inputs = concatenate_alert_inputs(
        [table.alert_inputs for table in alert_tables],
        (id_resolver.study_ids.get(table.spec.ids or "", {}) for table in alert_tables),
    )
    logger.info(
        "Loaded the study: participant-days=%d, answers=%d, faults=%d",
        study.days.height,
        study.answers.height,
        faults.height,
    )
    return replace(
        study,
        spec=file.spec,
        cleaning_log=tuple(entry for source, log in logs for entry in log.get_entries(source)),
        hashes={**study.hashes, **participants.hashes, **id_resolver.hashes},
        faults=faults,
        id_spellings=id_resolver.spellings,
        alert_inputs=alert_inputs,
        path=file.path,
    )


def _read_tables(
    full_spec: StudySpec,
    spec: StudySpec,
    read_context: ReadContext,
    error_policy: ErrorPolicy,
    alerts_only: bool,
) -> tuple[list[_TableAttempt], list[pl.DataFrame]]:
    """Try to read each table. Also return the faults in the rows and columns of each.

    With `alerts_only`, `spec` is `full_spec` restricted to the alerts.
    """
    attempts = []
    row_faults = []
    for table_spec, label in zip(spec.tables, _make_table_labels(spec.tables), strict=True):
        effective_spec: TableSpec | None = table_spec
        if alerts_only:
            effective_spec = restrict_table_to_alerts(table_spec, spec, read_context.base_directory)
        if effective_spec is None:
            logger.debug("Skipping a table on which no alert depends")
            continue
        table_policy = error_policy.create_empty()
        context_columns = tuple(get_context_columns(full_spec, table_spec))
        context = TableContext(
            effective_spec, spec, label, table_policy, CleaningLog(), context_columns
        )
        table = None
        with table_policy.catch_file_error(label):
            table = read_table(context, read_context)
        attempts.append(_TableAttempt(table_spec, context, table))
        if table:
            row_faults.append(_build_row_faults(attempts[-1], table, read_context.id_resolver))
    return attempts, row_faults


def _build_row_faults(
    attempt: _TableAttempt, table: LoadedTable, id_resolver: ParticipantIdResolver
) -> pl.DataFrame:
    """Build the faults that are confined to a row or a column of a table that was read."""

    def resolve_participant(record: ParseErrorRecord) -> ParseErrorRecord:
        if not record.participant:
            return record
        participant = id_resolver.resolve_id(record.participant, attempt.spec.ids)
        return replace(record, participant=participant)

    records = attempt.context.error_policy.records
    return build_fault_table(
        [resolve_participant(record) for record in records if not record.affects_whole_file],
        attempt.context.study_spec,
        [*attempt.spec.columns, *table.available_columns],
        table.faulty_rows,
        table.summary.participants,
    )


def _build_file_faults(attempt: _TableAttempt, all_tables: list[LoadedTable]) -> pl.DataFrame:
    """Build the faults of the files that could not be read, whose columns are thus unknown."""
    spec = attempt.context.study_spec
    records = attempt.context.error_policy.records
    known_columns = []
    if attempt.table:
        records = [record for record in records if record.affects_whole_file]
        known_columns = attempt.table.available_columns

    # Such a file may hold any alert column that was not found anywhere. If nothing at all is known
    # about its table, it may hold any alert column, unless the table's keys are about sensors.
    is_sensor_table = any(getattr(attempt.spec, key) for key in SENSOR_TABLE_KEYS)
    may_hold_anything = not (known_columns or is_sensor_table)
    found_columns = get_available_columns(all_tables)
    possible_columns = [
        column
        for column in get_alert_input_columns(spec)
        if may_hold_anything or column not in found_columns
    ]
    table_columns = attempt.spec.columns or [*known_columns, *possible_columns]
    return build_fault_table(records, spec, table_columns)


def _make_table_labels(tables: tuple[TableSpec, ...]) -> list[str]:
    """Give each table a short, unique name: its path without the directories that all share."""

    def is_shared_directory(names: tuple[str, ...]) -> bool:
        has_wildcard = set(names[0]) & set("*{")
        return len(set(names)) == 1 and not has_wildcard

    directories = (table.path.split("/")[:-1] for table in tables if table.path)
    shared_levels = takewhile(is_shared_directory, zip(*directories, strict=False))
    common_prefix = "".join(f"{names[0]}/" for names in shared_levels)
    labels = []
    for number, table in enumerate(tables, 1):
        path = (table.path or f"table {number}").removeprefix(common_prefix)
        labels.append(f"{path} ({table.sheet})" if table.sheet else path)
    return [
        f"{label} (table {number})" if labels.count(label) > 1 else label
        for number, label in enumerate(labels, 1)
    ]


def _validate_study(study: Study, tables: list[LoadedTable], source: str) -> None:
    """Raise `InputError` for the problems that show only once the tables are joined."""
    for target, table in product(study.targets.values(), tables):
        if target.per_day == "each" and target.column in table.answers:
            _validate_answer_times(target, table, source)
    dates = pl.concat([study.days["date"], study.answers["date"]]).unique().sort()
    if len(dates) and (dates[-1] - dates[0]).days > MAX_YEARS * 366:
        raise InputError(
            f"{source}: the dates run from {dates[0]} to {dates[-1]}, and the limit is {MAX_YEARS} "
            "years. Correct the one that is mistyped."
        )
    validate_limit(len(study.participants), MAX_PARTICIPANTS, "participants", source)
    validate_no_copied_answers(study, source)


def _validate_answer_times(target: Target, table: LoadedTable, source: str) -> None:
    """Check that a table can give each of a day's answers its own forecast."""
    prefix = f'{source}: target {target.name!r} has `per_day = "each"`'
    if table.spec.answered:
        raise InputError(
            f'{prefix}, but {table.summary.source} is `answered = "end-of-day"`, which would let a '
            "morning answer see that evening's data. Remove one of the two."
        )
    if table.answers[target.column]["time"].has_nulls():
        raise InputError(
            f"{prefix}, which needs clock times, but {table.summary.source} has dates alone in "
            f'{table.spec.time!r}. Name a column with times, or use `per_day = "last"` or "mean".'
        )
