"""The gains of `personal` and `cit` on planted sensor effects, and on PMData at horizon 0.

usage: python -m benchmarks.shapes [SEEDS]
"""

import sys

import numpy as np
import polars as pl

from benchmarks.common import compute_test_errors, generate_splits, get_study_path, print_table
from mindcast import load_study
from mindcast.models import ANSWERS_ONLY_MODEL, MODELS, SKILL_BASELINE_MODEL, train_model
from mindcast.models.ordinal import compute_ranked_probability_score
from mindcast.statistics.skill import compute_skill_score
from tests.models.planted_effects import AFFECTED_CONCEPTS, EFFECTS, make_planted_study

COMPARED_MODELS = ("personal", "cit")


def score_shape(shape, seed):
    """Return each model's gain over `history`, and how often it names the planted concept."""
    ((training, validation, test),) = generate_splits(make_planted_study(shape, seed))
    history_error = compute_test_errors(ANSWERS_ONLY_MODEL, training, validation, test).mean()
    row = {"shape": shape}
    for name in COMPARED_MODELS:
        forecast = train_model(MODELS[name], training, validation, seed)[0].forecast(test)
        error = compute_ranked_probability_score(forecast.probabilities, test.level).mean()
        sizes = np.abs(forecast.contributions)
        largest = np.array(list(test.windows.concepts))[sizes.argmax(axis=1)][sizes.any(axis=1)]
        row |= {
            name: 100 * compute_skill_score(error, history_error),
            f"{name} uses sensors": 100 * sizes.any(),
            f"{name} names it": 100 * np.isin(largest, AFFECTED_CONCEPTS[shape]).mean()
            if len(largest)
            else None,
        }
    if shape == "opposite":
        ((training, validation, test),) = generate_splits(
            make_planted_study(shape, seed, align_signs=True)
        )
        row["told the signs"] = 100 * compute_skill_score(
            compute_test_errors("personal", training, validation, test).mean(), history_error
        )
    return row


def score_same_day():
    for split in generate_splits(load_study(get_study_path("pmdata")), horizon=0):
        baseline_error = compute_test_errors(SKILL_BASELINE_MODEL, *split).mean()
        yield {"PMData, same day": split[-1].target.name} | {
            name: 100
            * compute_skill_score(compute_test_errors(name, *split).mean(), baseline_error)
            for name in (ANSWERS_ONLY_MODEL, *COMPARED_MODELS)
        }


def main(seeds):
    print_table(list(score_same_day()), 2)
    rows = [score_shape(shape, seed) for shape in EFFECTS for seed in range(seeds)]
    table = pl.DataFrame(rows, infer_schema_length=None)
    print_table(table.group_by("shape", maintain_order=True).mean(), 1)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 10)
