"""Read training pairs from JSONL, a table file or a frame, as chat messages or named columns."""

import json
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import polars as pl

from mindcast.assessment.prompt_templates import render_prompt
from mindcast.finetuning.pairs import (
    METADATA_FIELDS,
    PAIRS_FILE_NAME,
    TrainingPair,
    compute_text_digest,
)
from mindcast.io.formats import WORKBOOK_SUFFIXES, read_file
from mindcast.io.frames import convert_to_text, get_data_columns, standardize_column_names
from mindcast.io.internal_columns import InternalColumn
from mindcast.llm import chat
from mindcast.study.names import normalize_column_name
from mindcast.utils.errors import InputError, format_error_cause, format_suggestion

DEFAULT_COLUMNS = ("post", "question", "response")  # The names in the IMHI data set.
PARTICIPANT_COLUMNS = ("person", "participant", "author", "user", "user_id")
EMPTY_RECORD_DIGEST = compute_text_digest("")

type SourceRow = dict[str, Any]  # A row of the user's file, with arbitrary JSON values.


def read_pairs(
    source: Any,
    drop_counts: Counter[str],
    columns: Sequence[str] | None = None,
    person: str | None = None,
) -> list[TrainingPair]:
    """Read the pairs of `source`, counting blank rows in `drop_counts`.

    Parameters
    ----------
    source : str, Path or data frame
        A file, a directory that contains `pairs.jsonl`, or a frame.
    drop_counts : Counter
        Updated with the number of dropped rows, by reason.
    columns : sequence of str, optional
        The columns of the record, optionally the question, and the reply. By default a row has
        either `messages` or the `DEFAULT_COLUMNS`.
    person : str, optional
        The column of participant ids. By default it is the first of `PARTICIPANT_COLUMNS` present.
    """
    if columns and len(columns) not in (2, 3):
        raise InputError("The option `columns` takes record,question,reply or record,reply.")
    source_name = str(source) if isinstance(source, str | Path) else "The frame"
    person_columns = [person] if person else []
    pairs = []
    for row_number, row in enumerate(_read_rows(source, [*(columns or ()), *person_columns]), 1):
        location = f"{source_name}, row {row_number}"
        if "messages" in row and not columns:
            _validate_columns(row, person_columns, location)
            pair = _parse_chat_row(row, _get_participant_id(row, person), location)
        else:
            text_columns = columns or DEFAULT_COLUMNS
            _validate_columns(row, [*text_columns, *person_columns], location)
            pair = _parse_column_row(row, _get_participant_id(row, person), text_columns)
        if pair.reply.strip() and pair.record != EMPTY_RECORD_DIGEST:
            pairs.append(pair)
        else:
            drop_counts["a blank record or reply"] += 1
    if not pairs:
        raise InputError(
            f"{source_name} has no row with both a record and a reply. Check `columns`."
        )
    return pairs


def _read_rows(source: Any, named_columns: list[str]) -> list[SourceRow]:
    if not isinstance(source, str | Path):
        return pl.DataFrame(source).to_dicts()
    path = Path(source, PAIRS_FILE_NAME) if Path(source).is_dir() else Path(source)
    if path.suffix.lower() in (".csv", ".tsv", *WORKBOOK_SUFFIXES):
        return _read_table_rows(path, named_columns)
    return _read_jsonl_rows(path)


def _read_table_rows(path: Path, named_columns: list[str]) -> list[SourceRow]:
    """Read the non-empty rows as text, matching column names regardless of case and spacing."""
    known_columns = [*named_columns, "messages", *DEFAULT_COLUMNS, *PARTICIPANT_COLUMNS]
    table = read_file(path, known_columns[0], known_columns).drop(InternalColumn.ROW)
    # The order is reversed so that the user's own spellings take precedence.
    spellings = {normalize_column_name(name): name for name in reversed(known_columns)}
    table = standardize_column_names(table, spellings, (), str(path))
    texts = table.select(convert_to_text(table[column]) for column in get_data_columns(table))
    return [row for row in texts.to_dicts() if any(row.values())]


def _read_jsonl_rows(path: Path) -> list[SourceRow]:
    try:
        lines = path.read_text("utf-8-sig").split("\n")
    except (OSError, UnicodeDecodeError) as error:
        raise InputError(
            f"Cannot read {path}: {format_error_cause(error)}. Pass a JSONL or CSV file."
        ) from None
    rows = []
    for line_number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            rows.append(dict(**json.loads(line)))  # Unpacking raises TypeError for a non-object.
        except ValueError, TypeError:
            raise InputError(
                f"{path}, line {line_number} is not a JSON object. Put one object on each line."
            ) from None
    return rows


def _validate_columns(row: SourceRow, required_columns: list[str], location: str) -> None:
    for column in required_columns:
        if column not in row:
            raise InputError(
                f"{location} has no column {column!r}. {format_suggestion(column, row)} Name the "
                "columns with the options `columns` (record, question, reply) and `person`."
            )


def _get_participant_id(row: SourceRow, column: str | None) -> str | None:
    column = column or next((name for name in PARTICIPANT_COLUMNS if name in row), "")
    value = row.get(column)
    return None if value in (None, "") else str(value)


def _parse_column_row(
    row: SourceRow, participant_id: str | None, columns: Sequence[str]
) -> TrainingPair:
    texts = ["" if row[column] is None else str(row[column]).strip() for column in columns]
    record, *optional_question, reply = texts
    prompt = render_prompt("pair", __package__, record=record, question="".join(optional_question))
    escaped_record = chat("", record)[-1].content
    return TrainingPair(prompt, reply, compute_text_digest(record), participant_id, escaped_record)


def _parse_chat_row(row: SourceRow, participant_id: str | None, location: str) -> TrainingPair:
    roles, contents = _parse_messages(row["messages"])
    has_system_message = roles[:1] == ["system"]
    first_turn = 1 if has_system_message else 0
    turns = contents[first_turn:]
    if not turns or roles[first_turn:] != ["user", "assistant"] * (len(turns) // 2):
        raise InputError(
            f"{location}: `messages` must list a `role` and a text `content` for each turn, with "
            "user and assistant alternating after any system message, and the assistant last."
        )
    *earlier_turns, record, reply = turns
    examples = zip(earlier_turns[::2], earlier_turns[1::2], strict=True)
    # `chat` always starts with a system message, which is dropped if the row has none.
    prompt = chat(contents[0] if has_system_message else "", record, examples)[1 - first_turn :]
    pair = TrainingPair(
        prompt, reply, compute_text_digest(record), participant_id, prompt[-1].content
    )
    return pair.with_metadata(row) if row.keys() >= set(METADATA_FIELDS) else pair


def _parse_messages(messages: Any) -> tuple[list[str], list[str]]:
    """Return the roles and contents of a list or its JSON text, or empty lists if it is invalid."""
    try:
        if isinstance(messages, str):
            messages = json.loads(messages)
        roles = [message["role"] for message in messages]
        contents = [message["content"] for message in messages]
    except KeyError, TypeError, ValueError:
        return [], []
    if not all(isinstance(content, str) for content in contents):
        return [], []
    return roles, contents
