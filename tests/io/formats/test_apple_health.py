import zipfile
from datetime import date, datetime

import pytest

from mindcast.api.load import read_study
from mindcast.config_inference import draft_study
from mindcast.io.formats.apple_health import read_apple_health
from mindcast.study.cleaning_log import CleaningLog
from mindcast.utils.errors import InputError


def make_record(kind, device, start, end, value, unit="count"):
    family = "Category" if kind == "SleepAnalysis" else "Quantity"
    return (
        f'<Record type="HK{family}TypeIdentifier{kind}" sourceName="{device}" unit="{unit}" '
        f'startDate="2024-03-{start}:00 +0100" endDate="2024-03-{end}:00 +0100" value="{value}"/>'
    )


def make_sleep_record(device, start, end, stage):
    return make_record("SleepAnalysis", device, start, end, f"HKCategoryValueSleepAnalysis{stage}")


RECORDS = [
    make_record("StepCount", "Phone", "01 09:00", "01 09:30", 900),
    make_record("StepCount", "Watch", "01 09:00", "01 09:10", 400),
    make_record("StepCount", "Watch", "01 09:10", "01 09:30", 600),
    make_record("StepCount", "Watch", "01 09:10", "01 09:30", 600),
    make_record("StepCount", "Phone", "01 18:00", "01 18:30", 50),
    make_record("DistanceWalkingRunning", "Watch", "01 09:00", "01 09:30", 1, "mi"),
    make_record("HeartRate", "Watch\x0b", "01 09:00", "01 09:00", 60, "count/min"),
    make_record("HeartRate", "Watch", "01 10:00", "01 10:00", 80, "count/min"),
    make_record("BodyMass", "Scale", "01 10:00", "01 10:00", 80, "kg"),
    make_sleep_record("Phone", "01 22:00", "02 08:00", "InBed"),
    make_sleep_record("Watch", "01 23:00", "02 03:00", "AsleepCore"),
    make_sleep_record("Watch", "02 03:00", "02 03:30", "Awake"),
    make_sleep_record("Watch", "02 03:30", "02 07:00", "AsleepREM"),
    make_sleep_record("Ring", "02 01:00", "02 02:00", "AsleepUnspecified"),
    make_sleep_record("Watch", "02 14:00", "02 14:40", "AsleepUnspecified"),
]
EXPORT_TEMPLATE = (
    '<?xml version="1.0"?>\n<!DOCTYPE HealthData [<!ATTLIST broken>>]>\n<HealthData>{}</HealthData>'
)


def load_export(directory, timezone="Europe/Oslo"):
    return read_study(draft_study([directory], directory.parent / "s.toml", timezone).keys)


@pytest.fixture(autouse=True)
def change_to_parent_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path.parent)


def test_phone_and_watch_steps_are_not_double_counted(tmp_path, get_cleaning_count):
    (tmp_path / "export.xml").write_text(EXPORT_TEMPLATE.format("\n".join(RECORDS)))
    study = load_export(tmp_path)
    first, second = study.days.to_dicts()
    assert (first["steps"], first["distance_metres"], first["heart_mean"]) == (1050, 1609.344, 70)
    assert (second["date"], second["steps"]) == (date(2024, 3, 2), None)
    night_columns = ("sleep_minutes", "sleep_start_hour", "sleep_end_hour", "nap_minutes")
    assert [second[column] for column in night_columns] == [450, -1, 7, 40]
    assert [
        get_cleaning_count(study, phrase)
        for phrase in ("duplicate", "second device", "other kinds")
    ] == [1, 1, 2]


def test_export_day_offset_is_converted_to_the_local_clock(tmp_path):
    records = [make_record("StepCount", "Watch", "02 00:10", "02 00:20", 70), *RECORDS[10:13]]
    (tmp_path / "export.xml").write_text(
        EXPORT_TEMPLATE.format("".join(records).replace("+0100", "+0200"))
    )
    days = load_export(tmp_path).days.select("date", "steps", "sleep_end_hour")
    assert days.rows() == [(date(2024, 3, 1), 70, None), (date(2024, 3, 2), None, 6)]
    with pytest.raises(InputError, match="timezone"):
        load_export(tmp_path, None)


def test_time_in_bed_makes_a_night_and_is_cut_at_waking(tmp_path):
    records = [*RECORDS[9:], make_sleep_record("Phone", "02 23:30", "03 06:30", "InBed")]
    (tmp_path / "export.xml").write_text(EXPORT_TEMPLATE.format("".join(records)))
    days = load_export(tmp_path).days.select(
        "sleep_minutes", "sleep_in_bed_minutes", "sleep_end_hour"
    )
    assert days.rows() == [(450, 540, 7), (None, 420, 6.5)]


def test_days_and_sleeps_sheets_keep_the_written_clock(tmp_path):
    (path := tmp_path / "export.xml").write_text(EXPORT_TEMPLATE.format("".join(RECORDS)))
    days, sleeps = (read_apple_health(path, sheet, CleaningLog()) for sheet in ("days", "sleeps"))
    assert days.select("date", "steps", "heart_mean").rows() == [("2024-03-01", 1050, 70)]
    assert sleeps.row(0) == (datetime(2024, 3, 1, 23), datetime(2024, 3, 2, 7), 450)


def test_zip_of_each_participant_is_read_without_unpacking(tmp_path):
    for participant, records in (("p01", RECORDS[:1]), ("p02", RECORDS[4:5])):
        with zipfile.ZipFile(tmp_path / f"{participant}.zip", "w") as archive:
            archive.writestr("apple_health_export/Exportar.xml", EXPORT_TEMPLATE.format(*records))
            archive.writestr("apple_health_export/export_cda.xml", "<Clinical/>" * 999)
    assert load_export(tmp_path).days.select("participant", "steps").rows() == [
        ("p01", 900),
        ("p02", 50),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (EXPORT_TEMPLATE.format(RECORDS[0])[:-20], "cannot be read"),
        (EXPORT_TEMPLATE.format(RECORDS[5].replace('"mi"', '"furlong"')), "is in 'furlong'"),
    ],
)
def test_truncated_export_or_unknown_unit_is_rejected(tmp_path, text, message):
    (tmp_path / "export.xml").write_text(text)
    with pytest.raises(InputError, match=message):
        load_export(tmp_path)
