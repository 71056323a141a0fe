"""What one layout or table adds to a study file, and the marks that its values may carry."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from mindcast.study.names import match_columns
from mindcast.study.table_spec import PER_COLUMN_KEYS, TableSpec

SELF_REPORT_ROLE = "self-report"


@dataclass(frozen=True)
class GuessedValue:
    value: Any
    why: str = ""
    has_unrecognized_name: bool = False  # a target that was guessed from its values alone


@dataclass(frozen=True)
class OpenQuestion:
    """A key that the files cannot settle, for the user to fill in."""

    example: Any
    why: str
    written: bool = False  # as a key that the user completes, and not as a comment


@dataclass(frozen=True)
class IdRoster:
    """An undated table with one row a person, which may give their ids in several sources."""

    path: str
    ids: dict[str, set[str]]  # by column, the main one first


@dataclass
class PartialConfig:
    keys: dict[str, Any] = field(default_factory=dict)  # of the study file, less [concepts]
    roles: dict[str, str | None] = field(default_factory=dict)  # a column's concept, or ANSWER
    patterns: list[str] = field(default_factory=list)  # that may stand for several of its columns
    guessed: bool = False  # whether the concepts come from the columns' names
    layouts: list[str] = field(default_factory=list)
    ids: set[str] = field(default_factory=set)
    unused: dict[Path, str] = field(default_factory=dict)  # each file left out, and why
    doubtful: dict[str, str] = field(default_factory=dict)  # each column left out in doubt, and why
    rosters: list[IdRoster] = field(default_factory=list)

    def merge(self, other: PartialConfig) -> None:
        """Take in another part. Where the two disagree, this one stands."""
        for key, value in other.keys.items():
            held = self.keys.get(key)
            if isinstance(held, list):
                held += [entry for entry in value if entry not in held]
            elif isinstance(held, dict) and key != "participants":
                held |= {name: _covering(held.get(name, new), new) for name, new in value.items()}
            elif held is None or isinstance(held, OpenQuestion):
                self.keys[key] = value
        self.roles |= {c: role for c, role in other.roles.items() if not self.roles.get(c)}
        self.patterns += other.patterns
        self.guessed |= other.guessed
        self.layouts += other.layouts
        self.ids |= other.ids
        self.unused |= other.unused
        self.doubtful |= other.doubtful
        self.rosters += other.rosters


def _covering(first: Any, second: Any) -> Any:
    """The first entry, with room on its scale for what was seen of the target in another table."""
    if not (isinstance(first, GuessedValue) and isinstance(second, GuessedValue)):
        return second if isinstance(second, OpenQuestion) else first
    ours, theirs = first.value, second.value
    if "levels" in ours and "levels" in theirs:
        return replace(first, value=ours | {"levels": sorted({*ours["levels"], *theirs["levels"]})})
    if "range" in ours and "range" in theirs:
        ends = [*ours["range"], *theirs["range"]]
        return replace(first, value=ours | {"range": [min(ends), max(ends)]})
    return first


def unwrap_guesses(value: Any) -> Any:
    """Keys as a reader of the written file would get them."""
    if isinstance(value, GuessedValue):
        return unwrap_guesses(value.value)
    if isinstance(value, OpenQuestion):
        return value.example
    if isinstance(value, dict):
        return {
            key: unwrap_guesses(inner) for key, inner in value.items() if _is_written(key, inner)
        }
    return [unwrap_guesses(entry) for entry in value] if isinstance(value, list) else value


def contains_guess(value: Any) -> bool:
    """Return whether `value` is a `GuessedValue`, or has one at any depth."""
    if isinstance(value, dict):
        return any(map(contains_guess, value.values()))
    if isinstance(value, list):
        return any(map(contains_guess, value))
    return isinstance(value, GuessedValue)


def _is_written(key: str, value: Any) -> bool:
    return value.written if isinstance(value, OpenQuestion) else key != "about"


def restrict_keys_to_columns(table: dict[str, Any], columns: Collection[str]) -> dict[str, Any]:
    """A table's keys in their usual order, less what a layout says of columns that are not here."""
    kept = {}
    for key in ("about", *TableSpec.model_fields):
        value = table.get(key)
        if key in PER_COLUMN_KEYS and isinstance(value, list) and key != "missing":
            value = [pattern for pattern in value if match_columns([pattern], columns)]
        elif key in PER_COLUMN_KEYS and isinstance(value, dict):
            value = {
                pattern: value[pattern] for pattern in value if match_columns([pattern], columns)
            }
        if value:
            kept[key] = value
    return kept


TIMEZONE_QUESTION = OpenQuestion(
    "Europe/Oslo", "Some times are in UTC or at a fixed offset. Give the participants' `timezone`."
)
