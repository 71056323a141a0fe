"""A cached interface to a language model, on a server or in this process.

    llm = LLM("HuggingFaceTB/SmolLM2-135M-Instruct", "out")
    llm.ask([Choice(chat("Answer yes or no.", "Is snow white?"), ("yes", "no"))])

No prompt leaves the machine unless `LLMSettings.allow_remote` is set. Importing this package needs
neither the `llm` extra nor PyTorch.
"""

from mindcast.llm.client import LLM, CostEstimate, LLMSource, open_llm
from mindcast.llm.prompt import ChatMessage, Prompt, chat
from mindcast.llm.questions import Choice, LLMQuestion, Perplexity, Structured
from mindcast.llm.request import Failure, LLMError
from mindcast.llm.settings import LLMSettings
from mindcast.llm.usage import LLMUsage

__all__ = [
    "LLM",
    "ChatMessage",
    "Choice",
    "CostEstimate",
    "Failure",
    "LLMError",
    "LLMQuestion",
    "LLMSettings",
    "LLMSource",
    "LLMUsage",
    "Perplexity",
    "Prompt",
    "Structured",
    "chat",
    "open_llm",
]
