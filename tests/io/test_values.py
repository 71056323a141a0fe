import pytest

from mindcast.utils.errors import InputError

CONCEPT_WITH_X = '[concepts]\na = ["x"]'


@pytest.fixture
def parse_cells(load_csv_study):
    def parse(*cells, table_keys=""):
        rows = "".join(f"a;2024-03-{day:02};1;{cell}\n" for day, cell in enumerate(cells, 1))
        return (
            load_csv_study(
                "id;date;mood;x\n" + rows, table_keys=table_keys, sections=CONCEPT_WITH_X
            )
            .days["x"]
            .to_list()
        )

    return parse


@pytest.mark.parametrize("cells", [("1,234", "2"), ("8.833", "950")])
def test_ambiguous_decimal_mark_is_rejected(parse_cells, cells):
    with pytest.raises(InputError, match=r"line 2, column 'x'.*ambiguous.*decimal"):
        parse_cells(*cells)


def test_decimal_mark_is_inferred_from_other_numbers_or_declared(parse_cells):
    assert parse_cells("1,234", "0,5") == [1.234, 0.5]
    assert parse_cells("1,234", "0.5") == [1234, 0.5]
    assert parse_cells("8.833", "950", table_keys='decimal = ","') == [8833, 950]
    assert parse_cells("−2", "93 %", "1e3", "TRUE") == [-2, 93, 1000, 1]


def test_undeclared_missing_code_is_rejected(parse_cells):
    with pytest.raises(InputError, match=r"-99 looks like a missing code|'-99' looks like"):
        parse_cells("7", "-99")
    assert parse_cells("7", "-99", "refused", table_keys='missing = [-99, "Refused"]') == [7]
    assert parse_cells("7", "-99", table_keys="missing = { x = [] }") == [7, -99]
    assert parse_cells("-60", "-99") == [-60, -99]


def test_clock_times_are_continuous_across_midnight(parse_cells):
    cells = ("23:30", "12:15 AM", "23.75", "2024-03-04 01:00:00", "12:30")
    assert parse_cells(*cells, table_keys='clock_times = ["x"]') == [-0.5, 0.25, -0.25, 1, 12.5]
    assert parse_cells("19:30", table_keys='durations = ["x"]') == [19.5]
    with pytest.raises(InputError, match="clock_times"):
        parse_cells("23:30")


def test_not_recorded_rule_applies_across_tables(load_csv_study, tmp_path, get_cleaning_count):
    (tmp_path / "still.csv").write_text("id,date,still\na,2024-03-01,1440\na,2024-03-02,700\n")
    study = load_csv_study(
        "id,date,mood,steps,pulse\na,2024-03-01,1,0,60\na,2024-03-02,1,0,61\n",
        table_keys='[[tables]]\npath = "still.csv"\nparticipant = "id"\ntime = "date"',
        sections='[concepts]\na = ["steps", "still", "pulse"]\n'
        '[[not_recorded]]\nwhen = { still = 1440 }\ncolumns = ["steps"]',
    )
    assert study.days.drop("participant", "date").rows() == [(None, None, 60), (0, 700, 61)]
    assert get_cleaning_count(study, "not worn") == 1
