"""Samples that contain only what was known at each forecast origin.

The rules on what is known when are implemented here and nowhere else. Throughout the package,
`person` is an index into `Study.participants`, `day` counts days from 1970-01-01, and `second`
is the time of day in seconds.
"""

from mindcast.samples.builder import SampleBuilder
from mindcast.samples.container import Samples
from mindcast.samples.history import AnswerHistory
from mindcast.samples.windows import SUMMARY_STATISTICS, SensorWindows

__all__ = ["SUMMARY_STATISTICS", "AnswerHistory", "SampleBuilder", "Samples", "SensorWindows"]
