"""Restrict a study to what its alerts need, so that no sensor table can delay or break them."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import polars as pl

from mindcast.io.fault_table import get_alert_input_columns, get_alert_inputs
from mindcast.io.formats import APPLE_HEALTH_SUFFIXES, DELIMITED_SUFFIXES, read_column_names
from mindcast.io.path_patterns import find_files
from mindcast.study.names import match_columns, normalize_column_name
from mindcast.study.spec import StudySpec
from mindcast.study.table_spec import PER_COLUMN_KEYS, TableSpec
from mindcast.utils.errors import InputError

SEARCH_CHUNK_BYTES = 1 << 24


def restrict_study_to_alerts(spec: StudySpec) -> StudySpec:
    """Remove everything from `spec` that no alert depends on.

    A target is kept if it gives a monitored column its scale, its wording or its rule.
    """
    monitored_columns = get_alert_inputs(spec).keys()
    targets = {
        name: target
        for name, target in spec.targets.items()
        if monitored_columns & {target.get_column(name), *target.items, *target.mean_of}
    }
    return spec.model_copy(
        update={
            "targets": targets,
            "concepts": {},
            "history": (),
            "not_recorded": (),
            "diaries": {},
            "assessment": None,
        }
    )


def restrict_table_to_alerts(
    table: TableSpec, spec: StudySpec, base_directory: Path
) -> TableSpec | None:
    """Remove a table's keys about other columns. Return None if it cannot affect any alert."""
    alert_columns = get_alert_input_columns(spec)
    needed_columns = [*alert_columns, *spec.score_item_columns]
    update: dict[str, Any] = {"synced": None, "wear": None, "sleep_start": None, "rhythms": {}}
    for key in ("columns", *PER_COLUMN_KEYS):
        setting = getattr(table, key)
        patterns = [pattern for pattern in setting if match_columns([pattern], needed_columns)]
        if isinstance(setting, dict):
            update[key] = {pattern: setting[pattern] for pattern in patterns}
        else:
            update[key] = tuple(patterns)

    if not alert_columns or (table.columns and not update["columns"]):
        return None
    if table.path and not table.columns:
        files = find_files(table.path, base_directory)
        if files and not any(_may_contain_columns(file, alert_columns, table) for file in files):
            return None
    return table.model_copy(update=update)


def _may_contain_columns(path: Path, columns: list[str], table: TableSpec) -> bool:
    """Return False only if it is certain, and quick to tell, that the file has none of them."""
    suffix = path.suffix.lower()
    if suffix in APPLE_HEALTH_SUFFIXES:
        return False
    if suffix == ".parquet" and not table.variable:
        with suppress(pl.exceptions.PolarsError, OSError):
            return bool(match_columns(columns, pl.read_parquet_schema(path)))

    longest_words = [max(normalize_column_name(column).split("_"), key=len) for column in columns]
    is_searchable = suffix in DELIMITED_SUFFIXES and not table.encoding
    if not is_searchable or not all(map(str.isascii, longest_words)):
        return True
    # A file without a valid header is read, so that what is wrong with it gets reported.
    try:
        header = read_column_names(path, table.time_columns[0])
    except InputError:
        return True
    if not match_columns(table.time_columns, header):
        return True
    # The whole text is searched, because a repeated header or long form may name a column later.
    return _contains_any_word(path, longest_words)


def _contains_any_word(path: Path, words: list[str]) -> bool:
    """Search a file for lower-case ASCII words. Dropping zero bytes covers UTF-16 and UTF-32."""
    with path.open("rb") as file:
        while chunk := file.read(SEARCH_CHUNK_BYTES) + file.readline():
            chunk = chunk.replace(b"\0", b"").lower()
            if any(word.encode() in chunk for word in words):
                return True
    return False
