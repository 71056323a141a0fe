"""Read tables of readings by the minute, which are too large to hold as text or process at once."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import polars as pl
import polars.selectors as cs

from mindcast.io.diagnostics import ErrorPolicy
from mindcast.io.formats import DELIMITED_SUFFIXES, read_file, translate_read_errors
from mindcast.io.formats.delimited import read_delimited_batches
from mindcast.io.internal_columns import InternalColumn
from mindcast.io.timestamps import detect_iso_format
from mindcast.study.cleaning_log import CleaningLog
from mindcast.study.limits import MAX_READINGS, validate_table_size

MAX_UNBATCHED_BYTES = 1 << 26  # a larger delimited file is read in batches of a quarter of this
ROWS_PER_CHUNK = 2_000_000


@dataclass(frozen=True)
class CompactFileReader:
    """Reads a file as `read_file` does, in about a third of the memory.

    ISO timestamps are parsed at once, and other text becomes categorical until
    `partition_by_participant` converts it back.
    """

    timestamp_columns: Collection[str]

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
    ) -> pl.DataFrame:
        suffix = path.suffix.lower()
        chunks = []
        with translate_read_errors(path):
            if suffix == ".parquet":
                chunks = self._read_parquet_chunks(path)
            elif suffix in DELIMITED_SUFFIXES and path.stat().st_size > MAX_UNBATCHED_BYTES:
                chunks = self._read_delimited_chunks(path, required_column, text_columns, encoding)
        if chunks and all(chunk.schema == chunks[0].schema for chunk in chunks):
            rows = pl.concat(chunks)
            chunks.clear()
            # Polars would later rechunk all columns at once, and so hold the table twice.
            return pl.DataFrame([rows.drop_in_place(name).rechunk() for name in rows.columns])
        rows = read_file(
            path,
            required_column,
            text_columns,
            sheet,
            encoding,
            error_policy=error_policy,
            cleaning_log=cleaning_log,
        )
        return self._compact(rows)

    def _read_parquet_chunks(self, path: Path) -> list[pl.DataFrame]:
        scan = pl.scan_parquet(
            path, glob=False, row_index_name=InternalColumn.ROW, row_index_offset=1
        )
        row_count = scan.select(pl.len()).collect().item()
        validate_table_size(row_count, len(scan.collect_schema()), str(path), MAX_READINGS)
        return [
            self._compact(scan.slice(start, ROWS_PER_CHUNK).collect())
            for start in range(0, max(row_count, 1), ROWS_PER_CHUNK)
        ]

    def _read_delimited_chunks(
        self,
        path: Path,
        required_column: str | None,
        text_columns: Collection[str],
        encoding: str | None,
    ) -> list[pl.DataFrame]:
        """Return the file's chunks, or none if it is irregular and must be read whole."""
        batch_bytes = MAX_UNBATCHED_BYTES // 4
        batches = read_delimited_batches(path, required_column, text_columns, encoding, batch_bytes)
        chunks = []
        for batch in batches:
            if batch is None:
                return []
            chunks.append(self._compact(batch))
        return chunks

    def _compact(self, rows: pl.DataFrame) -> pl.DataFrame:
        for name in set(self.timestamp_columns) & set(rows.select(cs.string()).columns):
            cells = rows[name]
            if iso_format := detect_iso_format(cells):
                parsed = cells.str.to_datetime(
                    iso_format, time_unit="us", strict=False, cache=False
                )
                if parsed.count() == cells.count():
                    rows = rows.with_columns(parsed)
        return rows.with_columns(cs.string().cast(pl.Categorical))


def partition_by_participant(rows: pl.DataFrame) -> list[pl.LazyFrame]:
    """Split compact rows into chunks of about equal size, keeping each participant in one.

    Each chunk has its categorical columns converted back to text. There is at least one chunk.
    """
    participant = pl.col(InternalColumn.PARTICIPANT)
    row_counts = rows.lazy().group_by(participant).len().collect(engine="streaming")
    chunk_count = rows.height // ROWS_PER_CHUNK + 1
    chunk_number = (pl.col("len").cum_sum() * chunk_count / max(rows.height, 1)).ceil()
    groups = row_counts.sort(participant.cast(pl.String)).group_by(
        chunk_number, maintain_order=True
    )
    chunks = []
    for _, group in groups:
        chunk_ids = group[InternalColumn.PARTICIPANT].implode()
        chunks.append(rows.lazy().filter(participant.is_in(chunk_ids, nulls_equal=True)))
    as_text = (cs.categorical() - cs.by_name(InternalColumn.FILE)).cast(pl.String)
    return [chunk.with_columns(as_text) for chunk in chunks or [rows.lazy()]]
