import subprocess
import sys

import pytest

from mindcast.llm import LLM, Choice, Failure, LLMError, LLMSettings, chat, open_llm
from mindcast.utils.errors import InputError
from tests.llm.factories import (
    get_user_message,
    make_questions,
    make_rating_question,
    make_yes_no_question,
)
from tests.llm.fixtures import make_completion

SERVER_ERROR = (500, {"error": {"message": "out of memory"}}, {"x-should-retry": "false"})


def get_asked_number(body):
    return int(get_user_message(body).split()[1])


def answer_whether_even(body):
    return make_completion(
        probabilities={"no" if get_asked_number(body) % 2 else "yes": 1},
        tokens_read=30,
        tokens_written=1,
    )


def test_answers_keep_question_order_and_duplicates_are_sent_once(scripted, tmp_path):
    server = scripted(answer_whether_even)
    llm = LLM(server.settings(), tmp_path)
    assert llm.ask(make_questions(12) * 2) == [(1, 0), (0, 1)] * 12
    llm.ask(make_questions(3))
    assert len(server.posts) == llm.usage.requests == 12
    assert (llm.usage.tokens_read, llm.usage.tokens_written) == (360, 12)


def test_cached_run_sends_nothing_and_works_with_the_server_off(scripted, tmp_path):
    server = scripted(answer_whether_even)
    first_answers = LLM(server.settings(), tmp_path).ask(make_questions(5))
    second_llm = LLM(server.settings(), tmp_path)
    assert second_llm.ask(make_questions(5)) == first_answers
    assert (len(server.posts), second_llm.usage.cached, second_llm.usage.tokens_read) == (5, 5, 150)

    server.stop()
    assert LLM(server.settings(), tmp_path).ask(make_questions(5)) == first_answers
    with pytest.raises(LLMError, match="No server answers"):
        LLM(server.settings(), tmp_path).ask(make_questions(6))


def test_mostly_failing_run_stops_early_and_caches_finished_replies(scripted, tmp_path):
    server = scripted(
        lambda body: SERVER_ERROR if get_asked_number(body) % 4 else answer_whether_even(body)
    )
    with pytest.raises(LLMError, match=r"of 20 LLM requests failed.*server-error.*out of memory"):
        LLM(server.settings(parallel=1), tmp_path).ask(make_questions(100))
    assert len(server.posts) == 20
    answered_messages = {
        get_user_message(body) for body in server.posts if get_asked_number(body) % 4 == 0
    }

    server.script, server.posts = answer_whether_even, []
    LLM(server.settings(), tmp_path).ask(make_questions(100))
    assert answered_messages and len(server.posts) == 100 - len(answered_messages)
    assert answered_messages.isdisjoint(map(get_user_message, server.posts))


def test_consecutive_server_errors_stop_the_run(scripted, tmp_path):
    server = scripted(
        lambda body: SERVER_ERROR if len(server.posts) > 40 else answer_whether_even(body)
    )
    with pytest.raises(LLMError, match="the last 20"):
        LLM(server.settings(parallel=1), tmp_path).ask(make_questions(200))
    assert len(server.posts) == 60


def test_cached_failures_also_stop_a_repeated_run(scripted, tmp_path):
    server = scripted(lambda body: make_completion(refusal="No."))
    for _ in range(2):
        with pytest.raises(LLMError, match="20 refused"):
            LLM(server.settings(parallel=1), tmp_path).ask(make_questions(20))
    assert len(server.posts) == 20


def test_minority_of_failures_is_counted_on_every_run(scripted, tmp_path):
    too_long = (400, {"error": {"message": "exceeds the available context size"}}, {})
    server = scripted(
        lambda body: answer_whether_even(body) if get_asked_number(body) % 4 else too_long
    )
    for _ in range(2):
        llm = LLM(server.settings(), tmp_path)
        assert sum(isinstance(answer, Failure) for answer in llm.ask(make_questions(88))) == 22
        assert llm.usage.get_counts()["failed_too_long"] == llm.usage.get_counts()["failed"] == 22


def test_cost_estimate_shows_a_prompt_without_side_effects(scripted, tmp_path):
    server = scripted()
    estimate = LLM(server.settings(), tmp_path / "out").estimate_cost(
        [make_yes_no_question(), make_yes_no_question(), make_rating_question()]
    )
    assert (estimate.request_count, estimate.max_tokens_written) == (2, 61)
    assert "--- user\nGrass." in str(estimate) and f"{estimate.tokens_read} tokens to read" in str(
        estimate
    )
    assert server.heard == [] and not (tmp_path / "out").exists()


def test_missing_extra_error_gives_the_install_command(tmp_path):
    code = (
        f"import sys; sys.path = {sys.path}; sys.modules['openai'] = None; import mindcast as m\n"
        "m.LLM(m.LLMSettings('model', 'http://127.0.0.1/v1'), '.').count_tokens(())"
    )
    process = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, cwd=tmp_path
    )
    assert 'pip install ".[llm]"' in process.stderr.splitlines()[-1]


def test_open_llm_accepts_a_name_settings_or_an_instance(tmp_path):
    llm = open_llm("model", tmp_path)
    assert llm.settings == open_llm(LLMSettings("model"), tmp_path).settings
    assert open_llm(llm, None) is llm
    with pytest.raises(InputError, match="`cache` directory"):
        open_llm("model", None)


def test_importing_the_teacher_loads_no_heavy_library():
    code = f"import sys; sys.path = {sys.path}; import mindcast.concepts.llm; print(*sys.modules)"
    module_names = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert {"torch", "transformers", "openai"}.isdisjoint(module_names)


@pytest.mark.slow
class TestWithARealModel:
    def test_choice_probabilities_follow_the_prompt(self, real_llm, tmp_path):
        examples = [(colour, colour) for colour in ("red", "green", "blue")]
        questions = [
            Choice(chat("Repeat the word.", colour, examples), ("red", "green", "blue"))
            for colour in ("red", "blue")
        ]
        red, blue = LLM(real_llm, tmp_path).ask(questions)
        assert red[0] > 0.5 and blue[2] > 0.5

    def test_sampled_replies_are_valid_and_differ_by_seed(self, real_llm, tmp_path):
        questions = [make_rating_question(temperature=2.0, seed=seed) for seed in range(6)]
        answers = LLM(real_llm, tmp_path).ask(questions)
        assert len({(answer.colour, answer.stars) for answer in answers}) > 1

    def test_token_limit_and_context_overflow_give_their_failure_kinds(self, real_llm, tmp_path):
        answers = LLM(real_llm, tmp_path).ask(
            [make_rating_question(max_tokens=3), make_rating_question("word " * 9000)]
        )
        assert [answer.kind for answer in answers] == ["cut-off", "too-long"]
