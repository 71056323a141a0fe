"""Group the files that hold a monitored column into sources, such as one site's export."""

import datetime as dt
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from mindcast.alerts.detection import get_relative_file_name
from mindcast.alerts.file_series import FileSpan, replace_dates, replace_last_id, split_series
from mindcast.study import AnswerCadence, Study
from mindcast.study.as_of import get_study_today


@dataclass(frozen=True, eq=False)
class AnswerSource:
    """The answers to one column in one source."""

    name: str  # `series`, with a participant's id if the series has several sources
    series: str  # a file's name, with a wildcard for each part that varies
    files: list[str]  # from the oldest answers to the newest
    is_per_participant: bool  # whether its table has one file for each participant
    first_dates: dict[str, dt.date]  # by participant
    latest_dates: dict[str, dt.date]
    newest_first_dates: dict[str, dt.date]  # of the participants in the newest file
    continued_participants: set[str]  # whose answers go on in another source
    answers: pl.LazyFrame

    @cached_property
    def latest_date(self) -> dt.date:
        return max(self.latest_dates.values())

    @cached_property
    def staleness_days(self) -> int:
        """The number of days for which an answer is recent, at this source's own cadence."""
        days = self.answers.select("participant", "date").sort("participant", "date")
        return estimate_cadence(days.collect()).staleness_threshold_days


@dataclass(frozen=True)
class EmptyFile:
    """A file without any answer to the column."""

    name: str
    series: str
    has_header: bool


def find_answer_sources(
    study: Study, column: str, day: dt.date
) -> tuple[list[AnswerSource], list[EmptyFile]]:
    """Group the answers to `column` up to `day`. Also return the files without any answer."""
    all_answers = study.alert_inputs.answers.filter(item=column)
    is_past = pl.col("date") <= day
    file_spans = all_answers.group_by("table", "file", "participant").agg(
        first_date=pl.min("date"), last_date=pl.when(is_past).then("date").max()
    )
    # A file with the wrong year throughout has no answers. A site's date may be one day ahead.
    max_date = get_study_today(study) + dt.timedelta(1)
    files = _describe_files(study, column, file_spans.filter(pl.col("first_date") <= max_date))
    file_spans = file_spans.drop_nulls("last_date")
    files = _assign_sources(files, file_spans)
    file_spans = file_spans.join(files, on=["table", "file"])
    answers = all_answers.lazy().filter(is_past).join(files.lazy(), on=["table", "file"])
    spans = _compute_participant_spans(file_spans, answers)
    files_by_source = (
        file_spans.group_by("source", "series", "name", "is_per_participant")
        .agg(pl.max("last_date"))
        .sort("last_date", "name")
        .partition_by("source", as_dict=True)
    )
    newest_names = [rows["name"][-1] for rows in files_by_source.values()]
    newest_spans = (
        file_spans.filter(pl.col("is_per_participant") | pl.col("name").is_in(newest_names))
        .select("source", "participant", "first_date")
        .rows_by_key("source")
    )
    sources = [
        AnswerSource(
            name,
            series=files_by_source[name,]["series"][0],
            files=files_by_source[name,]["name"].to_list(),
            is_per_participant=files_by_source[name,]["is_per_participant"].all(),
            first_dates=dict(rows.select("participant", "first_date").iter_rows()),
            latest_dates=dict(rows.select("participant", "last_date").iter_rows()),
            newest_first_dates=dict(newest_spans[name]),
            continued_participants=set(rows.filter("is_continued")["participant"]),
            answers=answers.filter(source=name),
        )
        for (name,), rows in spans.sort("source").partition_by("source", as_dict=True).items()
    ]
    # One participant's file without an answer is that participant's silence.
    empty_files = files.filter(~pl.col("has_answers"), ~pl.col("is_per_participant"))
    rows = empty_files.select("name", "series", "has_header").iter_rows()
    return sources, [EmptyFile(*row) for row in rows]


def _describe_files(study: Study, column: str, file_spans: pl.DataFrame) -> pl.DataFrame:
    """Add each file's relative `name`, its `series`, `has_answers` and `is_per_participant`."""
    owners = file_spans.group_by("table", "file").agg(
        participant=pl.col("participant").first(), participant_count=pl.n_unique("participant")
    )
    files = study.alert_inputs.files.filter(item=column).join(
        owners, on=["table", "file"], how="left", maintain_order="left"
    )
    participant_count = pl.col("participant_count")
    is_per_participant = (participant_count.max() == 1) & (
        pl.col("participant").drop_nulls().n_unique() > 1
    )
    files = files.with_columns(
        has_answers=participant_count.is_not_null(),
        is_per_participant=is_per_participant.fill_null(False).over("table"),
    )
    source_ids = study.alert_inputs.source_ids

    def generate_names() -> Iterator[tuple[str, str]]:
        for row in files.iter_rows(named=True):
            sheet_suffix = f" ({row['sheet']})" if row["sheet"] else ""
            name = get_relative_file_name(study, row["file"]) + sheet_suffix
            series = name
            if row["is_per_participant"] and row["participant"]:
                spellings = [row["participant"], *source_ids.get(row["participant"], ())]
                series = replace_last_id(name, spellings)
            yield name, replace_dates(series)

    schema = {"name": pl.String, "series": pl.String}
    names = pl.DataFrame(list(generate_names()), schema, orient="row")
    return files.select("table", "file", "has_header", "has_answers", "is_per_participant").hstack(
        names
    )


def _assign_sources(files: pl.DataFrame, file_spans: pl.DataFrame) -> pl.DataFrame:
    """Add each file's `source`, which is its `series` unless that has several in parallel."""
    shared_files = files.filter(pl.col("series").is_duplicated(), ~pl.col("is_per_participant"))
    spans = (
        file_spans.join(shared_files, on=["table", "file"])
        .group_by("series", "name")
        .agg(pl.min("first_date"), pl.max("last_date"), "participant")
    )
    spans_by_series = defaultdict(list)
    for series, name, first_date, last_date, participants in spans.iter_rows():
        spans_by_series[series].append(FileSpan(name, first_date, last_date, set(participants)))
    sources = {
        name: source
        for series, series_spans in spans_by_series.items()
        for name, source in split_series(series, series_spans).items()
    }
    source = pl.col("name").replace_strict(
        sources, default=pl.col("series"), return_dtype=pl.String
    )
    return files.with_columns(source=source)


def _compute_participant_spans(file_spans: pl.DataFrame, answers: pl.LazyFrame) -> pl.DataFrame:
    """Compute `last_date` and `is_continued` for each source and participant.

    A participant's answers continue in another source that has later ones, if that source starts
    where this one ends or, in the same table, overlaps it. One that runs in parallel with other
    answers does not count.
    """
    keys = ["source", "participant"]
    spans = file_spans.group_by(keys).agg(pl.min("first_date"), pl.max("last_date"))
    if spans["participant"].is_unique().all():
        return spans.with_columns(is_continued=False)

    answers = answers.select(*keys, "table", "date", minute=pl.col("time").dt.truncate("1m"))
    answers = answers.with_columns(last_date=pl.max("date").over(keys))
    last_copy_date = pl.max("last_date").over("table", "participant", "date", "minute")
    is_last_answer = pl.col("date") == pl.col("last_date")
    overlaps = (
        answers.filter(is_last_answer & (last_copy_date > pl.col("last_date")))
        .select(*keys, has_overlap=True)
        .unique()
        .collect()
    )
    has_successor = (pl.max("first_date").over("participant") >= pl.col("last_date")) & (
        pl.max("last_date").over("participant") > pl.col("last_date")
    )
    return spans.join(overlaps, on=keys, how="left").with_columns(
        is_continued=has_successor | pl.col("has_overlap").is_not_null()
    )


def estimate_cadence(answers: pl.DataFrame) -> AnswerCadence:
    """Estimate the cadence of `answers`, which must be sorted by `participant` and `date`."""
    return AnswerCadence.from_answers(
        answers["participant"].rle_id().to_numpy(), answers["date"].cast(int).to_numpy()
    )
