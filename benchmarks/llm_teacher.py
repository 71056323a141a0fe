"""How well the LLM teacher's default protocol scores real and contradictory windows.

usage: python -m benchmarks.llm_teacher MODEL [STUDY...] [--windows 100]

Replies are cached under out/, so a killed run resumes.
"""

import argparse
from itertools import product
from pathlib import Path

import numpy as np
from scipy.stats import spearmanr

from benchmarks.common import get_study_path
from mindcast import load_study
from mindcast.concepts import DeviationTeacher
from mindcast.concepts.llm import LLMTeacher
from mindcast.llm import LLM, LLMSettings
from mindcast.model_selection.splits import PerParticipantTimeSplit
from mindcast.samples import SampleBuilder, SensorWindows
from tests.concepts.llm.factories import make_shifted_windows, make_week_values

OUTPUT = Path("out/llm-benchmark")


def sample_windows(name: str, count: int) -> SensorWindows:
    """Sample test windows of the study's first target, among those that `deviation` can score."""
    study = load_study(get_study_path(name))
    samples = SampleBuilder(study).build_labeled_samples(
        next(iter(study.targets.values())), horizon=1
    )
    windows = samples.windows[PerParticipantTimeSplit().make_folds(samples)[0].test]
    scorable = np.flatnonzero(
        np.isfinite(DeviationTeacher().annotate(windows, windows).score).any(axis=1)
    )
    return windows[np.random.default_rng(0).permutation(scorable)[:count]]


def measure_agreement(model: str, name: str, count: int) -> None:
    windows = sample_windows(name, count)
    annotation = LLMTeacher(LLM(LLMSettings(model), OUTPUT)).annotate(windows, windows)
    reference = DeviationTeacher().annotate(windows, windows).score
    scored = np.isfinite(annotation.score)
    pooled = spearmanr(annotation.score[scored], reference[scored]).statistic
    by_concept = [
        spearmanr(llm_scores, reference_scores, nan_policy="omit").statistic
        for llm_scores, reference_scores in zip(annotation.score.T, reference.T, strict=True)
    ]
    low, high = np.nanpercentile(annotation.score, [5, 95])
    print(
        f"{name}: {len(windows)} windows, {annotation.cost['requests']} requests "
        f"({annotation.cost['cached']} cached), {annotation.cost['failed']} failed, "
        f"{annotation.cost['seconds']:.0f} s\n"
        f"  null {1 - scored.mean():.1%} (deviation {np.isnan(reference).mean():.1%}); "
        f"Spearman {pooled:.3f} (concepts {min(by_concept):.2f} to {max(by_concept):.2f}); "
        f"5th to 95th percentile {low:.2f} to {high:.2f}; "
        f"mean confidence {annotation.confidence[scored].mean():.2f}",
        flush=True,
    )


def measure_contradiction(model: str) -> None:
    """Print the confidence where two sensors both deviate, and where only one does."""
    teacher = LLMTeacher(LLM(LLMSettings(model), OUTPUT))
    for kind, sizes in {"agree": [(2, 2), (3, 3)], "disagree": [(2, 0.7), (3, 0.7)]}.items():
        people = [
            {
                "sleep_length": make_week_values(length * one),
                "sleep_quality": make_week_values(quality * other),
            }
            for (length, quality), one, other in product(sizes, (-1, 1), (-1, 1))
        ]
        windows = make_shifted_windows(*people)
        confidence = teacher.annotate(windows, windows).confidence[:, 0]
        print(
            f"two sensors {kind}: mean confidence {confidence.mean():.2f} in {len(windows)} windows"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("studies", nargs="*")
    parser.add_argument("--windows", type=int, default=100)
    arguments = parser.parse_args()
    for study_name in arguments.studies:
        measure_agreement(arguments.model, study_name, arguments.windows)
    measure_contradiction(arguments.model)
