"""The study file's `[targets]` section."""

from dataclasses import replace
from itertools import pairwise
from typing import Any, Literal, Self

import numpy as np
from pydantic import ConfigDict, Field, model_validator

from mindcast.study.limits import MAX_LEVELS
from mindcast.study.questionnaires import QUESTIONNAIRES, CompositeScore
from mindcast.study.table_spec import StrictModel
from mindcast.study.target import PerDayRule, Target, TargetRecord, TargetSpan
from mindcast.utils.errors import format_suggestion, validate_choices

EDGE_DECIMALS = 12  # rounding removes the floating-point error of equal-width bins


class SpanSpec(StrictModel):
    """A target's `over` key: the days whose answers are aggregated into one outcome."""

    days: int = Field(ge=2, le=365)
    """The length of the span, which starts on the day that is forecast."""
    how: Literal["mean", "worst"] = Field("mean", alias="as")
    """Whether the outcome is the mean or the worst of the span's answers."""
    min_answers: int | None = Field(None, ge=1)
    """The number of answered days that a span needs. The default is 3 of every 7 scheduled."""

    model_config = ConfigDict(serialize_by_alias=True)

    @model_validator(mode="before")
    @classmethod
    def _reject_unknown_keys(cls, keys: Any) -> Any:
        known_keys = [field.alias or name for name, field in cls.model_fields.items()]
        validate_choices("key", map(str, keys if isinstance(keys, dict) else ()), known_keys)
        return keys

    @model_validator(mode="after")
    def _validate_min_answers(self) -> Self:
        if (self.min_answers or 0) > self.days:
            raise ValueError("`min_answers` counts days with an answer, so it cannot exceed `days`")
        return self


class TargetSpec(StrictModel):
    """One entry of `[targets]`: an item to forecast, and its scale."""

    column: str | None = None
    """The column of answers, if it differs from the target's name. Targets may share one."""
    levels: tuple[float, ...] | None = Field(None, min_length=2, max_length=MAX_LEVELS)
    """Every possible answer, lowest first."""
    cutoff: float | None = None
    """Makes two levels: under this value, and this value or more."""
    range: tuple[float, float] | None = None
    """The lowest and highest value of a slider or sum. Use it with `bins` or `edges`."""
    bins: int | None = Field(None, ge=2, le=MAX_LEVELS)
    """The number of levels of equal width into which `range` is cut."""
    edges: tuple[float, ...] | None = Field(None, min_length=1, max_length=MAX_LEVELS)
    """The cut points within `range`. Each is the lowest value of a level."""
    worse: Literal["high", "low"]
    """The end of the scale that is adverse. A `questionnaire` provides it."""
    worse_guessed: bool = False
    """Written by `init` to mark `worse` as a guess. The check-on list refuses such a target."""
    per_day: PerDayRule = "last"
    """What several answers on one day become: the last, their mean, or each on its own.

    "each" needs clock times, and cannot be combined with the table's `answered`.
    """
    questionnaire: str | None = None
    """The name of a standard questionnaire, such as "PHQ-9", whose sum is the target.

    It gives the defaults of `range`, `edges` and `worse`.
    """
    items: tuple[str, ...] = ()
    """The questionnaire's item columns, in order. Without them, `column` already holds the sum."""
    coded_from: int | None = None
    """The table's number for an item's lowest answer, if it is not the standard one."""
    mean_of: tuple[str, ...] = ()
    """Columns whose mean is the target."""
    over: SpanSpec | None = None
    """Forecast the mean or the worst of the answers over a span of days."""
    worsens_by: float | None = Field(None, gt=0)
    """Forecast whether the score worsens by this much or more.

    The change is from the latest known score or, with `first_days`, from `baseline`.
    """
    first_days: int | None = Field(None, ge=1, le=3650)
    """Forecast one outcome for each participant, from this many days at their start.

    The outcome is a column of `[participants]`.
    """
    baseline: str | None = None
    """With `first_days`, the column of `[participants]` that holds the score at enrollment."""

    @model_validator(mode="before")
    @classmethod
    def _set_questionnaire_defaults(cls, keys: Any) -> Any:
        if not isinstance(keys, dict) or keys.get("questionnaire") is None:
            return keys
        name = str(keys["questionnaire"])
        if name not in QUESTIONNAIRES:
            suggestion = format_suggestion(name, QUESTIONNAIRES)
            raise ValueError(f"unknown questionnaire {name!r}. {suggestion}")
        questionnaire = QUESTIONNAIRES[name]
        defaults: dict[str, Any] = {
            "range": questionnaire.score_range,
            "worse": questionnaire.worse,
        }
        if not keys.keys() & {"levels", "cutoff", "bins"}:
            defaults["edges"] = questionnaire.edges
        return defaults | keys

    @model_validator(mode="after")
    def _validate_items(self) -> Self:
        if not self.questionnaire and (self.items or self.coded_from is not None):
            raise ValueError("`items` and `coded_from` need a `questionnaire`")
        if self.questionnaire and self.mean_of:
            raise ValueError("give a `questionnaire` or `mean_of`, not both")
        if self.questionnaire and self.items:
            item_count = QUESTIONNAIRES[self.questionnaire].item_count
            if len(set(self.items)) != item_count:
                raise ValueError(
                    f"list all {item_count} columns of {self.questionnaire} in `items`, in order"
                )
        return self

    @model_validator(mode="after")
    def _validate_kind(self) -> Self:
        if self.over and (self.worsens_by or self.first_days):
            raise ValueError("`over` cannot go with `worsens_by` or `first_days`. Keep one")
        if self.worsens_by and self.cutoff is not None:
            raise ValueError("give `worsens_by` or `cutoff`, not both")
        if self.baseline and not self.first_days:
            raise ValueError("`baseline` is for one undated outcome a person: add `first_days`")
        if self.first_days and self.worsens_by and not self.baseline:
            raise ValueError("name the `baseline` column from which the outcome `worsens_by`")
        if self.first_days and self.composite_score:
            raise ValueError("with `first_days`, name the one `column` that holds the total")
        return self

    @model_validator(mode="after")
    def _validate_scale(self) -> Self:
        scale_keys = (self.levels, self.cutoff, self.bins, self.edges)
        scale_count = sum(value is not None for value in scale_keys)
        if scale_count > 1 or not (scale_count or self.worsens_by):
            raise ValueError("give one of `levels`, `cutoff`, or `range` with `bins` or `edges`")
        if (self.bins or self.edges) and not self.range:
            raise ValueError("`bins` and `edges` need a `range`, such as [0, 100]")
        for key in ("levels", "range", "edges"):
            if any(low >= high for low, high in pairwise(getattr(self, key) or ())):
                raise ValueError(f"list `{key}` from lowest to highest, each value once")
        if self.range:
            lowest, highest = self.range
            if not all(lowest < edge <= highest for edge in self._compute_edges()):
                raise ValueError("every cut point must lie inside `range`")
        return self

    def _compute_edges(self) -> tuple[float, ...]:
        """Return the lowest value of each level but the first."""
        if self.levels:
            return tuple((low + high) / 2 for low, high in pairwise(self.levels))
        if self.range and self.bins:
            inner_edges = np.linspace(*self.range, self.bins + 1)[1:-1]
            return tuple(inner_edges.round(EDGE_DECIMALS).tolist())
        if self.edges:
            includes_ends = (self.edges[0], self.edges[-1]) == self.range and len(self.edges) > 2
            return self.edges[1:-1] if includes_ends else self.edges
        return () if self.cutoff is None else (self.cutoff,)

    @property
    def is_dated(self) -> bool:
        """Whether the target is read from a dated table, rather than from `[participants]`."""
        return self.first_days is None

    @property
    def composite_score(self) -> CompositeScore | None:
        """The score to compute from item columns, or None if one column holds the target."""
        if self.questionnaire and self.items:
            questionnaire = QUESTIONNAIRES[self.questionnaire]
            coded_from = questionnaire.lowest_code if self.coded_from is None else self.coded_from
            return CompositeScore(self.items, questionnaire, coded_from)
        if self.mean_of:
            return CompositeScore(tuple(dict.fromkeys(self.mean_of)))
        return None

    def get_column(self, target_name: str) -> str:
        """Return the column that holds the target, which by default has the target's name."""
        return self.column or target_name

    def get_participant_columns(self, target_name: str) -> tuple[str, ...]:
        """Return the columns that the target needs from the participants' table."""
        if self.is_dated:
            return ()
        return tuple(filter(None, (self.get_column(target_name), self.baseline)))

    def build_target(self, name: str, end_of_day: bool) -> Target:
        """Build the target. `end_of_day` is whether it is answered after the day's sensing."""
        edges = (self.worsens_by,) if self.worsens_by else self._compute_edges()
        if self.levels:
            levels = self.levels
            labels = tuple(f"{level:g}" for level in levels)
        else:
            inner_labels = (f"{low:g} to under {high:g}" for low, high in pairwise(edges))
            labels = (f"under {edges[0]:g}", *inner_labels, f"{edges[-1]:g} or more")
            levels = tuple(range(len(labels)))
        over = self.over
        record = TargetRecord(
            name=name,
            column=self.get_column(name),
            levels=levels,
            labels=labels,
            edges=edges,
            worse=self.worse,
            per_day=self.per_day,
            end_of_day=end_of_day,
            worse_guessed=self.worse_guessed,
            over=TargetSpan(over.days, over.how, over.min_answers) if over else None,
            first_days=self.first_days,
            baseline=self.baseline,
        )
        if self.worsens_by:
            # The levels describe the worsening, which is positive whichever end is worse.
            record = replace(
                record,
                levels=(0, 1),
                labels=(
                    f"not worse by {self.worsens_by:g}",
                    f"worse by {self.worsens_by:g} or more",
                ),
                worse="high",
                change="rise" if self.worse == "high" else "fall",
            )
        return record.to_target()
