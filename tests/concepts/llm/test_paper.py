import json
import math
from dataclasses import replace

import numpy as np
import pytest

from mindcast import load_study, simulate
from mindcast.concepts.llm import LLMTeacher, paper
from mindcast.llm import LLM
from mindcast.llm.request import LLMReply
from mindcast.samples import SampleBuilder
from tests.concepts.llm.factories import make_shifted_windows, make_week_values

VALID_KEYS = ["mean7_sleep_length", "zBase_sleep_length"]


@pytest.fixture(scope="module")
def table():
    columns = {"steps": {"description": "steps walked", "unit": "count"}}
    return next(
        paper.build_queries(
            make_shifted_windows({"sleep_length": make_week_values(-2, last=1)}, columns=columns)
        )
    )[0][0]


def test_prompt_has_eleven_statistics_per_sensor_and_column_descriptions(table):
    system, user = table.build_question(0).prompt
    assert "- activity: steps (steps walked, count)\n" in system.content
    lines = user.content.splitlines()
    assert len(lines) == 33
    assert {"mean7_sleep_length: 48", "last_sleep_length: 51", "pctBase_sleep_length: -0.04"} < {
        *lines
    }


def test_runs_share_prompt_and_differ_in_seed(table):
    first = table.build_question(0)
    second = table.build_question(1)
    assert first.prompt == second.prompt and first.seed != second.seed and first.temperature > 0


@pytest.mark.parametrize(
    ("score", "keys", "expected"),
    [
        (70, VALID_KEYS, 0.7),
        (0, VALID_KEYS, 0),
        (None, VALID_KEYS, math.nan),
        (70, [], math.nan),
        (70, [VALID_KEYS[0]] * 2, math.nan),
        (70, [*VALID_KEYS, "mean7_made_up"], math.nan),
        (70, [*VALID_KEYS, "std7_steps", "last_steps", "miss7_steps"], math.nan),
    ],
)
def test_score_requires_two_to_four_keys_from_table(table, score, keys, expected):
    steps = {"evidence": ["mean7_steps", "last_steps"], "score": 10}
    reply = LLMReply(json.dumps({"sleep": {"evidence": keys, "score": score}, "activity": steps}))
    answer = table.build_question(0).parse_reply(reply)
    assert table.parse_rating(answer, "sleep").score == pytest.approx(expected, nan_ok=True)
    assert table.parse_rating(answer, "activity").score == 0.1


def test_concept_without_data_is_not_scored():
    (sleep, _), (activity, _) = next(
        paper.build_queries(make_shifted_windows({"steps": [math.nan] * 7}))
    )
    assert activity is None and "mean7_steps" not in dict(sleep.values)


def test_schema_satisfies_openai_strict_mode(table):
    schema = json.loads(table.build_question(0).build_request().schema)
    for object_schema in (schema, *schema["$defs"].values()):
        assert object_schema["additionalProperties"] is False
        assert object_schema["required"] == list(object_schema["properties"])


@pytest.mark.slow
def test_real_model_cites_only_existing_keys(real_llm, tmp_path):
    # Sequential runs on the server share the prompt's KV cache. In process, the runs are one batch,
    # whose time depends on the reply's length, and more of them lack a score.
    settings = replace(real_llm, parallel=1) if real_llm.url else real_llm
    concept_count, run_count = (2, 2) if real_llm.url else (1, 5)
    study = load_study(simulate(people=5, days=60, features=concept_count).study)
    samples = SampleBuilder(study).build_labeled_samples(study.targets["mood"], 1)
    complete = np.flatnonzero(np.isfinite(samples.windows.summary["z_mean"]).all(axis=1))
    windows = samples.windows[complete[:1]]
    annotation = LLMTeacher(LLM(settings, tmp_path), "paper", run_count).annotate(windows, windows)
    assert (annotation.cost["requests"], annotation.cost["failed"]) == (run_count, 0)
    assert np.isfinite(annotation.score).any()
    for row, scores, evidence in zip(
        paper.build_queries(windows), annotation.score, annotation.evidence, strict=True
    ):
        for (table, _), score, keys in zip(row, scores, evidence, strict=True):
            assert np.isnan(score) or (
                2 <= len(keys) <= 4 and set(keys) <= dict(table.values).keys()
            )
