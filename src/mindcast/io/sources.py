"""Combine a table's files, or its frame, into one frame with the study's column spellings."""

import hashlib
import logging
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any, NamedTuple, Protocol
from unicodedata import normalize

import polars as pl

from mindcast.io.diagnostics import RAISE_ERRORS, ErrorPolicy
from mindcast.io.formats import JSON_SUFFIXES, read_file
from mindcast.io.formats.header import align_to_repeated_headers
from mindcast.io.frames import concatenate_frames, convert_to_text, standardize_column_names
from mindcast.io.internal_columns import InternalColumn
from mindcast.io.path_patterns import PathFields, match_path_pattern
from mindcast.study.cleaning_log import CleaningLog
from mindcast.study.limits import MAX_READINGS, validate_table_size
from mindcast.study.names import normalize_column_name
from mindcast.study.table_spec import TIME_PLACEHOLDER, SourceSpec
from mindcast.utils.errors import InputError, format_suggestion
from mindcast.utils.progress import track_progress

logger = logging.getLogger(__name__)

MAX_FILES_WITHOUT_PROGRESS_BAR = 100


class SourceTable(NamedTuple):
    """The rows of all of a table's files."""

    rows: pl.DataFrame  # with the internal columns PARTICIPANT, FILE and ROW
    hashes: dict[str, str]  # the SHA-256 digest of each input
    files_by_absent_column: dict[str, list[str]]  # the files without a column that others have
    cleaning_log: CleaningLog  # what the file formats left out
    has_header_by_file: dict[str, bool]  # of every file that was read, with rows or without


class FileReader(Protocol):
    """A function with the signature of `read_file`."""

    def __call__(
        self,
        path: Path,
        required_column: str | None,
        text_columns: Collection[str],
        sheet: str | None,
        encoding: str | None,
        *,
        error_policy: ErrorPolicy,
        cleaning_log: CleaningLog,
    ) -> pl.DataFrame: ...


def read_source(
    spec: SourceSpec,
    base_directory: Path,
    label: str,
    required_columns: Collection[str],
    spellings: Iterable[str] = (),
    text_columns: Collection[str] = (),
    *,
    error_policy: ErrorPolicy = RAISE_ERRORS,
    compact_reader: FileReader | None = None,
) -> SourceTable:
    """Read all the files, or the frame, that `spec` names.

    Parameters
    ----------
    spec
        The table's keys.
    base_directory
        The directory that `spec.path` is relative to.
    label
        The table's name in messages.
    required_columns
        Columns that every file must have. They are never parsed as numbers.
    spellings
        Column names to use wherever a file's own differ only by letter case or spacing.
    text_columns
        Optional columns that are never parsed as numbers.
    error_policy
        Handles malformed rows, and an unreadable file among several.
    compact_reader
        Replaces `read_file`, and returns text as categoricals. It allows more rows.
    """
    required_columns = [*required_columns, *([spec.participant] if spec.participant else [])]
    reader = _SourceReader(
        spec,
        label,
        required_columns,
        {normalize_column_name(name): name for name in [*spellings, *required_columns]},
        error_policy,
        compact_reader,
    )
    if spec.path is None:
        reader.add_frame(_convert_to_polars(spec.data, label))
    else:
        reader.add_files(spec.path, base_directory, text_columns)
    return reader.build_table()


class _SourceReader:
    """Accumulates the frames, hashes and cleaning counts of one call of `read_source`."""

    def __init__(
        self,
        spec: SourceSpec,
        label: str,
        required_columns: list[str],
        spellings: dict[str, str],
        error_policy: ErrorPolicy,
        compact_reader: FileReader | None,
    ) -> None:
        self.spec = spec
        self.label = label
        self.required_columns = required_columns
        self.spellings = spellings
        self.error_policy = error_policy
        self.read_file: FileReader = compact_reader or read_file
        self.is_compact = compact_reader is not None
        self.max_rows = MAX_READINGS if self.is_compact else None
        self.frames: list[pl.DataFrame] = []
        self.hashes: dict[str, str] = {}
        self.cleaning_log = CleaningLog()
        self.has_header_by_file: dict[str, bool] = {}

    def add_frame(self, frame: pl.DataFrame) -> None:
        self.hashes[self.label] = _hash_frame(frame)
        self.has_header_by_file[self.label] = True
        frame = frame.with_row_index(InternalColumn.ROW, 1)
        frame = align_to_repeated_headers(frame, self.label, self.error_policy, self.cleaning_log)
        self.frames.append(self._standardize(frame, self.label, id_in_path=None))

    def add_files(self, pattern: str, base_directory: Path, text_columns: Collection[str]) -> None:
        files = match_path_pattern(pattern, base_directory)
        if not files:
            raise InputError(_format_no_match_message(base_directory / pattern))
        logger.debug("Reading a table: files=%d", len(files))
        has_time_in_path = TIME_PLACEHOLDER in pattern
        header_column = next(
            (name for name in self.required_columns if not (name == "time" and has_time_in_path)),
            None,
        )
        # One bad file among several can be skipped. The only file's error is the table's.
        file_error_policy = self.error_policy if len(files) > 1 else RAISE_ERRORS
        paths: Iterable[Path] = files
        if len(files) > MAX_FILES_WITHOUT_PROGRESS_BAR:
            paths = track_progress(files, f"Reading {self.label}")

        row_count = 0
        max_width = 0
        for path in paths:
            with file_error_policy.catch_file_error(path):
                file_log = CleaningLog()
                frame = self.read_file(
                    path,
                    header_column,
                    [*self.required_columns, *text_columns],
                    self.spec.sheet,
                    self.spec.encoding,
                    error_policy=self.error_policy,
                    cleaning_log=file_log,
                )
                self._record_hash(path, base_directory)
                row_count += frame.height
                data_width = frame.width - 1  # without the row numbers
                if data_width:
                    self._add_file_frame(frame, path, files[path])
                    max_width = max(max_width, data_width)
                    if frame.height:
                        self.cleaning_log.merge(file_log)
                # An empty JSON array is a complete export, as is a header without rows.
                is_json = path.suffix.lower() in JSON_SUFFIXES and path.stat().st_size > 0
                self.has_header_by_file[str(path)] = bool(data_width) or is_json
            validate_table_size(row_count, max_width, self.label, self.max_rows)

    def build_table(self) -> SourceTable:
        if not self.frames:
            raise InputError(
                f"{self.label} is empty. Export it again, or take it out of the study file."
            )
        all_columns = {column for frame in self.frames for column in frame.columns}
        row_count = sum(frame.height for frame in self.frames)
        validate_table_size(row_count, len(all_columns), self.label, self.max_rows)
        files_by_absent_column: dict[str, list[str]] = {}
        for frame in self.frames:
            for column in all_columns.difference(frame.columns) if frame.height else ():
                files_by_absent_column.setdefault(column, []).append(frame[InternalColumn.FILE][0])
        rows = concatenate_frames(self.frames)
        return SourceTable(
            rows, self.hashes, files_by_absent_column, self.cleaning_log, self.has_header_by_file
        )

    def _record_hash(self, path: Path, base_directory: Path) -> None:
        name = path.relative_to(base_directory) if path.is_relative_to(base_directory) else path
        with path.open("rb") as file:
            self.hashes[name.as_posix()] = hashlib.file_digest(file, "sha256").hexdigest()

    def _add_file_frame(self, frame: pl.DataFrame, path: Path, path_fields: PathFields) -> None:
        if path_fields.time is not None:
            frame = frame.with_columns(time=pl.lit(path_fields.time))
        frame = self._standardize(frame, str(path), path_fields.participant)
        self.frames.append(self.error_policy.drop_malformed_rows(frame))

    def _standardize(
        self, frame: pl.DataFrame, source: str, id_in_path: str | None
    ) -> pl.DataFrame:
        """Apply the study's spellings, and add the internal columns PARTICIPANT and FILE."""
        frame = standardize_column_names(frame, self.spellings, self.required_columns, source)
        participants: pl.Expr | pl.Series
        if not self.spec.participant:
            participants = pl.lit(normalize("NFC", id_in_path or self.spec.participant_id or ""))
            if self.is_compact:
                participants = participants.cast(pl.Categorical)
        elif self.is_compact:
            # Converting each of many millions of ids to text would undo their compact form.
            cells = frame[self.spec.participant]
            distinct_cells = cells.unique()
            distinct_ids = convert_to_text(distinct_cells).cast(pl.Categorical)
            participants = cells.replace_strict(distinct_cells, distinct_ids)
        else:
            participants = convert_to_text(frame[self.spec.participant])
        return frame.with_columns(
            participants.alias(InternalColumn.PARTICIPANT),
            pl.lit(source, pl.Categorical).alias(InternalColumn.FILE),
        )


def _format_no_match_message(path: Path) -> str:
    sibling_names = []
    if path.parent.is_dir():
        sibling_names = sorted(sibling.name for sibling in path.parent.iterdir())
    if sibling_names:
        return f"No file matches {path}. {format_suggestion(path.name, sibling_names)}"
    return f"No file matches {path}. Paths start at the study file's directory."


def _convert_to_polars(data: Any, label: str) -> pl.DataFrame:
    """Convert a Polars or pandas frame. The named levels of a pandas index become columns."""
    if isinstance(data, pl.DataFrame | pl.LazyFrame):
        return data.lazy().collect()
    if not hasattr(data, "reset_index"):
        raise InputError(f"{label} is a {type(data).__name__}. Give a Polars or pandas frame.")
    index_names = [
        name for name in data.index.names if name is not None and name not in data.columns
    ]
    if index_names:
        data = data.reset_index(index_names)
    data = data.rename(columns=str)
    if data.columns.has_duplicates:
        name = data.columns[data.columns.duplicated()][0]
        raise InputError(f"{label} has two columns named {name!r}. Rename one of them.")
    # Objects, categories, periods and unusual zones do not all convert, but all can become text.
    text_columns = [
        name
        for name, dtype in data.dtypes.items()
        if dtype.kind not in "biufmM" or hasattr(dtype, "tz")
    ]
    return pl.from_pandas(data.astype(dict.fromkeys(text_columns, "string")))


def _hash_frame(frame: pl.DataFrame) -> str:
    """Return a SHA-256 digest of the schema and the rows, whatever the rows' order."""
    digest = hashlib.sha256(str(frame.schema).encode())
    digest.update(frame.select(pl.exclude(pl.Object)).hash_rows().sort().to_numpy().tobytes())
    return digest.hexdigest()
