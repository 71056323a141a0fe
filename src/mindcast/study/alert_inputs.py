"""The monitored answers of a study, with the file and line that each was read from."""

from dataclasses import dataclass, field
from functools import cached_property

import polars as pl

ALERT_ANSWER_SCHEMA = pl.Schema(
    {
        "table": pl.String(),
        "file": pl.String(),
        "line": pl.Int64(),
        "item": pl.String(),
        "participant": pl.String(),
        "date": pl.Date(),
        "time": pl.Datetime("us"),
        "value": pl.Float64(),
    }
)
ALERT_FILE_SCHEMA = pl.Schema(
    {
        "table": pl.String,
        "file": pl.String,
        "sheet": pl.String,
        "item": pl.String,
        "has_header": pl.Boolean,
    }
)

RESPONSE_ID_PREFIX = "id:"  # marks the key of a response id in a `RowContext`

type SourceLocation = tuple[str | None, str, int]  # a table, unless unknown, a file and a line
type RowContext = dict[str, str]  # the text of a row's self-report cells and ids, by column


@dataclass(frozen=True, eq=False)
class AlertInputs:
    """What alerts are detected from. Withdrawals and `as_of` remove nothing from it.

    Attributes
    ----------
    answers
        One row for each answer to a monitored column in each file. An answer that overlapping
        exports repeat has a row for each of them.
    files
        One row for each file of a table that has a monitored column, and each such column.
    row_contexts
        The other answers and the response ids in each row that raises an alert or has an error.
        They distinguish two answers of one day that have no clock time.
    id_aliases
        The study's id for each id that `[ids]` translates in those tables.
    """

    answers: pl.DataFrame = field(default_factory=ALERT_ANSWER_SCHEMA.to_frame)
    files: pl.DataFrame = field(default_factory=ALERT_FILE_SCHEMA.to_frame)
    row_contexts: dict[SourceLocation, RowContext] = field(default_factory=dict)
    id_aliases: dict[str, str] = field(default_factory=dict)

    @cached_property
    def source_ids(self) -> dict[str, list[str]]:
        """The inverse of `id_aliases`: the exported ids of each study id that has any."""
        source_ids: dict[str, list[str]] = {}
        for source_id, study_id in self.id_aliases.items():
            source_ids.setdefault(study_id, []).append(source_id)
        return source_ids
