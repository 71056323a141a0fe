"""A study in a directory, whose files a test changes from run to run as a coordinator would."""

import csv
from datetime import date, timedelta

import tomlkit

from mindcast.alerts.store.location import create_alert_store
from mindcast.alerts.update import update_alert_store
from mindcast.api.load import read_study

ANSWER_COLUMNS = ("id", "date", "stress", "harm")
PARTICIPANTS = ("a", "b", "007")


def get_date_days_ago(days):
    return date.today() - timedelta(days)


def make_rows(participants=PARTICIPANTS, first_days_ago=20, last_days_ago=0):
    """Daily answers without an alert."""
    return [
        {"id": participant, "date": get_date_days_ago(days), "stress": 0, "harm": 0}
        for days in range(first_days_ago, last_days_ago - 1, -1)
        for participant in participants
    ]


class StudyDirectory:
    """Three participants without alerts, who have answered for three weeks, up to today."""

    def __init__(self, directory, store_url=None):
        self.directory = directory
        self.path = directory / "study.toml"
        self.store_path = directory / "alert-store.sqlite"
        self.keys = {
            "tables": [{"path": "answers*.csv", "participant": "id", "time": "date"}],
            "targets": {"stress": {"levels": [0, 1, 2, 3], "worse": "high"}},
            "alerts": [
                {"name": "Self-harm", "column": "harm", "above": 0, "instructions": "Phone today."}
            ],
            "review": {"store": store_url} if store_url else {},
        }
        self.rows = make_rows()  # of answers.csv; None leaves that file as it is
        self.contacts = None  # the same for contacts.csv

    def get_row(self, participant, days):
        key = participant, get_date_days_ago(days)
        return next(row for row in self.rows if (row["id"], row["date"]) == key)

    def add_answer(self, participant, days, **cells):
        row = {"id": participant, "date": get_date_days_ago(days), "stress": 0, "harm": 2} | cells
        self.rows.append(row)
        return row

    def add_contact(self, participant, days=0, /, **cells):
        row = {"participant": participant, "date": get_date_days_ago(days), "reached": "yes"}
        self.contacts = [*(self.contacts or []), row | cells]
        return self.contacts[-1]

    def write_csv(self, name, rows, columns=ANSWER_COLUMNS):
        columns = dict.fromkeys([*columns, *(column for row in rows for column in row)])
        (self.directory / name).parent.mkdir(exist_ok=True)
        with (self.directory / name).open("w", newline="") as file:
            writer = csv.DictWriter(file, list(columns))
            writer.writeheader()
            writer.writerows(rows)

    def save(self):
        if self.rows is not None:
            self.write_csv("answers.csv", self.rows)
        if self.contacts is not None:
            self.write_csv("contacts.csv", self.contacts, ["participant", "date"])
        self.path.write_text(tomlkit.dumps(self.keys))
        return self.path

    def update_alerts(self, show=True):
        alert_state = update_alert_store(read_study(self.save(), tolerant=True))
        if show:
            alert_state.mark_alerts_shown()
        return alert_state

    def list_alerted_participants(self):
        return self.update_alerts().alerts["participant"].to_list()

    def show_first_alert(self):
        self.get_row("a", 5)["harm"] = 2
        (self.alert_id,) = self.update_alerts().alerts["id"]
        return self

    def open_store(self):
        return create_alert_store(read_study(self.save(), alerts_only=True))

    def read_events(self):
        return self.open_store().read_history().events
