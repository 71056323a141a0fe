"""Recognize the files that are one export at different times, or for different participants."""

import datetime as dt
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

WILDCARD = "*"
YEAR = r"20\d\d"
MONTH = r"(0[1-9]|1[0-2])"
DAY = r"(0[1-9]|[12]\d|3[01])"
CLOCK_TIME = r"[0-2]\d[-_.:h]?[0-5]\d([-_.:]?[0-5]\d)?"
MONTH_NAME = (
    r"(?<![a-z])(jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?"
    r"|sep(t|tember)?|oct(ober)?|nov(ember)?|dec(ember)?)(?![a-z])"
)
WORD_START = r"(?<![a-z\d])"  # so that the 2 of site2 is never a day or a month
# Only the first pattern that matches a name is applied.
DATE_PATTERNS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        rf"(?<!\d){YEAR}[-_./]?{MONTH}([-_./]?{DAY}([-_ T]?{CLOCK_TIME})?)?(?!\d)",  # 2025-03-31
        rf"(?<!\d){YEAR}[-_]?[wq]\d\d?",  # 2025-W14
        rf"({WORD_START}\d\d?[-_. ]?)?{MONTH_NAME}([-_., ]*\d+)*",  # 31 March 2025
        rf"{WORD_START}(\d\d?[-_.]){{1,2}}{YEAR}(?!\d)",  # 31.03.2025
        r"(?<![a-z])(week|wk|month|day)[-_ ]?\d+",
    )
]


@dataclass(frozen=True, eq=False)
class FileSpan:
    """The dates and the participants of one file's answers."""

    name: str
    first_date: dt.date
    last_date: dt.date
    participants: set[str]

    def covers_midpoint(self, other: FileSpan) -> bool:
        midpoint = other.first_date + (other.last_date - other.first_date) / 2
        return self.first_date <= midpoint <= self.last_date


@dataclass(eq=False)
class _FileGroup:
    files: list[FileSpan] = field(default_factory=list)
    participants: set[str] = field(default_factory=set)

    def add_files(self, files: Sequence[FileSpan]) -> None:
        self.files += files
        self.participants.update(*(file.participants for file in files))

    def shares_half(self, participants: set[str]) -> bool:
        smaller_count = min(len(self.participants), len(participants))
        return 2 * len(self.participants & participants) >= smaller_count

    def is_parallel_to(self, file: FileSpan) -> bool:
        """Whether `file` has other participants than the group, for the same dates."""
        last_file = self.files[-1]
        is_concurrent = last_file.covers_midpoint(file) or file.covers_midpoint(last_file)
        return is_concurrent and not self.shares_half(file.participants)


def replace_dates(name: str) -> str:
    """Replace the dates in a file's name by a wildcard.

    >>> replace_dates("site2_2025-03-31_0830.csv"), replace_dates("site2_march.csv")
    ('site2_*.csv', 'site2_*.csv')
    """
    pattern = _find_date_pattern(name)
    return pattern.sub(WILDCARD, name) if pattern else name


def extract_date_text(name: str) -> str | None:
    """Return the first date in a file's name, as it is written."""
    pattern = _find_date_pattern(name)
    match = pattern.search(name) if pattern else None
    return match[0] if match else None


def replace_last_id(name: str, participant_ids: list[str]) -> str:
    """Replace the last whole word of `name` that is one of `participant_ids` by a wildcard.

    >>> replace_last_id("site-1/1.csv", ["1"])
    'site-1/*.csv'
    """
    ids = "|".join(map(re.escape, participant_ids))
    pattern = rf"^(.*)(?<![^\W_])({ids})(?![^\W_])"
    return re.sub(pattern, rf"\1{WILDCARD}", name, flags=re.IGNORECASE)


def split_series(series: str, files: Sequence[FileSpan]) -> dict[str, str]:
    """Name the source of each file of a series, which two sites may export under one name."""
    groups: list[_FileGroup] = []
    for file in sorted(files, key=lambda file: (file.last_date, file.name)):
        group = max(
            (group for group in groups if not group.is_parallel_to(file)),
            key=lambda group: len(group.participants & file.participants),
            default=None,
        )
        if group is None:
            groups.append(group := _FileGroup())
        group.add_files([file])

    # The first files of one export may have had different participants by chance.
    merged_groups: list[_FileGroup] = []
    for group in groups:
        similar = next(
            (item for item in merged_groups if item.shares_half(group.participants)), None
        )
        if similar:
            similar.add_files(group.files)
        else:
            merged_groups.append(group)
    if len(merged_groups) == 1:
        return dict.fromkeys((file.name for file in files), series)
    return {
        file.name: f"{series} with {min(group.participants)}"
        for group in merged_groups
        for file in group.files
    }


def _find_date_pattern(name: str) -> re.Pattern[str] | None:
    return next((pattern for pattern in DATE_PATTERNS if pattern.search(name)), None)
