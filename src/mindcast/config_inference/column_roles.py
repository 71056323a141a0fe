"""Sort a table's columns into self-reports, sensors by concept, and those that are left out."""

from dataclasses import dataclass

import polars as pl

from mindcast.config_inference import vocabulary
from mindcast.config_inference.column_profile import ColumnProfile
from mindcast.config_inference.partial_config import SELF_REPORT_ROLE
from mindcast.config_inference.targets import is_weighted_total
from mindcast.config_inference.vocabulary import (
    guess_concept,
    guess_worse_end,
    matches_name_pattern,
)

OTHER, UNSURE = "other", "unsure"


@dataclass(frozen=True)
class TableEvidence:
    """What a table as a whole says of its columns."""

    survey: bool  # it holds what people said
    device: bool  # it is named for a device, or has more rows a day than anyone would fill in
    logged: bool  # its rows are sleeps, or it has a column that only a device can measure
    states: list[ColumnProfile]  # its items on states that no device scores
    sensed: bool  # some column is named as a sensor


def guess_roles(
    columns: dict[str, ColumnProfile],
    people: pl.Series,
    items: list[str],
    *,
    survey: bool,
    device: bool,
    episodes: bool,
) -> dict[str, str]:
    """
    Each usable column's concept, or ANSWER, or UNSURE if it could be either. `items` are known to
    be self-reports. A self-report taken for a sensor would pass for a finding, so doubt never
    makes a sensor.
    """
    usable = {c: found for c, found in columns.items() if c in items or _is_input(c, found, people)}
    unmarked = [
        column for column in usable if not matches_name_pattern(vocabulary.FROM_PERSON, column)
    ]
    setting = TableEvidence(
        survey=survey,
        device=device,
        logged=episodes
        or any(matches_name_pattern(vocabulary.ONLY_SENSED, column) for column in unmarked),
        states=[
            found
            for column, found in usable.items()
            if column in items
            or (
                guess_worse_end(column) and not matches_name_pattern(vocabulary.ALSO_SENSED, column)
            )
        ],
        sensed=any(
            guess_concept(c) and not (guess_worse_end(c) or _is_rated(c, usable[c]))
            for c in unmarked
        ),
    )
    roles = {
        c: SELF_REPORT_ROLE if c in items else _role(c, found, setting)
        for c, found in usable.items()
    }
    totals = _totals(columns, roles)
    return {c: role for c, role in roles.items() if c in items or c not in totals}


def _is_input(column: str, found: ColumnProfile, people: pl.Series) -> bool:
    bookkeeping = f"{vocabulary.NEVER_INPUT}|{vocabulary.WEAR}"
    # A question may well hold a word such as "goal" or "age".
    if matches_name_pattern(bookkeeping, column) and not matches_name_pattern(
        r"sleep offset|^(how|what|did|do|were) ", column
    ):
        return False
    stamp = found.span[0] > 1e9 and matches_name_pattern(vocabulary.TIME, column)
    if stamp or (found.clock and not guess_concept(column)):
        return False
    given = pl.DataFrame({"who": people, "value": found.values}).drop_nulls().head(100_000)
    persons = given["who"].n_unique()
    constant = 1 < persons == given.n_unique()  # a fact about the person, which no day changes
    state = guess_worse_end(column) or matches_name_pattern(vocabulary.SELF_HARM, column)
    return not constant or bool(state or (given.height == persons and guess_concept(column)))


def _is_rated(column: str, found: ColumnProfile) -> bool:
    measured = f"{vocabulary.COUNTED}|{vocabulary.DEVICE_MADE}|{vocabulary.ONLY_SENSED}"
    return found.short_scale and not matches_name_pattern(measured, column)


def _role(column: str, found: ColumnProfile, table: TableEvidence) -> str:
    concept = guess_concept(column)
    if matches_name_pattern(vocabulary.FROM_PERSON, column):
        return SELF_REPORT_ROLE
    if matches_name_pattern(vocabulary.FROM_DEVICE, column) and not guess_worse_end(column):
        return concept or OTHER
    if guess_worse_end(column) and not found.clock:
        return _state_role(column, found, table)
    if table.survey:
        measured = concept == "cardiac" or matches_name_pattern(vocabulary.ONLY_SENSED, column)
        return concept if measured and concept else SELF_REPORT_ROLE
    if _is_rated(column, found):
        return UNSURE if table.device and not table.states else SELF_REPORT_ROLE
    if not concept:
        if table.device or (table.sensed and not table.states):
            return OTHER
        beside_items = table.states and found.whole and max(map(abs, found.span)) <= 100
        if not table.sensed and (found.slider or beside_items):
            return SELF_REPORT_ROLE
        return UNSURE if table.states or found.span[1] <= 100 else OTHER
    if table.device or matches_name_pattern(vocabulary.ONLY_SENSED, column):
        return concept
    if table.states and not table.logged and concept == "sleep" and found.rounded:
        return SELF_REPORT_ROLE  # by the person's own account
    estimated = found.rounded and (found.clock or matches_name_pattern(vocabulary.LENGTH, column))
    return UNSURE if estimated and (table.states or not table.logged) else concept


def _state_role(column: str, found: ColumnProfile, table: TableEvidence) -> str:
    """People rate their stress and their sleep, and so do their watches."""
    if table.survey or not matches_name_pattern(vocabulary.ALSO_SENSED, column):
        return SELF_REPORT_ROLE
    if found.short_scale:
        return UNSURE if table.device and not table.states else SELF_REPORT_ROLE
    if table.device or found.span[1] > 100:
        return guess_concept(column) or "cardiac"
    # Items of one survey share their scale, and are missing together.
    missing = found.values.is_null()
    if any(not s.short_scale and s.values.is_null().equals(missing) for s in table.states):
        return (
            UNSURE
            if table.sensed and matches_name_pattern(vocabulary.SCORED, column)
            else SELF_REPORT_ROLE
        )
    alone = not table.states and matches_name_pattern(vocabulary.SCORED, column)
    return UNSURE if table.sensed or alone else SELF_REPORT_ROLE


def _totals(columns: dict[str, ColumnProfile], roles: dict[str, str]) -> list[str]:
    """The columns that are sums, means or copies of self-reports."""
    parts = [
        c
        for c, role in roles.items()
        if role == SELF_REPORT_ROLE and not matches_name_pattern(vocabulary.TOTAL, c)
    ]
    fullest = max((columns[column].values.count() for column in parts), default=0)
    parts = [column for column in parts if columns[column].values.count() > fullest / 2]
    parts.sort(key=lambda column: not columns[column].short_scale)  # totals follow their items
    before = {column: parts[:at] for at, column in enumerate(parts)}
    return [
        column
        for column in roles
        if is_weighted_total(
            columns[column].values, [columns[c].values for c in before.get(column, parts)]
        )
    ]
