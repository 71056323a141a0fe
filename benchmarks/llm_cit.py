"""`cit` on one whole study at horizon 1, under each teacher, as means over targets and 3 seeds.

usage: python -m benchmarks.llm_cit MODEL [STUDY]
"""

import sys

import polars as pl

from benchmarks.common import evaluate_without_report, get_study_path, print_table
from benchmarks.llm_teacher import OUTPUT
from mindcast.concepts.llm import LLMTeacher
from mindcast.evaluation.concept_diagnostics import build_concept_table, compute_concept_fidelity
from mindcast.llm import LLM, LLMSettings

SEEDS = (0, 1, 2)


def score_teacher(study, teacher, seed):
    results = evaluate_without_report(
        get_study_path(study), models=["cit"], teacher=teacher, seed=seed
    )
    scores = results.scores.filter(model="cit").group_by("metric").agg(pl.col("value").mean())
    r2 = [
        compute_concept_fidelity(build_concept_table(task_result.predictions["cit"]))["r2"].mean()
        for task_result in results.task_results
    ]
    return dict(scores.rows()) | {"r2": pl.Series(r2).mean()}


def main(model, study="pmdata"):
    llm = LLM(LLMSettings(model), OUTPUT)
    teachers = {"deviation": "deviation", "ocsvm": "ocsvm", "llm": LLMTeacher(llm)}
    rows = pl.DataFrame(
        {"teacher": name} | score_teacher(study, teacher, seed)
        for name, teacher in teachers.items()
        for seed in SEEDS
    )
    means = pl.col("skill", "rps", "mamae", "r2").mean()
    print_table(
        rows.group_by("teacher", maintain_order=True).agg(means, sd=pl.col("skill").std()), 4
    )
    print(llm.usage.get_counts())


if __name__ == "__main__":
    main(*sys.argv[1:])
