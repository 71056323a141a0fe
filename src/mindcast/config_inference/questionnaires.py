"""Find the standard questionnaires among a table's columns."""

import re
from collections import Counter, defaultdict
from typing import Any

from mindcast.config_inference import vocabulary
from mindcast.config_inference.column_profile import ColumnProfile
from mindcast.config_inference.partial_config import GuessedValue, OpenQuestion
from mindcast.study.questionnaires import QUESTIONNAIRES

FORM = r"\b(?P<family>phq|gad|pss|panas)( ?(?P<size>2|4|7|8|9|10|14|15|20)\b)?"
NUMBER = r"(q\d+ )?(q|item|question)? ?(?P<number>\d+|(?<= )[a-j])\b"
ITEM = re.compile(rf"(?P<form>(?P<prefix>.*){FORM}) ?{NUMBER}(?P<rest>( .*)?)")
NO_ITEM = r"total|sum\b|score|complete|timestamp|difficult|date"
STANDARD = {"phq": ("PHQ-9", "PHQ-8", "PHQ-4"), "gad": ("GAD-7",), "pss": ("PSS-10", "PSS-4")}

type Form = tuple[str, str, int | None]  # what sets it apart, its family, and its stated size


def find_questionnaire_name(label: str) -> str | None:
    """
    The one questionnaire that the name of a file or form speaks of.

    >>> find_questionnaire_name("weekly PHQ-9_2024"), find_questionnaire_name("phq9_and_gad7")
    ('phq9', None)
    """
    found = {
        m["family"] + (m["size"] or "")
        for m in re.finditer(FORM, vocabulary.split_name_into_words(label))
    }
    return found.pop() if len(found) == 1 else None


def is_bare_item(column: str) -> bool:
    return bool(re.fullmatch(NUMBER, vocabulary.split_name_into_words(column)))


def is_item(column: str) -> bool:
    return _as_item(column) is not None


def guess_questionnaires(
    columns: dict[str, ColumnProfile],
) -> dict[str, GuessedValue | OpenQuestion]:
    """Targets for the standard questionnaires whose items are all here."""
    found: dict[str, tuple[str, list[str]]] = {}
    for (prefix, family, stated), items in _forms(list(columns)).items():
        first = 0 if 0 in items else 1
        count = next(n for n in range(len(items) + 1) if n + first not in items)
        ordered = [items[n + first] for n in range(count)]
        for name in STANDARD.get(family, ()):
            # PHQs and GAD-7 may end with one more question, on how hard the problems made life.
            size = QUESTIONNAIRES[name].item_count
            if size <= (stated or size) and (size == count or (4 < size == count - 1)):
                found[prefix + name.lower().replace("-", "")] = name, ordered[:size]
                break
        if family == "panas" and count == len(vocabulary.PANAS):
            positive = [ordered[number - 1] for number in vocabulary.PANAS_POSITIVE]
            negative = [item for item in ordered if item not in positive]
            found[f"{prefix}positive_affect"] = "PANAS-positive", positive
            found[f"{prefix}negative_affect"] = "PANAS-negative", negative
    return {
        f"{key}_scored" if key in map(str.lower, columns) else key: target
        for key, (name, items) in found.items()
        if (target := _scored(name, items, columns))
    }


def _as_item(column: str) -> re.Match[str] | None:
    item = ITEM.fullmatch(vocabulary.split_name_into_words(column))
    return None if item is None or re.search(NO_ITEM, item["rest"]) else item


def _forms(columns: list[str]) -> dict[Form, dict[int, str]]:
    """Each form's columns by their numbers, which their names or their wording give."""
    forms: dict[Form, dict[int, str]] = defaultdict(dict)
    numbered = {column: item for column in columns if (item := _as_item(column))}
    endings = Counter(item["rest"] for item in numbered.values())
    for column in columns:
        name = vocabulary.split_name_into_words(column)
        if item := numbered.get(column):
            # An ending that many items share names an occasion, and any other its item's subject.
            occasion = item["rest"] if endings[item["rest"]] > 3 else ""
            prefix = "".join(f"{word}_" for word in f"{item['prefix']}{occasion}".split())
            number = item["number"]
            place = int(number) if number.isdigit() else ord(number) - ord("a") + 1
            forms[prefix, item["family"], int(item["size"] or 0) or None][place] = column
        elif (feeling := name.removeprefix("panas ")) in vocabulary.PANAS:
            forms["", "panas", None][vocabulary.PANAS.index(feeling) + 1] = column
        for family, wordings in vocabulary.WORDINGS.items():
            for place, wording in enumerate(wordings, 1):
                if wording in name and not item:
                    forms["", family, None][place] = column
    return forms


def _scored(
    name: str, items: list[str], columns: dict[str, ColumnProfile]
) -> GuessedValue | OpenQuestion | None:
    form, keys = QUESTIONNAIRES[name], dict[str, Any](questionnaire=name, items=items)
    low = min(columns[item].span[0] for item in items)
    high = max(columns[item].span[1] for item in items)
    if not low <= high <= 10 or not all(columns[item].whole for item in items):
        return None  # no answers, or the same questions asked on another scale
    fitting = [first for first in (0, 1) if first <= low and high < first + len(form.responses)]
    if form.lowest_code in fitting and form.lowest_code:  # PANAS has just the one usual coding
        fitting = [form.lowest_code]
    if len(fitting) == 1:
        why = f"check the items' order, and that {form.responses[0]!r} is coded {fitting[0]}"
        return GuessedValue(keys | {"coded_from": fitting[0]}, why)
    seen = f"The {name}'s answers run from {low:g} to {high:g}, which fits"
    remedy = (
        "Add `coded_from = 0` or `coded_from = 1` to its target: "
        f"the code of {form.responses[0]!r}."
    )
    if fitting:
        return OpenQuestion(keys, f"{seen} a coding from 0 and one from 1. {remedy}", written=True)
    codes = "List any code for no answer in its table's `missing`."
    return OpenQuestion(keys, f"{seen} no coding of it. {remedy} {codes}", written=True)
