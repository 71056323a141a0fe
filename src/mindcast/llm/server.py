"""The back end for any OpenAI-compatible server."""

import json
import logging
import math
import re
from collections import defaultdict
from collections.abc import Generator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from http import HTTPStatus
from multiprocessing.pool import ThreadPool
from queue import SimpleQueue
from statistics import fmean
from typing import Any

import openai
from openai.types.chat import ChatCompletion

from mindcast.llm.connection import (
    AUTHENTICATION_STATUSES,
    ServerConnection,
    ServerKind,
    connect_to_server,
    format_status_error,
    make_fatal_status_error,
    parse_url,
)
from mindcast.llm.prompt import (
    Prompt,
    convert_prompt_to_dicts,
    estimate_max_tokens,
    estimate_min_tokens,
)
from mindcast.llm.request import (
    TOP_TOKEN_COUNT,
    Failure,
    LLMError,
    LLMReply,
    LLMRequest,
    ReplyBatch,
)
from mindcast.llm.settings import LLMSettings

logger = logging.getLogger(__name__)

CONTEXT_OVERFLOW_PATTERN = re.compile(
    r"context.(length|size|window)|too long|maximum model length", re.IGNORECASE
)
CONTENT_FILTER_PATTERN = re.compile(r"content.(filter|policy)", re.IGNORECASE)
REASONING_START_PATTERN = re.compile(r"\s*(<\|?think|\[THINK\]|<\|channel)", re.IGNORECASE)
# No context is smaller than this, so a lower count of tokens read excludes a cached prefix.
MIN_CONTEXT_LENGTH = 64
# Once Polars is loaded, Ctrl-C interrupts a wait only if that has a timeout.
QUEUE_TIMEOUT_SECONDS = 24 * 3600
OPTION_REJECTION_STATUSES = (
    HTTPStatus.BAD_REQUEST,
    HTTPStatus.FORBIDDEN,
    HTTPStatus.UNPROCESSABLE_CONTENT,
)

# The options that tell each kind of server to store no copy, and to turn off reasoning.
DISABLE_THINKING_OPTION = frozendict(chat_template_kwargs={"enable_thinking": False})
EXTRA_OPTIONS: dict[ServerKind, Mapping[str, Any]] = {
    "openai": {"store": False, "reasoning_effort": "none"},
    "ollama": {"reasoning_effort": "none"},
    "vllm": DISABLE_THINKING_OPTION,
    "llamacpp": DISABLE_THINKING_OPTION,
    "other": {"store": False, "reasoning_effort": "none", **DISABLE_THINKING_OPTION},
}
# Each of these options is dropped once an error from the server matches its pattern, except that
# OpenAI always gets `store`.
DROPPABLE_OPTION_PATTERNS = {
    "temperature": "temperature",
    "reasoning_effort": "reasoning|think",  # Ollama calls it "think"
    "chat_template_kwargs": "chat_template_kwargs",
    "store": r"\bstore\b",
}


class ServerBackend:
    """Implements `LLMBackend` with HTTP requests. It connects on first use."""

    def __init__(self, settings: LLMSettings) -> None:
        self.settings = settings
        self.url = parse_url(settings.url or "")
        self._dropped_options: set[str] = set()
        self._has_replied = False

    @cached_property
    def _connection(self) -> ServerConnection:
        """The only source of a client, so that nothing is sent before the privacy checks."""
        return connect_to_server(self.url, self.settings)

    def get_identity(self) -> str:
        return self._connection.identity

    def count_tokens(self, prompt: Prompt) -> int:
        return estimate_max_tokens(prompt)

    def supports_perplexity(self) -> bool:
        return self._connection.kind == "vllm"

    def generate_replies(self, requests: Sequence[LLMRequest]) -> Generator[ReplyBatch]:
        # In sorted order, consecutive prompts share a prefix that the server still has cached.
        pending = sorted(requests, key=lambda request: request.prompt)
        # The very first request is sent alone, so that a wrong configuration costs only one.
        if pending and not self._has_replied:
            yield self._fetch_batch(pending.pop(0))
            self._has_replied = True

        max_in_flight = self.settings.parallel
        results = SimpleQueue[ReplyBatch | BaseException]()
        # Unlike an executor's threads, this pool's do not delay Ctrl-C while a server is busy.
        with ThreadPool(max_in_flight) as pool:

            def submit(request: LLMRequest) -> None:
                pool.apply_async(
                    self._fetch_batch, (request,), callback=results.put, error_callback=results.put
                )

            for request in pending[:max_in_flight]:
                submit(request)
            for next_index in range(max_in_flight, max_in_flight + len(pending)):
                result = results.get(timeout=QUEUE_TIMEOUT_SECONDS)
                if isinstance(result, BaseException):
                    raise result
                yield result
                # The next is sent only after a reply is stored, so a stopped run sends no more.
                if next_index < len(pending):
                    submit(pending[next_index])

    def _fetch_batch(self, request: LLMRequest) -> ReplyBatch:
        return [(request, self._fetch_reply(request))]

    def _fetch_reply(self, request: LLMRequest) -> LLMReply:
        """Send one request. A problem that affects only this request becomes its failure."""
        client = self._connection.client
        try:
            if request.task == "read":
                reply = self._fetch_loss(request)
            else:
                reply = self._fetch_chat_reply(request)
        except openai.APIStatusError as error:
            return LLMReply(failure=self._classify_status_error(client, error))
        except openai.APIConnectionError as error:
            return LLMReply(failure=Failure("server-error", error.message.rstrip(".")))
        except AttributeError, LookupError, TypeError, json.JSONDecodeError:
            # The openai package does not validate a response that has status 200.
            return LLMReply(failure=Failure("server-error", "the response is not a completion"))
        if detail := self._detect_truncated_prompt(request, reply):
            return replace(reply, text="", next_tokens={}, failure=Failure("too-long", detail))
        return reply

    def _classify_status_error(
        self, client: openai.OpenAI, error: openai.APIStatusError
    ) -> Failure:
        """Return the request's failure, or raise `LLMError` if every request would fail."""
        status = error.status_code
        detail = format_status_error(client, error)
        if status in OPTION_REJECTION_STATUSES and _mentions_option(error, "logprobs"):
            raise LLMError(
                f"The server refuses to give {self.settings.name}'s token probabilities "
                f"(`logprobs`): {detail}. Choose a model or a server that gives them. The "
                "teacher's `paper` protocol needs none."
            ) from None
        is_redirect = status < HTTPStatus.BAD_REQUEST
        if is_redirect or status in (*AUTHENTICATION_STATUSES, HTTPStatus.NOT_FOUND):
            raise make_fatal_status_error(client, error) from None
        body = str(error.body)
        if status == HTTPStatus.CONTENT_TOO_LARGE or CONTEXT_OVERFLOW_PATTERN.search(body):
            return Failure("too-long", detail)
        return Failure("refused" if CONTENT_FILTER_PATTERN.search(body) else "server-error", detail)

    def _fetch_chat_reply(self, request: LLMRequest) -> LLMReply:
        kind = self._connection.kind
        token_limit_option = "max_tokens" if kind == "ollama" else "max_completion_tokens"
        options: dict[str, Any] = {
            "model": self.settings.name,
            "messages": convert_prompt_to_dicts(request.prompt),
            "seed": request.seed,
            token_limit_option: request.max_tokens,
        }
        if request.task == "next-token":
            options |= {"logprobs": True, "top_logprobs": TOP_TOKEN_COUNT}
        else:
            schema = {"name": "reply", "strict": True, "schema": json.loads(request.schema or "{}")}
            options["response_format"] = {"type": "json_schema", "json_schema": schema}
            options["temperature"] = request.temperature
        response = self._post_chat_completion(options | dict(EXTRA_OPTIONS[kind]))
        if _has_only_reasoning(request, response):
            raise LLMError(
                f"{self.settings.name} thinks aloud before it answers, and the server did not "
                "switch that off when asked. Choose an instruction-tuned model without a thinking "
                "mode, or switch thinking off in the server's settings."
            )
        return _parse_chat_completion(request, response)

    def _post_chat_completion(self, options: dict[str, Any]) -> ChatCompletion:
        """Send a request, and send it again without any droppable option that is rejected."""
        body = {name: value for name, value in options.items() if name not in self._dropped_options}
        try:
            client = self._connection.client
            return client.post("/chat/completions", body=body, cast_to=ChatCompletion)
        except (openai.BadRequestError, openai.UnprocessableEntityError) as error:
            rejected_options = {
                name
                for name, pattern in DROPPABLE_OPTION_PATTERNS.items()
                if name in body and _mentions_option(error, pattern)
            }
            if self._connection.kind == "openai":
                rejected_options.discard("store")
            if not rejected_options:
                raise
            logger.info("Dropping options that the server rejects: %s", sorted(rejected_options))
            self._dropped_options |= rejected_options
            return self._post_chat_completion(options)

    def _fetch_loss(self, request: LLMRequest) -> LLMReply:
        if not self.supports_perplexity():
            raise LLMError("This server cannot give perplexity. Use vLLM, or run it in process.")
        text = request.prompt[0].content
        body = {"model": self.settings.name, "prompt": text, "max_tokens": 1, "prompt_logprobs": 0}
        response: Any = self._connection.client.post("/completions", body=body, cast_to=object)
        positions = response["choices"][0]["prompt_logprobs"]  # the first has no probability
        losses = [-token["logprob"] for position in positions[1:] for token in position.values()]
        return LLMReply(loss=fmean(losses) if losses else None, tokens_read=len(positions))

    def _detect_truncated_prompt(self, request: LLMRequest, reply: LLMReply) -> str | None:
        """Return the evidence, if any, that a successful request lost part of its prompt."""
        min_tokens = estimate_min_tokens(request.prompt)
        if MIN_CONTEXT_LENGTH <= reply.tokens_read < min_tokens:
            return f"the server read {reply.tokens_read:,} of at least {min_tokens:,} tokens"
        if self._connection.kind == "ollama":
            # Ollama drops whole messages to make room, which its token count may not reveal.
            max_tokens = estimate_max_tokens(request.prompt) + request.max_tokens
            context_length = self._connection.fetch_ollama_context_length(self.settings.name)
            if max_tokens > context_length:
                return f"up to {max_tokens:,} tokens, for Ollama's context of {context_length:,}"
        return None


def _mentions_option(error: openai.APIStatusError, pattern: str) -> bool:
    """Return whether an error is about the option that `pattern` matches."""
    # Some servers go on to quote the request, which names every option, so that part is cut off.
    complaint = error.param or re.split(r"""['"](?:input|messages)['"]:""", str(error.body))[0]
    return bool(re.search(pattern, complaint, re.IGNORECASE))


def _has_only_reasoning(request: LLMRequest, response: ChatCompletion) -> bool:
    """Return whether reasoning replaced the answer. A complete reply after it is acceptable."""
    choice = response.choices[0]
    text = choice.message.content or ""
    extra_fields = choice.message.model_extra or {}
    token_details = response.usage and response.usage.completion_tokens_details
    has_hidden_reasoning = bool(
        extra_fields.get("reasoning")
        or extra_fields.get("reasoning_content")
        or (token_details and token_details.reasoning_tokens)
    )
    if request.task == "write":
        ran_out_of_tokens = has_hidden_reasoning and choice.finish_reason == "length"
        return bool(REASONING_START_PATTERN.match(text)) or ran_out_of_tokens
    first_token = text
    if choice.logprobs and choice.logprobs.content:
        first_token = choice.logprobs.content[0].token
    return has_hidden_reasoning or bool(REASONING_START_PATTERN.match(first_token))


def _parse_chat_completion(request: LLMRequest, response: ChatCompletion) -> LLMReply:
    choice = response.choices[0]
    usage = response.usage
    reply = LLMReply(
        tokens_read=(usage and usage.prompt_tokens) or 0,
        tokens_written=(usage and usage.completion_tokens) or 0,
    )
    if choice.message.refusal or choice.finish_reason == "content_filter":
        return replace(reply, failure=Failure("refused", "the model declined to answer"))
    if request.task == "write":
        if choice.finish_reason == "length":
            detail = f"unfinished after {reply.tokens_written or request.max_tokens:,} tokens"
            return replace(reply, failure=Failure("cut-off", detail))
        return replace(reply, text=choice.message.content or "")
    if not (choice.logprobs and choice.logprobs.content):
        detail = "no token probabilities came back, which needs a server that supports `logprobs`"
        return replace(reply, failure=Failure("server-error", detail))
    next_tokens: dict[str, float] = defaultdict(float)
    for candidate in choice.logprobs.content[0].top_logprobs:
        next_tokens[candidate.token] += math.exp(candidate.logprob)
    return replace(reply, next_tokens=dict(next_tokens))
