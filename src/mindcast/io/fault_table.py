"""Build `Study.faults`: what tolerant reading skipped, and which alerts that might hide."""

from collections.abc import Collection, Sequence

import polars as pl

from mindcast.io.diagnostics import ParseErrorRecord
from mindcast.io.internal_columns import InternalColumn
from mindcast.io.timestamps import is_plausible_date
from mindcast.study.spec import StudySpec
from mindcast.study.study import FAULT_SCHEMA

RECORD_FIELDS = ("file", "line", "column", "cell", "message", "participant")


def get_alert_inputs(spec: StudySpec) -> dict[str, tuple[str, ...]]:
    """Map each column that an alert rule monitors to itself and any items it is computed from."""
    scores = spec.composite_scores
    inputs = {}
    for rule in spec.alert_rules:
        items = scores[rule.column].items if rule.column in scores else ()
        inputs[rule.column] = (rule.column, *items)
    return inputs


def get_alert_input_columns(spec: StudySpec) -> list[str]:
    """Return every column on which an alert depends."""
    return [column for inputs in get_alert_inputs(spec).values() for column in inputs]


def build_fault_table(
    records: Sequence[ParseErrorRecord],
    spec: StudySpec,
    table_columns: Collection[str] = (),
    faulty_rows: pl.DataFrame | None = None,
    table_participants: Collection[str] = (),
) -> pl.DataFrame:
    """Convert error records to rows of `Study.faults`.

    A record gets a row for each monitored column in which it might hide an alert, or else one row
    whose `item` is null.

    Parameters
    ----------
    records
        The errors of one table, or of the study as a whole.
    spec
        The study file.
    table_columns
        The columns that the table has or, if it could not be read, might have.
    faulty_rows
        What could be parsed of the rows that have an error: their source location, participant,
        date, time and monitored values.
    table_participants
        The participants in the table's valid rows.
    """
    empty_table = pl.DataFrame(schema=FAULT_SCHEMA)
    if not records:
        return empty_table
    alert_inputs = {
        item: inputs
        for item, inputs in get_alert_inputs(spec).items()
        if set(inputs) & set(table_columns)
    }
    rows = []
    for record in dict.fromkeys(records):
        fields = [getattr(record, name) for name in RECORD_FIELDS]
        affected_items: list[str | None] = [
            item
            for item, inputs in alert_inputs.items()
            if record.column is None or record.column in inputs
        ]
        rows += [(*fields, item) for item in affected_items or [None]]
    schema = {name: FAULT_SCHEMA[name] for name in (*RECORD_FIELDS, "item")}
    faults = pl.DataFrame(rows, schema, orient="row")
    if faulty_rows is not None:
        items = [item for item in alert_inputs if item in faulty_rows.columns]
        faults = _add_row_details(faults, faulty_rows, items, table_participants)
    return pl.concat([empty_table, faults], how="diagonal").select(*FAULT_SCHEMA)


def _add_row_details(
    faults: pl.DataFrame,
    faulty_rows: pl.DataFrame,
    items: list[str],
    table_participants: Collection[str],
) -> pl.DataFrame:
    """Add the `date`, `time`, `participant` and `value` that could be parsed from each row."""
    # An item may have the same name as a column of `faults`, so it is joined under another.
    value_columns = {item: f"value of {item}" for item in items}
    has_real_date = is_plausible_date(faulty_rows["date"])
    details = faulty_rows.select(
        *(pl.when(has_real_date).then(pl.col(name)) for name in ("date", "time")),
        *(pl.col(item).alias(name) for item, name in value_columns.items()),
        file=pl.col(InternalColumn.FILE).cast(pl.String),
        line=pl.col(InternalColumn.ROW).cast(pl.Int64),
        row_participant="participant",
    ).unique(["file", "line"], keep="first")
    faults = faults.join(details, on=["file", "line"], how="left", maintain_order="left")

    # The id in a malformed row may be a cell that has shifted from another column.
    is_known_id = pl.col("participant").is_in(list(table_participants))
    values = (pl.when(pl.col("item") == item).then(name) for item, name in value_columns.items())
    return faults.with_columns(
        participant=pl.coalesce("row_participant", pl.when(is_known_id).then("participant")),
        value=pl.coalesce(*values, pl.lit(None, pl.Float64)),
    )
