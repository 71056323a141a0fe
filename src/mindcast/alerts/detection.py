"""Find the answers that trigger an alert rule. No model is involved."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import polars as pl

from mindcast.alerts.events import AlertingAnswer
from mindcast.study import Study
from mindcast.study.names import normalize_column_name
from mindcast.study.review_spec import AlertRule

RULE_NAME_SEPARATOR = "; "
# A file and a line alone do not identify a row of a workbook with several sheets.
ROW_COLUMNS = ["file", "line", "participant", "date", "value"]


def detect_alerting_answers(study: Study) -> list[AlertingAnswer]:
    """Find each answer that triggers a rule, and each row that cannot be read and might.

    An answer that several files repeat is returned once for each file.
    """
    answers = []
    for column in study.spec.alert_columns:
        rules = [rule for rule in study.alerts if rule.column == column]
        answers += [_build_answer(study, rules, row) for row in _find_alerting_rows(study, rules)]
    return answers


def get_relative_file_name(study: Study, file: str) -> str:
    """Return a name of `file` that depends on neither the study's location nor the process's."""
    return _remove_directory(study.directory, file)


@lru_cache(maxsize=1 << 12)
def _remove_directory(directory: Path | None, file: str) -> str:
    path = Path(file)
    if directory and path.is_relative_to(directory):
        return path.relative_to(directory).as_posix()
    return file


def _find_alerting_rows(study: Study, rules: Sequence[AlertRule]) -> Iterator[dict[str, Any]]:
    column = rules[0].column
    is_triggered = pl.any_horizontal(rule.is_triggered(pl.col("value")) for rule in rules)
    valid_rows = study.alert_inputs.answers.filter(is_triggered, item=column)
    # Two tables may read one file.
    valid_rows = valid_rows.unique(pl.exclude("table"), keep="first", maintain_order=True)
    # The first error of a row is its cause, such as an ambiguous date.
    causes = study.faults.group_by("file", "line").agg(pl.first("message"))
    faulty_rows = (
        study.faults.drop_nulls("line")
        .filter(is_triggered.fill_null(True), item=column)
        .unique(ROW_COLUMNS, keep="first", maintain_order=True)
        .drop("message")
        .join(causes, on=["file", "line"], maintain_order="left")
        # A row whose answer was read, despite an error in another cell, is already a valid row.
        .join(valid_rows, on=ROW_COLUMNS, how="anti", maintain_order="left")
    )
    return pl.concat([valid_rows, faulty_rows], how="diagonal").iter_rows(named=True)


def _build_answer(study: Study, rules: Sequence[AlertRule], row: dict[str, Any]) -> AlertingAnswer:
    column = rules[0].column
    value = row["value"]
    triggered_rules = [rule for rule in rules if value is None or rule.is_triggered(value)]
    context = study.alert_inputs.row_contexts.get((row["table"], row["file"], row["line"]), {})
    own_name = normalize_column_name(column)
    return AlertingAnswer(
        column=column,
        rule_name=RULE_NAME_SEPARATOR.join(rule.name for rule in triggered_rules),
        instructions="\n".join(dict.fromkeys(rule.instructions for rule in triggered_rules)),
        participant=row["participant"],
        date=row["date"],
        time=row["time"],
        value=value,
        cell=row["cell"] if value is None else None,
        context={name: cell for name, cell in context.items() if name != own_name},
        table=row["table"],
        file=get_relative_file_name(study, row["file"]),
        line=row["line"],
        problem=row["message"],
    )
