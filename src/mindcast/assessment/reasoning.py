"""The causal chain of thought: analyse each source, test links between them, and give a verdict.

The LLM only selects among facts or answers yes or no. Each step is requested for all weeks at
once, so that the back end can batch it.
"""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any, Literal, Self

import numpy as np

from mindcast.assessment.calibration import compute_clipped_logits
from mindcast.assessment.fact_text import (
    SUMMARY_LINE_FORMAT,
    format_behaviour,
    format_records,
    quote_text,
    select_behaviour_facts,
    select_leading_sensors,
)
from mindcast.assessment.facts import ParticipantWeek, WeekFact
from mindcast.assessment.links import CausalLink, LinkStatus, build_candidate_links
from mindcast.assessment.prompt_templates import render_prompt
from mindcast.assessment.reply_schemas import build_citation_schema
from mindcast.assessment.retrieval import FactRetriever
from mindcast.llm import LLM, Choice, Failure, LLMQuestion, Prompt, Structured
from mindcast.samples import Samples

logger = logging.getLogger(__name__)

type Signal = Literal["diary", "verdict"]

# The diary is weighted first, because only it can have information that the forecast lacks.
SIGNALS: tuple[Signal, ...] = ("diary", "verdict")
MAX_ANALYSIS_TOKENS = 200
# A small model spreads its first token over many ways to start a sentence, so the total
# probability of "yes" and "no" can be low.
MIN_YES_NO_PROBABILITY = 0.1
LINK_SECTION_TITLES: dict[LinkStatus, str] = {
    "confirmed": "Links in the facts, which a what-if confirmed",
    "weakened": "Links in the facts, which a what-if weakened",
    "found": "Links that only a what-if found",
}


@dataclass(frozen=True)
class ReasoningConfig:
    """The steps of the chain to run."""

    line_format: str | None = SUMMARY_LINE_FORMAT  # of the behaviour text; None omits the sensors
    causal: bool = True  # whether the analyses and the links precede the verdict
    tau: float = 0.5  # links are kept above this probability
    score_diary: bool = False  # whether each diary entry is also scored separately


@dataclass
class AssessmentTrace:
    """The LLM's outputs for one week. Each step of the chain fills in its fields."""

    week: ParticipantWeek
    cited_facts: list[WeekFact] = field(default_factory=list)  # in the LLM's order
    links: list[CausalLink] = field(default_factory=list)  # most probable first
    probabilities: dict[Signal, float] = field(default_factory=dict)  # of risk, uncalibrated
    failure: Failure | None = None

    @classmethod
    def create_empty(cls) -> Self:
        """Return the trace of a participant who was not assessed."""
        return cls(ParticipantWeek((), has_enough_answers=False, is_in_risk_range=False))


@dataclass(frozen=True, eq=False)
class WeekAssessor:
    """Runs the chain on the week that ends at each sample's origin, and caches the traces."""

    llm: LLM
    retriever: FactRetriever
    config: ReasoningConfig
    _traces: dict[tuple[int, int], AssessmentTrace] = field(default_factory=dict, repr=False)

    def assess_samples(self, samples: Samples) -> list[AssessmentTrace]:
        keys = list(zip(samples.person.tolist(), samples.origin_day.tolist(), strict=True))
        if new_keys := [key for key in keys if key not in self._traces]:
            participant_indices, end_days = np.array(new_keys).T
            weeks = self.retriever.build_weeks(participant_indices, end_days)
            traces = run_reasoning_chain(self.llm, self.retriever, weeks, self.config)
            self._traces.update(zip(new_keys, traces, strict=True))
        return [self._traces[key] for key in keys]

    def compute_logits(self, samples: Samples, signal: Signal = "verdict") -> np.ndarray:
        """Return the logit of risk by one signal; NaN where the LLM gave no probability."""
        traces = self.assess_samples(samples)
        return compute_clipped_logits([trace.probabilities.get(signal) for trace in traces])


def build_yes_no_question(prompt: Prompt) -> Choice:
    """Return a question whose reply is the pair of probabilities (yes, no)."""
    return Choice(prompt, ("yes", "no"), min_probability=MIN_YES_NO_PROBABILITY)


def run_reasoning_chain(
    llm: LLM, retriever: FactRetriever, weeks: Sequence[ParticipantWeek], config: ReasoningConfig
) -> list[AssessmentTrace]:
    """Return a trace for each week. A week without enough answers is not sent to the LLM."""
    logger.info("Assessing %d participant-weeks", len(weeks))
    traces = [AssessmentTrace(week) for week in weeks]
    if config.causal:
        _add_citations(llm, retriever, traces, config)
        _add_links(llm, traces, config.tau)
    _add_verdicts(llm, retriever, traces, config)
    return traces


def build_analysis_prompts(
    retriever: FactRetriever, week: ParticipantWeek, config: ReasoningConfig
) -> list[tuple[list[WeekFact], Prompt]]:
    """Return the citable facts and the prompt for the records, and then for the behaviour."""
    record_facts = [fact for fact in week.get_facts("record") if fact.has_value]
    record_facts += week.get_facts("diary")
    scales = _format_scales(retriever)
    analyses = [(record_facts, render_prompt("records", scales=scales, week=format_records(week)))]
    if config.line_format:
        sensor_facts = select_behaviour_facts(week, config.line_format)
        changed_facts = [fact for fact in sensor_facts if fact.concern]
        behaviour_text = format_behaviour(changed_facts, config.line_format)
        analyses.append((changed_facts, render_prompt("behaviour", week=behaviour_text)))
    return analyses


def build_verdict_prompt(
    retriever: FactRetriever, trace: AssessmentTrace, config: ReasoningConfig
) -> Prompt:
    """Return the prompt of the last step. Empty sections are omitted."""
    week = trace.week
    sections = {}
    if config.line_format:
        sensor_facts = select_behaviour_facts(week, config.line_format)
        if config.causal:  # the analysis has already selected the sensors that matter
            sensor_facts = [fact for fact in sensor_facts if fact in trace.cited_facts]
        sections["Behaviour"] = format_behaviour(sensor_facts, config.line_format)
    forecast_lines = [f"{fact.name}: {fact.mean:g}" for fact in week.get_facts("forecast")]
    sections["Statistical model"] = "\n".join(forecast_lines)
    for status, title in LINK_SECTION_TITLES.items():
        sections[title] = "\n".join(str(link) for link in trace.links if link.status == status)
    sections["Own reports"] = format_records(week)
    body = "\n".join(f"{title}:\n{text}" for title, text in sections.items() if text)
    return render_prompt(
        "verdict", scales=_format_scales(retriever), week=body, question=retriever.verdict_question
    )


def select_evidence(trace: AssessmentTrace) -> list[WeekFact]:
    """Return the facts to display with an assessment, in the week's order.

    These are the facts that the LLM cited or linked, and the leading sensors if it named no
    sensor. The outcome's item and every item of concern are included, whatever the LLM selected.
    """
    week = trace.week
    selected_facts = list(trace.cited_facts)
    selected_facts += [fact for link in trace.links for fact in (link.behaviour, link.record)]
    if not any(fact.kind == "behaviour" for fact in selected_facts):
        selected_facts += select_leading_sensors(week)
    selected_facts += [
        fact for fact in week.get_facts("record") if fact.concern or fact is week.outcome_fact
    ]
    return [fact for fact in week.facts if fact in selected_facts]


def _format_scales(retriever: FactRetriever) -> str:
    return "\n".join(map(str, retriever.scales))


def _run_step[T](
    llm: LLM,
    traces: Sequence[AssessmentTrace],
    build_questions: Callable[[AssessmentTrace], Sequence[LLMQuestion[T]]],
) -> list[tuple[AssessmentTrace, list[T]]]:
    """Ask one step's questions, and return each trace that did not fail with its replies.

    A trace with a failed reply records the failure, and later steps skip it.
    """
    pending = [
        (trace, build_questions(trace))
        for trace in traces
        if trace.week.has_enough_answers and not trace.failure
    ]
    all_replies = iter(llm.ask([question for _, questions in pending for question in questions]))
    results = []
    for trace, questions in pending:
        replies = [next(all_replies) for _ in questions]
        trace.failure = next((reply for reply in replies if isinstance(reply, Failure)), None)
        if not trace.failure:
            results.append((trace, [reply for reply in replies if not isinstance(reply, Failure)]))
    return results


def _add_citations(
    llm: LLM, retriever: FactRetriever, traces: list[AssessmentTrace], config: ReasoningConfig
) -> None:
    """Fill in `cited_facts`. A source with fewer than two facts is cited without a request."""

    def build_questions(trace: AssessmentTrace) -> list[LLMQuestion[Any]]:
        questions: list[LLMQuestion[Any]] = []
        for facts, prompt in build_analysis_prompts(retriever, trace.week, config):
            if len(facts) > 1:
                schema = build_citation_schema(tuple(fact.name for fact in facts))
                questions.append(Structured(prompt, schema, MAX_ANALYSIS_TOKENS))
        return questions

    for trace, replies in _run_step(llm, traces, build_questions):
        for facts, _ in build_analysis_prompts(retriever, trace.week, config):
            facts_by_name = {fact.name: fact for fact in facts}
            cited_names = replies.pop(0).evidence if len(facts) > 1 else facts_by_name
            trace.cited_facts += [facts_by_name[name] for name in dict.fromkeys(cited_names)]


def _add_links(llm: LLM, traces: list[AssessmentTrace], tau: float) -> None:
    """Fill in `links`, with their factual and counterfactual probabilities."""
    for trace in traces:
        trace.links = build_candidate_links(trace.week, trace.cited_facts, tau)

    def build_factual_questions(trace: AssessmentTrace) -> list[Choice]:
        prompts = [link.build_factual_prompt() for link in trace.links if link.is_cited]
        return list(map(build_yes_no_question, prompts))

    for trace, replies in _run_step(llm, traces, build_factual_questions):
        cited_links = [link for link in trace.links if link.is_cited]
        for link, (yes_probability, _) in zip(cited_links, replies, strict=True):
            link.factual_probability = yes_probability

    def build_counterfactual_questions(trace: AssessmentTrace) -> list[Choice]:
        prompts = [link.build_counterfactual_prompt(trace.links) for link in trace.links]
        return list(map(build_yes_no_question, prompts))

    for trace, replies in _run_step(llm, traces, build_counterfactual_questions):
        for link, (yes_probability, _) in zip(trace.links, replies, strict=True):
            link.counterfactual_probability = yes_probability
        trace.links.sort(key=lambda link: -(link.counterfactual_probability or 0))


def _add_verdicts(
    llm: LLM, retriever: FactRetriever, traces: list[AssessmentTrace], config: ReasoningConfig
) -> None:
    """Fill in `probabilities`. The diary signal is the mean over the week's entries."""

    def build_questions(trace: AssessmentTrace) -> list[Choice]:
        prompts = [build_verdict_prompt(retriever, trace, config)]
        if config.score_diary:
            entries = trace.week.get_facts("diary")
            prompts += [render_prompt("diary", entry=quote_text(entry.text)) for entry in entries]
        return list(map(build_yes_no_question, prompts))

    for trace, replies in _run_step(llm, traces, build_questions):
        verdict_probability, *diary_probabilities = (probability for probability, _ in replies)
        trace.probabilities["verdict"] = verdict_probability
        if diary_probabilities:
            trace.probabilities["diary"] = fmean(diary_probabilities)
