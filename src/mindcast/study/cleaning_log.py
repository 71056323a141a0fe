"""Counts of the rows and values that were merged, dropped or blanked while a study was read."""

from collections import Counter
from dataclasses import dataclass


@dataclass(frozen=True)
class CleaningLogEntry:
    """How many rows or values one cleaning step changed in one source."""

    source: str
    description: str  # follows the count in a sentence, as in "3 rows without a date dropped"
    count: int


class CleaningLog:
    """Running totals of the cleaning steps that were applied to one source.

    >>> log = CleaningLog()
    >>> log.record("rows dropped", 2)
    >>> log.record("rows merged", 0)
    >>> log.record("rows dropped", 3)
    >>> log.get_entries("days.csv")
    [CleaningLogEntry(source='days.csv', description='rows dropped', count=5)]
    """

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()

    def record(self, description: str, count: int) -> None:
        """Add `count` to the total of the step called `description`."""
        self.counts[description] += count

    def merge(self, other: CleaningLog) -> None:
        """Add all the totals of `other` to this log."""
        for description, count in other.counts.items():
            self.record(description, count)

    def get_entries(self, source: str) -> list[CleaningLogEntry]:
        """Return the nonzero totals, in the order in which the steps were first recorded."""
        return [
            CleaningLogEntry(source, description, count)
            for description, count in self.counts.items()
            if count
        ]
