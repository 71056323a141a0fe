"""The accuracy of the explanations on simulated cohorts with a known effect.

usage: python -m benchmarks.simulations [planted] [lagged]
"""

import sys

import polars as pl
from joblib import Parallel, delayed

from benchmarks.common import evaluate_without_report, print_table
from mindcast.evaluation.diagnostics import compute_concept_importance
from mindcast.simulation import simulate
from mindcast.simulation.cohort import CONCEPTS

MODELS = ["personal", "cit"]


def is_better(results, model, against):
    rows = results.comparisons.filter(model=model, against=against, metric="rps")
    return (rows["verdict"] == "better").any()


def check_planted_concept(seed):
    """Test whether the sensors help, and whether the planted concept contributes most."""
    concept = CONCEPTS[seed % len(CONCEPTS)]
    results = evaluate_without_report(
        simulate(seed=seed, concept=concept).study, models=MODELS, targets=["anxiety"], horizons=[1]
    )
    row = {"helps": any(is_better(results, model, "history") for model in MODELS)}
    for model in MODELS:
        sizes = (
            compute_concept_importance(results.task_results[0].predictions[model])
            .sort("size")
            .row(-1, named=True)
        )
        row[f"{model} names it"] = sizes["concept"] == concept and sizes["size"] > 0
    return row


def check_lagged_effect(seed):
    """Test whether each model beats `history` on a lagged, U-shaped effect."""
    results = evaluate_without_report(
        simulate(people=60, seed=seed, shape="lagged-u").study,
        models=MODELS,
        targets=["anxiety"],
        horizons=[1],
    )
    return {f"{model} beats history": is_better(results, model, "history") for model in MODELS}


QUESTIONS = {
    "planted": (check_planted_concept, 25),
    "lagged": (check_lagged_effect, 10),
}  # (function, number of cohorts)

if __name__ == "__main__":
    for name, (question, cohorts) in QUESTIONS.items():
        if name in (sys.argv[1:] or [name]):
            rows = pl.DataFrame(Parallel(-1)(delayed(question)(seed) for seed in range(cohorts)))
            print_table(rows.mean().with_columns(question=pl.lit(name), cohorts=cohorts))
