"""Read JSON and JSON Lines. A nested value becomes a column with a dotted name, as in value.bpm."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from mindcast.io.diagnostics import ErrorPolicy
from mindcast.io.formats.text import decode_text
from mindcast.io.internal_columns import InternalColumn
from mindcast.study.limits import MAX_COLUMNS, MAX_NESTING, MAX_UNPACKED_BYTES, validate_limit

UTF8_BOM = b"\xef\xbb\xbf"
KEY_PATTERN = re.compile(rb'"[^"]*"\s*:')
RECORD_SEPARATOR_PATTERN = re.compile(r"[\s,]*")
KEY_VALUE_PATTERN = re.compile(r'"([^"]+)"\s*:\s*"?([^",{}]*)')
# Counting all keys is slow, so it is done only if the first bytes have many different ones.
KEY_SAMPLE_BYTES = 1 << 16
MAX_KEYS_IN_SAMPLE = 100
FIRST_KEY_SEARCH_CHARACTERS = 1000


class _JsonRecord(NamedTuple):
    cells: dict[str, str | None]
    malformed_reason: str | None = None


def read_json_records(path: Path, error_policy: ErrorPolicy) -> pl.DataFrame:
    """Read a list of records, an object that wraps one such list, or a record on each line."""
    validate_limit(path.stat().st_size, MAX_UNPACKED_BYTES, "bytes", str(path))
    content = path.read_bytes().removeprefix(UTF8_BOM)
    validate_limit(_measure_nesting_depth(content), MAX_NESTING, "levels of nesting", str(path))
    if _count_distinct_keys(content[:KEY_SAMPLE_BYTES]) > MAX_KEYS_IN_SAMPLE:
        validate_limit(_count_distinct_keys(content), MAX_COLUMNS, "different keys", str(path))
    if b"NaN" in content or b"Infinity" in content:  # Python writes these, but JSON forbids them
        content = re.sub(rb":\s*(NaN|-?Infinity)(?=\s*[,}])", b":null", content)

    is_json_lines = path.suffix.lower() != ".json"
    read = pl.read_ndjson if is_json_lines else pl.read_json
    try:
        frame = read(content, infer_schema_length=None)
    except pl.exceptions.PolarsError, RuntimeError:
        text = decode_text(content, str(path)).text
        return _read_record_by_record(path, text, is_json_lines, error_policy)

    has_blank_lines = is_json_lines and frame.height <= content.strip().count(b"\n")
    if has_blank_lines:
        lines = enumerate(content.split(b"\n"), 1)
        line_numbers = [number for number, line in lines if line.strip()]
        frame = frame.with_columns(pl.Series(InternalColumn.ROW, line_numbers, pl.UInt32))
    record_lists = [name for name, dtype in frame.schema.items() if dtype == pl.List(pl.Struct)]
    if frame.height == 1 and len(record_lists) == 1 and content.lstrip().startswith(b"{"):
        frame = frame[record_lists[0]][0].struct.unnest()  # an API's envelope: {"data": [...]}
    while nested_columns := [name for name, dtype in frame.schema.items() if dtype == pl.Struct]:
        frame = frame.unnest(nested_columns, separator=".")
    return frame


def _read_record_by_record(
    path: Path, text: str, is_json_lines: bool, error_policy: ErrorPolicy
) -> pl.DataFrame:
    """Read a file that Polars rejects, so that a malformed record can be named or skipped."""
    if is_json_lines:
        numbered_records = [
            (line_number, record)
            for line_number, line in enumerate(text.split("\n"), 1)
            for record in _parse_records(line, 0, is_json_lines)
        ]
    else:
        list_opening = re.match(r"[^\[]*\[\s*(?={)", text)
        start = list_opening.end() if list_opening else 0
        numbered_records = list(enumerate(_parse_records(text, start, is_json_lines), 1))
    rows = [{InternalColumn.ROW: number, **record.cells} for number, record in numbered_records]
    schema = {key: pl.String for row in rows for key in row} | {InternalColumn.ROW: pl.UInt32}
    reasons = [record.malformed_reason for _, record in numbered_records]
    return error_policy.flag_malformed_rows(
        pl.DataFrame(rows, schema), pl.Series(reasons, dtype=pl.String), path
    )


def _parse_records(text: str, position: int, is_json_lines: bool) -> Iterator[_JsonRecord]:
    """Yield the records from `position` on, which is positive if they are inside a list.

    A malformed record keeps the keys and values that a regular expression can find in it.
    """
    decoder = json.JSONDecoder()
    expects_list_end = position > 0
    # Parsing resumes at an object that starts with the same key as the first record. An object
    # that is nested in a malformed record does not.
    first_key = re.match(
        r'\s*{\s*("[^"]*")', text[position : position + FIRST_KEY_SEARCH_CHARACTERS]
    )
    record_start = re.compile(r"{\s*" + re.escape(first_key[1] if first_key else '"'))
    while (position := _skip_record_separator(text, position)) < len(text):
        if text[position] == "]" and expects_list_end and "{" not in text[position:]:
            return
        try:
            record, end = decoder.raw_decode(text, position)
            if not isinstance(record, dict | None):
                raise json.JSONDecodeError("Expecting a record", text, position)
            yield _JsonRecord(dict(_flatten_record(record or {})))
        except json.JSONDecodeError as error:
            next_record = record_start.search(text, position + 1)
            end = next_record.start() if next_record else len(text)
            line = "" if is_json_lines else f"line {error.lineno}, "
            cause = f"{error.msg.removesuffix(' at')} at {line}column {error.colno}"
            yield _JsonRecord(
                dict(KEY_VALUE_PATTERN.findall(text[position:end])),
                f"this is not valid JSON ({cause}). Correct it, or export the file again.",
            )
            expects_list_end &= end < len(text)
        position = end
    if expects_list_end:
        yield _JsonRecord({}, "the file ends before its list of records does. Export it again.")


def _skip_record_separator(text: str, position: int) -> int:
    separator = RECORD_SEPARATOR_PATTERN.match(text, position)
    assert separator  # the pattern matches the empty string
    return separator.end()


def _flatten_record(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str | None]]:
    """Yield each leaf's dotted name, with its value as text."""
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _flatten_record(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value if isinstance(value, str | None) else json.dumps(value)


def _count_distinct_keys(content: bytes) -> int:
    return len(set(KEY_PATTERN.findall(content)))


def _measure_nesting_depth(content: bytes) -> int:
    non_brackets = bytes(set(range(256)) - set(b"[]{}"))
    brackets = np.frombuffer(content.translate(None, non_brackets), np.uint8)
    depth_changes = np.where(np.isin(brackets, list(b"[{")), 1, -1)
    return int(depth_changes.cumsum().max(initial=0))
