"""The Transformer and its ablations at horizon 1, as means over seeds.

The default design runs on every target, and the paper's on each study's first.

usage: python -m benchmarks.ablation DIRECTORY [SEEDS]     DIRECTORY is that of `benchmarks.prior`
"""

import sys
from pathlib import Path

import polars as pl
from joblib import Parallel, delayed

from benchmarks.common import (
    SENSOR_STUDIES,
    evaluate_without_report,
    get_study_path,
    print_table,
    use_prior_without,
)
from mindcast import load_study
from mindcast.evaluation.concept_diagnostics import build_concept_table, compute_concept_fidelity
from mindcast.models import MODELS


def score_model(directory, study, target, is_first_target, model, seed):
    with use_prior_without(study, directory):
        results = evaluate_without_report(
            get_study_path(study), models=[model], targets=[target], horizons=[1], seed=seed
        )
    predictions = results.task_results[0].predictions[model]
    scores = results.scores.filter(model=model)
    r2 = (
        compute_concept_fidelity(build_concept_table(predictions))["r2"].mean()
        if MODELS[model].about.teacher
        else None
    )
    keys = {"model": model, "study": study, "first": is_first_target, "seed": seed}
    return keys | dict(scores.select("metric", "value").rows()) | {"r2": r2}


def main(directory, seeds=3):
    jobs = [
        (study, target, index == 0, model, seed)
        for model in reversed(MODELS)
        for study in SENSOR_STUDIES
        for index, target in enumerate(load_study(get_study_path(study)).targets)
        for seed in range(int(seeds))
        if model.startswith("cit") and (index == 0 or "paper" not in model)
        if model != "cit-paper-no-concepts"  # its forecasts are those of cit-paper-unsupervised
    ]
    rows = pl.DataFrame(
        Parallel(-1, batch_size=1)(delayed(score_model)(directory, *job) for job in jobs),
        infer_schema_length=None,
    )
    for title, selected_rows in (
        ("every target", rows.filter(~pl.col("model").str.contains("paper"))),
        ("first target", rows.filter("first")),
    ):
        metrics = pl.col("skill", "rps", "mamae", "f1", "auc", "r2").mean()
        by_seed = (
            selected_rows.group_by("model", "seed", "study")
            .agg(metrics)
            .group_by("model", "seed")
            .agg(metrics)
        )
        table = by_seed.group_by("model").agg(metrics, skill_sd=pl.col("skill").std())
        print_table(table.sort("model").rename({"model": title}), 4)
    print_table(
        rows.filter(model="cit").group_by("study").agg(pl.col("skill", "r2").mean()).sort("study")
    )


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), *sys.argv[2:])
