"""Summarize a week in a few sentences.

The language model selects and orders the facts. Every word of the summary comes from this module.
"""

from mindcast.assessment.fact_text import select_leading_sensors
from mindcast.assessment.facts import COMPARISONS, UNCHANGED, WeekFact, format_value
from mindcast.assessment.reasoning import AssessmentTrace, select_evidence

MAX_FACTS_PER_SENTENCE = 3


def format_week_summary(trace: AssessmentTrace) -> str:
    """Describe the outcome's item, the other answers, the diary, the sensors and one link."""
    outcome_fact = trace.week.outcome_fact
    evidence = sorted(select_evidence(trace), key=lambda fact: -fact.concern)
    comparable_facts = [
        fact
        for fact in dict.fromkeys([*trace.cited_facts, *evidence])
        if fact.has_baseline and fact is not outcome_fact
    ]
    sentences = [_format_outcome_sentence(outcome_fact)]

    # Facts of concern are sorted first, so that MAX_FACTS_PER_SENTENCE drops the others.
    record_facts = [fact for fact in comparable_facts if fact.kind == "record"]
    record_facts.sort(key=lambda fact: not fact.concern)
    if record_facts:
        sentences.append(f"They also reported {_format_changes(record_facts)}.")

    if diary_names := [fact.name for fact in trace.cited_facts if fact.kind == "diary"]:
        sentences.append(f"See {'; and '.join(diary_names)}.")

    sensor_facts = [fact for fact in comparable_facts if fact.kind == "behaviour" and fact.concern]
    if sensor_facts:
        sentences.append(f"The sensors show {_format_changes(sensor_facts)}.")
    elif any(fact.has_baseline for fact in select_leading_sensors(trace.week)):
        sentences.append("The sensors show no marked change.")

    mentioned_facts = {
        outcome_fact,
        *record_facts[:MAX_FACTS_PER_SENTENCE],
        *sensor_facts[:MAX_FACTS_PER_SENTENCE],
    }
    for link in trace.links:
        is_mentioned = {link.behaviour, link.record} <= mentioned_facts
        if link.status == "confirmed" and link.record.concern and is_mentioned:
            sentences.append(f"The language model's guess is that the {link.claim}.")
            break
    return " ".join(sentences)


def _format_outcome_sentence(fact: WeekFact) -> str:
    """Compare the week's mean of the outcome's item with its baseline.

    >>> fact = WeekFact("m", "record", "mood", 2.5, 3.25, "worse than usual", text="mid-scale")
    >>> _format_outcome_sentence(fact)
    'Mood averaged 2.5 this week (mid-scale), worse than their usual 3.25.'
    """
    mean = format_value(fact.mean)
    baseline_mean = format_value(fact.baseline_mean)
    if not fact.has_baseline:
        comparison = "with no baseline yet"
    elif mean == baseline_mean:
        comparison = UNCHANGED
    else:
        comparison = f"{COMPARISONS[fact.change]} their usual {baseline_mean}"
    position = f" ({fact.text})" if fact.text else ""
    name = fact.name[0].upper() + fact.name[1:]
    return f"{name} averaged {mean} this week{position}, {comparison}."


def _format_changes(facts: list[WeekFact]) -> str:
    """List the first `MAX_FACTS_PER_SENTENCE` facts, grouped by their change.

    >>> concerns = {"mood": 0.8, "calm": 0, "energy": 0}
    >>> facts = [WeekFact(n, "record", n, change=UNCHANGED, concern=c) for n, c in concerns.items()]
    >>> _format_changes(facts)
    'mood as poor as usual, and calm and energy as usual'
    """
    names_by_change: dict[str, list[str]] = {}
    for fact in facts[:MAX_FACTS_PER_SENTENCE]:
        is_still_poor = fact.change == UNCHANGED and fact.concern
        change = "as poor as usual" if is_still_poor else fact.change
        names_by_change.setdefault(change, []).append(fact.name)
    clauses = [
        f"{_join_items(names, ' and ')} {change}" for change, names in names_by_change.items()
    ]
    return _join_items(clauses, ", and ")


def _join_items(items: list[str], last_separator: str) -> str:
    """Join `items` with commas, and with `last_separator` before the last one."""
    *leading_items, last_item = items
    return ", ".join(leading_items) + last_separator + last_item if leading_items else last_item
