"""Collect `Study.alert_inputs` while the tables are read."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

import polars as pl

from mindcast.io.context import TableContext
from mindcast.io.fault_table import get_alert_input_columns
from mindcast.io.frames import convert_to_text, get_data_columns
from mindcast.io.internal_columns import SOURCE_LOCATION_COLUMNS, InternalColumn
from mindcast.io.reshaping import get_key_columns
from mindcast.io.value_blanking import find_alerting_values
from mindcast.study.alert_inputs import (
    ALERT_ANSWER_SCHEMA,
    ALERT_FILE_SCHEMA,
    RESPONSE_ID_PREFIX,
    AlertInputs,
    RowContext,
    SourceLocation,
)
from mindcast.study.names import match_columns, normalize_column_name
from mindcast.study.spec import StudySpec
from mindcast.study.table_spec import TableSpec

LOCATION_NAMES = ("file", "line")
ID_SAMPLE_SIZE = 2000  # the rows that are tested for distinct values
# A shorter number may be a row number or a measurement, either of which can change.
RESPONSE_ID_PATTERN = r"^([\w-]*[A-Za-z][\w-]*|\d{7,})$"


def get_context_columns(spec: StudySpec, table: TableSpec) -> list[str]:
    """Return the file's name of each self-report column that `table` may have."""
    return [
        table.columns.get(name, name) for name in (*spec.answer_columns, *spec.score_item_columns)
    ]


@dataclass(frozen=True, eq=False)
class RawRows:
    """What is needed of a table's rows before duplicates are dropped and cells are converted."""

    cells: pl.DataFrame  # the source location, the self-report cells and any response ids
    digests: pl.DataFrame | None  # `file`, `line` and `digest`; None with only one file

    @classmethod
    def from_rows(cls, rows: pl.DataFrame, context: TableContext) -> Self | None:
        """Return None if the table cannot have a monitored column."""
        table = context.table_spec
        file_columns = get_data_columns(rows)
        input_columns = get_alert_input_columns(context.study_spec)
        file_names = [table.columns.get(name, name) for name in input_columns]
        if not (input_columns and (table.variable or match_columns(file_names, file_columns))):
            return None
        cell_columns = match_columns(context.context_columns, file_columns)
        id_columns = _find_response_id_columns(rows.drop(cell_columns), table)
        id_cells = (pl.col(name).alias(RESPONSE_ID_PREFIX + name) for name in id_columns)
        digests = None
        if rows[InternalColumn.FILE].n_unique() > 1:
            row_digests = rows.drop(SOURCE_LOCATION_COLUMNS).hash_rows()
            digests = rows.select(*_select_location(), digest=row_digests)
        return cls(rows.select(*SOURCE_LOCATION_COLUMNS, *cell_columns, *id_cells), digests)


def extract_alert_inputs(
    rows: pl.DataFrame, faulty_rows: pl.DataFrame, raw_rows: RawRows, context: TableContext
) -> AlertInputs:
    """Extract the monitored answers from a table's converted and dated `rows`."""
    spec = context.study_spec
    answer_frames = [ALERT_ANSWER_SCHEMA.to_frame()]
    locations = [ALERT_ANSWER_SCHEMA.to_frame().select(LOCATION_NAMES)]
    for item in spec.alert_columns:
        if item not in rows.columns:
            continue
        answers = rows.select(
            pl.lit(context.label).alias("table"),
            *_select_location(),
            pl.lit(item).alias("item"),
            "participant",
            "date",
            "time",
            value=item,
        ).drop_nulls("value")
        if raw_rows.digests is not None:
            answers = _restore_copies_in_other_files(answers, raw_rows.digests)
        answer_frames.append(answers.cast(ALERT_ANSWER_SCHEMA))
        is_alerting = find_alerting_values(answers["value"], item, spec)
        locations.append(answers.filter(is_alerting).select(LOCATION_NAMES))
    # `Study.faults` does not name a row's table.
    row_contexts = _read_row_contexts(raw_rows.cells, faulty_rows.select(_select_location()), None)
    row_contexts |= _read_row_contexts(raw_rows.cells, pl.concat(locations), context.label)
    return AlertInputs(pl.concat(answer_frames), row_contexts=row_contexts)


def build_alert_file_table(
    has_header_by_file: Mapping[str, bool], columns: Collection[str], context: TableContext
) -> pl.DataFrame:
    """Build the rows of `AlertInputs.files` for a table that has `columns`."""
    rows = [
        (context.label, file, context.table_spec.sheet, item, has_header)
        for item in context.study_spec.alert_columns
        if item in columns
        for file, has_header in has_header_by_file.items()
    ]
    return pl.DataFrame(rows, ALERT_FILE_SCHEMA, orient="row")


def concatenate_alert_inputs(
    parts: Sequence[AlertInputs], id_tables: Iterable[Mapping[str, str]] = ()
) -> AlertInputs:
    """Stack `parts`. An id that `id_tables` give to two participants gets no alias."""
    study_ids: dict[str, set[str]] = {}
    for id_table in id_tables:
        for source_id, study_id in id_table.items():
            study_ids.setdefault(source_id, set()).add(study_id)
    parts = [AlertInputs(), *parts]
    return AlertInputs(
        answers=pl.concat(part.answers for part in parts),
        files=pl.concat(part.files for part in parts),
        row_contexts={key: cells for part in parts for key, cells in part.row_contexts.items()},
        id_aliases={source_id: ids.pop() for source_id, ids in study_ids.items() if len(ids) == 1},
    )


def _select_location() -> list[pl.Expr]:
    return [
        pl.col(InternalColumn.FILE).cast(pl.String).alias("file"),
        pl.col(InternalColumn.ROW).cast(pl.Int64).alias("line"),
    ]


def _find_response_id_columns(rows: pl.DataFrame, table: TableSpec) -> list[str]:
    """Find the columns that have another code in each row of a file."""
    sample = rows.head(ID_SAMPLE_SIZE)
    key_columns = {table.participant, *get_key_columns(table)}
    id_columns = []
    for column in get_data_columns(sample):
        if column in key_columns:
            continue
        cells = convert_to_text(sample[column])
        is_code = cells.str.contains(RESPONSE_ID_PATTERN).all(ignore_nulls=False)
        if is_code and sample.select(InternalColumn.FILE, cells).is_unique().all():
            id_columns.append(column)
    return id_columns


def _restore_copies_in_other_files(answers: pl.DataFrame, digests: pl.DataFrame) -> pl.DataFrame:
    """Repeat each answer for every file that has its row. Reading keeps only the first copy."""
    copies = digests.unique(["file", "digest"], keep="first", maintain_order=True)
    return (
        answers.join(digests, on=LOCATION_NAMES, maintain_order="left")
        .drop(LOCATION_NAMES)
        .join(copies, on="digest", maintain_order="right")
        .select(*ALERT_ANSWER_SCHEMA)
    )


def _read_row_contexts(
    cells: pl.DataFrame, locations: pl.DataFrame, table: str | None
) -> dict[SourceLocation, RowContext]:
    if locations.is_empty():
        return {}
    is_selected = pl.struct(_select_location()).is_in(locations.to_struct().implode())
    rows = cells.filter(pl.col(InternalColumn.ROW).is_in(locations["line"].implode()))
    rows = rows.filter(is_selected)
    texts = {
        normalize_column_name(column): convert_to_text(rows[column]).to_list()
        for column in get_data_columns(rows)
    }
    return {
        (table, file, line): {
            column: _normalize_cell(values[index] or "") for column, values in texts.items()
        }
        for index, (file, line) in enumerate(rows.select(_select_location()).iter_rows())
    }


def _normalize_cell(text: str) -> str:
    """Remove the differences that saving a file in a spreadsheet makes.

    >>> _normalize_cell("2,50"), _normalize_cell("2.5"), _normalize_cell("Often")
    ('2.5', '2.5', 'often')
    """
    with suppress(ValueError):
        return repr(float(text.replace(",", "."))).removesuffix(".0")
    return text.casefold()
