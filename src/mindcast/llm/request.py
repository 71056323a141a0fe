"""The messages that pass between the client, its cache and a back end."""

from collections.abc import Generator, Sequence
from dataclasses import dataclass, field
from typing import Literal, Protocol

from mindcast.llm.prompt import Prompt
from mindcast.utils.errors import InputError

TOP_TOKEN_COUNT = 20  # the most token probabilities that OpenAI, Ollama and vLLM return

type FailureKind = Literal["refused", "cut-off", "invalid", "too-long", "server-error"]


class LLMError(InputError):
    """The model cannot be used as it is configured. The replies so far are in the cache."""


class ServerUnreachableError(LLMError):
    """No server accepts a connection at the URL."""


@dataclass(frozen=True)
class Failure:
    """The result of a question that has no valid answer."""

    kind: FailureKind
    detail: str = ""


@dataclass(frozen=True)
class LLMRequest:
    """Everything that affects a reply, apart from the model. Its fields form the cache key.

    The `task` is "write" to generate JSON that fits `schema`, "next-token" for the probabilities
    of the reply's first token, or "read" for the loss on the prompt's own text.
    """

    task: Literal["write", "next-token", "read"]
    prompt: Prompt
    max_tokens: int = 1
    schema: str | None = None  # JSON Schema, as text
    temperature: float = 0.0
    seed: int = 0


@dataclass(frozen=True)
class LLMReply:
    """A back end's reply, before validation. The cache stores its fields."""

    text: str = ""  # for "write"
    next_tokens: dict[str, float] = field(default_factory=dict)  # for "next-token": probabilities
    loss: float | None = None  # for "read": the mean negative log-probability of a token
    tokens_read: int = 0
    tokens_written: int = 0
    failure: Failure | None = None

    def is_final(self, request: LLMRequest) -> bool:
        """Return whether a retry is pointless, even on a fixed server or with more context."""
        kind = self.failure.kind if self.failure else None
        ran_out_of_context = kind == "cut-off" and 0 < self.tokens_written < request.max_tokens
        return not (ran_out_of_context or kind in ("too-long", "server-error"))


type ReplyBatch = list[tuple[LLMRequest, LLMReply]]


class LLMBackend(Protocol):
    """A way to run a model."""

    def get_identity(self) -> str:
        """Return text that changes whenever the model behind the name does."""

    def count_tokens(self, prompt: Prompt) -> int:
        """Count or estimate the prompt's tokens, without sending it anywhere."""

    def supports_perplexity(self) -> bool:
        """Return whether the task "read" is available."""

    def generate_replies(self, requests: Sequence[LLMRequest]) -> Generator[ReplyBatch]:
        """Reply to each request once, in any order, and yield the replies as they finish."""
