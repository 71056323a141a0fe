"""Build the prior's training rows from episodes: small studies sampled from larger ones.

Each episode has its own participants, period, scale, cadence and horizon. As in real use, its
cohort statistics come from its earlier answers and its training rows from the later ones.
"""

from dataclasses import replace

import numpy as np
import polars as pl

from benchmarks.common import DATA_DIRECTORY, get_study_path
from benchmarks.prior.simulation import simulate_diary_study
from mindcast import load_study
from mindcast.models.ordinal import encode_threshold_exceedance
from mindcast.models.prior import CohortStatistics
from mindcast.models.prior.features import build_prior_features, stack_features
from mindcast.samples import SampleBuilder
from mindcast.study import TargetSpan

SIMULATED_SOURCE = "simulated"
TEMPLATE_SOURCE = "flueckiger"  # Supplies the fields of a simulated study that are not simulated.
# Daily studies get the most episodes, because they are the main use.
EPISODE_COUNTS = {
    SIMULATED_SOURCE: 1800,
    "jang": 600,
    "openplay": 660,
    "openplay-fortnightly": 480,
    "covidaffect": 480,
    "neubauer": 480,
    "flueckiger": 360,
    "marian": 360,
    "westhoff": 360,
    "fried": 300,
    "contreras": 60,
    "habets": 120,
    "gundogdu": 150,
}
DEFAULT_EPISODE_COUNT = 210
SIMULATED_ROW_WEIGHT = 2.5  # Relative to a row from real data.
ROW_WEIGHT_EXPONENT = -0.4  # Of an episode's row count, so that small episodes get more weight.
MAX_ANSWERS_PER_ITEM = 3000
MAX_ROWS_PER_EPISODE = 600


def find_source_files():
    """Return the study files of the data sets whose licenses allow shipping trained weights."""
    paths = {path.stem: path for path in sorted((DATA_DIRECTORY / "corpus").glob("*.toml"))}
    return paths | {
        name: get_study_path(name) for name in ("jang", "openplay", "openplay-fortnightly")
    }


def build_training_rows(source):
    """Return named arrays with one row per answer and threshold, from all episodes of `source`."""
    rng = np.random.default_rng(list(source.encode()))
    is_simulated = source == SIMULATED_SOURCE
    source_study = load_study(find_source_files()[TEMPLATE_SOURCE if is_simulated else source])
    episodes = []
    while len(episodes) < EPISODE_COUNTS.get(source, DEFAULT_EPISODE_COUNT):
        study = simulate_diary_study(source_study, rng) if is_simulated else source_study
        if rows := build_episode_rows(subsample_study(study, rng), rng):
            episodes.append(rows)
    all_rows = {key: np.concatenate([rows[key] for rows in episodes]) for key in episodes[0]}
    all_rows["weight"] *= SIMULATED_ROW_WEIGHT if is_simulated else 1
    return all_rows


def subsample_study(study, rng):
    """Sample some of the study's items, occasions and participants. The first item is forecast."""
    items = list(rng.permutation(list(study.targets))[: rng.choice([1, 2, 3, 4, 8])])
    columns = [study.targets[item].column for item in items]
    answers = study.answers.filter(pl.col("item").is_in(columns))
    per_day = "last"
    if study.targets[items[0]].per_day == "each":
        per_day = rng.choice(["last", "mean", "each"], p=[0.55, 0.1, 0.35])
    answers = _sample_occasions(answers, "time" if per_day == "each" else "date", rng)
    answers = _sample_participants(answers, MAX_ANSWERS_PER_ITEM * len(items), rng)

    targets = {item: replace(study.targets[item], per_day=per_day) for item in items}
    answers, targets[items[0]] = _sample_scale(answers, targets[items[0]], rng)
    return replace(
        study, answers=answers, targets=targets, history=(), concepts={}, days=study.days.clear()
    )


def _sample_occasions(answers, time_column, rng):
    """Keep a random range of each participant's occasions, and sometimes only every nth."""
    occasion = pl.col("occasion")
    answers = answers.with_columns(
        occasion=pl.col(time_column).rank("dense").over("participant") - 1
    )
    if rng.random() < 0.12:
        step = rng.choice([2, 3, 7])
        answers = answers.filter(occasion % step == 0).with_columns(occasion // step)
    typical_count = int(answers["occasion"].quantile(0.9)) + 1
    length = min(int(rng.choice([4, 7, 10, 10, 15, 30, 1000, 1000, 1000, 1000])), 2 * typical_count)
    start = int(rng.integers(max(typical_count - length, 0) + 1) * (rng.random() < 0.6))
    return answers.filter(occasion.is_between(start, start + length - 1)).drop("occasion")


def _sample_participants(answers, max_answer_count, rng):
    """Keep a random number of participants, stopping once they exceed `max_answer_count`."""
    counts = answers["participant"].value_counts().sort("participant")
    counts = counts[rng.permutation(len(counts))]
    counts = counts.head(rng.choice([1, 3, 10, 10, 30, 999, 999, 999]))
    counts = counts.filter((pl.col("count").cum_sum() - pl.col("count")) < max_answer_count)
    return answers.filter(pl.col("participant").is_in(counts["participant"].implode()))


def _sample_scale(answers, target, rng):
    """Randomly change the target's thresholds, and randomly replace its raw values by levels."""
    edges = np.array(target.edges)
    values = answers["value"].to_numpy()
    is_target = (answers["item"] == target.column).to_numpy()
    target_values = values[is_target]
    is_slider = len(np.unique(target_values)) > 15
    if is_slider and rng.random() < 0.4:
        point_count = rng.choice([4, 5, 8, 12])
        edges = np.linspace(target_values.min(), target_values.max(), point_count)[1:-1]
    elif rng.random() < 0.2:
        edges = np.sort(rng.choice(edges, min(rng.choice([1, 1, 2]), len(edges)), replace=False))
    if rng.random() < 0.65:
        values = np.where(is_target, np.searchsorted(edges, values, "right"), values)
        edges = np.arange(len(edges)) + 0.5
    levels = tuple(range(len(edges) + 1))
    target = replace(target, levels=levels, labels=tuple(map(str, levels)), edges=tuple(edges))
    return answers.with_columns(value=values.astype(float)), target


def build_episode_rows(study, rng):
    """Sample a forecasting task and build its rows, or return None if it has no labeled sample."""
    target = next(iter(study.targets.values()))
    horizon = int(rng.choice([1, 2, 3, 7, 14], p=[0.82, 0.04, 0.04, 0.08, 0.02]))
    if target.per_day == "each" and rng.random() < 0.7:
        horizon = 0
    elif rng.random() < 0.1:
        span = TargetSpan(int(rng.choice([7, 7, 7, 3, 14])), rng.choice(["mean", "mean", "worst"]))
        target = target.with_span(span)
        horizon = 1
    if study.answers.filter(item=target.column).is_empty():
        return None
    samples = SampleBuilder(study).build_labeled_samples(target, horizon)
    is_known, is_labeled = _split_episode(samples, len(study.participants), rng)
    if not is_labeled.any():
        return None

    max_sample_count = MAX_ROWS_PER_EPISODE // len(target.edges)
    labeled = samples[np.sort(rng.permutation(np.flatnonzero(is_labeled))[:max_sample_count])]
    cohort = CohortStatistics.from_samples(samples[is_known])
    long_run_features, recent_features = build_prior_features(labeled, cohort)
    features = long_run_features + recent_features
    exceeds_threshold = encode_threshold_exceedance(labeled.level, labeled.level_count).ravel()
    row_count = len(exceeds_threshold)
    long_run_counts = [len(long_run_features.odd), len(long_run_features.even)]
    rows = {
        "odd": stack_features(features.odd),
        "even": stack_features(features.even),
        "exceeds_threshold": exceeds_threshold,
        "weight": np.full(row_count, row_count**ROW_WEIGHT_EXPONENT),
        "long_run_feature_counts": np.tile(long_run_counts, (row_count, 1)),
    }
    return {key: values.astype(np.float32) for key, values in rows.items()}


def _split_episode(samples, participant_count, rng):
    """Return masks of the samples for the cohort statistics, and of those to train on."""
    person = samples.person
    if rng.random() < 0.12:  # Train on participants who are new to the cohort statistics.
        is_labeled = (rng.random(participant_count) < 0.4)[person]
        return ~is_labeled, is_labeled
    first_rows = person.searchsorted(person)
    counts = person.searchsorted(person, "right") - first_rows
    split_rows = first_rows + (counts * rng.uniform(0.5, 0.85)).astype(int)
    is_labeled = np.arange(len(person)) >= split_rows
    is_known = ~is_labeled & (samples.last_day <= samples.day[split_rows] - samples.horizon)
    return is_known, is_labeled
