"""A study must load identically from every file format and CSV dialect."""

import csv
import io
import json
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import polars as pl
import pyreadstat
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import mindcast
from mindcast import load_study
from mindcast.utils.errors import InputError

OSLO = ZoneInfo("Europe/Oslo")
MOOD_WORDS = {1: "Not at all", 2: "A little", 3: "Très"}
STUDY_KEYS = {
    "timezone": "Europe/Oslo",
    "targets": {"mood": {"levels": [1, 2, 3], "worse": "low"}},
    "concepts": {"activity": ["steps"], "sleep": ["sleep_*"]},
}
DATE_FORMATTERS = {
    "iso": datetime.isoformat,
    "day-first": lambda t: f"{t:%d.%m.%Y %H:%M}",
    "month-first": lambda t: f"{t.month}/{t.day}/{t:%y %I:%M:%S %p}",
    "month name": lambda t: f"{t:%a, %d %B %Y %H:%M}",
    "sas": lambda t: f"{t:%d%b%Y:%H:%M:%S}".upper(),
    "utc": lambda t: f"{t.replace(tzinfo=OSLO).astimezone(UTC):%Y-%m-%dT%H:%M:%S.000Z}",
    "offset": lambda t: f"{t.replace(tzinfo=OSLO).astimezone(ZoneInfo('Asia/Kolkata')):%F %T %z}",
    "seconds": lambda t: int(t.replace(tzinfo=OSLO).timestamp()),
    "milliseconds": lambda t: int(t.replace(tzinfo=OSLO).timestamp() * 1000),
    "serial": lambda t: (t - datetime(1899, 12, 30)) / timedelta(days=1),
}


@st.composite
def study_frames(draw):
    """A few days around the start of summer time. The 25th determines the date order."""
    rows = [("007", datetime(2024, 3, 25, 9, 30), 2, 12345.0, 7.25)]
    days = st.tuples(st.sampled_from(["007", "7", "Bjørn"]), st.integers(1, 12))
    for participant, day in draw(st.lists(days, unique=True, max_size=12)):
        hour = draw(st.sampled_from([0, 1, 8, 12, 23]))
        rows.append(
            (
                participant,
                datetime(2024, 3, 25, hour, 15) + timedelta(days=day),
                draw(st.none() | st.integers(1, 3)),
                draw(st.none() | st.integers(0, 30_000).map(float)),
                draw(st.none() | st.integers(0, 12_000).map(lambda n: n / 1000)),
            )
        )
    return pl.DataFrame(rows, ["id", "when", "mood", "steps", "sleep_hours"], orient="row")


def load_table(**table):
    return load_study(STUDY_KEYS | {"tables": [{"participant": "id", "time": "when"} | table]})


def assert_study_matches_frame(study, frame):
    expected = load_table(data=frame)
    assert_frame_equal(study.days, expected.days, check_exact=False, rel_tol=1e-12)
    assert_frame_equal(study.answers, expected.answers)


@given(
    frame=study_frames(),
    separator=st.sampled_from(",;\t|"),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    newline=st.sampled_from(["\n", "\r\n", "\r"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    dates=st.sampled_from(list(DATE_FORMATTERS)),
    number=st.sampled_from(["1234.5", "1234,5", "1,234.5", "1.234,5", "1 234,5"]),
    missing_marker=st.sampled_from(["", "NA", "n/a", " ", "-99"]),
    case=st.sampled_from([str, str.upper, str.title]),
    title=st.sampled_from([[], [["Spring export"], []], [["Made on", "2024-05-01", "", "", ""]]]),
    words=st.booleans(),
    random=st.randoms(use_true_random=False),
)
@settings(max_examples=40)
def test_every_csv_dialect_gives_the_same_study(
    tmp_path, frame, separator, encoding, newline, quoting, dates, number, missing_marker, case,
    title, words, random,
):  # fmt: skip
    number_marks = str.maketrans({",": number[1].strip("2") or None, ".": number[-2]})

    def format_number(value):
        return (
            missing_marker
            if value is None
            else f"{value:,}".removesuffix(".0").translate(number_marks)
        )

    rows = [
        [
            participant,
            DATE_FORMATTERS[dates](when),
            MOOD_WORDS[mood] if words and mood else format_number(mood),
            *map(format_number, sensor_values),
        ]
        for participant, when, mood, *sensor_values in frame.rows()
    ]
    rows += [[], [""] * 5, rows[0]]
    random.shuffle(rows)
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, lineterminator=newline, quoting=quoting)
    writer.writerows([*title, map(case, frame.columns), *rows])
    path = tmp_path / "days.csv"
    path.write_bytes(text.getvalue().encode(encoding))
    study = load_table(path=path, missing=[-99], words={word: n for n, word in MOOD_WORDS.items()})
    assert_study_matches_frame(lowercase_sensor_names(study), frame)


def lowercase_sensor_names(study):
    return replace(study, days=study.days.rename(str.lower))


def write_workbook(frame, path):
    frame.write_excel(path / "a.xlsx", position="B3")
    return {"path": path / "a.xlsx"}


def write_parquet(frame, path):
    zoned = frame.with_columns(pl.col("when").dt.replace_time_zone("Europe/Oslo"))
    zoned.with_columns(pl.col("when").dt.convert_time_zone("UTC")).write_parquet(path / "a.parquet")
    return {"path": path / "a.parquet"}


def write_json_lines(frame, path):
    frame.write_ndjson(path / "a.jsonl")
    return {"path": path / "a.jsonl"}


def write_json(frame, path):
    (path / "a.json").write_text(json.dumps({"data": frame.to_dicts(), "next": None}, default=str))
    return {"path": path / "a.json"}


def write_spss(frame, path):
    pyreadstat.write_sav(
        frame.to_pandas(), path / "a.sav", variable_value_labels={"mood": MOOD_WORDS}
    )
    return {"path": path / "a.sav"}


def write_stata(frame, path):
    pyreadstat.write_dta(frame.to_pandas(), path / "a.dta")
    return {"path": path / "a.dta"}


def write_long_csv(frame, path):
    frame.unpivot(index=["id", "when"], variable_name="item").write_csv(path / "a.csv")
    return {"path": path / "a.csv", "variable": "item", "value": "value"}


def write_file_per_participant(frame, path):
    for (participant,), participant_rows in frame.group_by("id"):
        participant_rows.drop("id").write_csv(path / f"days_{participant}.tsv", separator="\t")
    return {"path": path / "days_{participant}.tsv", "participant": None}


def write_date_and_clock_columns(frame, path):
    split = frame.with_columns(when=pl.col("when").dt.date(), clock=pl.col("when").dt.time())
    split.write_excel(path / "a.xlsx")
    return {"path": path / "a.xlsx", "time_of_day": "clock"}


def convert_to_pandas(frame, path):
    return {"data": frame.to_pandas().set_index(["id", "when"])}


TABLE_WRITERS = [
    *(write_workbook, write_parquet, write_json_lines, write_json, write_spss, write_stata),
    *(write_long_csv, write_file_per_participant, write_date_and_clock_columns, convert_to_pandas),
]


@pytest.mark.parametrize("write_table", TABLE_WRITERS)
@given(frame=study_frames())
@settings(max_examples=6)
def test_every_file_format_gives_the_same_study(tmp_path_factory, write_table, frame):
    assert_study_matches_frame(
        load_table(**write_table(frame, tmp_path_factory.mktemp("form"))), frame
    )


def test_every_file_format_gives_the_same_predictions(tmp_path_factory):
    cohort = load_study(mindcast.simulate(people=6, days=40).study)
    answers = cohort.answers.filter(item="mood").select(
        "participant", "date", mood=pl.col("value").clip(1, 3)
    )
    frame = cohort.days.join(answers, on=["participant", "date"], how="left").select(
        id="participant",
        when=pl.col("date").cast(pl.Datetime("us")) + timedelta(hours=20),
        mood="mood",
        steps=pl.col(cohort.concepts["activity"][0]).round(),
        sleep_hours=pl.col(cohort.concepts["sleep"][0]).round(2),
    )
    tables = [
        {"data": frame},
        *(
            write_table(frame.reverse(), tmp_path_factory.mktemp("f"))
            for write_table in TABLE_WRITERS
        ),
    ]
    first, *others = (
        mindcast.evaluate(load_table(**t), models=["personal"]).predictions for t in tables
    )
    for other in others:
        assert_frame_equal(other, first, check_exact=True)


@given(frame=study_frames(), last=st.dates(date(2024, 3, 25), date(2024, 4, 6)))
@settings(max_examples=15)
def test_later_rows_change_no_earlier_day(frame, last):
    later = frame.with_columns(pl.col("when") + timedelta(hours=5), pl.col("steps") + 1)
    rows = pl.concat(
        [frame, later, later.with_columns(mood=pl.lit(3, pl.Int64))], how="vertical_relaxed"
    )
    table = {"daily": {"steps": "sum"}, "overnight": ["sleep_hours"]}
    full_study = load_table(data=rows, **table)
    truncated_study = load_table(
        data=rows.filter(pl.col("when").dt.date() <= last).reverse(), **table
    )
    assert_frame_equal(
        truncated_study.days, full_study.days.filter(pl.col("date") <= last), check_exact=True
    )
    assert_frame_equal(truncated_study.answers, full_study.answers.filter(pl.col("date") <= last))


@pytest.mark.parametrize(
    "write_table",
    [write_workbook, write_parquet, write_json, write_spss, write_stata, write_long_csv],
)
@given(
    frame=study_frames(),
    relative_position=st.floats(0, 1),
    random_bytes=st.binary(max_size=12),
    is_truncated=st.booleans(),
)
@settings(max_examples=12)
def test_corrupt_file_is_read_or_raises_input_error(
    tmp_path_factory, write_table, frame, relative_position, random_bytes, is_truncated
):
    table = write_table(frame, tmp_path_factory.mktemp("damaged"))
    content = table["path"].read_bytes()
    position = int(relative_position * len(content))
    table["path"].write_bytes(
        content[:position]
        + random_bytes
        + (b"" if is_truncated else content[position + len(random_bytes) :])
    )
    try:
        load_table(**table)
    except InputError as error:
        assert table["path"].name in str(error) or "The study" in str(error)
