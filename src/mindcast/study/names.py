"""Normalization and matching of column names and participant ids."""

import re
from collections.abc import Collection, Iterable, Mapping
from fnmatch import fnmatchcase
from functools import lru_cache, partial
from unicodedata import normalize

from mindcast.utils.errors import InputError, format_suggestion

LEADING_ZEROS = re.compile(r"(?<!\d)0+(?=\d)")


@lru_cache(maxsize=1 << 16)
def normalize_column_name(name: str) -> str:
    """Return a column name without letter case, and with underscores for its spaces.

    >>> normalize_column_name(" Resting  Heart_Rate")
    'resting_heart_rate'
    """
    return "_".join(normalize("NFKC", name).casefold().split())


def normalize_participant_id(participant_id: str) -> str:
    """Return an id without letter case, and without the leading zeros of its numbers.

    >>> [normalize_participant_id(text) for text in ("P007", "p7", "p70")]
    ['p7', 'p7', 'p70']
    """
    return LEADING_ZEROS.sub("", participant_id.casefold())


def is_pattern(name: str) -> bool:
    """Return whether `name` contains a wildcard."""
    return "*" in name or "?" in name


def matches_pattern(pattern: str, column: str) -> bool:
    """Return whether `column` equals or matches `pattern`, once both are normalized."""
    pattern = normalize_column_name(pattern)
    column = normalize_column_name(column)
    return pattern == column or fnmatchcase(column, pattern)


def match_columns(patterns: Iterable[str], columns: Collection[str]) -> list[str]:
    """Return the columns that match any of `patterns`, without duplicates.

    They are ordered by pattern and then by name, so the order of `columns` has no effect.
    """
    exact_names = columns if isinstance(columns, dict) else set(columns)
    matched: list[str] = []
    for pattern in patterns:
        if pattern in exact_names:
            matched.append(pattern)
        else:
            candidates = filter(partial(matches_pattern, pattern), columns)
            matched += sorted(candidates, key=normalize_column_name)
    return list(dict.fromkeys(matched))


def get_column_setting[T](settings_by_pattern: Mapping[str, T], column: str) -> T | None:
    """Return the setting under the column's own name, or else its longest matching pattern."""

    def get_specificity(pattern: str) -> tuple[bool, int]:
        return normalize_column_name(pattern) == normalize_column_name(column), len(pattern)

    patterns = [pattern for pattern in settings_by_pattern if matches_pattern(pattern, column)]
    return settings_by_pattern[max(patterns, key=get_specificity)] if patterns else None


def validate_column_patterns(
    patterns: Iterable[str], columns: Collection[str], location: str
) -> None:
    """Raise `InputError`, prefixed with `location`, for the first pattern without a match."""
    unique_columns = dict.fromkeys(columns)
    for pattern in patterns:
        if not match_columns([pattern], unique_columns):
            problem = "no column matches" if is_pattern(pattern) else "there is no column"
            suggestion = format_suggestion(pattern, columns)
            raise InputError(f"{location}: {problem} {pattern!r}. {suggestion}")
