"""Input past a stated limit is rejected before it can exhaust memory."""

import json
import subprocess
import sys
import zipfile

import polars as pl
import pytest

import mindcast
from tests.factories import make_cohort_study

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="caps memory as Linux does")

MEMORY_LIMITED_SCRIPT = """
import resource
resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))
from mindcast.cli import main
main()
"""
HEADER = "id,date,mood\n"
ROW = "a,2025-01-01,1\n"


def write_sparse_file(path, start, size):
    """Write a sparse file of `size` bytes that begins with `start`."""
    path.write_text(start)
    with path.open("r+") as file:
        file.truncate(size)


def write_oversized_archive(path):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/worksheets/export.xml", "<HealthData>")
        archive.infolist()[0].file_size = 10**11


def write_too_many_participants(path):
    ids = pl.int_range(250_001, eager=True).alias("id").to_frame()
    ids.with_columns(date=pl.lit("2025-01-01"), mood=1).write_csv(path)


def write_too_many_rows(path):
    rows = pl.select(id=pl.repeat(1, 50_000_001, dtype=pl.Int8))
    rows.write_parquet(path)


OVERSIZED_INPUTS = {
    "rows.csv": (lambda p: write_sparse_file(p, HEADER + ROW * 1_200_000, 10**9), "rows"),
    "rows.parquet": (write_too_many_rows, "rows"),
    "columns.csv": (
        lambda p: p.write_text(",".join(f"c{n}" for n in range(20_000)) + f",{HEADER}{ROW}"),
        "columns",
    ),
    "keys.json": (
        lambda p: p.write_text(json.dumps([{f"k{n}": n} for n in range(99_000)])),
        "keys",
    ),
    "size.json": (lambda p: write_sparse_file(p, "[", 10**10), "bytes"),
    "nesting.json": (lambda p: p.write_text("[" * 10**6), "levels of nesting"),
    "unpacked.xlsx": (write_oversized_archive, "bytes when unpacked"),
    "unpacked.zip": (write_oversized_archive, "bytes when unpacked"),
    "people.csv": (write_too_many_participants, "participants"),
    "span.csv": (lambda p: p.write_text(HEADER + ROW + "a,1991-01-01,1\n"), "30 years"),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", OVERSIZED_INPUTS)
def test_oversized_input_is_rejected_within_one_gigabyte(name, tmp_path):
    write, expected_text = OVERSIZED_INPUTS[name]
    write(tmp_path / name)
    (tmp_path / "study.toml").write_text(
        f'tables = [{{ path = "{name}", participant = "id", time = "date" }}]\n'
        'targets.mood = { levels = [0, 1], worse = "low" }'
    )
    command = [sys.executable, "-c", MEMORY_LIMITED_SCRIPT, "check", "study.toml"]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (process.returncode, process.stderr.count("\n")) == (2, 1), process.stderr
    assert expected_text in process.stderr and "the limit is" in process.stderr


def test_row_limit_applies_across_files_before_reading_the_rest(tmp_path, monkeypatch):
    monkeypatch.setattr("mindcast.study.limits.MAX_ROWS", 25)
    for number in range(3):
        (tmp_path / f"{number}.csv").write_text(HEADER + ROW * 10)
    (tmp_path / "4.csv").write_bytes(b"\0 never read")
    table = {"path": tmp_path / "*.csv", "participant": "id", "time": "date"}
    with pytest.raises(mindcast.InputError, match="30 rows, and the limit is 25"):
        mindcast.load_study({"tables": [table]})


def test_oversized_sensor_matrix_is_rejected(monkeypatch):
    monkeypatch.setattr("mindcast.samples.sensor_matrix.MAX_SENSOR_DAYS", 1000)
    with pytest.raises(mindcast.InputError, match="sensor-days"):
        mindcast.annotate(make_cohort_study(people=3, days=30))
