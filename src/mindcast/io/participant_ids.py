"""Map the ids of every source to one id for each participant."""

from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from mindcast.io.diagnostics import ErrorPolicy
from mindcast.io.frames import convert_to_text
from mindcast.io.internal_columns import InternalColumn
from mindcast.io.sources import read_source
from mindcast.study.cleaning_log import CleaningLog
from mindcast.study.names import normalize_participant_id
from mindcast.study.spec import StudySpec


@dataclass
class ParticipantIdResolver:
    """Applies the study file's `loose_ids` and its `[ids]` table.

    Attributes
    ----------
    loose_ids
        Whether letter case and leading zeros are ignored.
    spellings
        With `loose_ids`, the first spelling that was seen of each normalized id.
    study_ids
        For each column of `[ids]`, the study's id for each id in that column.
    hashes
        The SHA-256 digest of each file of `[ids]`.
    """

    loose_ids: bool
    spellings: dict[str, str] = field(default_factory=dict)
    study_ids: dict[str, dict[str, str]] = field(default_factory=dict)
    hashes: dict[str, str] = field(default_factory=dict)

    def resolve_id(self, source_id: str, id_column: str | None = None) -> str:
        """Return the study's id for `source_id`, which is from `id_column` of `[ids]` if given.

        With `loose_ids`, an id that is new is remembered as the study's spelling.
        """
        study_ids = self.study_ids.get(id_column or "", {})
        study_id = study_ids.get(self._get_lookup_key(source_id), source_id)
        if self.loose_ids:
            return self.spellings.setdefault(normalize_participant_id(study_id), study_id)
        return study_id

    def resolve_rows(
        self,
        rows: pl.DataFrame,
        id_column: str | None,
        error_policy: ErrorPolicy,
        cleaning_log: CleaningLog,
    ) -> pl.DataFrame:
        """Replace each row's participant with the result of `resolve_id`."""
        if not (id_column or self.loose_ids):
            return rows
        participants = rows[InternalColumn.PARTICIPANT]
        source_ids = participants.drop_nulls().unique().cast(pl.String).sort()
        resolved = {source_id: self.resolve_id(source_id, id_column) for source_id in source_ids}
        if id_column:
            study_ids = self.study_ids.get(id_column, {})
            unlisted_ids = [
                source_id
                for source_id in source_ids
                if self._get_lookup_key(source_id) not in study_ids
            ]
            cleaning_log.record(
                f"ids that [ids] lacks under {id_column}, kept as they are", len(unlisted_ids)
            )
            # Keeping such an id would give its rows to a different participant.
            taken_ids = {self.resolve_id(study_id) for study_id in study_ids.values()}
            conflicts = [
                source_id for source_id in unlisted_ids if resolved[source_id] in taken_ids
            ]
            error_policy.report_invalid_cells(
                rows.with_columns(id=InternalColumn.PARTICIPANT),
                participants.is_in(conflicts),
                "id",
                f"is not under {id_column!r} in [ids], and is the study's id for someone. Add it.",
            )
            for source_id in conflicts:
                del resolved[source_id]
        else:
            respelled_count = sum(old != new for old, new in resolved.items())
            cleaning_log.record("ids joined to another spelling", respelled_count)
        return rows.with_columns(
            pl.col(InternalColumn.PARTICIPANT).replace_strict(
                resolved, default=None, return_dtype=participants.dtype
            )
        )

    def load_id_table(
        self, spec: StudySpec, base_directory: Path, error_policy: ErrorPolicy
    ) -> None:
        """Read `[ids]`, in which a participant may have several rows, as for a second device."""
        if spec.ids is None:
            return
        id_columns = sorted({table.ids for table in spec.tables if table.ids})
        source = read_source(
            spec.ids, base_directory, spec.ids.path or "ids", id_columns, error_policy=error_policy
        )
        self.hashes = source.hashes
        rows = source.rows.drop_nulls(InternalColumn.PARTICIPANT)
        rows = self.resolve_rows(rows, None, error_policy, CleaningLog())
        for id_column in id_columns:
            lookup_keys = pl.Series(
                [text and self._get_lookup_key(text) for text in convert_to_text(rows[id_column])],
                dtype=pl.String,
            )
            pairs = rows.select(key=lookup_keys, study_id=InternalColumn.PARTICIPANT)
            owner_counts = pairs.select(pl.col("study_id").n_unique().over("key")).to_series()
            is_shared = (owner_counts > 1) & lookup_keys.is_not_null()
            problem = "is given to two participants. Keep it for one."
            error_policy.report_invalid_cells(rows, is_shared, id_column, problem)
            self.study_ids[id_column] = dict(pairs.filter(~is_shared).drop_nulls().rows())

    def _get_lookup_key(self, source_id: str) -> str:
        return normalize_participant_id(source_id) if self.loose_ids else source_id
