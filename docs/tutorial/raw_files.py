"""Write the tutorial's simulated study into raw/, with the untidiness of real exports."""

from pathlib import Path

import polars as pl

import mindcast

cohort, raw = mindcast.simulate(people=24, days=120, features=3), Path("raw")
(raw / "watch").mkdir(parents=True)

watch = cohort.sensors.select(
    "id",
    pl.col("date").dt.strftime("%d.%m.%Y").alias("Date"),
    pl.col("sleep_hours").alias("Sleep hours"),
    pl.col("steps").fill_null(0).cast(int).alias("Steps"),
    pl.col("resting_heart_rate").alias("Resting heart rate"),
)
for (person,), days in watch.group_by("id"):
    days.drop("id").write_csv(raw / f"watch/{person}.csv", separator=";", decimal_comma=True)

diary = cohort.answers.select(
    Participant="id",
    Submitted=pl.col("date").dt.strftime("%Y-%m-%d 20:30"),
    Anxiety="anxiety",
    Mood="mood",
)
(raw / "diary.csv").write_text(f"Evening diary (simulated)\n\n{diary.write_csv()}")
cohort.people.write_csv(raw / "people.csv")
