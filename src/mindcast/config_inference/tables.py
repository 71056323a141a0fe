"""Draft the entries for files whose columns are known only by their names and values."""

import glob
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import polars as pl

from mindcast.config_inference import row_keys as placing
from mindcast.config_inference import vocabulary
from mindcast.config_inference.dated_tables import TableCandidate, guess_dated_table
from mindcast.config_inference.partial_config import (
    GuessedValue,
    IdRoster,
    PartialConfig,
    unwrap_guesses,
)
from mindcast.config_inference.paths import (
    find_id_directory_depth,
    infer_path_keys,
    insert_time_placeholder,
)
from mindcast.config_inference.questionnaires import find_questionnaire_name
from mindcast.config_inference.vocabulary import matches_name_pattern
from mindcast.io.formats import WORKBOOK_SUFFIXES, read_file
from mindcast.io.formats.vendors import (
    REDCAP_STATUS_COLUMN,
    REDCAP_TIMESTAMP_COLUMN,
    split_redcap_forms,
)
from mindcast.io.formats.workbook import read_sheet_names
from mindcast.io.frames import (
    concatenate_frames,
    convert_to_text,
    get_data_columns,
    standardize_column_names,
)
from mindcast.io.internal_columns import InternalColumn, is_internal_column
from mindcast.io.sources import read_source
from mindcast.study.names import normalize_column_name
from mindcast.study.table_spec import TIME_PLACEHOLDER, SourceSpec
from mindcast.utils.progress import track_progress

type HeaderReader = Callable[
    [Path, str | None, str | None], list[str]
]  # of a file, landmark and sheet

# A layout's advice, which is not written out.
HINTS = ("guess", "leave_out", "survey", "forms", "path", "signs", "covers")
REPEATING = "redcap_repeat_instrument"
DAY = re.compile(r"\d{4}-?\d\d-?\d\d")
REORDERED = "Its columns are not in REDCap's order, which tells its forms apart. Export it again."
NO_USE = "It has no dates, or no sensor or self-report column."


def group_similar_files(
    files: Sequence[Path], header: HeaderReader
) -> list[tuple[list[Path], str | None]]:
    """Files that are parts of one table, such as one for each participant, and their sheet."""
    groups: dict[tuple[Any, ...], list[tuple[set[str], list[Path]]]] = {}
    for file in track_progress(files, "Looking at files"):
        is_book = file.suffix.lower() in WORKBOOK_SUFFIXES and header(file, None, None)
        sheets = read_sheet_names(file) if is_book else []
        for sheet in sheets if len(sheets) > 1 else [None]:
            # Nested keys, such as one for each app used, differ from one file to the next.
            names = {
                normalize_column_name(name).partition(".")[0] for name in header(file, None, sheet)
            }
            # Files of `date,value` differ only in what their names say that they measure.
            said = vocabulary.split_name_into_words(file.stem).split()
            if not matches_name_pattern(vocabulary.GROUP_FOLDER, file.parent.name):
                said += vocabulary.split_name_into_words(file.parent.name).split()
            measure = tuple(
                w for w in said if vocabulary.guess_concept(w) or vocabulary.guess_worse_end(w)
            )
            kin = groups.setdefault((file.suffix, sheet, measure), [])
            for first, group in kin:
                if names == first or _are_kin(file, group[0], names, first):
                    group.append(file)
                    break
            else:
                kin += [(names, [file])] if names else []
    return [(group, key[1]) for key, kin in groups.items() for _, group in kin]


def _are_kin(file: Path, other: Path, names: set[str], others: set[str]) -> bool:
    same_name = re.sub(r"\d", "", file.name) == re.sub(r"\d", "", other.name)
    of_a_day = all(DAY.search(p.name) or DAY.fullmatch(p.parent.name) for p in (file, other))
    if same_name and of_a_day:
        return bool(names & others)
    return (same_name or of_a_day) and len(names & others) > len(names | others) / 2


def guess_table(
    files: Sequence[Path], owner: str, given: dict[str, Any], so_far: PartialConfig
) -> PartialConfig:
    """`given` holds the keys that a layout knows. `owner` has the files that name no one."""
    sheet, tail = given.get("sheet"), given.get("path")
    largest = max(files, key=lambda file: file.stat().st_size)
    sample = read_file(largest, None if tail else given.get("time"), sheet=sheet)
    sample = standardize_column_names(sample, {}, [], "").with_columns(
        pl.lit(largest.name).alias(InternalColumn.FILE)
    )
    if "forms" in given and not _in_redcaps_order(get_data_columns(sample)):
        return PartialConfig(unused=dict.fromkeys(files, REORDERED))
    who = given.get("participant") or (get_data_columns(sample)[0] if "forms" in given else None)
    if not (who or tail) and (column := placing.guess_participant(sample)):
        who = GuessedValue(column)
    if who:
        places = [place | {"participant": who} for place in infer_path_keys(files)]
    else:
        depth = None if tail else find_id_directory_depth([files], so_far.ids)
        places = infer_path_keys(files, tail, depth, owner, so_far.ids)
    table = {key: value for key, value in given.items() if key not in HINTS}
    stem = _shared_words([f.stem for f in files]) or _shared_words([f.parent.name for f in files])
    label = f"{stem} {sheet or ''}".strip()
    dated = [place | {"path": insert_time_placeholder(place["path"], files)} for place in places]
    if dated != places and not (tail or "time" in table or placing.guess_time(sample, False)):
        places = dated
    if all(TIME_PLACEHOLDER in place["path"] for place in places):
        table["time"] = "time"
    rows = concatenate_frames([_rows(place, table) for place in places])
    if not who and (apart := _namesakes(rows, files)):
        places = apart
        rows = concatenate_frames([_rows(place, table) for place in places])

    part = PartialConfig(
        guessed=True, ids=set(rows[InternalColumn.PARTICIPANT].drop_nulls().unique()) - {owner}
    )
    hints = {key: value for key, value in given.items() if key in HINTS}
    for name, form in _forms(rows) if "forms" in given else [(label, rows)]:
        when = (
            {} if "time" in table else placing.guess_time(form, matches_name_pattern("sleep", name))
        )
        if "time" in table | when:
            keys = ({} if "variable" in table else placing.guess_long_form(form)) | table | when
            piece = TableCandidate(form, places, keys, hints, name or label)
            part.merge(guess_dated_table(piece, so_far.roles | part.roles))
        else:
            states = [
                c
                for c in get_data_columns(form)
                if vocabulary.guess_worse_end(c) or find_questionnaire_name(name)
            ]
            part.doubtful |= dict.fromkeys(
                states if "forms" in given else (), "Its form has no date."
            )
    if not part.keys.get("tables"):
        part = PartialConfig(doubtful=part.doubtful)
        part.merge(_undated(rows, files, places))
        if part.doubtful:
            part.unused = dict.fromkeys(part.unused, "Nothing else in it is of use.")
    return part


def _rows(place: dict[str, Any], table: dict[str, Any]) -> pl.DataFrame:
    spec = SourceSpec(**unwrap_guesses(place), sheet=table.get("sheet"))
    required = [table["time"]] if "time" in table else []
    return read_source(spec, Path(), place["path"], required).rows


def _namesakes(rows: pl.DataFrame, files: Sequence[Path]) -> list[dict[str, Any]]:
    """A place for each file, if two arms or sites use the same ids on the same days."""
    levels = zip(*(file.parent.parts for file in files), strict=False)
    groups = next((names for names in levels if len(set(names)) > 1), ())
    if not groups or not all(
        matches_name_pattern(vocabulary.GROUP_FOLDER, name) for name in groups
    ):
        return []
    if (time := unwrap_guesses(placing.guess_time(rows, False)).get("time")) not in rows.columns:
        return []
    group_of = dict(zip(map(str, files), groups, strict=True))
    moments = rows.select(
        InternalColumn.PARTICIPANT,
        time,
        pl.col(InternalColumn.FILE).cast(pl.String).replace(group_of),
    ).unique()
    if moments.select(InternalColumn.PARTICIPANT, time).is_duplicated().sum() < moments.height / 10:
        return []
    why = "another folder has the same id on the same days"
    return [
        {"path": glob.escape(file), "participant_id": GuessedValue(f"{group_of[file]}_{who}", why)}
        for file, who in rows.select(InternalColumn.FILE, InternalColumn.PARTICIPANT)
        .unique(maintain_order=True)
        .rows()
    ]


def _shared_words(names: list[str]) -> str:
    """What the names say that the table holds, as opposed to whose it is."""
    first, *others = (vocabulary.split_name_into_words(name).split() for name in names)
    shared = set(first).intersection(*others)
    return " ".join(word for word in first if word in shared and word != "p")


def _form_name(pattern: re.Pattern[str], column: str) -> str:
    return (
        vocabulary.split_name_into_words(found["form"] or "")
        if (found := pattern.fullmatch(column))
        else ""
    )


def _in_redcaps_order(columns: list[str]) -> bool:
    """Whether the id leads, and each form's timestamp stands with its status."""
    statuses = {_form_name(REDCAP_STATUS_COLUMN, column) for column in columns} - {""}
    return not matches_name_pattern(r"^redcap |(timestamp|complete)$", columns[0]) and all(
        _form_name(REDCAP_TIMESTAMP_COLUMN, column)
        not in statuses - {_form_name(REDCAP_STATUS_COLUMN, form[-1])}
        for form in split_redcap_forms(columns)
        for column in form
    )


def _forms(rows: pl.DataFrame) -> Iterator[tuple[str, pl.DataFrame]]:
    """Each of REDCap's forms and its name. One without a date takes that of another in its rows."""
    forms = split_redcap_forms(get_data_columns(rows))
    if len(forms) == 1 and REPEATING in rows.columns:  # a report without statuses or timestamps
        parts = rows.partition_by(REPEATING, maintain_order=True)
        forms = [[column for column in forms[0] if part[column].count()] for part in parts]
    hidden = [column for column in rows.columns if is_internal_column(column)]
    times = [
        unwrap_guesses(placing.guess_time(rows.select(*hidden, *form), False)) for form in forms
    ]
    for at, form in enumerate(forms):
        fields = [column for column in form if not REDCAP_STATUS_COLUMN.fullmatch(column)]
        filled = rows.filter(pl.any_horizontal(False, pl.col(fields).is_not_null()))
        nearest = [time["time"] for time in [*times[:at][::-1], *times[at:]] if time]
        covering = [
            column
            for column in ([] if times[at] else nearest)
            if column in rows.columns
            and filled[column].count() > filled.height / 2
            and not matches_name_pattern(vocabulary.OTHER_TIME, column)
        ]
        if filled.height:
            yield (
                _form_name(REDCAP_STATUS_COLUMN, form[-1]),
                filled.select(*hidden, *covering[:1], *fields),
            )


def _undated(
    rows: pl.DataFrame, files: Sequence[Path], places: list[dict[str, Any]]
) -> PartialConfig:
    """What a table with one row a person says of them: groups, a time zone, or other ids."""
    part, place = PartialConfig(unused=dict.fromkeys(files, NO_USE)), places[0]
    if len(files) > 1:
        return part
    named = [
        column
        for column in get_data_columns(rows)
        if column == unwrap_guesses(place.get("participant"))
        or matches_name_pattern(vocabulary.IDENTIFIER, column)
    ]
    named.sort(key=lambda column: column != unwrap_guesses(place.get("participant")))
    if len(named) > 1:
        ids = {column: set(convert_to_text(rows[column]).drop_nulls()) for column in named}
        part.rosters.append(IdRoster(place["path"], ids))
    groups = [
        column
        for column in get_data_columns(rows)
        if matches_name_pattern(vocabulary.GROUP, column)
    ]
    keys = ({"groups": GuessedValue(groups)} if groups else {}) | placing.guess_zone(rows)
    if keys and "participant" in place and rows[InternalColumn.PARTICIPANT].is_unique().all():
        part.keys["participants"], part.unused = place | keys, {}
    return part
