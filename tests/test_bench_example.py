import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

EXAMPLE = Path(__file__).parents[1] / "docs/bench/coming_week.py"


@pytest.mark.slow
def test_worked_example_writes_table_and_figure_from_raw_files(real_data, tmp_path):
    subprocess.run([sys.executable, EXAMPLE, real_data / "studies/pmdata", tmp_path], check=True)
    table = pl.read_csv(tmp_path / "table.csv")
    skill = {model: float(cell.split()[0]) for model, cell in table["model", "skill"].rows()}
    assert list(skill) == ["cohort", "last", "person", "history", "personal", "forest"]
    assert skill["last"] < skill["person"] == 0 < skill["history"]
    assert skill["cohort"] < skill["forest"]
    assert "forest" in (tmp_path / "figure.svg").read_text()
    assert "the mean of fatigue over 7 days" in (tmp_path / "report.html").read_text()
