"""Compare language models on held-out text and on the pairs of held-out participants."""

import logging
import random
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl
from scipy.stats import rankdata

from mindcast.assessment.ablation import CLASSIFICATION_METRICS
from mindcast.assessment.calibration import ScoreCalibration, compute_clipped_logits
from mindcast.assessment.reasoning import build_yes_no_question
from mindcast.assessment.self_refine import measure_perplexity
from mindcast.evaluation.metrics import compute_metrics
from mindcast.finetuning.lineage import describe_training, read_training_group_keys
from mindcast.finetuning.pairs import TrainingPair, collect_group_keys
from mindcast.llm import LLM, Failure
from mindcast.statistics.bootstrap import ClusterBootstrap
from mindcast.utils.errors import InputError

logger = logging.getLogger(__name__)

# Without a calibration, a model's bias towards "Yes" or "No" would determine its F1 and recall.
MAX_CALIBRATION_PAIRS = 20
MIN_INTERVAL_WIDTH = 1e-9
UNDEFINED_INTERVAL = (np.nan, np.nan, np.nan)

type MetricColumns = dict[str, float | None]
type ComparisonRow = dict[str, str | float | None]


@dataclass(frozen=True)
class _ComparisonPairs:
    """The labeled pairs that a comparison uses."""

    original: list[TrainingPair]  # Held out, without understatement.
    understated: list[TrainingPair]  # Held-out counterfactual variants.
    training: list[TrainingPair]  # All training pairs without understatement.
    calibration: list[TrainingPair]  # A sample of `training`.

    @classmethod
    def from_pairs(cls, pairs: Sequence[TrainingPair], max_count: int | None, seed: int) -> Self:
        labeled = [pair for pair in pairs if pair.label is not None]
        original = [pair for pair in labeled if pair.held_out and not pair.variant]
        understated = [pair for pair in labeled if pair.held_out and pair.variant]
        training = [pair for pair in labeled if not pair.held_out and not pair.variant]
        calibration_count = min(MAX_CALIBRATION_PAIRS, max_count or MAX_CALIBRATION_PAIRS)
        return cls(
            original=_sample_items(original, max_count, seed),
            understated=_sample_items(understated, max_count, seed),
            training=training,
            calibration=_sample_items(training, calibration_count, seed),
        )

    @property
    def test(self) -> list[TrainingPair]:
        """The original pairs followed by the understated ones."""
        return self.original + self.understated


def compare_language_models(
    models: Sequence[LLM],
    pairs: Sequence[TrainingPair],
    corpus: pl.DataFrame | None,
    max_pairs: int | None,
    max_passages: int,
    seed: int,
) -> pl.DataFrame:
    """Score each model, in one row each. AUC gains are relative to the first model.

    If the pairs come from a study, a last row scores the week's mean answer as a baseline.
    """
    if not models or max_passages < 1 or (max_pairs is not None and max_pairs < 1):
        raise InputError("Name at least one model, and keep `most` and `passages` above 0.")
    _validate_held_out_pairs(models, pairs, has_corpus=corpus is not None)
    selected = _ComparisonPairs.from_pairs(pairs, max_pairs, seed)
    passages_by_kind = {} if corpus is None else _sample_passages(corpus, max_passages, seed)

    rows = []
    scores_by_row = []
    for llm in models:
        model_name = llm.settings.name
        logger.info("Scoring %s on %d pairs", model_name, len(selected.test))
        logits = _compute_yes_logits(llm, selected.calibration + selected.test)
        calibration_scores, scores = np.split(logits, [len(selected.calibration)])
        calibration = ScoreCalibration.fit(calibration_scores, _get_labels(selected.calibration))
        row: ComparisonRow = {"model": model_name, "training": describe_training(model_name)}
        for kind, passages in passages_by_kind.items():
            row[f"{kind}_perplexity"] = measure_perplexity(llm, passages)
        rows.append(row | _score_test_pairs(selected, scores, calibration, seed))
        scores_by_row.append(scores)
        llm.unload()  # Otherwise the weights of two models would be in memory at once.

    if selected.original and selected.original[0].reference is not None:
        training_means = np.array([pair.reference for pair in selected.training])
        calibration = ScoreCalibration.fit(training_means, _get_labels(selected.training))
        scores = np.array([pair.reference for pair in selected.test], float)
        row = {"model": "this week's mean", "training": "logistic fit"}
        rows.append(row | _score_test_pairs(selected, scores, calibration, seed))
        scores_by_row.append(scores)

    first_scores, *other_scores = (scores[: len(selected.original)] for scores in scores_by_row)
    for row, scores in zip(rows[1:], other_scores, strict=True):
        row.update(compute_auc_gain(selected.original, scores, first_scores, seed))
    return pl.DataFrame(rows, infer_schema_length=None)


def score_pairs(
    pairs: Sequence[TrainingPair], scores: np.ndarray, predicted_risk: np.ndarray, seed: int
) -> MetricColumns:
    """Compute each metric with its `_low` and `_high` bounds, on the pairs with a finite score."""
    is_scored = np.isfinite(scores)
    columns: MetricColumns = {"cases": len(scores), "scored": int(is_scored.sum())}
    bootstrap, draws = _bootstrap_metrics(pairs, is_scored, scores, predicted_risk, seed)
    for name in CLASSIFICATION_METRICS:
        interval = bootstrap.compute_bounded_interval(draws[name]) if bootstrap else None
        columns |= _build_interval_columns(name, interval or UNDEFINED_INTERVAL)
    return columns


def compute_auc_gain(
    pairs: Sequence[TrainingPair], scores: np.ndarray, baseline_scores: np.ndarray, seed: int
) -> MetricColumns:
    """Compute the paired difference in AUC, on the pairs for which both scores are finite."""
    is_scored = np.isfinite(scores) & np.isfinite(baseline_scores)
    predicted_risk = np.ones(len(scores), bool)  # The AUC does not depend on it.
    bootstrap, draws = _bootstrap_metrics(pairs, is_scored, scores, predicted_risk, seed)
    if not bootstrap:
        return _build_interval_columns("auc_gain", UNDEFINED_INTERVAL)
    _, baseline_draws = _bootstrap_metrics(pairs, is_scored, baseline_scores, predicted_risk, seed)
    interval = bootstrap.compute_bounded_interval(draws["auc"] - baseline_draws["auc"], -1)
    return _build_interval_columns("auc_gain", interval)


def _validate_held_out_pairs(
    models: Sequence[LLM], pairs: Sequence[TrainingPair], has_corpus: bool
) -> None:
    held_out = [pair for pair in pairs if pair.held_out and pair.label is not None]
    if not held_out and not has_corpus:
        raise InputError(
            "No held-out reply begins with Yes or No, so there is no outcome to score. "
            "Use pairs with such replies, or pass a `corpus` to compare only perplexity."
        )
    held_out_keys = collect_group_keys(held_out)
    for llm in models:
        if read_training_group_keys(llm.settings.name) & held_out_keys:
            raise InputError(
                f"{llm.settings.name} was fine-tuned on people or records that these pairs hold "
                "out. Compare it on the pairs that it was fine-tuned from."
            )


def _sample_passages(corpus: pl.DataFrame, max_count: int, seed: int) -> dict[str, list[str]]:
    """Sample held-out passages of each kind."""
    groups = corpus.filter("held_out").sort("kind", maintain_order=True).partition_by("kind")
    return {
        group["kind"][0]: _sample_items(group["text"].to_list(), max_count, seed)
        for group in groups
    }


def _compute_yes_logits(llm: LLM, pairs: Sequence[TrainingPair]) -> np.ndarray:
    """Compute the logit of "Yes" for each prompt, or NaN where the request failed."""
    answers = llm.ask([build_yes_no_question(pair.prompt) for pair in pairs])
    probabilities = [None if isinstance(answer, Failure) else answer[0] for answer in answers]
    return compute_clipped_logits(probabilities)


def _score_test_pairs(
    selected: _ComparisonPairs, scores: np.ndarray, calibration: ScoreCalibration, seed: int
) -> MetricColumns:
    """Score the original and the understated pairs. `scores` follows `selected.test`."""
    original_scores, understated_scores = np.split(scores, [len(selected.original)])
    columns: MetricColumns = {"calibration_pairs": calibration.weeks}
    for prefix, pairs, pair_scores in (
        ("", selected.original, original_scores),
        ("understated_", selected.understated, understated_scores),
    ):
        metrics = score_pairs(pairs, pair_scores, calibration.predict_risk(pair_scores), seed)
        columns |= {prefix + name: value for name, value in metrics.items()}
    return columns


def _bootstrap_metrics(
    pairs: Sequence[TrainingPair],
    is_scored: np.ndarray,
    scores: np.ndarray,
    predicted_risk: np.ndarray,
    seed: int,
) -> tuple[ClusterBootstrap | None, dict[str, np.ndarray]]:
    """Resample participants, or else records. Returns (None, {}) if no pair is scored."""
    if not is_scored.any():
        return None, {}
    clusters = np.array([pair.group_keys[-1] for pair in pairs])[is_scored]
    bootstrap = ClusterBootstrap.from_participants(clusters, seed)
    levels = _get_labels(pairs)[is_scored].astype(int)
    predicted = predicted_risk[is_scored].astype(int)
    # Only the order of the scores matters for these metrics, so ranks stand in for probabilities.
    ranks = rankdata(scores[is_scored]) / is_scored.sum()
    probabilities = np.c_[1 - ranks, ranks]
    ranges = np.c_[predicted, predicted]
    is_adverse_level = np.array([False, True])
    draws = compute_metrics(bootstrap, levels, probabilities, predicted, ranges, is_adverse_level)
    return bootstrap, draws


def _build_interval_columns(name: str, interval: Sequence[float]) -> MetricColumns:
    """Name an estimate and its bounds, with None for NaN.

    The bounds of a zero-width interval are omitted. It arises when a few participants all agree,
    and does not show that the estimate is precise.
    """
    estimate, low, high = interval
    if not high - low > MIN_INTERVAL_WIDTH:
        low = high = np.nan
    values = {name: estimate, f"{name}_low": low, f"{name}_high": high}
    return {column: None if np.isnan(value) else float(value) for column, value in values.items()}


def _get_labels(pairs: Sequence[TrainingPair]) -> np.ndarray:
    return np.array([pair.label for pair in pairs], bool)


def _sample_items[Item](items: list[Item], max_count: int | None, seed: int) -> list[Item]:
    return random.Random(seed).sample(items, min(max_count or len(items), len(items)))
