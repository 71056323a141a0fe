"""What the LLM teacher's two protocols cost, on simulated studies.

usage: python -m benchmarks.llm_cost MODEL [tokens] [speed] [paper]
"""

import argparse
import tempfile
import time
from statistics import fmean

import numpy as np
import torch

from mindcast import load_study, simulate
from mindcast.concepts import DeviationTeacher
from mindcast.concepts.llm import LLMTeacher, brief
from mindcast.llm import LLM, LLMSettings
from mindcast.llm.local import LocalBackend
from mindcast.samples import SampleBuilder, SensorWindows

WIDE_COLUMN_COUNT = 43


def sample_windows(columns: int, count: int | None = None) -> SensorWindows:
    """Sample windows in which every column has a baseline, and was recorded on most days."""
    study = load_study(simulate(features=columns).study)
    windows = SampleBuilder(study).build_labeled_samples(study.targets["mood"], horizon=1).windows
    full = np.isfinite(windows.summary["z_mean"]) & (windows.summary["missing"] < 0.5)
    return windows[np.random.default_rng(0).permutation(np.flatnonzero(full.all(axis=1)))[:count]]


def compare_token_counts(llm: LLM) -> None:
    """Count tokens. The paper's replies are omitted, because its prompts exceed a small context."""

    def count_tokens_per_window(protocol: str, windows: SensorWindows) -> float:
        plan = LLMTeacher(llm, protocol).plan(windows)
        written = plan.max_tokens_written if protocol == "brief" else 0
        return (plan.tokens_read + written) / len(windows)

    windows = sample_windows(WIDE_COLUMN_COUNT)
    paper = count_tokens_per_window("paper", windows[:100])  # no two of its prompts are equal
    alone = fmean(
        count_tokens_per_window("brief", windows[index : index + 1]) for index in range(100)
    )
    together = count_tokens_per_window("brief", windows)
    print(
        f"tokens a window, {WIDE_COLUMN_COUNT} columns: paper {paper:,.0f} (prompts only); "
        f"brief {together:,.0f} over {len(windows):,} windows ({paper / together:.1f}x fewer), "
        f"{alone:,.0f} for a window alone ({paper / alone:.1f}x fewer)"
    )


def compare_speed(llm: LLM, count: int = 5) -> None:
    """Time the same distinct prompts both ways in CPU seconds, with the model loaded."""
    queries = {
        query
        for row in brief.build_queries(sample_windows(WIDE_COLUMN_COUNT, count))
        for query, _ in row
        if query
    }
    requests = [query.build_question(run).build_request() for query in queries for run in range(3)]
    backend = LocalBackend(llm.settings)
    model = backend.checkpoint.model

    def generate_one_by_one(batch: list) -> None:
        for request in batch:
            ids = torch.tensor(
                [backend.checkpoint.encode_prompt(request.prompt)], device=model.device
            )
            model.generate(ids, attention_mask=torch.ones_like(ids), max_new_tokens=1)

    generate_one_by_one(requests[:1])  # warms up the page cache
    start = time.process_time()
    generate_one_by_one(requests)
    middle = time.process_time()
    list(backend.generate_replies(requests))
    baseline_seconds = middle - start
    batched_seconds = time.process_time() - middle
    print(
        f"{len(requests)} prompts: one generate call each {baseline_seconds:.1f} s, "
        f"mindcast {batched_seconds:.1f} s ({baseline_seconds / batched_seconds:.1f}x faster)"
    )


def measure_paper_protocol(llm: LLM, count: int = 5, columns: int = 10) -> None:
    windows = sample_windows(columns, count)
    annotation = LLMTeacher(llm, "paper").annotate(windows, windows)
    error = np.nanmean(
        np.abs(annotation.score - DeviationTeacher().annotate(windows, windows).score)
    )
    print(
        f"paper's protocol, {count} windows of {columns} columns: {annotation.cost}; "
        f"null {np.isnan(annotation.score).mean():.0%}; "
        f"confidence {annotation.confidence.mean():.2f}; "
        f"mean distance from deviation {error:.2f}"
    )


if __name__ == "__main__":
    parts = {
        "tokens": compare_token_counts,
        "speed": compare_speed,
        "paper": measure_paper_protocol,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("parts", nargs="*", default=list(parts))
    arguments = parser.parse_args()
    for part in arguments.parts:
        with tempfile.TemporaryDirectory() as cache_directory:
            parts[part](LLM(LLMSettings(arguments.model), cache_directory))
