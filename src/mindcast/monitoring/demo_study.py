"""A simulated cohort, shifted in time to look like a running study, for `mindcast demo`."""

from dataclasses import replace
from datetime import date, timedelta
from pathlib import Path

import polars as pl

from mindcast.alerts.contact_log import DEFAULT_CONTACTS_FILE_NAME
from mindcast.alerts.ledger_import import DEFAULT_LEDGER_FILE_NAME
from mindcast.alerts.store.paths import DEFAULT_STORE_FILE_NAME, get_marker_path
from mindcast.alerts.update import update_alert_store
from mindcast.io.load import StudyFile, read_study_file
from mindcast.simulation import FIRST_DAY, Simulation
from mindcast.study.spec import read_study_spec
from mindcast.utils.output import write_files

STUDY_DURATION = timedelta(weeks=17)
OPEN_ALERT_PERIOD = timedelta(days=2)  # alerts this recent have no contact yet
ALERT_COLUMN = "anxiety"
ALERT_THRESHOLD = 2
ALERT_RULE = {
    "name": "Severe anxiety",
    "column": ALERT_COLUMN,
    "above": ALERT_THRESHOLD,
    "instructions": "Phone the participant within one working day, and record the call.",
}
REVIEW_SETTINGS = {"target": "anxiety", "horizon": 1, "capacity": 5}
ASSESSMENT_SETTINGS = {"target": "anxiety", "cutoff": 1}


def save_running_study(output_directory: Path, today: date, simulation: Simulation) -> Path:
    """Write `simulation` with data that end last Sunday, an alert rule, contacts and a store.

    Return the path of the study file.
    """
    monday = today - timedelta(today.weekday())
    date_shift = monday - STUDY_DURATION - FIRST_DAY
    sensors, answers = (
        table.with_columns(pl.col("date") + date_shift).filter(pl.col("date") < monday)
        for table in (simulation.sensors, simulation.answers)
    )
    keys = simulation.keys | {
        "alerts": [ALERT_RULE],
        "review": REVIEW_SETTINGS,
        "assessment": ASSESSMENT_SETTINGS,
    }
    simulation = replace(simulation, sensors=sensors, answers=answers, keys=keys)
    study_path = simulation.save(output_directory)
    study_file = StudyFile(
        read_study_spec(study_path), output_directory, str(study_path), study_path
    )
    study = read_study_file(study_file, alerts_only=True)

    # The records of an earlier demo have other dates. `save` has refused any real study.
    (output_directory / DEFAULT_STORE_FILE_NAME).unlink(missing_ok=True)
    (output_directory / DEFAULT_LEDGER_FILE_NAME).unlink(missing_ok=True)
    if marker_path := get_marker_path(study):
        marker_path.unlink(missing_ok=True)
    write_files(output_directory, {DEFAULT_CONTACTS_FILE_NAME: "participant,date,reached\n"})

    alert_state = update_alert_store(study)
    alert_state.mark_alerts_shown()
    contacts = alert_state.alerts.filter(pl.col("date") < monday - OPEN_ALERT_PERIOD).select(
        "participant",
        date=pl.col("date") + timedelta(1),
        reached=pl.lit("yes"),
        by=pl.lit("Coordinator"),
        alert="id",
        note=pl.lit("Phoned."),
    )
    write_files(output_directory, {DEFAULT_CONTACTS_FILE_NAME: contacts.sort("date")})
    update_alert_store(study).mark_alerts_shown()
    return study_path
