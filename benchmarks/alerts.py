"""The `alerts` commands on 1,000 simulated people × 365 days, as the number of alerts grows.

usage: python -m benchmarks.alerts

The baseline reads the answers with pandas and filters them, and so keeps no record.
"""

import tempfile
from datetime import date
from pathlib import Path

import polars as pl

import mindcast
from benchmarks.common import print_table, run_command, run_python
from benchmarks.weekly import ALERT_RULE, save_speed_study

ANSWERS_PER_ALERT = (10_000, 130, 13)
BASELINE_SCRIPT = (
    "import sys, pandas; rows = pandas.read_csv(sys.argv[1]); "
    f"rows[rows.{ALERT_RULE['column']} > 0].to_csv(sys.stdout)"
)


def measure_commands(directory, answers_per_alert):
    """Return the CPU seconds of each command. A contact closes each alert after the first run."""
    study = save_speed_study(directory, 1000, 365, answers_per_alert)
    baseline = run_python("-c", BASELINE_SCRIPT, directory / "answers.csv")
    first_list = run_command("alerts", "list", study)
    alerts = mindcast.list_alerts(study).alerts
    contacts = alerts.select("participant", date=date.today(), reached=pl.lit("yes"), alert="id")
    contacts.write_csv(directory / "contacts.csv")
    runs = {
        "baseline": baseline,
        "first list": first_list,
        "list, importing contacts": run_command("alerts", "list", study),
        "later list": run_command("alerts", "list", study),
        "reopen": run_command("alerts", "reopen", study, alerts["id"][0], "--by", "Benchmark"),
        "backup": run_command("alerts", "backup", study, "-o", directory / "backup.sqlite"),
    }
    return {"alerts": alerts.height} | {name: run.cpu_seconds for name, run in runs.items()}


if __name__ == "__main__":
    rows = []
    for count in ANSWERS_PER_ALERT:
        with tempfile.TemporaryDirectory() as name:
            rows.append(measure_commands(Path(name), count))
    print_table(rows, 1)
