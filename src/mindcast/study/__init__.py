"""The study file's schema, the loaded data, and a class for each kind of target."""

from mindcast.study.cadence import AnswerCadence
from mindcast.study.cleaning_log import CleaningLogEntry
from mindcast.study.outcome import AdverseOutcome
from mindcast.study.review_spec import AlertRule
from mindcast.study.study import Study
from mindcast.study.target import (
    AnswerTarget,
    ChangeTarget,
    SpanTarget,
    Target,
    TargetSpan,
    UndatedTarget,
)

__all__ = [
    "AdverseOutcome",
    "AlertRule",
    "AnswerCadence",
    "AnswerTarget",
    "ChangeTarget",
    "CleaningLogEntry",
    "SpanTarget",
    "Study",
    "Target",
    "TargetSpan",
    "UndatedTarget",
]
