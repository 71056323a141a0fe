"""Skill at the start of a study: ten people who have answered ten times each.

Each benchmark study is cut into up to 20 such studies, with eight answers a person to learn from
and two to score.

usage: python -m benchmarks.start DIRECTORY [MODEL...]     DIRECTORY is that of `benchmarks.prior`
"""

import random
import sys
from dataclasses import replace
from itertools import batched, islice
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.common import (
    BENCHMARK_STUDIES,
    compute_test_errors,
    generate_splits,
    get_study_path,
    print_table,
    use_prior_without,
)
from mindcast import load_study
from mindcast.models import SKILL_BASELINE_MODEL
from mindcast.statistics.skill import compute_skill_score

PARTICIPANT_COUNT = 10
ANSWER_COUNT = 10
MAX_STUDY_COUNT = 20
MIN_ANSWERS = 5


def generate_small_studies(study):
    """Yield studies of a few participants and consecutive days with every item answered."""
    answers = study.answers.filter(pl.len().over("participant", "date") == len(study.targets))
    day_index = pl.col("date").rank("dense").over("participant") - 1
    length = min(ANSWER_COUNT, answers.select(day_index.max()).item() + 1)
    answers = answers.with_columns(segment=day_index // length)
    people = sorted(set(answers["participant"]))
    people = random.Random(0).sample(people, len(people))
    complete_segments = answers.filter(
        pl.col("date").n_unique().over("participant", "segment") == length
    )
    for _, segment in sorted(
        complete_segments.partition_by("segment", include_key=False, as_dict=True).items()
    ):
        present = set(segment["participant"])
        for group in batched(
            (participant for participant in people if participant in present),
            PARTICIPANT_COUNT,
            strict=False,
        ):
            if len(group) == PARTICIPANT_COUNT:
                group_answers = segment.filter(pl.col("participant").is_in(group))
                yield replace(study, answers=group_answers, concepts={}, days=study.days.clear())


def compute_skills(name, models):
    totals = np.sum(
        [
            [
                [
                    compute_test_errors(model, *split).sum()
                    for model in (SKILL_BASELINE_MODEL, *models)
                ]
                for split in generate_splits(small_study, 1, MIN_ANSWERS)
            ]
            for small_study in islice(
                generate_small_studies(load_study(get_study_path(name))), MAX_STUDY_COUNT
            )
        ],
        axis=0,
    )
    return dict(
        zip(
            models,
            100 * compute_skill_score(totals[:, 1:], totals[:, :1]).mean(axis=0),
            strict=True,
        )
    )


def main(directory, models):
    rows = []
    for name in BENCHMARK_STUDIES:
        with use_prior_without(name, directory):
            rows.append({"study": name} | compute_skills(name, models))
    table = pl.DataFrame(rows)
    print_table(pl.concat([table, table.mean().with_columns(study=pl.lit("mean"))]), 2)


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), sys.argv[2:] or ["pretrained", "personal"])
