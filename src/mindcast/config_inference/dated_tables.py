"""Draft the entry for one dated table: its columns' roles, its targets, and how to read it."""

from dataclasses import dataclass
from functools import reduce
from operator import or_
from typing import Any

import polars as pl

from mindcast.config_inference import row_keys as placing
from mindcast.config_inference import vocabulary
from mindcast.config_inference.column_profile import ColumnProfile, profile_column
from mindcast.config_inference.column_roles import UNSURE, guess_roles
from mindcast.config_inference.partial_config import (
    SELF_REPORT_ROLE,
    TIMEZONE_QUESTION,
    GuessedValue,
    OpenQuestion,
    PartialConfig,
    restrict_keys_to_columns,
    unwrap_guesses,
)
from mindcast.config_inference.questionnaires import (
    find_questionnaire_name,
    guess_questionnaires,
    is_bare_item,
    is_item,
)
from mindcast.config_inference.sensors import (
    DAY,
    guess_not_recorded,
    guess_sensor_keys,
    guess_wear,
    has_multiple_rows_per_day,
)
from mindcast.config_inference.targets import guess_targets
from mindcast.config_inference.vocabulary import matches_name_pattern
from mindcast.io.internal_columns import InternalColumn
from mindcast.io.numbers import infer_decimal_mark
from mindcast.io.reshaping import get_measure_columns, reshape_table
from mindcast.io.timestamps import has_clock_time
from mindcast.sensing.sleep import NAP_COLUMN, NIGHT_COLUMNS
from mindcast.study.cleaning_log import CleaningLog
from mindcast.study.names import match_columns
from mindcast.study.table_spec import TableSpec
from mindcast.utils.errors import InputError, format_truncated_list

MAX_PROMPTS = 30  # a day, in any survey
DECIMAL = OpenQuestion(
    ",", 'In numbers such as 1,234 the decimal mark could also be ".". Say which.'
)
WHO = OpenQuestion("id", "Name the column that says whose each row is.")
EITHER = "It could be a self-report or a sensor. Add it to `history`, [targets] or [concepts]."
IN_WORDS = "Its answers are words in an order that is not known. Number them under `words`."


@dataclass(frozen=True)
class TableCandidate:
    rows: pl.DataFrame
    places: list[dict[str, Any]]  # each path that holds some of them, and whose they are
    keys: dict[str, Any]  # of the table, as far as they are known
    hints: dict[str, Any]  # a layout's
    label: str  # the words of its file's or form's name


def guess_dated_table(piece: TableCandidate, taken: dict[str, str | None]) -> PartialConfig:
    """`taken` has the roles of the columns in other tables."""
    spec = TableSpec(**unwrap_guesses(piece.places[0] | piece.keys))
    rows = reshape_table(piece.rows, spec, [], CleaningLog()).filter(InternalColumn.IS_SELECTED)
    clock, in_utc, wall = placing.guess_clock(rows, spec)
    rows, wall = rows.filter(wall.is_not_null()), wall.drop_nulls()
    moments = pl.DataFrame(
        {
            InternalColumn.PARTICIPANT: rows[InternalColumn.PARTICIPANT],
            "day": wall.dt.date(),
            "wall": wall,
        }
    )
    available = list(get_measure_columns(rows, spec))
    wanted = set(match_columns(piece.hints.get("guess", ["*"]), available))
    wanted -= {
        *match_columns(piece.hints.get("leave_out", []), available),
        unwrap_guesses(clock.get("zone")),
    }
    found, decimal = _profiles(rows, [column for column in available if column in wanted])
    # An item that nobody has answered yet still belongs to its questionnaire, and has its alert.
    nothing = ColumnProfile(pl.repeat(None, rows.height, dtype=pl.Float64, eager=True))
    every = {column: found.get(column, nothing) for column in available if column in wanted}
    names = _names(every, piece.label, taken)
    scored = guess_questionnaires({names[column]: every[column] for column in every})
    items = [item for target in scored.values() for item in unwrap_guesses(target)["items"]]
    columns = {names[c]: every[c] for c in every if c in found or names[c] in items}
    survey, device = _source(piece, moments)
    episodes = bool(spec.sleep_start)
    roles = guess_roles(
        columns,
        rows[InternalColumn.PARTICIPANT],
        items,
        survey=survey,
        device=device,
        episodes=episodes,
    )
    doubtful = {column: EITHER for column in found if roles.get(names[column]) == UNSURE}
    doubtful |= {c: IN_WORDS for c in every if names[c] not in columns and _is_scale(rows[c])}
    if not (roles := {column: role for column, role in roles.items() if role != UNSURE}):
        return PartialConfig(doubtful=doubtful)

    sensors = {
        column: columns[column] for column, role in roles.items() if role != SELF_REPORT_ROLE
    }
    reports = {
        c: columns[c] for c, role in roles.items() if role == SELF_REPORT_ROLE and c not in items
    }
    answered = _any_value([columns[c] for c in roles if c not in sensors], rows.height)
    often, places = has_multiple_rows_per_day(moments.filter(answered)), piece.places
    if "participant_id" in places[0] and often and piece.hints.get("survey"):
        places = [{"path": place["path"], "participant": WHO} for place in places]

    by_evening = not episodes and placing.is_dated_by_evening(rows, spec.time, wall)
    table = guess_sensor_keys(sensors, moments, episodes=episodes, by_evening=by_evening)
    if sensors and not episodes:
        table |= guess_wear(found, unwrap_guesses(table.get("daily", {})), moments)
    table |= clock | decimal | piece.keys | _reading_keys(columns, roles, table)
    left = [c for c in available if names.get(c) not in roles and not _is_used(c, table)]
    if "forms" in piece.hints or any(taken.get(c) for c in left) or set(roles) - set(available):
        table["columns"] = {new: old for old, new in names.items() if new in roles}
    if left:
        table["about"] = (
            f"{table.get('about', '')} Left out: {format_truncated_list(left, 15)}.".strip()
        )
    if episodes:
        roles |= dict.fromkeys(NIGHT_COLUMNS, "regularity") | {NAP_COLUMN: "sleep"}

    named = {
        column: report
        for column, report in reports.items()
        if not report.clock
        and (not scored or (vocabulary.guess_worse_end(column) and not is_item(column)))
    }
    targets = scored | guess_targets(named, rows[InternalColumn.PARTICIPANT], often)
    keys: dict[str, Any] = {
        "tables": [restrict_keys_to_columns(table | place, roles) for place in places],
        "targets": targets,
        "history": [column for column in reports if column not in targets],
        "not_recorded": guess_not_recorded(sensors, roles),
    }
    times = wall.filter(answered)
    if in_utc:
        keys["timezone"] = TIMEZONE_QUESTION
    elif (has_clock_time(times) & (times.dt.hour() < 4)).sum() > len(times) / 100:
        keys["day_starts"] = GuessedValue(
            "04:00", "answers after midnight are about the day before"
        )
    known: dict[str, str | None] = dict.fromkeys([] if "columns" in table else available)
    return PartialConfig(keys, known | roles, guessed=True, doubtful=doubtful)


def _source(piece: TableCandidate, moments: pl.DataFrame) -> tuple[bool, bool]:
    """Whether the table is a survey, and whether it is a device's. It may well be neither."""
    by_person = matches_name_pattern(vocabulary.FROM_PERSON, piece.label)
    by_device = matches_name_pattern(vocabulary.FROM_DEVICE, piece.label) or "guess" in piece.hints
    dense = moments.height > MAX_PROMPTS * moments.select(DAY).n_unique()
    survey = piece.hints.get("survey", by_person and not by_device)
    return survey, not survey and (dense or (by_device and not by_person))


def _profiles(
    rows: pl.DataFrame, wanted: list[str]
) -> tuple[dict[str, ColumnProfile], dict[str, Any]]:
    """The columns that can be read as numbers, and `decimal` where it is needed."""
    try:
        decimal, _ = infer_decimal_mark(rows, wanted)
        keys: dict[str, Any] = {"decimal": decimal} if decimal == "," else {}
    except InputError:
        decimal, keys = ".", {"decimal": DECIMAL}
    return {column: p for column in wanted if (p := profile_column(rows[column], decimal))}, keys


def _is_scale(cells: pl.Series) -> bool:
    """Whether a column of text looks like answers chosen from a list."""
    state = vocabulary.guess_worse_end(cells.name) or matches_name_pattern(
        vocabulary.SELF_HARM, cells.name
    )
    return bool(state) and 1 < cells.drop_nulls().n_unique() <= min(11, cells.count() / 2)


def _names(
    found: dict[str, ColumnProfile], label: str, taken: dict[str, str | None]
) -> dict[str, str]:
    """A column takes its file's name too if its own says nothing, or means something elsewhere."""
    form = find_questionnaire_name(label)
    stem = "_".join(word for word in label.split() if word.isalpha() and word[1:]) or "table"

    def name(column: str) -> str:
        if is_bare_item(column) and (form or column in taken):
            return f"{form or stem}_{column}"
        reported = bool(vocabulary.guess_worse_end(column)) or found[column].short_scale
        differs = column in taken and (
            not taken[column] or (taken[column] == SELF_REPORT_ROLE) != reported
        )
        return (
            f"{stem}_{column}"
            if differs or matches_name_pattern(vocabulary.UNSPECIFIC, column)
            else column
        )

    return {column: name(column) for column in found}


def _any_value(columns: list[ColumnProfile], height: int) -> pl.Series:
    given = (found.values.is_not_null() for found in columns)
    return reduce(or_, given, pl.repeat(False, height, eager=True))


def _reading_keys(
    columns: dict[str, ColumnProfile], roles: dict[str, str], table: dict[str, Any]
) -> dict[str, GuessedValue]:
    missing = {c: columns[c].missing for c in roles if columns[c].missing}
    words = {c: columns[c].words for c in roles if columns[c].words}
    keys = {"missing": GuessedValue(missing, "taken for no answer"), "words": GuessedValue(words)}
    clocks = [
        column
        for column, role in roles.items()
        if role == SELF_REPORT_ROLE and columns[column].clock
    ]
    for key, lengths in (("clock_times", False), ("durations", True)):
        said = [
            column
            for column in clocks
            if matches_name_pattern(r"duration|latency|hours|long", column) == lengths
        ]
        keys[key] = GuessedValue([*unwrap_guesses(table.get(key, [])), *said])
    return {key: guess for key, guess in keys.items() if guess.value}


def _is_used(column: str, table: dict[str, Any]) -> bool:
    keys = unwrap_guesses(table)
    return column in (keys.get("zone"), keys.get("wear", {}).get("column"))
