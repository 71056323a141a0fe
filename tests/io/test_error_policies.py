import polars as pl
import pytest

from mindcast.io.diagnostics import RAISE_ERRORS, ErrorCollector, ParseErrorRecord
from mindcast.io.internal_columns import InternalColumn
from mindcast.utils.errors import InputError

ROWS = pl.DataFrame(
    {
        InternalColumn.FILE: "days.csv",
        InternalColumn.ROW: [2, 3, 4],
        InternalColumn.PARTICIPANT: ["a", "b", "c"],
        "mood": [1.0, 9.0, None],
    }
)
IS_INVALID = pl.Series([False, True, True])


def test_strict_policy_raises_for_the_first_invalid_cell_and_counts_the_rest():
    with pytest.raises(InputError) as raised:
        RAISE_ERRORS.report_invalid_cells(ROWS, IS_INVALID, "mood", "is wrong.")
    assert str(raised.value) == (
        "days.csv, line 3, column 'mood': 9 is wrong. (1 more row is like it.)"
    )


def test_collector_records_each_invalid_cell():
    collector = ErrorCollector()
    collector.report_invalid_cells(ROWS, IS_INVALID, "mood", "is wrong.")
    first, second = collector.records
    assert first == ParseErrorRecord(
        file="days.csv",
        line=3,
        column="mood",
        cell="9",
        message="days.csv, line 3, column 'mood': 9 is wrong.",
        detail="column 'mood': 9 is wrong.",
        participant="b",
    )
    assert (second.cell, second.detail) == (None, "column 'mood': an empty cell is wrong.")
    assert collector.get_error_mask(ROWS).to_list() == [False, True, True]


def test_rows_that_are_not_in_use_cannot_be_invalid():
    rows = ROWS.with_columns(pl.Series(InternalColumn.IS_IN_USE, [True, False, True]))
    collector = ErrorCollector()
    collector.report_invalid_cells(rows, IS_INVALID, "mood", "is wrong.")
    assert [record.line for record in collector.records] == [4]


def test_collector_ends_a_block_at_its_error_and_does_not_affect_other_policies():
    collector = ErrorCollector()
    sibling = collector.create_empty()
    with collector.catch_file_error("days.csv"):
        RAISE_ERRORS.report_invalid_cells(ROWS, IS_INVALID, "mood", "is wrong.")
        pytest.fail("The strict policy did not raise inside a collector's block.")
    [record] = collector.records
    assert record.affects_whole_file
    assert not sibling.records


def test_malformed_rows_are_raised_or_else_recorded_and_dropped():
    reasons = pl.Series([None, "too short.", None])
    with pytest.raises(InputError, match=r"^days.csv, line 3: too short\.$"):
        RAISE_ERRORS.flag_malformed_rows(ROWS, reasons, "days.csv")

    collector = ErrorCollector()
    rows = collector.drop_malformed_rows(collector.flag_malformed_rows(ROWS, reasons, "days.csv"))
    assert rows.equals(ROWS[[0, 2]])
    assert [(record.participant, record.detail) for record in collector.records] == [
        ("b", "too short.")
    ]
