"""Join a study's loaded tables on participant and local day."""

from collections.abc import Iterable

import polars as pl

from mindcast.io.tables import LoadedTable
from mindcast.io.value_blanking import blank_not_recorded
from mindcast.study.cleaning_log import CleaningLog
from mindcast.study.names import match_columns
from mindcast.study.spec import StudySpec
from mindcast.study.study import (
    ANSWER_SCHEMA,
    DAY_KEYS,
    DAY_SCHEMA,
    DIARY_SCHEMA,
    RATING_SCHEMA,
    TIMESTAMP_SCHEMA,
    FrameSchema,
    Study,
)
from mindcast.study.target import Target

LATER_TABLE_SUFFIX = "__later"


def get_available_columns(tables: Iterable[LoadedTable]) -> dict[str, None]:
    """Return, as an ordered set, every column of any table that the study file could name."""
    return dict.fromkeys(column for table in tables for column in table.available_columns)


def join_tables(
    spec: StudySpec,
    tables: list[LoadedTable],
    concepts: dict[str, tuple[str, ...]],
    cleaning_log: CleaningLog,
) -> Study:
    """Build a study from its dated tables, without the participants' table or any diagnostics."""
    sensors = [column for columns in concepts.values() for column in columns]
    days = _join_days(tables, cleaning_log).select(*DAY_KEYS, *sensors)
    days = blank_not_recorded(days, sensors, spec, cleaning_log)
    wake_times = pl.concat(
        [pl.DataFrame(schema=TIMESTAMP_SCHEMA), *(table.wake_times for table in tables)]
    )
    # A column is known on waking only if every table that holds it says so.
    end_of_day_columns = {
        column
        for table in tables
        for column in table.days.columns
        if column not in table.overnight_columns
    }
    target_columns = {target.get_column(name) for name, target in spec.targets.items()}
    history_columns = match_columns(spec.history, get_available_columns(tables))
    return Study(
        spec=spec,
        days=days,
        answers=_join_answers(spec, tables, cleaning_log),
        targets=_build_targets(spec, tables),
        history=tuple(column for column in history_columns if column not in target_columns),
        concepts=concepts,
        overnight=frozenset(sensors) - end_of_day_columns,
        cleaning_log=(),
        hashes={path: digest for table in tables for path, digest in table.hashes.items()},
        wake_times=wake_times.group_by(DAY_KEYS).agg(pl.col("time").max()).sort(DAY_KEYS),
        ratings=_stack_entries(tables, spec.rating_columns, RATING_SCHEMA, "value"),
        diaries=_stack_entries(tables, spec.diaries, DIARY_SCHEMA, "text"),
        tables=tuple(table.summary for table in tables),
    )


def _build_targets(spec: StudySpec, tables: list[LoadedTable]) -> dict[str, Target]:
    targets = {}
    for name, target_spec in spec.targets.items():
        sources = [table for table in tables if target_spec.get_column(name) in table.answers]
        end_of_day = bool(sources) and all(table.spec.answered for table in sources)
        targets[name] = target_spec.build_target(name, end_of_day)
    return targets


def _join_days(tables: list[LoadedTable], cleaning_log: CleaningLog) -> pl.DataFrame:
    """Outer-join the daily values. Where two tables have a value, the earlier table's is kept."""
    frames = [table.days for table in tables if table.days.width > len(DAY_KEYS)]
    days = frames[0] if frames else pl.DataFrame(schema=DAY_SCHEMA)
    for frame in frames[1:]:
        shared_columns = [
            column for column in frame.columns if column in days.columns and column not in DAY_KEYS
        ]
        days = days.join(frame, on=DAY_KEYS, how="full", coalesce=True, suffix=LATER_TABLE_SUFFIX)
        for column in shared_columns:
            later_values = days.drop_in_place(column + LATER_TABLE_SUFFIX)
            conflict_count = int((days[column] != later_values).sum())
            description = f"values of {column} overruled by a table listed earlier"
            cleaning_log.record(description, conflict_count)
            days = days.with_columns(days[column].fill_null(later_values))
    order = days.select(pl.arg_sort_by(DAY_KEYS)).to_series()
    return days if order.is_sorted() else days[order]  # a sorted table is not copied


def _join_answers(
    spec: StudySpec, tables: list[LoadedTable], cleaning_log: CleaningLog
) -> pl.DataFrame:
    worse_ends = {target.get_column(name): target.worse for name, target in spec.targets.items()}
    timestamp = pl.col(*TIMESTAMP_SCHEMA)
    has_previous_timestamp = pl.all_horizontal(timestamp.eq_missing(timestamp.shift()))
    is_conflicting = has_previous_timestamp & (pl.col("value").diff() != 0)

    frames = [pl.DataFrame(schema=ANSWER_SCHEMA)]
    for item in sorted({item for table in tables for item in table.answers}):
        answers, *later_frames = (table.answers[item] for table in tables if item in table.answers)
        for frame in later_frames:
            new_answers = frame.join(answers, on=answers.columns, how="anti", nulls_equal=True)
            cleaning_log.record(
                f"answers to {item} in two tables counted once", frame.height - new_answers.height
            )
            answers = pl.concat([answers, new_answers])
        # Among answers with the same timestamp, the worst is put last, so that it is never hidden.
        descending = [False] * len(TIMESTAMP_SCHEMA) + [worse_ends.get(item) == "low"]
        answers = answers.sort(*TIMESTAMP_SCHEMA, "value", descending=descending)
        cleaning_log.record(
            f"answers to {item} that differ from another at the same time, all kept",
            answers.select(is_conflicting.sum()).item(),
        )
        frames.append(answers.select(pl.lit(item).alias("item"), pl.all()))
    return pl.concat(frames)


def _stack_entries(
    tables: list[LoadedTable], columns: Iterable[str], schema: FrameSchema, value_name: str
) -> pl.DataFrame:
    """Stack the diary entries or ratings in `columns`, with their values named `value_name`."""
    frames = (
        table.diaries_and_ratings[column]
        .rename({"value": value_name})
        .with_columns(column=pl.lit(column))
        .select(*schema)
        for column in columns
        for table in tables
        if column in table.diaries_and_ratings
    )
    return pl.concat([pl.DataFrame(schema=schema), *frames]).sort(pl.all())
