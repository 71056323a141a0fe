"""Generate a batch of replies, each constrained to its JSON Schema by llguidance."""

from collections.abc import Sequence
from typing import Any

import llguidance
import llguidance.hf
import torch
import transformers

from mindcast.llm.prompt import Tokens
from mindcast.llm.request import Failure, LLMError, LLMReply, LLMRequest

# With flexible whitespace, a small model can spend its whole token limit on line breaks.
SINGLE_LINE_JSON: Any = {
    "whitespace_flexible": False,
    "item_separator": ", ",
    "key_separator": ": ",
}
PADDING_MARKER = -1
FILLER_TOKEN = 0  # fed to the model for a reply that has finished, and then ignored


def build_grammar_tokenizer(tokenizer: Any, model: Any) -> llguidance.LLTokenizer:
    """Convert a model's tokenizer for llguidance, with an entry for each of the model's logits."""
    vocabulary_size = max(len(tokenizer), model.config.get_text_config().vocab_size)
    return llguidance.hf.from_tokenizer(tokenizer, n_vocab=vocabulary_size)


class ConstrainedDecoder:
    """Chooses the tokens of one reply.

    It has its own random number generator, so the rest of its batch cannot affect the reply.
    """

    def __init__(self, tokenizer: llguidance.LLTokenizer, request: LLMRequest) -> None:
        schema = request.schema or "{}"
        grammar = llguidance.LLMatcher.grammar_from_json_schema(schema, SINGLE_LINE_JSON)
        self.matcher = llguidance.LLMatcher(tokenizer, grammar, log_level=0)
        if self.matcher.is_error():
            raise LLMError(f"The reply's schema cannot be enforced: {self.matcher.get_error()}")
        self.tokenizer = tokenizer
        self.request = request
        self.rng = torch.Generator().manual_seed(request.seed)
        self.tokens: list[int] = []

    @property
    def is_finished(self) -> bool:
        """Whether the JSON is complete, or the token limit has been reached."""
        return self.matcher.is_stopped() or len(self.tokens) >= self.request.max_tokens

    def append_next_token(self, logits: torch.Tensor) -> int:
        """Choose a token that the schema allows, add it to the reply, and return it."""
        bias = torch.frombuffer(bytearray(self.matcher.compute_logit_bias()), dtype=torch.uint8)
        logits = logits.masked_fill(bias[: len(logits)] == 0, -torch.inf)
        if self.request.temperature > 0:
            probabilities = (logits / self.request.temperature).softmax(-1)
            token = int(torch.multinomial(probabilities, 1, generator=self.rng))
        else:
            token = int(logits.argmax())
        self.matcher.consume_token(token)
        self.tokens.append(token)
        return token

    def build_reply(self, tokens_read: int) -> LLMReply:
        """Return the reply, which has a failure if its JSON is incomplete."""
        failure = None
        if not self.matcher.is_stopped():
            failure = Failure("cut-off", f"unfinished after {len(self.tokens):,} tokens")
        return LLMReply(
            text=self.tokenizer.decode_str(self.tokens),
            tokens_read=tokens_read,
            tokens_written=len(self.tokens),
            failure=failure,
        )


def run_decoders(
    model: Any,
    kv_cache: Any,
    prefix_length: int,
    prompts: Sequence[Tokens],
    decoders: list[ConstrainedDecoder],
) -> None:
    """Generate until every decoder has finished.

    `kv_cache` holds the first `prefix_length` tokens, which all `prompts` share, or is None. It is
    modified in place.
    """
    max_length = max(map(len, prompts))
    # Padding goes between the shared prefix and the rest, so that all prompts end together.
    padded_prompts = [
        (
            *prompt[:prefix_length],
            *[PADDING_MARKER] * (max_length - len(prompt)),
            *prompt[prefix_length:],
        )
        for prompt in prompts
    ]
    input_ids = torch.tensor(padded_prompts, device=model.device)
    cache_options = {}
    if kv_cache is not None:
        kv_cache.batch_repeat_interleave(len(prompts))
        cache_options["cache"] = kv_cache

    def force_chosen_tokens(_: torch.Tensor, logits: torch.Tensor) -> torch.Tensor:
        """Return logits that allow only the token that each decoder chooses."""
        forced_logits = torch.full_like(logits, -torch.inf)
        for row, decoder in enumerate(decoders):
            if decoder.is_finished:
                forced_logits[row, FILLER_TOKEN] = 0
            else:
                forced_logits[row, decoder.append_next_token(logits[row].cpu())] = 0
        return forced_logits

    def get_finished_mask(*_: torch.Tensor, **__: Any) -> torch.Tensor:
        return torch.tensor([decoder.is_finished for decoder in decoders], device=model.device)

    # This discards the penalties and sampling settings that were shipped with the model.
    model.generation_config = transformers.GenerationConfig()
    model.generate(
        input_ids.clamp(min=0),
        attention_mask=(input_ids != PADDING_MARKER).long(),
        max_new_tokens=max(decoder.request.max_tokens for decoder in decoders),
        logits_processor=[force_chosen_tokens],
        stopping_criteria=[get_finished_mask],
        **cache_options,
    )
