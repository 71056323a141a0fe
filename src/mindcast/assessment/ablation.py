"""The paper's ablation, run through the evaluation pipeline.

Participant-weeks are the samples, and each variant of the method is a model.
"""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import fmean

import numpy as np
import polars as pl

from mindcast.assessment.consistency import compute_consistency_metrics, load_encoder
from mindcast.assessment.fact_text import (
    RAW_LINE_FORMAT,
    SUMMARY_LINE_FORMAT,
    describe_fact,
    format_behaviour,
    format_daily_json,
    select_behaviour_facts,
)
from mindcast.assessment.facts import ParticipantWeek
from mindcast.assessment.reasoning import (
    AssessmentTrace,
    ReasoningConfig,
    WeekAssessor,
    select_evidence,
)
from mindcast.assessment.retrieval import FactRetriever
from mindcast.assessment.risk import get_risk_labels, has_clinician_ratings, split_labeled_weeks
from mindcast.assessment.risk_models import CalibratedScoreModel, StackedRiskModel
from mindcast.assessment.self_refine import (
    RefinementResult,
    count_tokens,
    measure_perplexity,
    refine_line_format,
)
from mindcast.assessment.serialization import JSONObject, serialize_run
from mindcast.assessment.settings import AssessmentSettings
from mindcast.evaluation.runner import GridRunner
from mindcast.evaluation.scoring import TaskResult, build_score_table
from mindcast.evaluation.tasks import ForecastTask
from mindcast.llm import LLM
from mindcast.models import MODELS, SKILL_BASELINE_MODEL
from mindcast.samples import Samples
from mindcast.samples.weeks import WeeklyItemSummary, read_item_answers
from mindcast.study import Study
from mindcast.study.cadence import DAYS_PER_WEEK
from mindcast.utils.errors import InputError, validate_choices

logger = logging.getLogger(__name__)

CLASSIFICATION_METRICS = ("auc", "accuracy", "precision", "recall", "f1")
# Raw formats are long and their perplexity varies little, so it is measured on a sample.
PERPLEXITY_WEEK_COUNT = 3
PERPLEXITY_CHARACTER_COUNT = 6000
# The two references, which use no language model.
MEAN_REFERENCE = "this week's mean"
FORECAST_REFERENCE = "personal's forecast"

type RiskModel = StackedRiskModel | CalibratedScoreModel


@dataclass(frozen=True)
class AblationVariant:
    """The components of the method that a variant uses."""

    behaviour_format: str | None  # "raw", "summary" or "refined"; None omits the sensors
    is_causal: bool = False
    include_forecast: bool = False  # whether the prompt contains the forecast
    is_stacked: bool = False  # whether the verdict starts from the forecast


VARIANTS = {
    "records": AblationVariant(None),
    "raw": AblationVariant("raw"),
    "raw+causal": AblationVariant("raw", is_causal=True),
    "summary": AblationVariant("summary"),
    "summary+causal": AblationVariant("summary", is_causal=True),
    "refined": AblationVariant("refined"),
    "refined+causal": AblationVariant("refined", is_causal=True),
    "refined+forecast": AblationVariant("refined", include_forecast=True),
    "default": AblationVariant("refined", is_causal=True, is_stacked=True),
}


@dataclass(frozen=True, eq=False)
class AblationResult:
    """The outcome of `run_ablation`. The dictionaries are keyed by variant or reference."""

    retriever: FactRetriever
    run_record: JSONObject
    task_result: TaskResult
    diagnostics: dict[str, dict[str, float]]  # the columns that the pipeline does not compute
    raw_scores: dict[str, np.ndarray]  # uncalibrated, of shape (n_test_weeks,)
    formats: pl.DataFrame
    refinement: RefinementResult
    counts: dict[str, int]

    @cached_property
    def scores(self) -> pl.DataFrame:
        """One row for each variant, with its metrics and their confidence intervals."""
        rows: dict[str, dict[str, object]] = {
            name: {"variant": name, **columns} for name, columns in self.diagnostics.items()
        }
        for score in build_score_table([self.task_result]).fill_nan(None).to_dicts():
            metric = score["metric"]
            if score["model"] in rows and metric in CLASSIFICATION_METRICS:
                rows[score["model"]] |= {
                    metric: score["value"],
                    f"{metric}_low": score["low"],
                    f"{metric}_high": score["high"],
                }
        draws = self.task_result.metric_draws
        for name, row in rows.items():
            gain_draws = draws[name]["auc"] - draws[FORECAST_REFERENCE]["auc"]
            gain, low, high = self.task_result.bootstrap.compute_bounded_interval(gain_draws, -1)
            row |= {"auc_gain": gain, "auc_gain_low": low, "auc_gain_high": high}
        return pl.DataFrame(list(rows.values()), infer_schema_length=None).fill_nan(None)

    @cached_property
    def predictions(self) -> pl.DataFrame:
        """One row for each variant and test week."""
        test_weeks = self.task_result.task.test_samples
        outcome = self.retriever.outcome
        participants = pl.Series(self.retriever.study.participants).gather(test_weeks.person)
        tables = []
        for name, raw_scores in self.raw_scores.items():
            predictions = self.task_result.predictions[name]
            level_probabilities = predictions.forecast.probabilities
            columns = {
                "participant": participants,
                "week_end": pl.Series(test_weeks.origin_day).cast(pl.Date),
                "variant": name,
                "observed": get_risk_labels(test_weeks).astype(int),
                "score": raw_scores,
                "probability": outcome.compute_adverse_probability(level_probabilities),
                "risk": outcome.adverse_level_mask[predictions.predicted].astype(int),
            }
            tables.append(pl.DataFrame(columns).fill_nan(None))
        return pl.concat(tables)


def run_ablation(
    study: Study,
    llm: LLM,
    settings: AssessmentSettings,
    variant_names: Sequence[str],
    max_test_weeks: int | None,
    encoder_name: str | None,
    seed: int,
) -> AblationResult:
    """Score the named variants and both references on at most `max_test_weeks` test weeks."""
    validate_choices("variant", variant_names, VARIANTS)
    if max_test_weeks is not None and max_test_weeks < 1:
        raise InputError(f"The option `weeks` must be 1 or more, not {max_test_weeks}.")
    full_task = split_labeled_weeks(study)
    task = _subsample_test_weeks(full_task, max_test_weeks, seed)
    test_weeks = task.test_samples
    (fold,) = task.folds
    embed_texts = load_encoder(encoder_name) if encoder_name else None
    retriever = FactRetriever(study, llm.settings.allow_remote)
    refinement = refine_line_format(llm, settings.refine)
    line_formats = {
        "raw": RAW_LINE_FORMAT,
        "summary": SUMMARY_LINE_FORMAT,
        "refined": refinement.line_format,
    }

    logger.info("Scoring %d variants on %d test weeks", len(variant_names), len(test_weeks))
    assessors = {
        name: _build_assessor(VARIANTS[name], llm, retriever, line_formats, settings.tau)
        for name in variant_names
    }
    models = _build_risk_models(study, assessors, settings.calibration_weeks)
    baseline = {SKILL_BASELINE_MODEL: MODELS[SKILL_BASELINE_MODEL]}
    all_predictions, failures = GridRunner(seed).fit_models([task], {**baseline, **models})
    if failures:
        raise InputError(f"The experiments could not be finished: {failures[0]}.")
    predictions = {entry.model_name: entry for entry in all_predictions}

    raw_scores = {}
    diagnostics = {}
    for name, model in models.items():
        if isinstance(model, CalibratedScoreModel):
            raw_scores[name] = model.compute_scores(test_weeks)
        else:  # a stacked model queries the LLM about a test week only if its weight is not 0
            level_probabilities = predictions[name].forecast.probabilities
            raw_scores[name] = retriever.outcome.compute_adverse_probability(level_probabilities)
        has_score = np.isfinite(raw_scores[name])
        state, _ = model.fit(task.samples[fold.training], fold.validation[fold.training], seed)
        counts: dict[str, float] = {"cases": len(test_weeks), "scored": int(has_score.sum())}
        diagnostics[name] = counts | state.diagnostics

        variant = VARIANTS.get(name)
        if embed_texts and variant and variant.is_causal and not variant.is_stacked:
            traces = assessors[name].assess_samples(test_weeks[has_score])
            embeddings = embed_texts([_format_evidence(trace) for trace in traces])
            verdicts = retriever.outcome.adverse_level_mask[predictions[name].predicted]
            diagnostics[name] |= compute_consistency_metrics(embeddings, verdicts[has_score], seed)

    participant_weeks = retriever.build_weeks(test_weeks.person, test_weeks.origin_day)
    formats = measure_formats(llm, participant_weeks, line_formats)
    run_record = serialize_run(study, llm, settings, refinement)
    return AblationResult(
        retriever=retriever,
        run_record=run_record | {"encoder": encoder_name, "seed": seed},
        task_result=TaskResult(task, predictions, seed),
        diagnostics=diagnostics,
        raw_scores=raw_scores,
        formats=formats,
        refinement=refinement,
        counts=_count_weeks(full_task, test_weeks),
    )


def measure_formats(
    llm: LLM, weeks: list[ParticipantWeek], line_formats: dict[str, str]
) -> pl.DataFrame:
    """Return the mean token count and the perplexity of the behaviour text in each format."""
    texts_by_format = {"json": [format_daily_json(week) for week in weeks]}
    for name, line_format in line_formats.items():
        texts_by_format[name] = [
            format_behaviour(select_behaviour_facts(week, line_format), line_format)
            for week in weeks
        ]
    lengths = np.array([len(text) for text in texts_by_format["json"]])
    longest_indices = np.argsort(-lengths, kind="stable")[:PERPLEXITY_WEEK_COUNT]
    rows = []
    for name, texts in texts_by_format.items():
        token_count = fmean(count_tokens(llm, text) for text in texts)
        excerpts = [texts[index][:PERPLEXITY_CHARACTER_COUNT] for index in longest_indices]
        perplexity = measure_perplexity(llm, excerpts)
        rows.append({"format": name, "tokens": token_count, "perplexity": perplexity})
    return pl.DataFrame(rows)


def _build_assessor(
    variant: AblationVariant,
    llm: LLM,
    retriever: FactRetriever,
    line_formats: dict[str, str],
    tau: float,
) -> WeekAssessor:
    line_format = line_formats[variant.behaviour_format] if variant.behaviour_format else None
    config = ReasoningConfig(line_format, variant.is_causal, tau, score_diary=variant.is_stacked)
    return WeekAssessor(llm, replace(retriever, include_forecast=variant.include_forecast), config)


def _build_risk_models(
    study: Study, assessors: dict[str, WeekAssessor], calibration_weeks: int
) -> dict[str, RiskModel]:
    """Return a model for each variant, followed by the two references."""

    def compute_signed_mean(weeks: Samples) -> np.ndarray:
        answers = read_item_answers(study, weeks.target.name)
        item = WeeklyItemSummary.from_answers(
            answers, weeks.person, weeks.origin_day, DAYS_PER_WEEK
        )
        return item.mean * weeks.target.adverse_sign

    has_ratings = has_clinician_ratings(study)
    models: dict[str, RiskModel] = {}
    for name, assessor in assessors.items():
        if VARIANTS[name].is_stacked:
            models[name] = StackedRiskModel(assessor, calibration_weeks, has_ratings)
        else:
            models[name] = CalibratedScoreModel(assessor.compute_logits, calibration_weeks)
    models[MEAN_REFERENCE] = CalibratedScoreModel(compute_signed_mean)
    models[FORECAST_REFERENCE] = StackedRiskModel(has_ratings=has_ratings)
    return models


def _subsample_test_weeks(task: ForecastTask, max_count: int | None, seed: int) -> ForecastTask:
    """Return `task` with a random sample of at most `max_count` of its test weeks."""
    (fold,) = task.folds
    selected_rows = np.random.default_rng(seed).permutation(np.flatnonzero(fold.test))[:max_count]
    test_mask = np.isin(range(len(fold.test)), selected_rows)
    return replace(task, folds=[replace(fold, test=test_mask)])


def _count_weeks(full_task: ForecastTask, test_weeks: Samples) -> dict[str, int]:
    return {
        "weeks with an outcome": len(full_task.samples),
        "training weeks": int(full_task.folds[0].training.sum()),
        "test weeks": len(full_task.test_samples),
        "test weeks used": len(test_weeks),
        "test weeks at risk": int(get_risk_labels(test_weeks).sum()),
        "test participants": len(set(test_weeks.person)),
    }


def _format_evidence(trace: AssessmentTrace) -> str:
    """Return the evidence and the kept links as text, without the verdict."""
    fact_lines = [f"{describe_fact(fact)}." for fact in select_evidence(trace)]
    link_lines = [str(link) for link in trace.links if link.is_kept]
    return "\n".join([*fact_lines, *link_lines])
