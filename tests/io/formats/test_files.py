import zipfile

import polars as pl
import pytest
import xlsxwriter

from mindcast.io.formats import delimited, read_file, workbook
from mindcast.utils.errors import InputError


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-32", "cp1252"])
@pytest.mark.parametrize("name", ["Bjørn", "’2", "é"])
def test_common_encodings_are_detected(load_csv_study, encoding, name):
    assert load_csv_study(f"id;date;mood\n{name};2024-03-01;1\n".encode(encoding)).participants == (
        name,
    )


def test_composed_and_decomposed_accents_give_one_id(load_csv_study):
    study = load_csv_study(
        "id,date,mood\nZo\u00eb,2024-03-01,1\nZoe\u0308,2024-03-02,1\nTotal,,9\n"
    )
    assert study.participants == ("Zoë",)


def test_json_may_hold_nan_and_its_errors_name_the_line(load_csv_study):
    line = '{"id": "a", "date": "2024-03-01", "mood": 1, "steps": NaN}\n'
    assert load_csv_study(line, file_name="a.jsonl").answers.height == 1
    with pytest.raises(InputError, match="line 2: this is not valid JSON"):
        load_csv_study(line + line[:20], file_name="a.jsonl")


def test_explicit_encoding_is_used(load_csv_study):
    text = "id,date,mood\n민수,2024-03-01,1\n".encode("cp949")
    assert load_csv_study(text, table_keys='encoding = "cp949"').participants == ("민수",)


def test_file_longer_than_the_dialect_sample_is_read_whole(load_csv_study, monkeypatch):
    monkeypatch.setattr(delimited, "SAMPLE_BYTES", 100)
    rows = "".join(f"Zoë\t2024-03-{day:02}\t1\t{day}\n" for day in range(1, 31))
    study = load_csv_study(
        f"id\tdate\tmood\tx\n{rows}Zoë\t2024-03-31\t1\t0,5\n", sections='[concepts]\na = ["x"]'
    )
    assert study.days["x"].to_list() == [*range(1, 31), 0.5]


def test_qualtrics_label_rows_are_skipped(tmp_path):
    ids = '"{""ImportId"":""startDate""}","{}","{}"'
    text = f'StartDate,ResponseId,Q1\nStart,Id,"How are\nyou?"\n{ids}\n2024-03-01,R_1,3\n'
    (tmp_path / "a.csv").write_text(text)
    assert read_file(tmp_path / "a.csv").rows() == [(5, "2024-03-01", "R_1", 3)]


def test_workbook_with_two_matching_sheets_requires_the_sheet_key(load_csv_study, tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        book.add_worksheet("Read me").write_row(0, 0, ["Notes", "by us"])
        for sheet, participant in (("Spring", 7), ("Autumn", 8)):
            pl.DataFrame({"id": [participant], "date": "2024-03-01", "mood": 1}).write_excel(
                book, sheet
            )
    with pytest.raises(InputError, match=r"2 sheets.*Spring, Autumn"):
        load_csv_study(None, file_name="a.xlsx")
    assert load_csv_study(None, file_name="a.xlsx", table_keys='sheet = "Autumn"').participants == (
        "8",
    )


def test_workbook_error_cells_are_counted(load_csv_study, tmp_path, get_cleaning_count):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        sheet = book.add_worksheet()
        for row, cells in enumerate([["id", "date", "mood"], ["a", 45352, 1], ["a", 45353]]):
            sheet.write_row(row, 0, cells)
        sheet.write_formula(2, 2, "=1/0", value="#DIV/0!")
    assert get_cleaning_count(load_csv_study(None, file_name="a.xlsx"), "spreadsheet error") == 1


def test_input_over_a_size_limit_is_rejected(load_csv_study, tmp_path, monkeypatch):
    with pytest.raises(InputError, match="20,003 columns, and the limit is 20,000"):
        load_csv_study("id,date,mood," + ",".join(f"c{n}" for n in range(20_000)))
    with pytest.raises(InputError, match="levels of nesting"):
        load_csv_study("[" * 100_000, file_name="a.json")
    with pytest.raises(InputError, match="at most 30"):
        load_csv_study(
            "id,date,mood\n", targets=f'mood = {{ levels = {list(range(31))}, worse = "low" }}'
        )
    with xlsxwriter.Workbook(tmp_path / "far.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["id", "date", "mood"])
        sheet.write("XFD1048576", "x")
    with pytest.raises(InputError, match="cells up to its farthest value"):
        load_csv_study(None, file_name="far.xlsx")
    monkeypatch.setattr(workbook, "MAX_UNPACKED_BYTES", 1000)
    with zipfile.ZipFile(tmp_path / "a.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/worksheets/sheet1.xml", " " * 2000)
    with pytest.raises(InputError, match="bytes when unpacked"):
        load_csv_study(None, file_name="a.xlsx")
