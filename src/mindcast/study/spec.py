"""The top level of the study file, and its parsing and validation."""

import tomllib
from collections.abc import Mapping
from datetime import date, time
from pathlib import Path
from typing import Any, Self

from pydantic import Field, ValidationError, model_validator

from mindcast.study.assessment_spec import AssessmentSpec, DiarySpec
from mindcast.study.names import get_column_setting
from mindcast.study.questionnaires import CompositeScore
from mindcast.study.review_spec import AlertRule, ReviewSpec
from mindcast.study.table_spec import (
    ColumnNames,
    ParticipantsSpec,
    SourceSpec,
    StrictModel,
    TableSpec,
    TimezoneName,
)
from mindcast.study.target_spec import TargetSpec
from mindcast.utils.errors import InputError, format_suggestion

LATEST_DAY_START = time(12)
MAX_SHOWN_INPUT_LENGTH = 60
# Pydantic names Python's types in its messages, but the user wrote TOML.
TOML_TYPE_NAMES = {"tuple": "list", "Tuple": "list", "dictionary": "table"}


class NotRecordedSpec(StrictModel):
    """A rule that recognises the fill values written for a day on which nothing was recorded."""

    when: dict[str, float] = Field(min_length=1)
    """The fill value of each column. Where all of them hold it, they become missing."""
    columns: ColumnNames = ()
    """Further columns that become missing in the same rows."""


class ColumnSpec(StrictModel):
    """How pages and prompts describe a column."""

    description: str | None = None
    """The column's meaning in words. The default is its name, with spaces for underscores."""
    unit: str | None = None
    """The unit of its values, such as "ms"."""
    meanings: dict[float, str] = Field(default_factory=dict)
    """The meaning of individual values, such as the two ends of a scale."""


class StudySpec(StrictModel):
    """The validated contents of a study file."""

    name: str = "Study"
    """The title of the study's pages."""
    simulated: bool = False
    """Whether to mark every page as made from simulated data."""
    ended: date | None = None
    """The study's last day. After it, an export without new answers no longer counts as stopped."""
    timezone: TimezoneName | None = None
    """The participants' time zone, such as "Europe/Oslo".

    It is needed where times carry a zone or are epochs, unless each row or participant has a
    `zone`.
    """
    day_starts: time = time(0)
    """The clock time, up to noon, at which a day starts.

    With "04:00", a row stamped 01:00 belongs to the day before. Dates without a clock time, and
    overnight columns, do not move.
    """
    window: int = Field(7, ge=1, le=90)
    """The number of days of sensing up to a forecast's origin."""
    baseline: int = Field(28, ge=2, le=365)
    """The number of days before the window that give a participant's usual values."""
    min_answers: int | None = Field(None, ge=1)
    """Participants with fewer answers are trained on but not scored.

    The default is 15, or 5 where answers come weekly or less often.
    """
    history: ColumnNames = ()
    """Self-report columns that are inputs and are never forecast."""
    tables: tuple[TableSpec, ...] = Field(min_length=1)
    """The tables of sensor values and answers, which are joined on participant and local day."""
    targets: dict[str, TargetSpec] = Field(default_factory=dict)
    """The items to forecast, by name."""
    concepts: dict[str, ColumnNames] = Field(default_factory=dict)
    """The sensor columns of each concept. No other column is a sensor input."""
    columns: dict[str, ColumnSpec] = Field(default_factory=dict)
    """How pages and prompts describe a column, by its name or by a pattern."""
    not_recorded: tuple[NotRecordedSpec, ...] = ()
    """Rules that turn the fill values of devices and exports into missing values."""
    participants: ParticipantsSpec | None = None
    """A table with one row for each participant."""
    ids: SourceSpec | None = None
    """A table of the ids that each participant has in other sources."""
    loose_ids: bool = False
    """Whether ids that differ only by letter case or leading zeros are one participant."""
    alerts: tuple[AlertRule, ...] = ()
    """Thresholds on raw answers that call for contact."""
    review: ReviewSpec = Field(default_factory=ReviewSpec)
    """The settings of the weekly check-on list."""
    assessment: AssessmentSpec | None = None
    """The definition of risk that assessments use."""
    diaries: dict[str, DiarySpec] = Field(default_factory=dict)
    """The columns of free text that assessments may read."""

    @model_validator(mode="after")
    def _validate_sections(self) -> Self:
        for key, section in (("review", self.review), ("assessment", self.assessment)):
            if section and section.target and section.target not in self.targets:
                suggestion = format_suggestion(section.target, self.targets)
                raise ValueError(f"[{key}] has no target {section.target!r}. {suggestion}")
        if self.day_starts.tzinfo or self.day_starts > LATEST_DAY_START:
            raise ValueError('`day_starts` must be a clock time up to noon, such as "04:00"')
        if self.participants is None and len(self.dated_targets) < len(self.targets):
            raise ValueError("a target with `first_days` is a column of [participants]. Add that")
        if self.ids is None and any(table.ids for table in self.tables):
            raise ValueError("a table has `ids`, so add [ids] with its `path` and `participant`")
        if len({alert.name for alert in self.alerts}) < len(self.alerts):
            raise ValueError("two [[alerts]] have the same name. Give each its own")
        return self

    @property
    def dated_targets(self) -> dict[str, TargetSpec]:
        """The targets that are read from `tables`, as opposed to the participants' table."""
        return {name: target for name, target in self.targets.items() if target.is_dated}

    @property
    def composite_scores(self) -> dict[str, CompositeScore]:
        """The scores that are computed from several items, by the column that holds each."""
        return {
            target.get_column(name): score
            for name, target in self.targets.items()
            if (score := target.composite_score)
        }

    @property
    def alert_rules(self) -> tuple[AlertRule, ...]:
        """The study's `alerts`, and a default rule for each self-harm item that has none."""
        rules = list(self.alerts)
        for score in self.composite_scores.values():
            item = score.self_harm_item
            if item and item not in {rule.column for rule in rules}:
                rules.append(
                    AlertRule(
                        name=f"Thoughts of death or self-harm ({item})",
                        column=item,
                        above=score.coded_from,
                        instructions="Follow the study's safety protocol today.",
                    )
                )
        return tuple(rules)

    @property
    def alert_columns(self) -> tuple[str, ...]:
        """The columns that `alert_rules` monitor, without duplicates."""
        return tuple(dict.fromkeys(rule.column for rule in self.alert_rules))

    @property
    def score_item_columns(self) -> tuple[str, ...]:
        """The columns from which `composite_scores` are computed."""
        return tuple(item for score in self.composite_scores.values() for item in score.items)

    @property
    def rating_columns(self) -> tuple[str, ...]:
        """The column of clinicians' ratings, or an empty tuple."""
        return (self.assessment.rating,) if self.assessment and self.assessment.rating else ()

    @property
    def answer_columns(self) -> tuple[str, ...]:
        """The columns of the dated targets and of the alert rules, without duplicates."""
        target_columns = [target.get_column(name) for name, target in self.dated_targets.items()]
        return tuple(dict.fromkeys([*target_columns, *self.alert_columns]))

    def get_column_spec(self, column: str) -> ColumnSpec:
        """Return a column's entry under `[columns]`, with the default description filled in."""
        column_spec = get_column_setting(self.columns, column) or ColumnSpec()
        description = column_spec.description or column.replace("_", " ")
        return column_spec.model_copy(update={"description": description})


def read_study_spec(path: Path) -> StudySpec:
    """Read and validate the study file at `path`."""
    try:
        keys = tomllib.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise InputError(
            f"Cannot read the study file {path}: {error.strerror}. `mindcast init` writes one."
        ) from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not in UTF-8. Save it again in that encoding.") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(
            f"{path} is not valid TOML: {error}. Put text in straight quotes, "
            "write paths with /, and give each key once."
        ) from None
    return parse_study_spec(keys, str(path))


def parse_study_spec(keys: dict[str, Any], source: str) -> StudySpec:
    """Validate a study file's `keys`. `source` names them in the message of an `InputError`."""
    try:
        return StudySpec.model_validate(keys)
    except ValidationError as error:
        raise InputError(f"{source}: {_format_validation_error(error.errors()[0])}") from None


def _format_validation_error(error: Mapping[str, Any]) -> str:
    """Rewrite one of pydantic's error records as a sentence about the study file."""
    # For a value that may have several types, pydantic adds a type's name to the location.
    steps = [
        step
        for step in error["loc"]
        if step not in ("float", "bool", "str") and "[" not in str(step)
    ]
    key_path = "".join(
        f" (number {step + 1})" if isinstance(step, int) else f".{step}" for step in steps
    )[1:]
    if error["type"] == "missing":
        if steps[-1] == "worse":
            return f'`{key_path}` is missing. Say which end of the scale is worse, "high" or "low".'
        return f"`{key_path}` is missing. Add it."

    if error["type"] == "value_error":
        problem = str(error["ctx"]["error"])
    else:
        problem = error["msg"].replace("Input should", "should").replace(" after validation", "")
        for python_name, toml_name in TOML_TYPE_NAMES.items():
            problem = problem.replace(python_name, toml_name)
        problem = problem.partition(" or instance of")[0]
        if "too_" not in error["type"]:  # a message about length already gives the actual one
            problem += f", not {repr(error['input'])[:MAX_SHOWN_INPUT_LENGTH]}"
    prefix = f"in `{key_path}`, " if key_path else ""
    full_stop = "" if problem[-1] in ".?" else "."
    return f"{prefix}{problem}{full_stop}"
