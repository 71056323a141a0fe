"""The figures of docs/assess.md. Replies are cached in OUT, so a killed run resumes.

python -m benchmarks.assess ablation MODEL OUT [VARIANT...]    on Jang
python -m benchmarks.assess default MODEL OUT STUDY...         the default verdict
python -m benchmarks.assess diaries MODEL OUT                  on a simulated cohort
python -m benchmarks.assess cost MODEL OUT PEOPLE              on PMData
"""

import json
import resource
import sys
import time
import tomllib
from datetime import date, timedelta

import numpy as np
import polars as pl

import mindcast
from benchmarks.common import get_study_path, print_table

ASSESSMENT_KEYS = {
    "jang": {"target": "anxiety", "cutoff": 1},
    "pmdata": {"target": "stress", "cutoff": 3},
    "ssaqs": {"target": "stress", "cutoff": 2},
    "soccermon": {"target": "stress", "cutoff": 3},
}
PMDATA_WEEK = "2020-02-02"
# Model-written for the simulation. Unlike the answers, none states the writer's current mood.
WARNING_ENTRIES = (
    "They will announce who is losing their job on Monday.",
    "Dad's operation is next week and the doctors are not hopeful.",
    "The landlord says we have to be out in ten days.",
    "Three exams are coming and I have not started revising.",
    "The court date is almost here.",
    "There is no money left for next week's bills.",
    "She wants to talk about ending things when she gets back.",
    "I am on night shifts all next week, with two people off sick.",
)
NEUTRAL_ENTRIES = (
    "Took the bus into town for some shopping.",
    "Dad rang about his new greenhouse.",
    "The landlord came to fix the tap.",
    "Handed in my essay and tidied my desk.",
    "It rained, so I stayed in and read.",
    "Paid the bills and made soup.",
    "She gets back on Tuesday and we are going for a pizza.",
    "I have next Friday off.",
)


def load_study_with_outcome(name):
    path = get_study_path(name)
    keys = tomllib.loads(path.read_text())
    keys["tables"][0]["path"] = path.with_suffix(".csv")
    return mindcast.load_study(keys | {"assessment": ASSESSMENT_KEYS[name]})


def format_with_interval(row, name):
    if row[f"{name}_low"] is None:
        return row[name] and f"{row[name]:.2f}"
    return "{:.2f} ({:.2f} to {:.2f})".format(*(row[name + end] for end in ("", "_low", "_high")))


def run_and_print_ablation(study, model, output, **options):
    result = mindcast.ablate(study, model, output, **options)
    counts = json.loads(result.save(output).with_suffix(".run.json").read_text())["counts"]
    plain_columns = ("variant", "scored", "calibration_weeks", "diary_weight", "verdict_weight")
    print(counts)
    print_table(
        [
            {name: row.get(name) for name in (*plain_columns, "silhouette", "consistency")}
            | {"guess": row.get("commonest_verdict"), "exact": row["auc"]}
            | {name: format_with_interval(row, name) for name in ("auc", "auc_gain", "f1")}
            for row in result.scores.to_dicts()
        ]
    )
    return result


def measure_ablation(model, output, *variants):
    print_table(
        run_and_print_ablation(
            load_study_with_outcome("jang"),
            model,
            output,
            variants=variants,
            weeks=60,
            calibration_weeks=20,
        ).formats
    )


def measure_default_variant(model, output, *names):
    for name in names:
        print(name)
        run_and_print_ablation(
            load_study_with_outcome(name), model, output, variants=["default"], encoder=None
        )


def simulate_diary_study(planted, people=30, weeks=16, seed=0):
    """Simulate a study in which a random third of the weeks are stressful.

    If `planted`, four in five diary entries reveal whether the next week will be.
    """
    rng = np.random.default_rng(seed)
    size = (people, 7 * weeks)
    is_stressful, unrelated = rng.random((2, people, weeks + 1)) < 1 / 3
    has_warning = (
        np.where(rng.random(is_stressful.shape) < 0.8, is_stressful, unrelated)
        if planted
        else unrelated
    )
    distress = rng.normal(1.4, 0.5, (people, 1)) + 1.3 * is_stressful[:, :-1].repeat(7, axis=1)
    notes = np.full(size, None)
    entries = (rng.choice(pool, (people, weeks)) for pool in (WARNING_ENTRIES, NEUTRAL_ENTRIES))
    notes[:, 5::7] = np.where(has_warning[:, 1:], *entries)
    table = pl.DataFrame(
        {
            "id": [f"sim{person:02}" for person in range(people) for _ in range(size[1])],
            "date": [date(2024, 1, 1) + timedelta(day) for day in range(size[1])] * people,
            "stress": (distress + rng.normal(0, 0.7, size)).round().clip(0, 4).ravel(),
            "steps": rng.normal(8000, 1500, size).round().ravel(),
            "diary": pl.Series(notes.ravel().tolist(), dtype=pl.String),
        }
    )
    return {
        "name": "Simulated diaries",
        "tables": [{"data": table, "participant": "id", "time": "date"}],
        "targets": {"stress": {"levels": [0, 1, 2, 3, 4], "worse": "high"}},
        "concepts": {"activity": ["steps"]},
        "diaries": {"diary": {}},
        "assessment": {"target": "stress", "cutoff": 2},
    }


def measure_diary_signal(model, output):
    for planted in (True, False):
        print("Simulated,", "with a planted signal" if planted else "without one")
        run_and_print_ablation(
            simulate_diary_study(planted),
            model,
            output,
            variants=["default"],
            encoder=None,
            refine=0,
            weeks=60,
        )


def measure_cost(model, output, people):
    """Print the cost per assessment, including its share of loading and self-refine."""
    study = load_study_with_outcome("pmdata")
    started = time.process_time()
    options = {"participants": study.participants[: int(people)], "calibration_weeks": 0}
    result = mindcast.assess(study, model, output, as_of=PMDATA_WEEK, **options)
    seconds = time.process_time() - started
    page = result.save(output)
    usage = json.loads(page.with_suffix(".run.json").read_text())["usage"]
    assessment_count = result.counts["assessed"] + result.counts["failed"]
    per_assessment = {
        name: usage[name] / assessment_count
        for name in ("requests", "tokens_read", "tokens_written")
    }
    totals = dict(result.counts) | {"cached": usage["cached"]}
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print_table(
        [totals | {"CPU seconds": seconds / assessment_count, "peak GB": peak} | per_assessment],
        digits=1,
    )


if __name__ == "__main__":
    commands = {
        "ablation": measure_ablation,
        "default": measure_default_variant,
        "diaries": measure_diary_signal,
        "cost": measure_cost,
    }
    commands[sys.argv[1]](*sys.argv[2:])
