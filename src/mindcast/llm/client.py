"""The client, which sends each distinct question once and takes replies from the cache."""

import gc
import logging
import time
from collections import Counter, defaultdict
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from mindcast.llm.cache import ReplyCache, open_cache
from mindcast.llm.prompt import Prompt
from mindcast.llm.questions import LLMQuestion
from mindcast.llm.request import Failure, LLMBackend, LLMReply, LLMRequest, ServerUnreachableError
from mindcast.llm.settings import LLMSettings
from mindcast.llm.usage import LLMUsage
from mindcast.utils.errors import InputError
from mindcast.utils.extras import translate_import_errors
from mindcast.utils.progress import track_progress
lazy from mindcast.llm.local import LocalBackend
lazy from mindcast.llm.server import ServerBackend

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class CostEstimate:
    """What a run with an empty cache would send. Its text is the output of a dry run."""

    settings: LLMSettings
    request_count: int
    tokens_read: int
    max_tokens_written: int
    example_prompt: Prompt

    def __str__(self) -> str:
        location = f"at {self.settings.url}" if self.settings.url else "in this process"
        caveat = " (a generous estimate)" if self.settings.url else ""
        return "\n".join(
            [
                *(f"--- {role}\n{text}" for role, text in self.example_prompt),
                "---",
                f"Nothing was sent. A run would ask {self.settings.name} {location}:",
                f"  {self.request_count:,} requests, less any that are cached",
                f"  {self.tokens_read:,} tokens to read{caveat}",
                f"  at most {self.max_tokens_written:,} tokens to write",
            ]
        )


class _ReceivedReply(NamedTuple):
    request: LLMRequest
    reply: LLMReply
    is_cached: bool


class LLM:
    """A language model with a cache of its replies.

    Creating one neither loads the model nor contacts a server. It needs the ``llm`` extra from
    its first use.

    Parameters
    ----------
    settings : str, pathlib.Path or LLMSettings
        The model. A hub name or a directory means a model that runs in this process.
    output_directory : str or pathlib.Path
        The directory in which the cache, ``llm-cache``, is kept.

    Attributes
    ----------
    settings : LLMSettings
        The model, and where it runs.
    output_directory : pathlib.Path
        The directory that holds the cache.
    usage : LLMUsage
        The requests, tokens, seconds and failures so far.

    Examples
    --------
    >>> import mindcast
    >>> llm = mindcast.LLM("HuggingFaceTB/SmolLM2-360M-Instruct", "out")
    >>> llm.settings.name
    'HuggingFaceTB/SmolLM2-360M-Instruct'
    >>> llm.usage.requests
    0
    """

    def __init__(self, settings: str | Path | LLMSettings, output_directory: str | Path) -> None:
        if not isinstance(settings, LLMSettings):
            settings = LLMSettings(str(settings))
        self.settings = settings
        self.output_directory = Path(output_directory).expanduser()
        self.usage = LLMUsage()
        self._counted_requests: set[LLMRequest] = set()

    def ask[Answer](self, questions: Sequence[LLMQuestion[Answer]]) -> list[Answer | Failure]:
        """Answer questions, from the cache where possible, and add new replies to the cache.

        Parameters
        ----------
        questions : sequence of Choice, Structured or Perplexity
            The questions, from :mod:`mindcast.llm`. Identical ones are sent once.

        Returns
        -------
        list
            An answer or a ``Failure`` for each question, in the same order.

        Raises
        ------
        InputError
            If the model cannot be used, or most requests fail. Replies that were finished by then
            are in the cache.

        Examples
        --------
        >>> import mindcast
        >>> from mindcast.llm import Choice, chat
        >>> llm = mindcast.LLM("HuggingFaceTB/SmolLM2-135M-Instruct", "out")
        >>> question = Choice(chat("Answer yes or no.", "Is snow white?"), ("yes", "no"))
        >>> [(yes_probability, no_probability)] = llm.ask([question])
        >>> round(yes_probability + no_probability, 3)
        1.0
        """
        if not questions:
            return []
        start_time = time.monotonic()
        indices_by_request = defaultdict(list)
        for index, question in enumerate(questions):
            indices_by_request[question.build_request()].append(index)

        answers: dict[int, Answer | Failure] = {}
        with closing(self._get_replies(list(indices_by_request))) as replies:
            tracked_replies = track_progress(replies, "Asking the LLM", len(indices_by_request))
            for request, reply, is_cached in tracked_replies:
                indices = indices_by_request[request]
                for index in indices:
                    answers[index] = reply.failure or questions[index].parse_reply(reply)
                self._record_usage(request, reply, answers[indices[-1]], is_cached)
                if not is_cached:
                    self.usage.raise_if_failing()
        self.usage.seconds += time.monotonic() - start_time
        self.usage.raise_if_failing()
        return [answers[index] for index in range(len(questions))]

    def estimate_cost[Answer](self, questions: Sequence[LLMQuestion[Answer]]) -> CostEstimate:
        """Count what :meth:`ask` would send, without contacting a server or loading weights.

        Parameters
        ----------
        questions : sequence of Choice, Structured or Perplexity
            The questions.

        Returns
        -------
        CostEstimate
            The numbers of distinct requests and of tokens, and one of the prompts. The cache is
            not taken into account.

        Examples
        --------
        >>> import mindcast
        >>> from mindcast.llm import Choice, chat
        >>> llm = mindcast.LLM(mindcast.LLMSettings("llama3", "http://localhost:11434/v1"), "out")
        >>> question = Choice(chat("Answer yes or no.", "Is snow white?"), ("yes", "no"))
        >>> llm.estimate_cost([question, question]).request_count
        1
        """
        requests = list(dict.fromkeys(question.build_request() for question in questions))
        prompt_counts = Counter(request.prompt for request in requests)
        return CostEstimate(
            self.settings,
            request_count=len(requests),
            tokens_read=sum(
                count * self.count_tokens(prompt) for prompt, count in prompt_counts.items()
            ),
            max_tokens_written=sum(request.max_tokens for request in requests),
            example_prompt=requests[len(requests) // 2].prompt if requests else (),
        )

    def count_tokens(self, prompt: Prompt) -> int:
        """Count a prompt's tokens, without sending it anywhere.

        Parameters
        ----------
        prompt : tuple of ChatMessage
            A prompt from :func:`mindcast.llm.chat`.

        Returns
        -------
        int
            The exact count for a model in this process, or a generous estimate for a server.

        Examples
        --------
        >>> import mindcast
        >>> from mindcast.llm import chat
        >>> llm = mindcast.LLM(mindcast.LLMSettings("llama3", "http://localhost:11434/v1"), "out")
        >>> llm.count_tokens(chat("Be brief.", "Hi"))
        29
        """
        return self._backend.count_tokens(prompt)

    def supports_perplexity(self) -> bool:
        """Check whether the model can answer a ``Perplexity`` question.

        A server is contacted to find out what kind it is.

        Returns
        -------
        bool
            True for a model in this process or on a vLLM server.

        Examples
        --------
        >>> import mindcast
        >>> llm = mindcast.LLM("HuggingFaceTB/SmolLM2-135M-Instruct", "out")
        >>> llm.supports_perplexity()
        True
        """
        return self._backend.supports_perplexity()

    def unload(self) -> None:
        """Free the model's memory. A later question loads it again.

        Examples
        --------
        >>> import mindcast
        >>> llm = mindcast.LLM("HuggingFaceTB/SmolLM2-360M-Instruct", "out")
        >>> llm.unload()
        """
        vars(self).pop("_backend", None)
        gc.collect()

    def _record_usage(
        self, request: LLMRequest, reply: LLMReply, answer: object, is_cached: bool
    ) -> None:
        """Add a request to `usage`, unless an earlier call of `ask` already counted it."""
        if request not in self._counted_requests:
            self._counted_requests.add(request)
            failure = answer if isinstance(answer, Failure) else None
            self.usage.record_reply(reply, failure, is_cached=is_cached)

    def _get_replies(self, requests: list[LLMRequest]) -> Generator[_ReceivedReply]:
        """Yield the cached replies, and then the others as the back end finishes them."""
        with open_cache(self.output_directory) as cache:
            identity = self._resolve_identity(cache, requests)
            uncached_requests = []
            for request in requests:
                if reply := cache.get_reply(identity, request):
                    yield _ReceivedReply(request, reply, is_cached=True)
                else:
                    uncached_requests.append(request)
            logger.info(
                "Sending %d of %d requests to %s; the rest were cached",
                len(uncached_requests),
                len(requests),
                self.settings.name,
            )
            if uncached_requests:
                yield from self._generate_and_store(cache, identity, uncached_requests)

    def _generate_and_store(
        self, cache: ReplyCache, identity: str, requests: list[LLMRequest]
    ) -> Iterator[_ReceivedReply]:
        with closing(self._backend.generate_replies(requests)) as batches:
            for batch in batches:
                cache.store_replies(identity, batch)
                for request, reply in batch:
                    yield _ReceivedReply(request, reply, is_cached=False)

    def _resolve_identity(self, cache: ReplyCache, requests: list[LLMRequest]) -> str:
        """Get and store the model's identity. The server may be off if every reply is cached."""
        address = f"{self.settings.url} {self.settings.name}"
        try:
            identity = self._backend.get_identity()
        except ServerUnreachableError:
            last_identity = cache.get_last_identity(address)
            if last_identity and all(
                cache.get_reply(last_identity, request) for request in requests
            ):
                return last_identity
            raise
        cache.store_identity(address, identity)
        return identity

    @cached_property
    def _backend(self) -> LLMBackend:
        with translate_import_errors("llm"):
            if self.settings.url is not None:
                return ServerBackend(self.settings)
            return LocalBackend(self.settings)


# What a function that needs a language model accepts, together with a `cache` directory.
type LLMSource = str | Path | LLMSettings | LLM


def open_llm(llm: LLMSource, cache: str | Path | None) -> LLM:
    """Create an `LLM` with its cache in `cache`. One that already exists is returned as it is."""
    if isinstance(llm, LLM):
        return llm
    if cache is None:
        raise InputError("Name a `cache` directory, in which to keep the LLM's replies.")
    return LLM(llm, cache)
