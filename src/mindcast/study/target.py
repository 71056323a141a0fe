"""The four kinds of target, and how a target's values become ordered levels.

=================  ====================================================  ==============
Class              What is forecast                                      Study file key
=================  ====================================================  ==============
`AnswerTarget`     an answer                                             (none)
`SpanTarget`       the mean or worst of the answers over several days    `over`
`ChangeTarget`     whether an answer is worse than the latest known one  `worsens_by`
`UndatedTarget`    one outcome for each participant                      `first_days`
=================  ====================================================  ==============
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, fields, replace
from itertools import pairwise
from typing import Any, ClassVar, Literal

import numpy as np
from pydantic import GetCoreSchemaHandler
from pydantic_core import CoreSchema, core_schema

type PerDayRule = Literal["last", "mean", "each"]
type ChangeDirection = Literal["rise", "fall"]


@dataclass(frozen=True)
class TargetSpan:
    """A number of consecutive days whose answers are aggregated into one outcome."""

    days: int
    how: Literal["mean", "worst"] = "mean"
    min_answers: int | None = None  # answered days; by default, 3 of every 7 scheduled ones


@dataclass(frozen=True)
class _TargetFields:
    """The fields that every kind of target has."""

    name: str
    column: str
    levels: tuple[float, ...]  # the values that outputs show, lowest first
    labels: tuple[str, ...]  # the same levels in words, such as "5 or more"
    edges: tuple[float, ...]  # the lowest value of each level but the first
    worse: Literal["high", "low"]
    per_day: PerDayRule = "last"
    end_of_day: bool = False  # whether it is answered after the day's sensor totals are known
    worse_guessed: bool = False  # whether `worse` is a guess by `init` that is still unconfirmed

    def _get_common_fields(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(_TargetFields)}


@dataclass(frozen=True)
class Target(_TargetFields, ABC):
    """An item to forecast, with ordered levels. This is the base class of the four kinds."""

    is_dated: ClassVar[bool] = True
    """Whether its values come from dated answers, rather than from the participants' table."""
    has_dated_levels: ClassVar[bool] = True
    """Whether it has dated answers, and they are on the same scale as its levels."""
    is_derived: ClassVar[bool] = True
    """Whether the value to forecast is anything other than a single dated answer."""

    @property
    @abstractmethod
    def description(self) -> str:
        """What is forecast, as a noun phrase. It is empty unless the target `is_derived`."""

    @abstractmethod
    def to_record(self) -> TargetRecord:
        """Convert the target to the flat form in which saved models store it."""

    @property
    def span_days(self) -> int:
        """The number of days that one outcome covers."""
        return 1

    @property
    def covariate_columns(self) -> tuple[str, ...]:
        """The columns of the participants' table that this target adds to the model inputs."""
        return ()

    @property
    def adverse_sign(self) -> int:
        """The factor, 1 or -1, that orients values so that higher is worse."""
        return 1 if self.worse == "high" else -1

    @property
    def level_lower_bounds(self) -> tuple[float, ...]:
        """The lowest answer that each level can hold."""
        midpoints = tuple((low + high) / 2 for low, high in pairwise(self.levels))
        is_discrete_scale = self.edges == midpoints
        return self.levels if is_discrete_scale else (-np.inf, *self.edges)

    def get_level_indices(self, values: np.ndarray) -> np.ndarray:
        """Return the zero-based index of each value's level."""
        return np.searchsorted(self.edges, values, side="right")

    def with_span(self, span: TargetSpan) -> SpanTarget:
        """Return a target with the same levels that aggregates the answers over `span`."""
        if not self.has_dated_levels:
            raise TypeError(
                f"Target {self.name!r} has no dated answers on its levels to aggregate."
            )
        return SpanTarget(**self._get_common_fields(), span=span)

    @classmethod
    def __get_pydantic_core_schema__(cls, _: type, handler: GetCoreSchemaHandler) -> CoreSchema:
        """Have pydantic read and write a target of any kind as a `TargetRecord`."""
        record_schema = handler.generate_schema(TargetRecord)

        def validate(value: Any, validate_record: Any) -> Target:
            return value if isinstance(value, Target) else validate_record(value).to_target()

        serialization = core_schema.plain_serializer_function_ser_schema(
            lambda target: target.to_record(), return_schema=record_schema
        )
        return core_schema.no_info_wrap_validator_function(
            validate, record_schema, serialization=serialization
        )


@dataclass(frozen=True)
class AnswerTarget(Target):
    """A target whose value is the answer itself."""

    is_derived = False

    @property
    def description(self) -> str:
        return ""

    def to_record(self) -> TargetRecord:
        return TargetRecord(**self._get_common_fields())


@dataclass(frozen=True, kw_only=True)
class SpanTarget(Target):
    """A target whose value aggregates the answers in the span that starts on the forecast day.

    >>> tired = AnswerTarget("tired", "fatigue", (0, 1), ("no", "yes"), (0.5,), "high")
    >>> tired.with_span(TargetSpan(7)).description
    'the mean of fatigue over 7 days'
    """

    span: TargetSpan

    @property
    def span_days(self) -> int:
        return self.span.days

    @property
    def description(self) -> str:
        return f"the {self.span.how} of {self.column} over {self.span.days} days"

    def to_record(self) -> TargetRecord:
        return TargetRecord(**self._get_common_fields(), over=self.span)


@dataclass(frozen=True, kw_only=True)
class ChangeTarget(Target):
    """A target whose value is how much worse an answer is than the latest known one."""

    has_dated_levels = False

    direction: ChangeDirection  # the direction in which the answer gets worse

    @property
    def description(self) -> str:
        return _describe_change(self, self.direction, "the latest known score")

    def compute_worsening(self, values: np.ndarray, earlier_values: np.ndarray) -> np.ndarray:
        """Return the change from `earlier_values` to `values`, signed so that worse is positive."""
        return _compute_worsening(self.direction, values, earlier_values)

    def to_record(self) -> TargetRecord:
        return TargetRecord(**self._get_common_fields(), change=self.direction)


@dataclass(frozen=True, kw_only=True)
class UndatedTarget(Target):
    """One outcome for each participant, from the participants' table.

    It is forecast from the participant's `first_days` days. With a `direction`, its value is the
    worsening from the `baseline` column rather than the outcome itself.
    """

    is_dated = False
    has_dated_levels = False

    first_days: int
    baseline: str | None = None  # the column with the same score at enrollment
    direction: ChangeDirection | None = None

    @property
    def is_change(self) -> bool:
        """Whether the value to forecast is the worsening from `baseline`."""
        return self.direction is not None

    @property
    def covariate_columns(self) -> tuple[str, ...]:
        return (self.baseline,) if self.baseline else ()

    @property
    def description(self) -> str:
        outcome = self.column
        if self.direction:
            outcome = _describe_change(self, self.direction, str(self.baseline))
        return f"{outcome}, once for each person, from their first {self.first_days} days"

    def compute_worsening(self, values: np.ndarray, baseline_values: np.ndarray) -> np.ndarray:
        """Return the change from `baseline_values`, signed so that worse is positive."""
        if self.direction is None:
            raise TypeError(f"Target {self.name!r} is not a change, so it has no worsening.")
        return _compute_worsening(self.direction, values, baseline_values)

    def to_record(self) -> TargetRecord:
        record = TargetRecord(**self._get_common_fields(), change=self.direction)
        return replace(record, first_days=self.first_days, baseline=self.baseline)


@dataclass(frozen=True)
class TargetRecord(_TargetFields):
    """A target of any kind in flat form.

    Saved models store these fields under these names and in this order, so they cannot change
    without a new model format.
    """

    over: TargetSpan | None = None
    change: ChangeDirection | None = None
    first_days: int | None = None
    baseline: str | None = None

    def to_target(self) -> Target:
        """Build the kind of target that the optional fields select."""
        common = self._get_common_fields()
        if self.first_days:
            return UndatedTarget(
                **common, first_days=self.first_days, baseline=self.baseline, direction=self.change
            )
        if self.over:
            return SpanTarget(**common, span=self.over)
        if self.change:
            return ChangeTarget(**common, direction=self.change)
        return AnswerTarget(**common)


def _describe_change(target: Target, direction: ChangeDirection, reference: str) -> str:
    return f"a {direction} in {target.column} of {target.edges[0]:g} or more from {reference}"


def _compute_worsening(
    direction: ChangeDirection, values: np.ndarray, earlier_values: np.ndarray
) -> np.ndarray:
    return (values - earlier_values) * (-1 if direction == "fall" else 1)
