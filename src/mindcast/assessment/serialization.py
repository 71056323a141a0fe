"""Convert assessments to the JSON objects of `assessments.jsonl` and `assessments.run.json`."""

import math
from dataclasses import asdict
from typing import Any

from mindcast.assessment.facts import WeekFact, format_value
from mindcast.assessment.links import CausalLink
from mindcast.assessment.reasoning import select_evidence
from mindcast.assessment.self_refine import RefinementResult, RefinementStep
from mindcast.assessment.settings import AssessmentSettings
from mindcast.assessment.signal_weight import SignalWeight
from mindcast.assessment.weekly import ParticipantAssessment, WeeklyAssessments
from mindcast.evaluation.provenance import get_package_versions
from mindcast.llm import LLM
from mindcast.study import Study

type JSONObject = dict[str, Any]


def serialize_assessment(
    assessment: ParticipantAssessment, weekly: WeeklyAssessments
) -> JSONObject:
    """Return one line of `assessments.jsonl`."""
    trace = assessment.trace
    verdict = assessment.verdict
    listed = assessment.list_status
    return {
        "participant": assessment.participant,
        "week_end": weekly.snapshot.day.isoformat(),
        "status": assessment.status,
        "risk": assessment.risk,
        "probability": verdict and verdict.probability,
        "list_status": listed and listed.status,
        "list_reason": listed and listed.reason,
        "list_section": listed and listed.section,
        "list_difference": assessment.list_difference,
        "forecast": verdict and verdict.base_probability,
        "llm_added": verdict and verdict.probability - verdict.base_probability,
        "llm_probability": trace.probabilities.get("verdict"),
        "calibrated": verdict is not None and weekly.is_calibrated,
        "evidence": [_serialize_fact(fact) for fact in select_evidence(trace)],
        "links": [_serialize_link(link) for link in assessment.links],
        "summary": assessment.summary or None,
        "diary_entries_not_sent": len(trace.week.withheld_facts),
        "model_risk": verdict and int(verdict.is_at_risk),
        "alerts": [
            {
                "id": alert["id"],
                "alert": alert["alert"],
                "value": alert["value"],
                "date": alert["date"] and str(alert["date"]),
            }
            for alert in assessment.alerts
        ],
        "failure": trace.failure and f"{trace.failure.kind}: {trace.failure.detail}",
        "written_by": f"code, from facts chosen by the model {weekly.llm.settings.name}",
    }


def serialize_run(
    study: Study, llm: LLM, settings: AssessmentSettings, refinement: RefinementResult
) -> JSONObject:
    """Return the provenance that `assess` and `ablate` both record."""
    return {
        "versions": get_package_versions(),
        "inputs": study.hashes,
        "llm": asdict(llm.settings),
        "settings": asdict(settings),
        "usage": llm.usage.get_counts(),
        "refinement": {
            "style": refinement.line_format,
            "drafts": [_serialize_refinement_step(step) for step in refinement.steps],
        },
    }


def serialize_weekly_run(weekly: WeeklyAssessments) -> JSONObject:
    """Return the contents of `assessments.run.json`."""
    model = weekly.risk_model
    return serialize_run(weekly.retriever.study, weekly.llm, weekly.settings, weekly.refinement) | {
        "forecast": {"weeks": model.training_week_count, "threshold": model.threshold},
        "weights": {
            signal: _serialize_signal_weight(weight)
            for signal, weight in model.signal_weights.items()
        },
        "calibration": weekly.calibration and asdict(weekly.calibration),
    }


def _serialize_fact(fact: WeekFact) -> JSONObject:
    identity = {"key": fact.key, "kind": fact.kind, "name": fact.name}
    if fact.kind == "diary":
        return identity | {"text": fact.text}
    return {
        **identity,
        "level": _round_value(fact.mean),
        "baseline": _round_value(fact.baseline_mean),
        "change": fact.change,
        "baseline_days": fact.baseline_day_count,
        "missing_days": fact.missing_day_count,
        "days": [_round_value(value) for value in fact.daily_values],
    }


def _serialize_link(link: CausalLink) -> JSONObject:
    return {
        "behaviour": link.behaviour.key,
        "record": link.record.key,
        "hypothesis": str(link),
        "factual": link.factual_probability,
        "what_if": link.counterfactual_question,
        "counterfactual": link.counterfactual_probability,
        "fate": link.status,
        "kept": link.is_kept,
    }


def _serialize_refinement_step(step: RefinementStep) -> JSONObject:
    return {
        "round": step.round_number,
        "critique": step.critique,
        "line": step.line,
        "verdict": step.status,
        "style": step.line_format,
        "tokens": step.token_count,
        "perplexity": step.perplexity,
    }


def _serialize_signal_weight(weight: SignalWeight) -> JSONObject:
    return {
        "size": weight.coefficient,
        "weeks": weight.week_count,
        "evidence": weight.z_statistic,
        "expected": weight.regression_line,
        "spread": weight.residual_std,
    }


def _round_value(value: float) -> float | None:
    """Round as prompts and pages do, and convert NaN to None."""
    return None if math.isnan(value) else float(format_value(value))
