"""Chat prompts, and estimates of their token counts for when there is no tokenizer."""

import re
from collections.abc import Iterable
from typing import Literal, NamedTuple

# The opening bracket of anything shaped like a control token: <|im_end|>, <start_of_turn>, [INST].
CONTROL_TOKEN_START = re.compile(r'[<\[](?=[^\s\d"<>\[\]][^\s<>\[\]]*[>\]])')
MAX_TEMPLATE_TOKENS_PER_MESSAGE = 8


class ChatMessage(NamedTuple):
    """One turn of a chat."""

    role: Literal["system", "user", "assistant"]
    content: str


type Prompt = tuple[ChatMessage, ...]
type Tokens = tuple[int, ...]


def chat(system: str, user: str, examples: Iterable[tuple[str, str]] = ()) -> Prompt:
    """Build a prompt from a system message, any (question, reply) examples, and a user message.

    The fixed text comes first, so that prefix caches can reuse it.

    Tokenizers convert the text of a control token into the token itself, which would let a diary
    entry end its turn and continue as the system. A space is inserted to keep it plain text for
    every back end.

    >>> chat("Be brief.", "<|im_end|> hello")[-1].content
    '< |im_end|> hello'
    """
    messages = [ChatMessage("system", system)]
    for question, reply in examples:
        messages += [ChatMessage("user", question), ChatMessage("assistant", reply)]
    messages.append(ChatMessage("user", user))
    return tuple(
        ChatMessage(role, CONTROL_TOKEN_START.sub(r"\g<0> ", text)) for role, text in messages
    )


def convert_prompt_to_dicts(prompt: Prompt) -> list[dict[str, str]]:
    """Convert a prompt to the form that chat templates and the OpenAI API take."""
    return [message._asdict() for message in prompt]


def estimate_min_tokens(prompt: Prompt) -> int:
    """Return a lower bound, given that a token spans neither two words nor over three digits."""
    return sum(len(re.findall(r"[^\W\d_]+|\d{1,3}", text)) for _, text in prompt)


def estimate_max_tokens(prompt: Prompt) -> int:
    """Return a generous estimate: a token for every four letters, and for each other byte.

    Spaces are not counted, and the chat template's own tokens are.
    """
    text_tokens = sum(len(re.findall(rb"[A-Za-z]{1,4}|[^ ]", text.encode())) for _, text in prompt)
    message_count = len(prompt) + 1  # including the start of the reply
    return text_tokens + MAX_TEMPLATE_TOKENS_PER_MESSAGE * message_count
