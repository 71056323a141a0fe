"""Files that earlier releases wrote from simulated data, of the kinds that users hold.

`format-1` is from release 0.2.0 and `format-2` from 0.3.0. `alert-store-0001` has that schema
revision. If a test here fails, fix the code that reads the files,
and never regenerate them.
"""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import mindcast
from mindcast.alerts.store.database import AlertStore
from mindcast.alerts.tables import build_event_table
from mindcast.cli import app
from mindcast.models.persistence import FORMAT_VERSION
from mindcast.models.persistence.migrations import MIGRATIONS
from tests.llm.fixtures import SMALL_MODEL

STORED_DIRECTORY = Path(__file__).parent
FORMAT_1_MODELS = ["history", "sensors", "personal", "xgboost", "lstm", "cit"]
STORED_MODELS = [
    *((1, name) for name in FORMAT_1_MODELS),
    *((2, name) for name in [*FORMAT_1_MODELS, "pretrained"]),
]


def copy_stored_files(version, tmp_path):
    return shutil.copytree(STORED_DIRECTORY / f"format-{version}", tmp_path / "stored")


def assert_recorded_forecasts(model, directory, name):
    keys = ["participant", "date", "target", "horizon"]
    expected = pl.read_csv(directory / f"forecasts/{name}.csv", try_parse_dates=True)
    actual = mindcast.forecast(model, directory / "study/study.toml").forecasts
    assert_frame_equal(
        actual.select(*keys, r"^p\d$").sort(keys),
        expected.select(*keys, r"^p\d$").sort(keys),
        abs_tol=1e-6,
        check_dtypes=False,
    )


def read_cached_replies(directory):
    with closing(sqlite3.connect(directory / "llm-cache/replies.sqlite")) as database:
        return dict(database.execute("SELECT key, reply FROM replies"))


@pytest.mark.parametrize(("version", "name"), STORED_MODELS)
def test_stored_model_reproduces_recorded_probabilities(tmp_path, version, name):
    directory = copy_stored_files(version, tmp_path)
    assert_recorded_forecasts(directory / "models" / name, directory, name)


@pytest.mark.parametrize("name", ["personal", "cit"])
def test_migrated_model_is_saved_in_current_format_with_same_forecasts(tmp_path, name):
    directory = copy_stored_files(1, tmp_path)
    model_directory = mindcast.load_model(directory / "models" / name).save(tmp_path / "saved")
    assert json.loads((model_directory / "manifest.json").read_text())["format"] == FORMAT_VERSION
    assert_recorded_forecasts(model_directory, directory, name)


def test_every_earlier_format_has_a_migration():
    assert list(MIGRATIONS) == list(range(1, FORMAT_VERSION))


def test_stored_ledger_keeps_open_alerts_closed_alerts_and_contacts(tmp_path):
    directory = copy_stored_files(2, tmp_path)
    ledger_path = directory / "ledger/alert-ledger.csv"
    stored_ledger = pl.read_csv(ledger_path, infer_schema=False)
    try:
        review = mindcast.forecast(None, directory / "ledger/study.toml")
    except mindcast.ForecastError as error:  # from a week after the sample's last answer
        assert str(error).startswith("The answers to 'harm' stop on 2027-01-08")
        review = error.review
    review.save(tmp_path / "output")

    columns = ["participant", "date", "alert", "column", "value", "id", "first_listed"]
    expected = pl.read_csv(directory / "open-alerts.csv", infer_schema=False)
    actual = pl.read_csv(tmp_path / "output/alerts.csv", infer_schema=False)
    assert_frame_equal(actual.select(columns), expected.select(columns))
    assert actual["note"].is_not_null().to_list() == expected["note"].is_not_null().to_list()
    assert_frame_equal(pl.read_csv(ledger_path, infer_schema=False), stored_ledger)
    assert "Voicemail." in (tmp_path / "output/review.html").read_text("utf-8")


def test_stored_alert_store_keeps_its_events_and_its_marker(tmp_path):
    directory = copy_stored_files(2, tmp_path) / "ledger"
    shutil.copytree(STORED_DIRECTORY / "alert-store-0001", directory, dirs_exist_ok=True)
    history = AlertStore(directory / "alert-store.sqlite").read_history()
    expected = pl.read_csv(directory / "alert-events.csv").drop("recorded_at")
    assert_frame_equal(build_event_table(history).drop("recorded_at"), expected)
    assert {alert.answer.participant: alert.status for alert in history.alerts.values()} == {
        "P01": "resolved",
        "P02": "open",
        "P03": "open",
        "P04": "dismissed",
        "P05": "resolved",
        "P06": "open",
    }
    (directory / "alert-store.sqlite").unlink()
    with pytest.raises(mindcast.AlertCheckError, match="is missing or empty"):
        mindcast.list_alerts(directory / "study.toml")


@pytest.mark.slow
def test_stored_reply_cache_answers_every_request(tmp_path):
    directory = copy_stored_files(1, tmp_path) / "replies"
    expected_path = (directory / "concepts.csv").rename(tmp_path / "expected.csv")
    study_path = directory / "study/study.toml"
    stored_replies = read_cached_replies(directory)
    arguments = ["annotate", str(study_path), "-o", str(directory), "--llm", SMALL_MODEL]
    assert not app(arguments, standalone_mode=False)
    assert len(stored_replies) == 45
    assert read_cached_replies(directory) == stored_replies
    assert_frame_equal(pl.read_csv(directory / "concepts.csv"), pl.read_csv(expected_path))
