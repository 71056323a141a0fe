"""Summaries of a model's concept scores on test windows, and of their fidelity to the teacher."""

from dataclasses import dataclass
from datetime import date

import numpy as np
import polars as pl

from mindcast.concepts import DeviationTeacher
from mindcast.evaluation.predictions import ModelPredictions
from mindcast.monitoring.data_sufficiency import has_baseline
from mindcast.samples.time_keys import build_key_columns
from mindcast.statistics.sensor_readings import (
    SensorReading,
    find_largest_deviations,
    summarize_driver,
)

MIN_FIDELITY_R2 = 0.5
MIN_TEACHER_SPREAD = 0.05
MIN_TEACHER_AGREEMENT = 0.1
TIME_BIN_COUNT = 10
DEPENDENCE_BIN_COUNT = 8
BOX_PERCENTILES = (5, 25, 50, 75, 95)
LARGE_CONTRIBUTION_QUANTILE = 0.75


@dataclass(frozen=True)
class FidelityWarnings:
    """The concepts whose scores should not be interpreted, by cause."""

    low_fidelity: list[str]  # the model follows the teacher too loosely
    constant_teacher: list[str]
    # The teacher's scores do not rise as the sensors leave the participant's baseline.
    inconsistent_teacher: list[str]


@dataclass(frozen=True)
class ExampleConcept:
    """One concept's part in the example forecast."""

    name: str
    score: float
    # The reading that drives the contribution, if any. For a forecast that is not additive, the
    # readings furthest from the participant's baseline.
    readings: list[SensorReading]
    contribution: float | None = None  # in log-odds of the adverse outcome
    risk_without: float | None = None  # with the concept reset to the participant's baseline


@dataclass(frozen=True)
class ExampleForecast:
    """One test forecast, decomposed by concept."""

    participant: str
    date: date
    risk: float
    observed_label: str
    predicted_label: str
    concepts: list[ExampleConcept]
    # The log-odds from the usual level and from recent answers; None unless they are additive.
    history_logits: tuple[float, float] | None

    @property
    def is_additive(self) -> bool:
        """Whether `history_logits` and the contributions sum to the log-odds of `risk`."""
        return self.history_logits is not None


def build_concept_table(predictions: ModelPredictions) -> pl.DataFrame:
    """Build one row per concept and test answer; in a large study, for a sample of participants.

    The column `contribution` exists if the model has contributions. Its sign is such that positive
    values point to the adverse outcome.
    """
    task = predictions.task
    forecast = predictions.forecast
    teacher_scores = predictions.teacher_scores
    assert teacher_scores is not None
    mask = teacher_scores.sample_mask
    samples = task.test_samples[mask]
    answers = pl.DataFrame(
        {
            "participant": samples.person,
            "day": samples.day,
            "is_adverse": task.is_adverse[mask],
            "risk": task.outcome.compute_adverse_probability(forecast.probabilities[mask]),
        }
    )
    columns = {
        "teacher_score": teacher_scores.scores,
        "confidence": teacher_scores.confidence,
        "score": predictions.concept_scores,
    }
    if forecast.contributions is not None:
        columns["contribution"] = forecast.contributions * task.target.adverse_sign
    columns = {name: values[mask].astype(float) for name, values in columns.items()}
    columns["deviation"] = DeviationTeacher().annotate(samples.windows, samples.windows).score
    return pl.concat(
        answers.with_columns(
            concept=pl.lit(concept), **{name: values[:, index] for name, values in columns.items()}
        )
        for index, concept in enumerate(samples.windows.concepts)
    ).fill_nan(None)


def compute_concept_fidelity(concept_table: pl.DataFrame) -> pl.DataFrame:
    """Compute each concept's R² against the teacher, and diagnostics of the teacher itself."""
    teacher_score = pl.col("teacher_score")
    has_both_scores = teacher_score.is_not_null() & pl.col("score").is_not_null()
    mean_squared_error = (pl.col("score") - teacher_score).pow(2).mean()
    teacher_variance = teacher_score.filter(has_both_scores).var(ddof=0)
    spread = teacher_score.quantile(0.95) - teacher_score.quantile(0.05)
    return (
        concept_table.group_by("concept", maintain_order=True)
        .agg(
            r2=pl.when(spread > 0).then(1 - mean_squared_error / teacher_variance),
            null_rate=teacher_score.is_null().mean(),
            confidence=pl.col("confidence").filter(teacher_score.is_not_null()).mean(),
            spread=spread,
            agreement=pl.corr("teacher_score", "deviation", method="spearman"),
        )
        .fill_nan(None)
    )


def find_fidelity_warnings(fidelity: pl.DataFrame) -> FidelityWarnings:
    """Check the result of `compute_concept_fidelity` against its thresholds."""

    def select_concepts(predicate: pl.Expr) -> list[str]:
        return fidelity.filter(predicate)["concept"].to_list()

    return FidelityWarnings(
        low_fidelity=select_concepts(pl.col("r2").fill_null(0) < MIN_FIDELITY_R2),
        constant_teacher=select_concepts(pl.col("spread").fill_null(0) < MIN_TEACHER_SPREAD),
        inconsistent_teacher=select_concepts(pl.col("agreement") < MIN_TEACHER_AGREEMENT),
    )


def summarize_by_class(concept_table: pl.DataFrame, column: str = "score") -> pl.DataFrame:
    """Compute box-plot percentiles of `column` by class, with the mean difference and Cohen's d."""
    values = pl.col(column)
    summary = (
        concept_table.drop_nulls(column)
        .group_by("concept", "is_adverse", maintain_order=True)
        .agg(
            *(values.quantile(q / 100, "linear").alias(f"q{q}") for q in BOX_PERCENTILES),
            mean=values.mean(),
            sum_of_squares=(values - values.mean()).pow(2).sum(),
            count=pl.len(),
        )
    )
    class_sign = 2 * pl.col("is_adverse") - 1
    mean_difference = pl.when(pl.len() == 2).then((pl.col("mean") * class_sign).sum())
    pooled_sd = (pl.col("sum_of_squares").sum() / (pl.col("count").sum() - 2.0)).sqrt()
    return summary.with_columns(
        mean_difference=mean_difference.over("concept"),
        cohens_d=(mean_difference / pooled_sd).over("concept"),
    )


def compute_trajectories(concept_table: pl.DataFrame) -> pl.DataFrame:
    """Average the score and the risk in equal fractions of each participant's test period."""
    day = pl.col("day")
    position = ((day - day.min() + 0.5) / (day.max() - day.min() + 1)).over("participant")
    return _average_by_bin(concept_table, (position * TIME_BIN_COUNT).floor()).with_columns(
        start=pl.col("bin") / TIME_BIN_COUNT, end=(pl.col("bin") + 1) / TIME_BIN_COUNT
    )


def compute_dependence(concept_table: pl.DataFrame) -> pl.DataFrame:
    """Average the risk in quantile bins of the score."""
    rank_fraction = ((pl.col("score").rank("ordinal") - 1) / pl.len()).over("concept")
    bins = (rank_fraction * DEPENDENCE_BIN_COUNT).floor()
    return _average_by_bin(concept_table.drop_nulls("score"), bins)


def select_example_index(predictions: ModelPredictions) -> int:
    """Select the test answer to explain: as in the paper, the true positive with the median risk.

    The candidates are the first non-empty set of: true positives with a large sensor contribution,
    true positives with sensing, answers with sensing, and all answers with concept scores.
    """
    task = predictions.task
    assert predictions.teacher_scores is not None
    has_scores = predictions.teacher_scores.sample_mask
    risk = predictions.risk
    has_sensing = has_scores.copy()
    has_sensing[has_scores] = has_baseline(task.test_samples.windows[has_scores])
    is_true_positive = has_sensing & task.is_adverse & (risk > 0.5)
    candidate_masks = [is_true_positive, has_sensing, has_scores]
    if predictions.forecast.contributions is not None:
        contribution = predictions.forecast.contributions.sum(axis=1) * task.target.adverse_sign
        is_large = contribution > np.quantile(contribution, LARGE_CONTRIBUTION_QUANTILE)
        candidate_masks.insert(0, is_true_positive & is_large)
    candidates = np.flatnonzero(next(mask for mask in candidate_masks if mask.any()))
    return int(candidates[np.argsort(risk[candidates], kind="stable")[len(candidates) // 2]])


def build_example_forecast(
    predictions: ModelPredictions, participant_ids: tuple[str, ...]
) -> ExampleForecast:
    """Decompose the forecast that `select_example_index` selects."""
    forecast = predictions.forecast
    outcome = predictions.task.outcome
    row = select_example_index(predictions)
    sample = predictions.task.test_samples[row : row + 1]
    sign = sample.target.adverse_sign

    history_logits = None
    if not (forecast.usual is None or forecast.recent is None or forecast.contributions is None):
        history_logits = (
            sign * forecast.usual[row, outcome.threshold_index],
            sign * forecast.recent[row, outcome.threshold_index],
        )

    concepts = []
    for index, name in enumerate(sample.windows.concepts):
        score = predictions.concept_scores[row, index]
        if history_logits is None:
            readings = find_largest_deviations(sample.windows, 0, name)
            concepts.append(ExampleConcept(name, score, readings))
            continue
        assert forecast.contributions is not None and forecast.drivers is not None
        driver = summarize_driver(sample.windows, 0, forecast.drivers[row, index])
        probabilities_without = forecast.predict_without_concept(index)[row]
        concepts.append(
            ExampleConcept(
                name=name,
                score=score,
                readings=[driver] if driver else [],
                contribution=sign * forecast.contributions[row, index],
                risk_without=float(outcome.compute_adverse_probability(probabilities_without)),
            )
        )

    keys = build_key_columns(sample.person, sample.day, sample.second, participant_ids)
    return ExampleForecast(
        participant=keys["participant"].item(),
        date=keys["date"].item(),
        risk=float(outcome.compute_adverse_probability(forecast.probabilities[row])),
        observed_label=sample.target.labels[sample.level[0]],
        predicted_label=sample.target.labels[predictions.predicted[row]],
        concepts=concepts,
        history_logits=history_logits,
    )


def _average_by_bin(concept_table: pl.DataFrame, bins: pl.Expr) -> pl.DataFrame:
    groups = concept_table.group_by("concept", bin=bins, maintain_order=True)
    return groups.agg(pl.col("score", "risk").mean())
