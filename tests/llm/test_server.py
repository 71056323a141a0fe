import math
import threading

import pytest

from mindcast.llm import LLM, LLMError, Perplexity
from tests.llm.factories import make_questions, make_rating_question, make_yes_no_question
from tests.llm.fixtures import make_completion

VALID_REPLY = '{"colour": "green", "stars": 4}'


def make_error_response(status, message, **fields):
    return status, {"error": {"message": message, **fields}}, {}


def make_ollama_pages(context_length):
    return {
        "/api/tags": {"models": [{"name": "model:latest", "digest": "1"}]},
        "/api/ps": {"models": [{"name": "model:latest", "context_length": context_length}]},
    }


@pytest.mark.parametrize(
    ("response", "kind", "is_cached"),
    [
        (make_completion(refusal="I cannot help."), "refused", True),
        (make_completion(VALID_REPLY, finish="content_filter"), "refused", True),
        (make_error_response(400, "Filtered.", code="content_filter"), "refused", True),
        (make_completion(VALID_REPLY, finish="length", tokens_written=60), "cut-off", True),
        (make_completion("{", finish="length", tokens_written=2), "cut-off", False),
        (make_completion('{"colour": "green"}'), "invalid", True),
        (make_completion(None), "invalid", True),
        (make_error_response(400, "Too many.", code="context_length_exceeded"), "too-long", False),
        (
            make_error_response(400, "This model's maximum context length is 8 tokens."),
            "too-long",
            False,
        ),
        (make_error_response(400, "Unknown field."), "server-error", False),
        ({"choices": []}, "server-error", False),
        ({"error": "busy"}, "server-error", False),
        ("<html>", "server-error", False),
    ],
)
def test_each_bad_response_gives_its_failure_kind(scripted, tmp_path, response, kind, is_cached):
    server = scripted(lambda body: response)
    for _ in range(2):
        llm = LLM(server.settings(), tmp_path)
        assert llm.ask([make_rating_question()])[0].kind == kind
        assert llm.usage.failures == {kind: 1}
    assert len(server.posts) == (1 if is_cached else 2)


def test_choice_fails_without_logprobs(scripted, tmp_path):
    [answer] = LLM(scripted(lambda body: make_completion("yes")).settings(), tmp_path).ask(
        make_questions(1)
    )
    assert "logprobs" in answer.detail


def test_429_and_5xx_are_retried(scripted, tmp_path):
    responses = iter(
        [
            make_error_response(429, "Slow down."),
            make_error_response(503, "Busy."),
            make_completion(VALID_REPLY),
        ]
    )
    server = scripted(lambda body: next(responses))
    assert LLM(server.settings(), tmp_path).ask([make_rating_question()])[0].stars == 4


def test_retries_are_limited(scripted, tmp_path):
    server = scripted(lambda body: make_error_response(500, "Broken."))
    assert LLM(server.settings(), tmp_path).ask([make_rating_question()])[0].detail == "500 Broken"
    assert len(server.posts) == 5


def test_unknown_model_stops_the_run_after_one_request(scripted, tmp_path):
    server = scripted(lambda body: make_error_response(404, "No such model."))
    with pytest.raises(LLMError, match=r"No such model.*Check the model's name"):
        LLM(server.settings(parallel=1), tmp_path).ask(make_questions(50))
    assert len(server.posts) == 1


def test_requests_are_sent_concurrently(scripted, tmp_path):
    barrier = threading.Barrier(4, timeout=30)

    def script(body):
        if len(server.posts) > 1:  # the first goes alone
            barrier.wait()
        return make_completion(probabilities={"yes": 1})

    server = scripted(script)
    assert LLM(server.settings(parallel=4), tmp_path).ask(make_questions(9)) == [(1, 0)] * 9


def make_model_listing(owner):
    return {"/v1/models": {"data": [{"id": "model", "owned_by": owner}]}}


@pytest.mark.parametrize(
    ("pages", "extras"),
    [
        (make_model_listing("system"), {"store": False, "reasoning_effort": "none"}),
        (make_ollama_pages(4096), {"reasoning_effort": "none"}),
        (make_model_listing("vllm"), {"chat_template_kwargs": {"enable_thinking": False}}),
        (make_model_listing("llamacpp"), {"chat_template_kwargs": {"enable_thinking": False}}),
    ],
)
def test_each_server_kind_gets_its_options_against_reasoning_and_storage(
    scripted, tmp_path, pages, extras
):
    server = scripted(pages=pages)
    LLM(server.settings(), tmp_path).ask(make_questions(1))
    names = server.posts[0].keys() & {"store", "reasoning_effort", "chat_template_kwargs"}
    assert {name: server.posts[0][name] for name in names} == extras


def test_rejected_option_is_dropped_except_store_for_openai(scripted, tmp_path):
    refusal = make_error_response(400, "Unrecognized request argument supplied: reasoning_effort")
    server = scripted(
        lambda body: (
            refusal if "reasoning_effort" in body else make_completion(probabilities={"yes": 1})
        ),
        make_model_listing("openai"),
    )
    assert (
        LLM(server.settings(), tmp_path).ask(make_questions(5)) == [(1, 0)] * 5
        and len(server.posts) == 6
    )
    server.script = lambda body: make_error_response(400, "Not allowed.", param="store")
    assert LLM(server.settings(), tmp_path).ask([make_rating_question()])[0].kind == "server-error"
    assert all(body["store"] is False for body in server.posts)


def test_error_that_quotes_the_request_drops_no_option(scripted, tmp_path):
    server = scripted(lambda body: (400, {"detail": [{"msg": "Bad role", "input": body}]}, {}))
    assert LLM(server.settings(), tmp_path).ask(make_questions(1))[0].kind == "server-error"
    assert len(server.posts) == 1


def make_reasoning_response(field, text="", finish="length"):
    response = make_completion(text, finish=finish)
    response["choices"][0]["message"][field] = "Let me see"
    return response


@pytest.mark.parametrize(
    ("response", "message"),
    [
        (make_reasoning_response("reasoning"), "thinks aloud"),
        (make_reasoning_response("reasoning_content"), "thinks aloud"),
        (make_completion(probabilities={"<think>": 1}), "thinks aloud"),
        (
            make_completion() | {"usage": {"completion_tokens_details": {"reasoning_tokens": 1}}},
            "thinks",
        ),
        (
            make_error_response(403, "You are not allowed to request logprobs from this model"),
            "probabilities",
        ),
        (make_error_response(400, "Unsupported parameter.", param="logprobs"), "probabilities"),
    ],
)
def test_unusable_model_stops_the_run_after_one_request(scripted, tmp_path, response, message):
    server = scripted(lambda body: response)
    with pytest.raises(LLMError, match=message) as raised:
        LLM(server.settings(), tmp_path).ask(make_questions(50))
    assert len(server.posts) == 1 and "key" not in str(raised.value)


def test_complete_reply_after_hidden_reasoning_is_accepted(scripted, tmp_path):
    server = scripted(lambda body: make_reasoning_response("reasoning", VALID_REPLY, "stop"))
    assert LLM(server.settings(), tmp_path).ask([make_rating_question()])[0].stars == 4


@pytest.mark.parametrize(
    ("pages", "limit"), [({}, "max_completion_tokens"), (make_ollama_pages(4096), "max_tokens")]
)
def test_token_limit_option_name_depends_on_the_server(scripted, tmp_path, pages, limit):
    server = scripted(lambda body: make_completion(VALID_REPLY), pages)
    LLM(server.settings(), tmp_path).ask([make_rating_question(seed=7)])
    [request_body] = server.posts
    assert {key: value for key, value in request_body.items() if key.startswith("max_")} == {
        limit: 60
    }
    assert request_body["seed"] == 7 and request_body["response_format"]["json_schema"]["strict"]


def test_rejected_temperature_is_dropped(scripted, tmp_path):
    refusal = make_error_response(400, "Unsupported value.", param="temperature")
    server = scripted(
        lambda body: refusal if "temperature" in body else make_completion(VALID_REPLY)
    )
    assert LLM(server.settings(), tmp_path).ask([make_rating_question()])[0].stars == 4


def test_prompt_silently_truncated_by_ollama_is_too_long(scripted, tmp_path):
    # 600 digits are 600 tokens. Ollama reads half of its context, and reports success.
    server = scripted(
        lambda body: make_completion(probabilities={"yes": 1}, tokens_read=258),
        make_ollama_pages(512),
    )
    questions = [make_yes_no_question("7" * 600), make_yes_no_question()]
    long_answer, short_answer = LLM(server.settings(), tmp_path).ask(questions)
    assert (long_answer.kind, short_answer) == ("too-long", (1, 0))

    server.pages = make_ollama_pages(1024)
    assert LLM(server.settings(), tmp_path).ask(questions) == [(1, 0), (1, 0)]


def test_low_prompt_token_count_means_truncation(scripted, tmp_path):
    llm = LLM(
        scripted(lambda body: make_completion(VALID_REPLY, tokens_read=256)).settings(), tmp_path
    )
    long_answer, short_answer = llm.ask(
        [make_rating_question("word " * 300), make_rating_question("word " * 200)]
    )
    assert (long_answer.kind, short_answer.stars) == ("too-long", 4)


def test_vllm_supports_perplexity(scripted, tmp_path):
    prompt_logprobs = [
        None,
        {"5": {"logprob": math.log(1 / 2)}},
        {"9": {"logprob": math.log(1 / 8)}},
    ]
    pages = {"/v1/models": {"data": [{"id": "model", "owned_by": "vllm"}]}}
    server = scripted(lambda body: {"choices": [{"prompt_logprobs": prompt_logprobs}]}, pages)
    assert LLM(server.settings(), tmp_path).ask([Perplexity("a b c")]) == [pytest.approx(4)]


def test_other_servers_reject_perplexity(scripted, tmp_path):
    llm = LLM(scripted().settings(), tmp_path)
    assert not llm.supports_perplexity()
    with pytest.raises(LLMError, match="cannot give perplexity"):
        llm.ask([Perplexity("a b c")])
