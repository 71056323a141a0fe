"""Format facts as the text of a prompt."""

import json
import math
from collections.abc import Iterable
from itertools import groupby

from mindcast.assessment.facts import ParticipantWeek, WeekFact, format_value

# A line format is a format string over `get_format_fields`. Self-refine starts from the summary.
SUMMARY_LINE_FORMAT = "{name}: mean {level}, baseline {usual}, {change}, missing days {missing}"
RAW_LINE_FORMAT = "{name}: {days}"
RECORD_LINE_FORMAT = "{name}: {days}; mean {level}, baseline {usual}, {change}"
MAX_ADDITIONAL_SENSORS = 1  # changed sensors, beyond the first of each concept


def select_leading_sensors(week: ParticipantWeek) -> list[WeekFact]:
    """Select each concept's most changed (or else most complete) sensor, and the next changed."""
    sensor_facts = week.get_facts("behaviour")

    def get_sort_key(fact: WeekFact) -> tuple[float, ...]:
        lacks_baseline = math.isnan(fact.baseline_mean)
        return not fact.has_value, -fact.concern, lacks_baseline, fact.missing_day_count

    ranked_facts = sorted(sensor_facts, key=get_sort_key)
    first_keys = {fact.concept: fact.key for fact in reversed(ranked_facts)}.values()
    other_keys = [fact.key for fact in ranked_facts if fact.concern and fact.key not in first_keys]
    selected_keys = {*first_keys, *other_keys[:MAX_ADDITIONAL_SENSORS]}
    return [fact for fact in sensor_facts if fact.key in selected_keys]


def select_behaviour_facts(week: ParticipantWeek, line_format: str) -> list[WeekFact]:
    """Select all sensors for the raw format, and the leading sensors for any other."""
    if line_format == RAW_LINE_FORMAT:
        return week.get_facts("behaviour")
    return select_leading_sensors(week)


def format_behaviour(facts: Iterable[WeekFact], line_format: str) -> str:
    """Return one line for each sensor, under a heading for each concept."""
    lines = []
    for concept, concept_facts in groupby(facts, key=lambda fact: fact.concept):
        lines.append(f"{concept}:")
        lines += [line_format.format_map(get_format_fields(fact)) for fact in concept_facts]
    return "\n".join(lines)


def get_format_fields(fact: WeekFact) -> dict[str, str]:
    """Return the values that a line format can refer to."""
    return {
        "name": fact.name,
        "level": format_value(fact.mean),
        "usual": format_value(fact.baseline_mean),
        "change": fact.change,
        "missing": str(fact.missing_day_count),
        "days": " ".join(map(format_value, fact.daily_values)),
    }


def format_daily_json(week: ParticipantWeek) -> str:
    """Return one JSON object for each day, like an export. It is the ablation's baseline format."""
    sensor_facts = week.get_facts("behaviour")
    lines = []
    for day_values in zip(*(fact.daily_values for fact in sensor_facts), strict=True):
        readings = {
            fact.key: float(format_value(value))
            for fact, value in zip(sensor_facts, day_values, strict=True)
            if not math.isnan(value)
        }
        lines.append(json.dumps(readings))
    return "\n".join(lines)


def format_records(week: ParticipantWeek) -> str:
    """Return one line for each diary entry, and then one for each self-report item."""
    lines = [f"{fact.name}: {quote_text(fact.text)}" for fact in week.get_facts("diary")]
    for fact in week.get_facts("record"):
        line = RECORD_LINE_FORMAT.format_map(get_format_fields(fact))
        lines.append(f"{line}, {fact.text}" if fact.text else line)
    return "\n".join(lines)


def quote_text(text: str) -> str:
    """Encode a participant's text as a JSON string, which cannot escape its line or its quotes."""
    return json.dumps(" ".join(text.split()), ensure_ascii=False)


def describe_fact(fact: WeekFact) -> str:
    """Describe a fact without its numbers, because small models reason better about words."""
    if fact.kind == "diary":
        return f"the diary says {quote_text(fact.text)}"
    meaning = f" ({fact.text})" if fact.text else ""
    return f"{fact.name} was {fact.change}{meaning}"
