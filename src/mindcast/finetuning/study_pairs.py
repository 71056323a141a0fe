"""Build training pairs from a study's weeks, with exactly the prompts that `assess` sends."""

import json
import logging
import math
from collections import Counter
from dataclasses import dataclass, replace
from statistics import fmean

import numpy as np

from mindcast.assessment.fact_text import describe_fact, get_format_fields, select_leading_sensors
from mindcast.assessment.facts import ParticipantWeek
from mindcast.assessment.reasoning import (
    AssessmentTrace,
    ReasoningConfig,
    build_analysis_prompts,
    build_verdict_prompt,
    run_reasoning_chain,
)
from mindcast.assessment.reply_schemas import MAX_CITATIONS
from mindcast.assessment.retrieval import FactRetriever
from mindcast.assessment.risk import get_risk_labels, split_labeled_weeks
from mindcast.finetuning.pairs import (
    TrainingPair,
    compute_text_digest,
    sample_held_out_groups,
    sample_understatement_reasons,
)
from mindcast.llm import LLM
from mindcast.samples.outcomes import DECIMAL_PLACES

logger = logging.getLogger(__name__)

RULE_BASED_PROVENANCE = "machine-written: composed from the week's data and outcome"
CLUES_BY_REASON = {
    "personality": "Their answers are muted, as a reserved person's may be.",
    "stigma": "Every answer is at the best end, which may be a front.",
    "lack of awareness": "No answer is worse than their baseline, so a change may go unnoticed.",
}


@dataclass(frozen=True)
class _LabeledWeek:
    week: ParticipantWeek
    is_at_risk: bool
    metadata: TrainingPair  # Has every field except the prompt and the reply.


def build_study_pairs(
    retriever: FactRetriever,
    config: ReasoningConfig,
    teacher: LLM | None,
    held_out_fraction: float,
    seed: int,
    drop_counts: Counter[str],
) -> list[TrainingPair]:
    """Build pairs from all weeks of held-out participants, and the training weeks of the others.

    Each week also gets understated variants. The evidence in the prompts is selected by `teacher`,
    or by a rule if it is None. Weeks that are not used are counted in `drop_counts`.
    """
    labeled_weeks = _collect_labeled_weeks(retriever, held_out_fraction, seed, drop_counts)
    weeks = [labeled_week.week for labeled_week in labeled_weeks]
    if teacher:
        traces = run_reasoning_chain(teacher, retriever, weeks, config)
        provenance = f"model-written: {teacher.settings.name}"
    else:
        traces = [_build_rule_based_trace(retriever, week, config) for week in weeks]
        provenance = RULE_BASED_PROVENANCE

    pairs = []
    for labeled_week, trace in zip(labeled_weeks, traces, strict=True):
        if trace.failure:
            drop_counts["an analysis that failed"] += 1
        else:
            pairs += _build_week_pairs(retriever, config, labeled_week, trace, provenance)
    logger.info("Built %d pairs from %d weeks and variants", len(pairs), len(weeks))
    return pairs


def understate_week(
    retriever: FactRetriever, week: ParticipantWeek, reason: str
) -> ParticipantWeek:
    """Return `week` with its answers moved towards the best end, and its sensors unchanged.

    The diary and the forecast are removed, because they would reveal the true answers.
    """
    facts = week.get_facts("behaviour")
    for scale, fact in zip(retriever.scales, week.get_facts("record"), strict=True):
        if scale.worse and fact.has_value:
            # Without known bounds, the best observed answer stands for the best end of the scale.
            candidates = scale.bounds or [x for x in fact.daily_values if not math.isnan(x)]
            best_value = min(candidates) if scale.worse == "high" else max(candidates)
            daily_values = [
                _understate_answer(value, best_value, fact.baseline_mean, reason)
                for value in fact.daily_values
            ]
            mean = fmean(value for value in daily_values if not math.isnan(value))
            fact = retriever.build_record_fact(
                scale, np.array(daily_values), round(mean, DECIMAL_PLACES), fact.baseline_mean
            )
        facts.append(fact)
    is_in_risk_range = retriever.is_in_risk_range(facts[-1].mean)
    return ParticipantWeek(tuple(facts), week.has_enough_answers, is_in_risk_range)


def _collect_labeled_weeks(
    retriever: FactRetriever, held_out_fraction: float, seed: int, drop_counts: Counter[str]
) -> list[_LabeledWeek]:
    task = split_labeled_weeks(retriever.study)
    is_training = task.folds[0].training
    participant_indices = sorted(set(task.samples.person.tolist()))
    held_out_indices = sample_held_out_groups(participant_indices, held_out_fraction, seed)
    is_held_out = np.isin(task.samples.person, held_out_indices)
    is_used = is_training | is_held_out
    drop_counts["a test week, kept for `ablate`"] += int((~is_used).sum())
    samples = task.samples[is_used]
    is_held_out = is_held_out[is_used]
    risk_labels = get_risk_labels(samples).tolist()

    labeled_weeks = []
    for row, week in enumerate(retriever.build_weeks(samples.person, samples.origin_day)):
        # No prompt includes the other sensors, of which there can be thousands.
        facts = (*select_leading_sensors(week), *week.get_facts("record", "diary", "forecast"))
        participant = retriever.study.participants[samples.person[row]]
        record = compute_text_digest(f"{participant} {samples.origin_day[row]}")
        metadata = TrainingPair((), "", record, participant, held_out=bool(is_held_out[row]))
        original = _LabeledWeek(replace(week, facts=facts), risk_labels[row], metadata)
        labeled_weeks += [original, *_build_variants(retriever, original, seed, drop_counts)]
    return labeled_weeks


def _build_variants(
    retriever: FactRetriever, original: _LabeledWeek, seed: int, drop_counts: Counter[str]
) -> list[_LabeledWeek]:
    """Build the understated variants whose answers differ from the original and each other."""
    seen_answers = {_format_target_answers(original.week)}
    variants = []
    for reason in sample_understatement_reasons(original.metadata, seed):
        week = understate_week(retriever, original.week, reason)
        answers = _format_target_answers(week)
        if answers in seen_answers:
            drop_counts["a rewrite that changed nothing"] += 1
            continue
        seen_answers.add(answers)
        metadata = replace(original.metadata, variant=reason, clues=CLUES_BY_REASON[reason])
        variants.append(_LabeledWeek(week, original.is_at_risk, metadata))
    return variants


def _understate_answer(value: float, best_value: float, baseline_mean: float, reason: str) -> float:
    """Limit the distance of `value` from `best_value`.

    Comparisons with NaN are false, so a missing answer or baseline leaves `value` unchanged.
    """
    distance = abs(value - best_value)
    max_distance = {
        "personality": distance // 2,
        "stigma": 0,
        "lack of awareness": abs(baseline_mean - best_value) // 1,
    }[reason]
    if distance > max_distance:
        return best_value + math.copysign(max_distance, value - best_value)
    return value


def _format_target_answers(week: ParticipantWeek) -> str:
    """Format the daily answers to the outcome's target, as prompts show them."""
    return get_format_fields(week.get_facts("record")[-1])["days"]


def _build_rule_based_trace(
    retriever: FactRetriever, week: ParticipantWeek, config: ReasoningConfig
) -> AssessmentTrace:
    """Build the trace of a model that always cites the most concerning measurements."""
    trace = AssessmentTrace(week)
    if config.causal:
        for facts, _ in build_analysis_prompts(retriever, week, config):
            measurements = [fact for fact in reversed(facts) if fact.kind != "diary"]
            measurements.sort(key=lambda fact: -fact.concern)
            trace.cited_facts += measurements[:MAX_CITATIONS]
    return trace


def _build_week_pairs(
    retriever: FactRetriever,
    config: ReasoningConfig,
    labeled_week: _LabeledWeek,
    trace: AssessmentTrace,
    provenance: str,
) -> list[TrainingPair]:
    """Build the verdict pair and, for an original week with causal reasoning, citation pairs."""
    metadata = replace(labeled_week.metadata, generated=provenance)
    target_fact = labeled_week.week.get_facts("record")[-1]
    description = describe_fact(target_fact)
    rationale = f"{description[0].upper()}{description[1:]}."
    # `assess` reads only the first word of the reply.
    sentences = (
        ["Yes.", rationale, metadata.clues] if labeled_week.is_at_risk else ["No.", rationale]
    )
    verdict_pair = replace(
        metadata,
        prompt=build_verdict_prompt(retriever, trace, config),
        reply=" ".join(filter(None, sentences)),
        reference=target_fact.mean * retriever.outcome.target.adverse_sign,
    )
    if not config.causal or metadata.variant:
        return [verdict_pair]

    citations_by_prompt = {
        prompt: [fact.name for fact in trace.cited_facts if fact in facts]
        for facts, prompt in build_analysis_prompts(retriever, labeled_week.week, config)
        if len(facts) > 1
    }
    citation_pairs = [
        replace(metadata, prompt=prompt, reply=json.dumps({"evidence": citations}))
        for prompt, citations in citations_by_prompt.items()
    ]
    return [verdict_pair, *citation_pairs]
