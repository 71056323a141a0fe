"""A small synthetic study, and a scripted model for tests of prompts and of error handling."""

import json
from datetime import date, timedelta

import numpy as np
import polars as pl

from tests.llm.fixtures import make_completion

START_DATE = date(2024, 1, 1)  # a Monday
LAST_DATE = START_DATE + timedelta(69)


def make_daily_table(people=6, days=70):
    """Return a table in which odd-numbered participants are tense, and lately sleep less."""
    rng = np.random.default_rng(0)
    return pl.DataFrame(
        [
            {
                "who": f"px{person}",
                "date": START_DATE + timedelta(day),
                "asleep": round(rng.normal(420 - 90 * (person % 2 and day >= days - 7), 20)),
                "steps": int(rng.normal(8000, 900)),
                "tension": int(rng.integers(2) + 2 * (person % 2)),
                "harm": 0,
                "rated": person % 2 if day % 7 == 3 else None,
                "note": None,
            }
            for person in range(people)
            for day in range(days)
        ],
        schema_overrides={"note": pl.String},
    )


def set_values(table, participant, when, **values):
    """Set `values` in one participant's rows. `when` is a date or a Polars predicate."""
    rows = (pl.col("who") == participant) & (
        pl.col("date") == when if isinstance(when, date) else when
    )
    return table.with_columns(
        pl.when(rows).then(pl.lit(value)).otherwise(column).alias(column)
        for column, value in values.items()
    )


def make_study_config(table=None, **keys):
    table = make_daily_table() if table is None else table
    return {
        "tables": [{"data": table, "participant": "who", "time": "date"}],
        "targets": {"tension": {"levels": [0, 1, 2, 3], "worse": "high"}},
        "concepts": {"sleep": ["asleep"], "activity": ["steps"]},
        "columns": {"tension": {"meanings": {0: "calm", 3: "very tense"}}},
        "alerts": [{"name": "Harm", "column": "harm", "above": 0, "instructions": "Call today."}],
        "assessment": {"target": "tension", "cutoff": 2},
        "ended": LAST_DATE,
    } | keys


def make_valid_reply_handler(sentence="Nothing stands out here.", yes=lambda question: 0.3):
    """Return a handler that gives a valid reply for any schema, citing the first allowed fact."""

    def script(body):
        if body.get("logprobs"):
            probability = yes(body["messages"][-1]["content"])
            return make_completion(probabilities={"yes": probability, "no": 1 - probability})
        reply = {}
        for name, field in body["response_format"]["json_schema"]["schema"]["properties"].items():
            items = field.get("items")
            reply[name] = items.get("enum", [items.get("const")])[:1] if items else sentence
        return make_completion(json.dumps(reply))

    return script


def get_sent_messages(server):
    return sorted(json.dumps(body["messages"]) for body in server.posts)
