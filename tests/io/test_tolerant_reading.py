"""Tolerant reading skips only the bad cell, row or file, and lists any that may hide an alert."""

import json
from datetime import date, timedelta

import polars as pl
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st

from mindcast.api.load import read_study
from mindcast.utils.errors import InputError

HEADER = "id,date,mood,harm,steps,note"
ROWS = [f"p{n % 3},{date(2024, 3, 1) + timedelta(n)},1,0,{n}00,fine" for n in range(30)]
ALERTING_ROW = "p9,2024-04-20,1,2,5,fine"
ALERT_RULE = {"name": "Harm", "column": "harm", "above": 0, "instructions": "Call."}


@pytest.fixture
def load_files(tmp_path):
    def load(files, path="*.csv", other_paths=(), mode="tolerant", **keys):
        for name, lines in files.items():
            (tmp_path / name).write_text("\n".join(lines) + "\n")
        tables = [
            {"path": tmp_path / p, "participant": "id", "time": "date"}
            for p in (path, *other_paths)
        ]
        targets = {"mood": {"levels": [1, 2, 3], "worse": "low"}}
        source = {"tables": tables, "targets": targets, "alerts": [ALERT_RULE]} | keys
        return read_study({"concepts": {"a": ["steps"]}} | source, **{mode: True} if mode else {})

    return load


def get_alerted_ids(study):
    return study.alert_answers.filter(pl.col("value") > 0)["participant"].to_list()


def get_possible_alert_faults(study):
    return study.faults.drop_nulls("item").select("line", "participant", "date", "value").rows()


@pytest.mark.parametrize("mode", ["tolerant", "alerts_only"])
@pytest.mark.parametrize(
    ("row", "expected_faults"),
    [
        ("p1,2024-04-21,1,see note,5,", [(5, "p1", date(2024, 4, 21), None)]),
        ("p1,2024-04-21,1,inf,5,", [(5, "p1", date(2024, 4, 21), None)]),
        ("p1,2024-04-21,bad,0,many,", []),
        ("p1,2024-04-31,1,0,5,", []),
        ("p1,2024-04-31,1,3,5,", [(5, "p1", None, 3)]),
        ("p1,[not completed],1,3,5,", [(5, "p1", None, 3)]),
        ("p1,1970-01-01,1,3,5,", [(5, "p1", None, 3)]),
        ("p1,01/02/2024,1,3,5,", [(5, "p1", None, 3)]),
        (",2024-04-21,1,3,5,", [(5, None, date(2024, 4, 21), 3)]),
        (",2024-04-21,1,0,5,", []),
        ("p1,2024-04-21,1,0,5,fine,thanks", [(5, "p1", None, None)]),
        ("p1,2024-04-21,3,5,fine", [(5, "p1", None, None)]),
        ("p1;2024-04-21;1;3;5;", [(5, None, None, None)]),
    ],
)
def test_bad_row_is_skipped_and_others_are_kept(load_files, mode, row, expected_faults):
    files = {"a.csv": [HEADER, *ROWS[:3], row, *ROWS[3:], ALERTING_ROW]}
    study = load_files(files, mode=mode)
    assert (get_alerted_ids(study), get_possible_alert_faults(study)) == (["p9"], expected_faults)
    assert study.alert_answers.height >= 31
    assert all("a.csv, line 5" in message for message in study.faults["message"])
    assert study.days.height >= 31 if mode == "tolerant" else not study.sensors
    with pytest.raises(InputError, match="line 5"):
        load_files(files, mode=None)


def test_rows_without_an_alert_answer_help_infer_the_date_order(load_files):
    study = load_files(
        {"a.csv": [HEADER, "p1,13/02/2024,1,,5,", "p9,01/03/2024,1,2,5,"]}, mode="alerts_only"
    )
    assert study.alert_answers["date"].to_list() == [date(2024, 3, 1)]


def test_ambiguous_number_is_blanked_and_listed(load_files):
    study = load_files({"a.csv": [HEADER, 'p1,2024-03-01,2,0,"1,234",', ALERTING_ROW]})
    assert study.days["steps"].to_list() == [5]
    assert study.faults.select("column", "cell").rows() == [("steps", "1,234")]


def test_off_scale_value_is_blanked_and_listed(load_files):
    study = load_files({"a.csv": [HEADER, "p1,2024-03-01,7,0,-999,", ALERTING_ROW]})
    assert study.answers.filter(item="mood")["value"].to_list() == [1]
    assert study.days["steps"].to_list() == [5]
    assert study.faults.select("column", "cell").rows() == [("mood", "7"), ("steps", "-999")]


@pytest.mark.parametrize(
    "bad_lines", [["who,when", "p1,2024-03-01"], ["id,date,hram", "p1,2024-03-01,2"]]
)
def test_bad_file_is_skipped_and_others_are_kept(load_files, bad_lines):
    study = load_files({"a.csv": [HEADER, ALERTING_ROW], "b.csv": bad_lines}, mode="alerts_only")
    assert (get_alerted_ids(study), get_possible_alert_faults(study)) == (
        ["p9"],
        [(None, None, None, None)],
    )
    assert study.faults["file"][0].endswith("b.csv")


def test_alerts_only_skips_malformed_sensor_tables(load_files, tmp_path):
    pl.DataFrame({"heart": [60]}).write_parquet(tmp_path / "c.parquet")
    files = {"a.csv": [HEADER, ALERTING_ROW], "b.txt": ["id,date,heart", "p1,never,1,2,3"]}
    study = load_files(files, other_paths=["b.txt", "c.parquet"], mode="alerts_only")
    assert (get_alerted_ids(study), study.faults.height, len(study.tables)) == (["p9"], 0, 1)


def test_missing_table_is_listed_as_possibly_hiding_alerts(load_files):
    study = load_files({}, "gone.csv")
    assert (get_alerted_ids(study), get_possible_alert_faults(study)) == (
        [],
        [(None, None, None, None)],
    )


def test_errors_over_the_limit_become_one_file_fault(load_files, monkeypatch):
    monkeypatch.setattr("mindcast.io.diagnostics.MAX_LISTED_ERRORS", 2)
    study = load_files(
        {"a.csv": [HEADER, *(row.replace(",1,0,", ",1,x,") for row in ROWS), ALERTING_ROW]}
    )
    assert [line for line, *_ in get_possible_alert_faults(study)] == [2, 3, None]
    assert get_alerted_ids(study) == ["p9"]


def make_json_record(participant, harm):
    return json.dumps(
        {"id": participant, "date": "2024-03-01", "mood": 1, "harm": harm, "steps": 1}
    )


@pytest.mark.parametrize(
    ("name", "lines", "line"),
    [
        (
            "a.jsonl",
            [
                make_json_record("p1", 0),
                "",
                make_json_record("p1", 2)[:-15],
                make_json_record("p9", 2),
            ],
            3,
        ),
        (
            "a.jsonl",
            [
                make_json_record("p1", 0),
                "",
                make_json_record("p1", "yes, see note"),
                make_json_record("p9", 2),
            ],
            3,
        ),
        (
            "a.json",
            [
                "[",
                make_json_record("p1", 0),
                ",",
                make_json_record("p1", [2]),
                ",",
                make_json_record("p9", 2),
                "]",
            ],
            2,
        ),
        (
            "a.json",
            [
                "[",
                make_json_record("p1", 0),
                ",",
                make_json_record("p9", 2),
                ",",
                make_json_record("p1", 2)[:30],
            ],
            3,
        ),
        (
            "a.json",
            [
                '{"data": [',
                make_json_record("p1", 0).replace("0,", "0 0,"),
                ",",
                make_json_record("p9", 2),
                "]}",
            ],
            1,
        ),
    ],
)
def test_bad_json_record_is_skipped_and_others_are_kept(load_files, name, lines, line):
    study = load_files({name: lines}, name)
    assert get_alerted_ids(study) == ["p9"]
    assert get_possible_alert_faults(study)[0][0] == line


@pytest.mark.parametrize("mode", [None, "alerts_only"])
@pytest.mark.parametrize(
    "pasted_lines",
    [
        ["id,date,harm,mood,steps,note", "p9,2024-04-20,2,1,5,"],
        ["\ufeffHarm,Date,ID,Mood,Steps,Note,extra", "2,2024-04-20,p9,1,5,,x"],
        ["", "date,id,harm", "2024-04-20,p9,2"],
    ],
)
def test_rows_under_a_repeated_header_use_its_column_order(load_files, mode, pasted_lines):
    study = load_files(
        {"a.csv": [HEADER, *ROWS, *pasted_lines, HEADER, "p0,2024-05-01,3,0,1,"]}, mode=mode
    )
    assert (get_alerted_ids(study), study.alert_answers.height, study.faults.height) == (
        ["p9"],
        32,
        0,
    )


def test_repeated_header_may_add_the_alert_column(load_files):
    lines = ["id,date,mood", "p1,2024-03-01,1", "id,date,harm,mood", "p9,2024-03-02,2,1"]
    assert get_alerted_ids(load_files({"a.csv": lines}, mode="alerts_only")) == ["p9"]


def test_repeated_header_that_renames_a_column_is_reported(load_files):
    files = {"a.csv": [HEADER, *ROWS, HEADER.replace("harm", "sh"), ALERTING_ROW]}
    assert get_possible_alert_faults(load_files(files)) == [(None, None, None, None)]
    with pytest.raises(InputError, match="line 32: a second header has sh and not harm"):
        load_files(files, mode=None)


def test_data_above_the_header_is_reported(load_files):
    files = {"a.csv": [ALERTING_ROW, HEADER, *ROWS]}
    assert get_possible_alert_faults(load_files(files)) == [(None, None, None, None)]
    with pytest.raises(InputError, match="line 1: this row of data lies above the header"):
        load_files(files, mode=None)


def test_stray_quote_in_an_undated_row_loses_no_row(load_files):
    assert get_alerted_ids(
        load_files({"a.csv": [HEADER, 'p1,,,,,"oh', ALERTING_ROW, 'p1,,,,,well"']})
    ) == ["p9"]


def test_workbook_error_in_the_alert_column_is_listed(load_files, tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx", {"strings_to_numbers": True}) as book:
        sheet = book.add_worksheet()
        for number, row in enumerate(["Title", HEADER, ROWS[0], ROWS[1], ALERTING_ROW]):
            sheet.write_row(number, 1, row.split(","))
        sheet.write_formula(2, 5, "=1/0", value="#DIV/0!")
        sheet.write_formula(3, 4, "=1/0", value="#DIV/0!")
    study = load_files({}, "a.xlsx")
    assert (get_alerted_ids(study), get_possible_alert_faults(study)) == (
        ["p9"],
        [(4, "p1", date(2024, 3, 2), None)],
    )


def test_repeated_header_in_a_workbook_is_applied(load_files, tmp_path):
    rows = [HEADER, ROWS[0], "id,date,harm,mood,steps,note", "p9,2024-04-20,2,1,5,"]
    with xlsxwriter.Workbook(tmp_path / "a.xlsx", {"strings_to_numbers": True}) as book:
        sheet = book.add_worksheet()
        for number, row in enumerate(rows):
            sheet.write_row(number, 0, row.split(","))
    assert get_alerted_ids(load_files({}, "a.xlsx", mode=None)) == ["p9"]


NOTES = [
    '"fine',
    'so so"',
    '5" nail',
    '"a" and "b"',
    '"two\nlines, or, three, 4, 5, 6, 7"',
    '"x, y"',
    "",
]


@given(notes=st.lists(st.sampled_from(NOTES), min_size=2, max_size=6), first=st.booleans())
@settings(max_examples=40)
def test_no_quoting_pattern_loses_a_row(load_files, notes, first):
    def line(participant, day, harm, note):
        cells = [participant, day, "1", harm, "5"]
        return ",".join([note, *cells] if first else [*cells, note])

    header = "note,id,date,mood,harm,steps" if first else HEADER
    rows = [line(f"p{n}", f"2024-03-0{n + 1}", "2", note) for n, note in enumerate(notes)]
    study = load_files({"a.csv": [header, *rows]}, mode=None)
    assert get_alerted_ids(study) == [f"p{n}" for n in range(len(notes))]


def test_data_from_withdrawal_on_is_dropped_except_alerts(load_files):
    participants = pl.DataFrame({"id": ["p0", "p9"], "left": ["2024-03-04", "2024-04-01"]})
    study = load_files(
        {"a.csv": [HEADER, *ROWS, ALERTING_ROW]},
        mode=None,
        participants={"data": participants, "participant": "id", "withdrawn": "left"},
    )
    for rows in (study.days, study.answers):
        assert set(rows.filter(participant="p0")["date"]) == {date(2024, 3, 1)}
    assert (study.participants, get_alerted_ids(study)) == (("p0", "p1", "p2"), ["p9"])
    assert [note.count for note in study.cleaning_log] == [10, 20]
