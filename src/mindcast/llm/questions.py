"""The three kinds of question. Each builds its own request, and validates the reply."""

import json
import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Protocol

from pydantic import BaseModel, ValidationError

from mindcast.llm.prompt import ChatMessage, Prompt
from mindcast.llm.request import Failure, LLMReply, LLMRequest


class LLMQuestion[Answer](Protocol):
    """What `LLM.ask` needs from a question whose answer has the type `Answer`."""

    def build_request(self) -> LLMRequest:
        """Build the request, which is also the question's key in the cache."""

    def parse_reply(self, reply: LLMReply) -> Answer | Failure:
        """Convert a reply that has no failure of its own to an answer, if it is valid."""


@dataclass(frozen=True)
class Structured[ReplyModel: BaseModel]:
    """A question whose answer is an instance of the pydantic class `reply_model`.

    For every server to accept its schema, the class must forbid extra fields and have no defaults.
    The prompt must describe the fields too, because the LLM never sees the schema.
    """

    prompt: Prompt
    reply_model: type[ReplyModel]
    max_tokens: int
    temperature: float = 0.0
    seed: int = 0

    def build_request(self) -> LLMRequest:
        schema = _dump_json_schema(self.reply_model)
        return LLMRequest(
            "write", self.prompt, self.max_tokens, schema, self.temperature, self.seed
        )

    def parse_reply(self, reply: LLMReply) -> ReplyModel | Failure:
        try:
            return self.reply_model.model_validate_json(reply.text, strict=True)
        except ValidationError as error:
            first_error = error.errors()[0]
            location = ".".join(map(str, first_error["loc"])) or "the reply"
            return Failure("invalid", f"{location}: {first_error['msg']}")


@lru_cache
def _dump_json_schema(reply_model: type[BaseModel]) -> str:
    return json.dumps(reply_model.model_json_schema())


@dataclass(frozen=True)
class Choice:
    """A question whose answer is a probability for each of `choices`, scaled to sum to 1.

    The probabilities are those of the reply's first token. Ignoring case and surrounding space, a
    token counts for the only choice that starts with it, so the choices must start differently.
    """

    prompt: Prompt
    choices: tuple[str, ...]
    min_probability: float = 0.5  # on all choices together; with less, the answer is a failure

    def build_request(self) -> LLMRequest:
        return LLMRequest("next-token", self.prompt)

    def parse_reply(self, reply: LLMReply) -> tuple[float, ...] | Failure:
        probabilities = dict.fromkeys((choice.casefold() for choice in self.choices), 0.0)
        for token, probability in reply.next_tokens.items():
            prefix = token.strip().casefold()
            if prefix in probabilities:
                matches = [prefix]
            else:
                matches = [choice for choice in probabilities if choice.startswith(prefix)]
            if prefix and len(matches) == 1:
                probabilities[matches[0]] += probability
        total = sum(probabilities.values())
        if not total > self.min_probability:  # also true if the total is NaN
            return Failure("invalid", f"the choices had {total:.0%} of the probability")
        return tuple(probability / total for probability in probabilities.values())


@dataclass(frozen=True)
class Perplexity:
    """A question whose answer is the perplexity of `text`, over every token after its first."""

    text: str

    def build_request(self) -> LLMRequest:
        return LLMRequest("read", (ChatMessage("user", self.text),), max_tokens=0)

    def parse_reply(self, reply: LLMReply) -> float | Failure:
        if reply.loss is None or not math.isfinite(reply.loss):
            return Failure("invalid", "no token of the text has a probability")
        return math.exp(reply.loss)
