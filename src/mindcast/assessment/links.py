"""Hypotheses that a change in behaviour affects a self-report (equations 1 and 2 of the paper)."""

from dataclasses import dataclass
from typing import Literal

from mindcast.assessment.fact_text import describe_fact
from mindcast.assessment.facts import ParticipantWeek, WeekFact
from mindcast.assessment.prompt_templates import render_prompt
from mindcast.llm import Prompt

type LinkStatus = Literal["confirmed", "weakened", "found", "rejected"]


@dataclass
class CausalLink:
    """A hypothesis, and the probabilities that the LLM gives it in two steps."""

    behaviour: WeekFact
    record: WeekFact
    tau: float  # a step supports the link if its probability is above this
    is_cited: bool = True  # if not, the factual step is skipped
    factual_probability: float | None = None  # P(r | d)
    counterfactual_probability: float | None = None  # P(r | d, c)

    @property
    def status(self) -> LinkStatus:
        has_factual_support = (self.factual_probability or 0) > self.tau
        has_counterfactual_support = (self.counterfactual_probability or 0) > self.tau
        if has_factual_support:
            return "confirmed" if has_counterfactual_support else "weakened"
        return "found" if has_counterfactual_support else "rejected"

    @property
    def is_kept(self) -> bool:
        """Whether the verdict's prompt includes the link: either step supports it."""
        return self.status != "rejected"

    @property
    def claim(self) -> str:
        """The hypothesis as a clause, without its leading article."""
        return f"change in {self.behaviour.name} may bear on their {self._effect_name}"

    @property
    def counterfactual_question(self) -> str:
        """Ask about understatement if the answers look good, and otherwise about other causes."""
        cause = self.behaviour.name
        effect = self._effect_name
        if self.record.kind == "record" and not self.record.concern:
            return f"If they played down their {effect}, would the change in {cause} reveal it?"
        return f"If {cause} had stayed as usual, would their {effect} have been better?"

    def build_factual_prompt(self) -> Prompt:
        return render_prompt(
            "link", behaviour=describe_fact(self.behaviour), record=describe_fact(self.record)
        )

    def build_counterfactual_prompt(self, all_links: list[CausalLink]) -> Prompt:
        """Include the facts of `all_links`, which are the alternative explanations."""
        facts = [link.behaviour for link in all_links] + [link.record for link in all_links]
        week_text = "; ".join(dict.fromkeys(map(describe_fact, facts)))
        return render_prompt("what_if", week=week_text, question=self.counterfactual_question)

    def __str__(self) -> str:
        return f"The {self.claim}."

    @property
    def _effect_name(self) -> str:
        return f"state in {self.record.name}" if self.record.kind == "diary" else self.record.name


def build_candidate_links(
    week: ParticipantWeek, cited_facts: list[WeekFact], tau: float
) -> list[CausalLink]:
    """Pair each cited changed sensor with each cited record, and add the best uncited pair."""
    changed_sensors = [fact for fact in week.get_facts("behaviour") if fact.concern]
    cited_records = [fact for fact in cited_facts if fact.kind != "behaviour"]
    cited_links = [
        CausalLink(cause, effect, tau)
        for cause in changed_sensors
        if cause in cited_facts
        for effect in cited_records
    ]
    # The order is reversed so that the outcome's item, which is last, wins a tie.
    answered_items = [fact for fact in reversed(week.get_facts("record")) if fact.has_value]
    uncited_links = [
        CausalLink(cause, effect, tau, is_cited=False)
        for cause in sorted(changed_sensors, key=lambda fact: -fact.concern)
        for effect in sorted(answered_items, key=lambda fact: -fact.concern)
        if not (cause in cited_facts and effect in cited_facts)
    ]
    return cited_links + uncited_links[:1]
