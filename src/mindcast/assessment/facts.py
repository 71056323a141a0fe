"""The facts of one participant-week. Prompts and pages take every value from these objects."""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

import numpy as np

type FactKind = Literal["behaviour", "record", "diary", "forecast"]

# The distance of a sensor's weekly mean from its baseline mean, in baseline SDs.
MIN_SENSOR_CHANGE = 0.5
LARGE_SENSOR_CHANGE = 1.5
# The distance of an item's weekly mean from its baseline mean, as a fraction of the scale.
MIN_ITEM_CHANGE = 0.08
LARGE_ITEM_CHANGE = 3 * MIN_ITEM_CHANGE
# A position on a scale runs from 0 at its best end to 1 at its worst end.
WORSE_SIDE_POSITION = 0.6
POSITION_LABELS = (  # (maximum position, label)
    (0.1, "at the best end"),
    (0.4, "on the better side"),
    (WORSE_SIDE_POSITION, "mid-scale"),
    (0.9, "on the worse side"),
    (math.inf, "at the worst end"),
)
SIGNIFICANT_DIGITS = 3

UNCHANGED = "as usual"
# The words for an increase and for a decrease.
NEUTRAL_DIRECTIONS = ("above", "below")
ADVERSE_DIRECTIONS = ("worse than", "better than")
# For each value of `WeekFact.change`, the words that go before a baseline's value in a sentence.
COMPARISONS = {UNCHANGED: "close to"} | {
    f"{degree}{direction} usual": f"{degree}{direction}"
    for degree in ("", "far ")
    for direction in (*NEUTRAL_DIRECTIONS, *ADVERSE_DIRECTIONS)
}


@dataclass(frozen=True, eq=False)
class WeekFact:
    """One sensor, self-report item, diary entry or forecast value in one week."""

    key: str
    kind: FactKind
    name: str  # what the LLM reads and cites; unique within the week
    mean: float = math.nan
    baseline_mean: float = math.nan
    change: str = ""  # from `baseline_mean` to `mean`, in words
    daily_values: tuple[float, ...] = ()
    concept: str = ""
    text: str = ""  # the meaning of an item's mean, or the text of a diary entry
    concern: float = 0.0  # a severity; positive for a changed sensor or an adverse item
    baseline_day_count: int = 0  # the number of baseline days with a value

    @property
    def has_value(self) -> bool:
        return not math.isnan(self.mean)

    @property
    def has_baseline(self) -> bool:
        """Whether both `mean` and `baseline_mean` are known, so that they can be compared."""
        return not math.isnan(self.mean - self.baseline_mean)

    @property
    def missing_day_count(self) -> int:
        return sum(map(math.isnan, self.daily_values))


@dataclass(frozen=True)
class ParticipantWeek:
    """The facts of a week. It has no participant id and no date, so no prompt can contain one."""

    facts: tuple[WeekFact, ...]
    has_enough_answers: bool
    is_in_risk_range: bool  # by the answers to the outcome's item, whatever any model predicts
    withheld_facts: tuple[WeekFact, ...] = ()  # diary entries that this LLM must not be sent

    def get_facts(self, *kinds: FactKind) -> list[WeekFact]:
        return [fact for fact in self.facts if fact.kind in kinds]

    @property
    def outcome_fact(self) -> WeekFact:
        """The fact of the item that defines risk, which is the last of the records."""
        return self.get_facts("record")[-1]


@dataclass(frozen=True)
class ItemScale:
    """The range, direction and level descriptions of one self-report item."""

    key: str
    name: str
    worse: Literal["high", "low"] | None
    bounds: tuple[float, float] | None
    meanings: dict[float, str]

    def __str__(self) -> str:
        clauses = []
        if self.bounds:
            clauses.append(f"{self.bounds[0]:g} to {self.bounds[1]:g}")
        if self.worse:
            clauses.append(f"{self.worse}er is worse")
        clauses += [f"{value:g} means {text}" for value, text in sorted(self.meanings.items())]
        return f"{self.name}: {', '.join(clauses) or 'scale not given'}"

    def compute_position(self, value: float) -> float:
        """Map `value` to 0 at the best end and 1 at the worst end; NaN if those are unknown."""
        if not (self.bounds and self.worse):
            return math.nan
        lower, upper = self.bounds
        best_value = upper if self.worse == "low" else lower
        return abs(value - best_value) / (upper - lower)

    def build_fact(
        self,
        daily_values: np.ndarray,
        mean: float,
        baseline_mean: float,
        is_in_risk_range: bool | None,
    ) -> WeekFact:
        """Describe a week of this item. `is_in_risk_range` is None unless it defines risk."""
        change = "no answers"
        concern = 0.0
        labels = []
        if not math.isnan(mean):
            width = self.bounds[1] - self.bounds[0] if self.bounds else max(abs(baseline_mean), 1.0)
            worsening = (mean - baseline_mean) / width * (-1 if self.worse == "low" else 1)
            directions = ADVERSE_DIRECTIONS if self.worse else NEUTRAL_DIRECTIONS
            change = _describe_change(worsening, MIN_ITEM_CHANGE, LARGE_ITEM_CHANGE, directions)
            if self.worse and worsening >= MIN_ITEM_CHANGE:
                concern = worsening
            position = self.compute_position(mean)
            if not math.isnan(position):
                labels.append(next(text for limit, text in POSITION_LABELS if position <= limit))
                if position > WORSE_SIDE_POSITION:
                    concern += position
            if is_in_risk_range is not None:
                labels.append("in the risk range" if is_in_risk_range else "outside the risk range")
                concern += is_in_risk_range
        return WeekFact(
            self.key,
            "record",
            self.name,
            mean=mean,
            baseline_mean=baseline_mean,
            change=change,
            daily_values=tuple(daily_values.tolist()),
            text=", ".join(labels),
            concern=concern,
        )


def describe_sensor_change(mean: float, z_score: float) -> tuple[str, float]:
    """Return a sensor's change in words, and its magnitude (0 below `MIN_SENSOR_CHANGE`)."""
    if math.isnan(mean):
        return "not recorded", 0.0
    change = _describe_change(z_score, MIN_SENSOR_CHANGE, LARGE_SENSOR_CHANGE, NEUTRAL_DIRECTIONS)
    return change, abs(z_score) if abs(z_score) >= MIN_SENSOR_CHANGE else 0.0


@lru_cache(maxsize=1 << 16)
def format_value(value: float) -> str:
    """Round to three significant digits, or to an integer if it has more, for prompts and pages.

    >>> [format_value(value) for value in (12345.6, 7.25, 0.012345, 3.0, float("nan"))]
    ['12346', '7.25', '0.0123', '3', '-']
    """
    if math.isnan(value):
        return "-"
    if abs(value) >= 10 ** (SIGNIFICANT_DIGITS - 1):
        return f"{value:.0f}"
    # Adding 0.0 converts -0.0 to 0.0.
    return np.format_float_positional(value + 0.0, SIGNIFICANT_DIGITS, fractional=False, trim="-")


def _describe_change(
    change: float, min_change: float, large_change: float, directions: tuple[str, str]
) -> str:
    if math.isnan(change):
        return "no baseline yet"
    if abs(change) < min_change:
        return UNCHANGED
    increase, decrease = directions
    degree = "far " if abs(change) >= large_change else ""
    return f"{degree}{decrease if change < 0 else increase} usual"
