import math

import numpy as np
import pytest

from mindcast.concepts.llm import LLMTeacher
from mindcast.llm import LLM, LLMError, LLMSettings
from mindcast.utils.errors import InputError
from tests.concepts.llm.factories import make_shifted_windows, make_week_values
from tests.llm.factories import get_user_message
from tests.llm.fixtures import make_completion

REFUSAL = make_completion(refusal="No.")


@pytest.fixture(scope="module")
def windows():
    return make_shifted_windows(
        {}, {"sleep_length": make_week_values(3)}, {"steps": [math.nan] * 7}
    )


def refuse_extreme_changes(body):
    return (
        REFUSAL
        if "extreme" in get_user_message(body)
        else make_completion(probabilities={"none": 1})
    )


def test_failures_and_missing_data_give_nan_scores(scripted, tmp_path, windows):
    teacher = LLMTeacher(LLM(scripted(refuse_extreme_changes).settings(), tmp_path))
    annotation = teacher.annotate(windows, windows)
    np.testing.assert_array_equal(annotation.score, [[0, 0], [math.nan, 0], [0, math.nan]])
    assert annotation.confidence[1, 0] < 0.05 and annotation.evidence[1, 0] == ()
    assert set(annotation.evidence[1, 1]) == {"zBaseMean7_steps", "zBase_steps"}
    assert (annotation.cost["requests"], annotation.cost["failed_refused"]) == (9, 3)


def test_cost_estimate_matches_requests_and_none_is_repeated(scripted, tmp_path, windows):
    server = scripted(refuse_extreme_changes)
    teacher = LLMTeacher(LLM(server.settings(), tmp_path), runs=4)
    costs = [
        teacher.annotate(window_set, window_set).cost["requests"]
        for window_set in (windows[:1], windows, windows)
    ]
    assert costs == [8, 4, 0]
    assert teacher.plan(windows[:1], windows[1:]).request_count == len(server.posts) == 12


@pytest.mark.parametrize("protocol", ["brief", "paper"])
def test_failing_run_raises_and_sends_no_id_date_or_answer(scripted, tmp_path, windows, protocol):
    server = scripted(lambda body: REFUSAL)
    with pytest.raises(LLMError, match="9 refused"):
        LLMTeacher(LLM(server.settings(), tmp_path), protocol).annotate(windows, windows)
    sent = " ".join(map(str, server.posts))
    assert "sleep" in sent
    assert not any(private in sent for private in ("person-0", "2031", "_mood", "mood:"))


@pytest.mark.parametrize("protocol", ["brief", "paper"])
def test_empty_windows_do_not_load_model(tmp_path, windows, protocol):
    teacher = LLMTeacher(LLM(LLMSettings(str(tmp_path)), tmp_path), protocol)
    assert teacher.annotate(windows[:0], windows).score.shape == (0, 2)


@pytest.mark.parametrize("settings", [{"runs": 1}, {"runs": 7}, {"protocol": "short"}])
def test_invalid_settings_are_rejected(tmp_path, settings):
    with pytest.raises(InputError):
        LLMTeacher(LLM(LLMSettings("model"), tmp_path), **settings)
