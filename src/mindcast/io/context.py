"""The settings and diagnostics that the stages of reading one table share."""

from dataclasses import dataclass

from mindcast.io.diagnostics import ErrorPolicy
from mindcast.study.cleaning_log import CleaningLog
from mindcast.study.spec import StudySpec
from mindcast.study.table_spec import TableSpec


@dataclass(frozen=True)
class TableContext:
    """One table's keys, with the places to which its errors and cleaning counts are reported."""

    table_spec: TableSpec
    study_spec: StudySpec
    label: str  # the table's name in messages
    error_policy: ErrorPolicy
    cleaning_log: CleaningLog
    context_columns: tuple[str, ...] = ()  # see `AlertInputs.row_contexts`
