"""The statistical analyses of Jean et al., on the predictions of their two learners."""

from collections.abc import Iterator

import numpy as np
import polars as pl
lazy from scipy import stats

from mindcast.evaluation.predictions import ModelPredictions
from mindcast.models import DEFAULT_MODEL, SKILL_BASELINE_MODEL
from mindcast.models.metrics import compute_classification_metrics, compute_metrics_from_confusion
from mindcast.statistics.bootstrap import ALPHA

# The paper's 1,000 draws cannot resolve its own significance threshold of 0.05 / 120.
RANDOM_GUESS_DRAW_COUNT = 20_000
# The pairs of columns that are correlated, by kind of task.
CORRELATED_COLUMNS = {
    "ordinal": (("imbalance", "mamae"), ("imbalance", "mae"), ("mamae", "mae")),
    "binary": (
        ("imbalance", "balanced_accuracy"),
        ("imbalance", "accuracy"),
        ("balanced_accuracy", "accuracy"),
    ),
}
FACTOR_LABELS = {"model": "learners", "horizon": "horizons", "item": "items"}
TEST_SCHEMA = {
    "task": pl.String,
    "test": pl.String,
    "of": pl.String,
    "statistic": pl.Float64,
    "p": pl.Float64,
}


def compute_class_imbalance(levels: np.ndarray, level_count: int) -> float:
    """Compute the fraction of the most frequent level minus that of the least frequent."""
    return float(np.ptp(np.bincount(levels, minlength=level_count)) / len(levels))


def simulate_random_guess_errors(
    training_levels: np.ndarray, test_levels: np.ndarray, level_count: int, seed: int
) -> np.ndarray:
    """Simulate the MAMAE of guessing each test level from the training frequencies."""
    frequencies = np.bincount(training_levels, minlength=level_count) / len(training_levels)
    observed_counts = np.bincount(test_levels, minlength=level_count)
    confusion = np.random.default_rng(seed).multinomial(
        observed_counts, frequencies, (RANDOM_GUESS_DRAW_COUNT, level_count)
    )
    return compute_metrics_from_confusion(confusion, np.ones(level_count, bool))["mamae"]


def compare_with_random_guess(fits: list[ModelPredictions], seed: int) -> pl.DataFrame:
    """Test each fit against random guessing, with Bonferroni's correction over `fits`.

    With two levels, MAMAE equals 1 − balanced accuracy, so one test serves both kinds of task.
    """
    rows = []
    for fit in fits:
        task = fit.task
        samples = task.test_samples
        training_levels = task.samples.level[task.folds[-1].training]
        guess_errors = simulate_random_guess_errors(
            training_levels, samples.level, samples.level_count, seed
        )
        threshold = np.quantile(guess_errors, ALPHA / len(fits), method="lower")
        metrics = compute_classification_metrics(samples, fit.predicted)
        rows.append(
            {
                **fit.key,
                "item": task.item_name,
                "task": "binary" if samples.level_count == 2 else "ordinal",
                "mamae": metrics["mamae"],
                "mae": metrics["mae"],
                "balanced_accuracy": metrics["balanced_accuracy"],
                "accuracy": metrics["accuracy"],
                "balanced_error": metrics["mamae"] / (samples.level_count - 1),
                "imbalance": compute_class_imbalance(task.samples.level, samples.level_count),
                "guess_median": np.median(guess_errors),
                "guess_threshold": threshold,
                "beats_guess": bool(metrics["mamae"] < threshold),
            }
        )
    return pl.DataFrame(rows or {"target": [], "task": []})


def select_comparison_errors(scores: pl.DataFrame, guess_table: pl.DataFrame) -> pl.DataFrame:
    """Select the MAMAE of the fits in `guess_table`, and of the baseline and default models."""
    model_names = [*guess_table["model"], SKILL_BASELINE_MODEL, DEFAULT_MODEL]
    tasks = guess_table.select("target", "horizon").unique()
    return (
        scores.filter(pl.col("model").is_in(model_names), metric="mamae")
        .join(tasks, on=["target", "horizon"], maintain_order="left")
        .select("target", "horizon", "model", "value")
    )


def pair_ordinal_with_binary(guess_table: pl.DataFrame) -> pl.DataFrame:
    """Pair the scale-normalized balanced errors of each item's ordinal and binary tasks."""
    keys = ["item", "horizon", "model"]
    ordinal = guess_table.filter(task="ordinal").select(*keys, ordinal="balanced_error")
    binary = guess_table.filter(task="binary").select(*keys, binary="balanced_error")
    return ordinal.join(binary, on=keys, maintain_order="left")


def compute_mean_error_difference(pairs: pl.DataFrame) -> float:
    """Average the ordinal minus the binary error over the result of `pair_ordinal_with_binary`."""
    return float((pairs["ordinal"] - pairs["binary"]).to_numpy().mean())


def run_hypothesis_tests(guess_table: pl.DataFrame) -> pl.DataFrame:
    """Run each of the paper's tests for which `guess_table` has enough rows."""
    rows = []
    for (task_kind,), fits in guess_table.group_by("task", maintain_order=True):
        results = [*_test_factors(fits), *_test_correlations(fits, CORRELATED_COLUMNS[task_kind])]
        rows += [(task_kind, *result) for result in results]
    return pl.DataFrame(rows, TEST_SCHEMA, orient="row")


def compute_label_fractions(fit: ModelPredictions) -> pl.DataFrame:
    """Compute each level's fraction of each part of the split."""
    samples = fit.task.samples
    fold = fit.task.folds[-1]
    part_masks = {
        "training": fold.training & ~fold.validation,
        "validation": fold.validation,
        "test": fit.task.test_mask,
    }
    rows = []
    for part, mask in part_masks.items():
        counts = np.bincount(samples.level[mask], minlength=samples.level_count)
        rows += [
            {"target": samples.target.name, "part": part, "level": level, "fraction": fraction}
            for level, fraction in enumerate(counts / max(mask.sum(), 1))
        ]
    return pl.DataFrame(rows)


def _test_factors(fits: pl.DataFrame) -> Iterator[tuple[str, str, float, float]]:
    """Test each factor's effect on the balanced error, with the other factors as blocks."""
    for factor, label in FACTOR_LABELS.items():
        blocks = [other for other in FACTOR_LABELS if other != factor]
        # The prefix keeps a factor's value from colliding with the name of a block column.
        prefixed = fits.with_columns(pl.format("={}", factor).alias(factor))
        errors = prefixed.pivot(factor, index=blocks, values="balanced_error")
        errors = errors.drop(blocks).drop_nulls()
        groups = errors.to_numpy().T  # (n_factor_values, n_blocks)
        if len(errors) < 2 or not np.ptp(groups, axis=0).any():
            continue
        is_paired = len(groups) == 2
        test = stats.wilcoxon if is_paired else stats.friedmanchisquare
        statistic, p_value = test(*groups)
        yield "Wilcoxon" if is_paired else "Friedman", label, statistic, p_value


def _test_correlations(
    fits: pl.DataFrame, column_pairs: tuple[tuple[str, str], ...]
) -> Iterator[tuple[str, str, float, float]]:
    for first, second in column_pairs:
        if len(fits) > 2 and min(fits[first].n_unique(), fits[second].n_unique()) > 1:
            correlation, p_value = stats.spearmanr(fits[first], fits[second])
            yield "Spearman", f"{first} and {second}", correlation, p_value
