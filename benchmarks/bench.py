"""The open bench: the time of each path, and the skill on the coming week's outcomes.

usage: python -m benchmarks.bench [small] [large] [weeks] [overlap]

Each path is a whole process, on one simulated target at horizon 1, with its report.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
import tomlkit
from sklearn.ensemble import HistGradientBoostingClassifier

import mindcast
from benchmarks.common import evaluate_without_report, get_study_path, print_table, run_command

COHORTS = {"small": (30, 120, 12), "large": (500, 180, 12)}  # people, days and sensors
HELD_OUT_STUDIES = (
    "pmdata",
    "lifesnaps",
    "soccermon",
    "ssaqs",
)  # not in the shipped prior's training data
MOOD = {"column": "mood", "levels": [1, 2, 3, 4, 5], "worse": "low"}
TARGETS = {
    "week": MOOD | {"over": {"days": 7}},
    "worsening": MOOD | {"worsens_by": 2},
    "end": {"cutoff": 0, "worse": "high", "first_days": 28, "baseline": "start_score"},
}
trees = HistGradientBoostingClassifier(max_iter=5, early_stopping=False)


def write_study_files(size, directory):
    """Write a study file with every kind of target, and a copy that has covariates."""
    plain = mindcast.simulate(*COHORTS[size]).save(directory)
    ids = mindcast.load_study(plain).participants
    age, start, end = np.random.default_rng(0).normal(size=(3, len(ids)))
    people = {"id": ids, "site": np.arange(len(ids)) % 3, "age": age, "start_score": start}
    pl.DataFrame(people | {"end": start + end}).write_csv(directory / "traits.csv")
    keys = tomlkit.parse(plain.read_text()).unwrap()
    keys["targets"] |= TARGETS
    keys["participants"] = {"path": "traits.csv", "participant": "id", "groups": ["site"]}
    plain.write_text(tomlkit.dumps(keys))
    keys["participants"]["covariates"] = ["age", "site"]
    (directory / "covariates.toml").write_text(tomlkit.dumps(keys))
    return plain, directory / "covariates.toml"


def measure_timings(size, directory):
    study, covariates = write_study_files(size, directory)
    mindcast.fit(study, targets=["mood"], as_of="2025-03-30").save(directory / "model")

    def build_arguments(*extra_arguments, target="mood", source=study, models="personal"):
        return (
            "evaluate",
            source,
            "--targets",
            target,
            "--horizons",
            1,
            "--models",
            models,
            *extra_arguments,
        )

    jobs = {
        "plain": build_arguments(),
        "estimator": build_arguments(models="benchmarks.bench:trees"),
        "export": ("export", study, "--targets", "mood", "--horizons", 1),
        "predictions": build_arguments(
            "--predictions", directory / "plain/predictions.csv", models="last"
        ),
        "saved": build_arguments("--saved", directory / "model", models="last"),
        "split site": build_arguments("--split", "site"),
        **{name: build_arguments(target=name) for name in TARGETS},
        "covariates": build_arguments(source=covariates),
        "ask every": build_arguments("--ask-every", "3,7,14"),
    }
    for name, arguments in jobs.items():
        usage = run_command(*arguments, "-o", directory / name)
        yield {"size": size, "path": name, "CPU s": usage.cpu_seconds, "GB": usage.peak_gigabytes}


def measure_weekly_skill():
    for name in HELD_OUT_STUDIES:
        path = get_study_path(name)
        for aggregation in ("mean", "worst"):
            keys = tomlkit.parse(path.read_text()).unwrap()
            for table in keys["tables"]:
                table["path"] = path.parent / table["path"]
            for target in keys["targets"].values():
                target["over"] = {"days": 7, "as": aggregation}
            scores = evaluate_without_report(keys, models=["last", "history", "personal"]).scores
            skill = scores.filter(metric="skill").group_by("model", maintain_order=True)
            yield {"study": name, "as": aggregation} | dict(
                skill.agg(pl.mean("value") * 100).rows()
            )


def measure_overlap_errors(seeds=40, people=30, days=90):
    """Count false findings for white-noise answers, whose overlapping means are autocorrelated."""
    rows = []
    for seed in range(seeds):
        rng = np.random.default_rng(seed)
        frame = pl.DataFrame(
            {
                "id": np.arange(people).repeat(days),
                "date": pl.Series(np.tile(np.arange(days), people) + 20_000).cast(pl.Date),
                "mood": rng.integers(1, 6, people * days),
                "steps": rng.normal(size=(people, days)).cumsum(axis=1).ravel(),
            }
        )
        keys = {"targets": {"week": TARGETS["week"]}, "concepts": {"activity": ["steps"]}}
        study = mindcast.load_study(frame, participant="id", time="date", **keys)
        result = mindcast.evaluate(study, models=["personal"])
        is_positive = {
            q: v == "yes" for q, v in result.findings.select("question", "verdict").rows()
        }
        rows.append(
            result.scores.filter(model="cohort", metric="rps").row(0, named=True) | is_positive
        )
    table = pl.DataFrame(rows)
    covered = pl.mean("value").is_between(pl.col("low"), pl.col("high")).alias("covered")
    return table.select(pl.col(*is_positive).mean() * 100, covered.mean() * 100).to_dicts()


if __name__ == "__main__":
    for part in sys.argv[1:] or [*COHORTS, "weeks", "overlap"]:
        with tempfile.TemporaryDirectory() as directory:
            measure = {"weeks": measure_weekly_skill, "overlap": measure_overlap_errors}.get(part)
            print_table(list(measure() if measure else measure_timings(part, Path(directory))), 1)
