"""A loaded study: validated tables in one layout, independent of any file format."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import polars as pl

from mindcast.study.alert_inputs import AlertInputs
from mindcast.study.cleaning_log import CleaningLogEntry
from mindcast.study.names import normalize_participant_id
from mindcast.study.review_spec import AlertRule
from mindcast.study.spec import StudySpec
from mindcast.study.target import Target

type FrameSchema = dict[str, pl.DataType | type[pl.DataType]]

DAY_KEYS = ["participant", "date"]
DAY_SCHEMA: FrameSchema = {"participant": pl.String, "date": pl.Date}
TIMESTAMP_SCHEMA: FrameSchema = {**DAY_SCHEMA, "time": pl.Datetime("us")}
ANSWER_SCHEMA: FrameSchema = {"item": pl.String, **TIMESTAMP_SCHEMA, "value": pl.Float64}
RATING_SCHEMA: FrameSchema = {**DAY_SCHEMA, "value": pl.Float64}
DIARY_SCHEMA: FrameSchema = {"column": pl.String, **TIMESTAMP_SCHEMA, "text": pl.String}
ENROLLMENT_SCHEMA: FrameSchema = {
    "participant": pl.String,
    "start": pl.Date,
    "end": pl.Date,
    "withdrawn": pl.Date,
}
FAULT_SCHEMA: FrameSchema = {
    "file": pl.String,
    "line": pl.Int64,
    **TIMESTAMP_SCHEMA,
    "column": pl.String,
    "cell": pl.String,
    "message": pl.String,
    "item": pl.String,
    "value": pl.Float64,
}


@dataclass(frozen=True)
class DataQualityWarning:
    """Evidence that some values may have been misread or mislabelled."""

    kind: str  # a short heading, such as "Zero-filling"
    message: str  # what was found, where, and how to resolve it


@dataclass(frozen=True)
class TableSummary:
    """What was read from one of the study's tables."""

    source: str
    file_count: int
    row_count: int
    columns: tuple[str, ...]  # those that the study uses
    participants: tuple[str, ...]
    warnings: tuple[DataQualityWarning, ...] = ()  # found in the rows, before daily aggregation


@dataclass(frozen=True, eq=False, repr=False)
class Study:
    """A study's data, validated and joined on participant and local day.

    Create one with :func:`load_study`. Data dated on or after a participant's withdrawal is
    removed, except for the answers that raise an alert.

    Attributes
    ----------
    spec : StudySpec
        The validated study file.
    days : polars.DataFrame
        One row for each participant and local day, sorted by ``participant`` and ``date``, with a
        float column for each sensor. A missing value is null.
    answers : polars.DataFrame
        One row for each raw self-report value: ``item`` (its column), ``participant``, ``date``,
        ``time`` and ``value``, sorted by the first four. ``time`` is the local clock time, and is
        null where the table has only dates. Items are the target, history and alert columns.
    targets : dict of str to Target
        The items to forecast, by name.
    history : tuple of str
        The self-report columns that are inputs and are never forecast.
    concepts : dict of str to tuple of str
        The sensor columns of each concept.
    overnight : frozenset of str
        The sensor columns that are known on waking.
    cleaning_log : tuple of CleaningLogEntry
        Counts of the rows and values that were merged, dropped or blanked.
    hashes : dict of str to str
        The SHA-256 digest of each input.
    enrollment : polars.DataFrame
        One row for each participant in the ``[participants]`` table: ``participant``, the dates
        ``start``, ``end`` and ``withdrawn`` (null where not given), and a text column for each
        of ``groups``.
    wake_times : polars.DataFrame
        The ``time`` at which the overnight columns of a ``participant`` and ``date`` were
        complete, where their table has clock times. They are unknown to any earlier answer.
    ratings : polars.DataFrame
        Clinicians' ratings, as ``participant``, ``date`` and ``value``. No model or prompt may
        see them.
    diaries : polars.DataFrame
        One row for each diary entry: ``column``, ``participant``, ``date``, ``time`` and ``text``.
    tables : tuple of TableSummary
        What was read from each table.
    participant_attributes : polars.DataFrame
        The same rows as ``enrollment``, with the columns of the ``[participants]`` table. A group,
        covariate or undated outcome that holds only numbers is numeric, and the rest are text.
    withdrawn_alerts : polars.DataFrame
        The answers that raise an alert although they are dated from a withdrawal on, with the
        columns of ``answers``.
    faults : polars.DataFrame
        What tolerant reading left out: ``file``, ``line`` (null unless the fault is in one row),
        ``participant``, ``date``, ``time``, ``column`` and ``cell`` as far as they are known, and
        a ``message``. Where a fault might hide an alert, ``item`` is the rule's column, and
        ``value`` is the answer if that could be parsed.
    id_spellings : dict of str to str
        With ``loose_ids``, the study's spelling of each normalized participant id.
    alert_inputs : AlertInputs
        The answers that alert rules monitor, with the file and line of each.
    path : pathlib.Path or None
        The study file, or None for a study that was defined in Python.

    Examples
    --------
    >>> import mindcast
    >>> study = mindcast.load_study(mindcast.simulate(people=3, days=20, features=2).study)
    >>> study.participants
    ('S001', 'S002', 'S003')
    >>> study.days.columns
    ['participant', 'date', 'sleep_hours', 'steps']
    >>> list(study.targets)
    ['anxiety', 'mood', 'overwhelmed']
    """

    spec: StudySpec
    days: pl.DataFrame
    answers: pl.DataFrame
    targets: dict[str, Target]
    history: tuple[str, ...]
    concepts: dict[str, tuple[str, ...]]
    overnight: frozenset[str]
    cleaning_log: tuple[CleaningLogEntry, ...]
    hashes: dict[str, str]
    enrollment: pl.DataFrame = field(default_factory=lambda: pl.DataFrame(schema=ENROLLMENT_SCHEMA))
    wake_times: pl.DataFrame = field(default_factory=lambda: pl.DataFrame(schema=TIMESTAMP_SCHEMA))
    ratings: pl.DataFrame = field(default_factory=lambda: pl.DataFrame(schema=RATING_SCHEMA))
    diaries: pl.DataFrame = field(default_factory=lambda: pl.DataFrame(schema=DIARY_SCHEMA))
    tables: tuple[TableSummary, ...] = ()
    participant_attributes: pl.DataFrame = field(
        default_factory=lambda: pl.DataFrame(schema={"participant": pl.String})
    )
    withdrawn_alerts: pl.DataFrame = field(
        default_factory=lambda: pl.DataFrame(schema=ANSWER_SCHEMA)
    )
    faults: pl.DataFrame = field(default_factory=lambda: pl.DataFrame(schema=FAULT_SCHEMA))
    id_spellings: dict[str, str] = field(default_factory=dict)
    alert_inputs: AlertInputs = field(default_factory=AlertInputs)
    path: Path | None = None

    def __repr__(self) -> str:
        sizes = f"{len(self.participants):,} participants, {len(self.sensors):,} sensor columns"
        return f"<{self.spec.name}: {sizes}; targets: {', '.join(self.targets) or 'none'}>"

    @cached_property
    def participants(self) -> tuple[str, ...]:
        """The sorted ids of the participants who have a row in ``days`` or ``answers``."""
        runs = pl.concat([self.days["participant"], self.answers["participant"]]).rle()
        return tuple(runs.struct.field("value").unique().sort())

    @property
    def directory(self) -> Path | None:
        """The directory of the study file, or None for a study that was defined in Python."""
        return self.path.parent if self.path else None

    @property
    def sensors(self) -> tuple[str, ...]:
        """The names of all sensor columns, in the order of their concepts."""
        return tuple(column for columns in self.concepts.values() for column in columns)

    @property
    def groups(self) -> tuple[str, ...]:
        """The columns of ``enrollment`` that define subgroups."""
        columns = self.enrollment.columns
        return tuple(column for column in columns if column not in ENROLLMENT_SCHEMA)

    @property
    def alerts(self) -> tuple[AlertRule, ...]:
        """The alert rules, including the default rule for a questionnaire's self-harm item."""
        return self.spec.alert_rules

    @cached_property
    def alert_answers(self) -> pl.DataFrame:
        """The rows of ``answers`` that an alert rule monitors, and ``withdrawn_alerts``."""
        is_monitored = pl.col("item").is_in(self.spec.alert_columns)
        answers = self.answers.filter(is_monitored)
        if self.withdrawn_alerts.is_empty():
            return answers
        answers = pl.concat([answers, self.withdrawn_alerts])
        return answers.sort("item", *TIMESTAMP_SCHEMA, maintain_order=True)

    def resolve_path(self, path: str | Path) -> Path:
        """Resolve a path that the study's keys give.

        Parameters
        ----------
        path : str or pathlib.Path
            A relative path starts at `directory`, or at the working directory if that is None.

        Returns
        -------
        pathlib.Path
            The path, with a leading ``~`` expanded.

        Examples
        --------
        >>> import mindcast
        >>> study = mindcast.load_study(mindcast.simulate(people=3, days=20).save("cohort"))
        >>> study.resolve_path("contacts.csv").as_posix()
        'cohort/contacts.csv'
        """
        return (self.directory or Path()) / Path(path).expanduser()

    def resolve_participant_ids(self, ids: pl.Series) -> pl.Series:
        """Convert ids from another source, such as a contact log, to the study's spelling.

        Parameters
        ----------
        ids : polars.Series
            Participant ids, as text.

        Returns
        -------
        polars.Series
            The ids as the study spells them. An unknown id is unchanged, and so is every id
            unless the study file sets ``loose_ids``.

        Examples
        --------
        >>> import mindcast
        >>> keys = mindcast.simulate(people=3, days=20).study | {"loose_ids": True}
        >>> study = mindcast.load_study(keys)
        >>> study.resolve_participant_ids(pl.Series(["s1", "S9"])).to_list()
        ['S001', 'S9']
        """
        spellings = {
            text: self.id_spellings.get(normalize_participant_id(text), text)
            for text in ids.drop_nulls()
        }
        return ids.replace(spellings)
