"""Data access, timing and table output that the benchmarks share."""

import os
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

import polars as pl
import psutil

from mindcast import load_study
from mindcast.evaluation.plan_builder import build_plan
from mindcast.evaluation.results import run_evaluation
from mindcast.model_selection import PerParticipantTimeSplit
from mindcast.models import MODELS, train_model
from mindcast.models.ordinal import compute_ranked_probability_score
from mindcast.models.prior.network import SHIPPED_PRIOR_PATH
from mindcast.report.formatting import format_markdown_table
from mindcast.samples import SampleBuilder

DATA_DIRECTORY = Path(os.environ.get("MINDCAST_DATA", Path(__file__).parents[2] / "shared/data"))
SENSOR_STUDIES = ("pmdata", "jang", "lifesnaps")  # those with many sensors
BENCHMARK_STUDIES = (
    "covidaffect", "jang", "lifesnaps", "marian", "openplay", "openplay-fortnightly", "pmdata",
    "soccermon", "ssaqs", "westhoff",
)  # fmt: skip
# The benchmark studies in the shipped prior's training data. A group shares its participants.
PRIOR_STUDY_GROUPS = (
    ("covidaffect",), ("jang",), ("marian",), ("openplay", "openplay-fortnightly"), ("westhoff",),
)  # fmt: skip
MEMORY_POLL_SECONDS = 0.02


def get_prior_path_without(study_name, prior_directory):
    """Return the weights that were trained on neither the study nor its participants."""
    for group in PRIOR_STUDY_GROUPS:
        if study_name in group:
            return prior_directory / f"without-{group[0]}.safetensors"
    return SHIPPED_PRIOR_PATH


def use_prior_without(study_name, prior_directory):
    """Return a context manager in which every model starts from those weights."""
    path = get_prior_path_without(study_name, prior_directory)
    if not path.exists():
        sys.exit(f"{path} is missing. Make it with: python -m benchmarks.prior {prior_directory}")
    return patch.dict(os.environ, MINDCAST_PRIOR=str(path))


def get_study_path(study_name):
    path = DATA_DIRECTORY / "benchmark" / f"{study_name}.toml"
    if not path.exists():
        sys.exit(f"{path} is missing. Set MINDCAST_DATA to the directory that holds benchmark/.")
    return path


def evaluate_without_report(source, **options):
    study = load_study(source)
    results = run_evaluation(study, build_plan(study, **options))
    assert not results.failures, results.failures
    return results


def generate_splits(study, horizon=1, min_answers=None):
    """Yield each target's training samples, validation mask and test samples, split by `future`."""
    builder = SampleBuilder(study)
    split = PerParticipantTimeSplit(min_answers or study.spec.min_answers)
    for target in study.targets.values():
        samples = builder.build_labeled_samples(target, horizon)
        (fold,) = split.make_folds(samples)
        yield samples[fold.training], fold.validation[fold.training], samples[fold.test]


def compute_test_errors(model_name, training, validation, test):
    """Return a model's ranked probability score for each test answer."""
    model, _ = train_model(MODELS[model_name], training, validation, seed=0)
    return compute_ranked_probability_score(model.forecast(test).probabilities, test.level)


def time_call(function):
    """Return the wall-clock seconds that `function()` takes, and its result."""
    start = time.perf_counter()
    result = function()
    return time.perf_counter() - start, result


def measure_seconds(function):
    return time_call(function)[0]


@dataclass(frozen=True)
class ProcessUsage:
    """The resources that a process and its workers used together."""

    seconds: float
    cpu_seconds: float
    peak_gigabytes: float

    def to_columns(self):
        return {"seconds": self.seconds, "GB": self.peak_gigabytes}


def run_python(*arguments):
    """Run Python with `arguments` in a subprocess, and return its `ProcessUsage`."""
    start = time.perf_counter()
    start_cpu_seconds = _get_children_cpu_seconds()
    peak_bytes = 0
    process = psutil.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.Error):
            processes = [process, *process.children(recursive=True)]
            peak_bytes = max(peak_bytes, sum(member.memory_info().rss for member in processes))
        time.sleep(MEMORY_POLL_SECONDS)
    assert process.returncode == 0, arguments
    cpu_seconds = _get_children_cpu_seconds() - start_cpu_seconds
    return ProcessUsage(time.perf_counter() - start, cpu_seconds, peak_bytes / 1e9)


def run_command(*arguments):
    """Run a mindcast command in a subprocess, and return its `ProcessUsage`."""
    return run_python("-m", "mindcast", *arguments)


def print_table(rows, digits=3):
    print(format_markdown_table(pl.DataFrame(rows), digits), end="\n\n", flush=True)


def _get_children_cpu_seconds():
    times = os.times()
    return times.children_user + times.children_system
