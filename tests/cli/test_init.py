import subprocess
import sys
from pathlib import Path

import pytest

import mindcast


def run_command(directory, *arguments):
    """Run the command in a subprocess, from the source under test."""
    preamble = f"import sys; sys.path.insert(0, {str(Path(mindcast.__file__).parents[1])!r}); "
    command = [sys.executable, "-c", preamble + "from mindcast.cli import main; main()", *arguments]
    return subprocess.run(command, cwd=directory, capture_output=True, text=True)


@pytest.mark.slow
def test_init_reports_ambiguous_dates_and_check_reads_the_answer(tmp_path):
    (tmp_path / "days.csv").write_text("id,date,mood,*\na,01/02/2024,1,\na,02/02/2024,3,\n")
    assert (
        "To do in the study file: days.csv: Dates such as"
        in run_command(tmp_path, "init", ".").stdout
    )
    process = run_command(tmp_path, "check", "study.toml")
    assert (process.returncode, "is ambiguous" in process.stderr) == (2, True)

    study = tmp_path / "study.toml"
    study.write_text(study.read_text().replace("# date_order", "date_order"))
    assert (
        "1 participant, 2024-02-01 to 2024-02-02"
        in run_command(tmp_path, "check", "study.toml").stdout
    )
    assert (tmp_path / "check.html").exists()
