"""The back end that runs a model in this process, through transformers."""

import copy
import json
from collections import defaultdict
from collections.abc import Generator, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import torch

from mindcast.llm.checkpoint import ModelCheckpoint
from mindcast.llm.decoding import ConstrainedDecoder, build_grammar_tokenizer, run_decoders
from mindcast.llm.prefix_tree import (
    compute_next_token_logits,
    count_shared_tokens,
    split_into_trees,
    supports_tree_attention,
)
from mindcast.llm.prompt import Prompt, Tokens
from mindcast.llm.request import TOP_TOKEN_COUNT, Failure, LLMReply, LLMRequest, ReplyBatch
from mindcast.llm.settings import LLMSettings

# This is enough to keep a CPU busy, and little enough that an interruption loses little work.
MAX_TREE_TOKENS = 384
# These bound the memory of a batch of generated replies. A CPU gains little from a large one.
MAX_BATCH_TOKENS = 16_384
MAX_BATCH_TOKENS_ON_CPU = 3072


class _EncodedRequest(NamedTuple):
    request: LLMRequest
    tokens: Tokens


class LocalBackend:
    """Implements `LLMBackend` with a model that is loaded on first use."""

    def __init__(self, settings: LLMSettings) -> None:
        self.checkpoint = ModelCheckpoint(settings.name)
        self.max_batch_size = settings.parallel

    def get_identity(self) -> str:
        return json.dumps([self.checkpoint.version, self.checkpoint.device.type])

    def count_tokens(self, prompt: Prompt) -> int:
        return len(self.checkpoint.encode_prompt(prompt))

    def supports_perplexity(self) -> bool:
        return True

    def generate_replies(self, requests: Sequence[LLMRequest]) -> Generator[ReplyBatch]:
        handlers = {
            "write": self._generate_texts,
            "next-token": self._predict_next_tokens,
            "read": self._compute_losses,
        }
        # The messages before the last are run through the model once for a whole group.
        groups = defaultdict(list)
        for request in requests:
            groups[request.task, request.prompt[:-1]].append(request)

        overlong_replies: ReplyBatch = []
        for (task, _), group in groups.items():
            encoded_requests = []
            for request in group:
                tokens = self._encode_request(request)
                if failure := self._check_context_length(len(tokens) + request.max_tokens):
                    overlong_replies.append((request, LLMReply(failure=failure)))
                else:
                    encoded_requests.append(_EncodedRequest(request, tokens))
            # If most requests are too long, the client will stop the run, so tell it at once.
            if 2 * len(overlong_replies) > len(requests):
                yield overlong_replies
                overlong_replies = []
            if encoded_requests:
                encoded_requests.sort(key=lambda encoded: encoded.tokens)
                yield from handlers[task](encoded_requests)
        yield overlong_replies

    def _encode_request(self, request: LLMRequest) -> Tokens:
        if request.task == "read":  # plain text, without a chat template
            text = request.prompt[0].content
            return tuple(self.checkpoint.tokenizer.encode(text, split_special_tokens=True))
        return self.checkpoint.encode_prompt(request.prompt)

    def _check_context_length(self, token_count: int) -> Failure | None:
        context_length = self.checkpoint.context_length
        if token_count <= context_length:
            return None
        return Failure("too-long", f"{token_count:,} tokens, for a context of {context_length:,}")

    @torch.inference_mode()
    def _predict_next_tokens(self, requests: list[_EncodedRequest]) -> Iterator[ReplyBatch]:
        model = self.checkpoint.model
        prefix_length, kv_cache = self._prefill_shared_prefix(requests)
        suffixes = [tokens[prefix_length:] for _, tokens in requests]
        max_tree_tokens = MAX_TREE_TOKENS if supports_tree_attention(model) else 0
        for tree_slice in split_into_trees(suffixes, max_tree_tokens):
            logits = compute_next_token_logits(
                model, copy.deepcopy(kv_cache), prefix_length, suffixes[tree_slice]
            )
            top_probabilities, top_ids = logits.float().softmax(-1).topk(TOP_TOKEN_COUNT)
            batch = []
            for row, (request, tokens) in enumerate(requests[tree_slice]):
                next_tokens = self._decode_top_tokens(top_ids[row], top_probabilities[row])
                reply = LLMReply(next_tokens=next_tokens, tokens_read=len(tokens), tokens_written=1)
                batch.append((request, reply))
            yield batch

    def _decode_top_tokens(
        self, token_ids: torch.Tensor, probabilities: torch.Tensor
    ) -> dict[str, float]:
        """Map each token's text to its probability, summed over tokens with the same text."""
        probability_by_text: dict[str, float] = defaultdict(float)
        for token_id, probability in zip(token_ids.tolist(), probabilities.tolist(), strict=True):
            probability_by_text[self.checkpoint.tokenizer.decode([token_id])] += probability
        return dict(probability_by_text)

    @torch.inference_mode()
    def _generate_texts(self, requests: list[_EncodedRequest]) -> Iterator[ReplyBatch]:
        model = self.checkpoint.model
        prefix_length = 0
        kv_cache = None
        # Padding after a prefix would count towards a sliding window or a recurrent state.
        if supports_tree_attention(model):
            prefix_length, kv_cache = self._prefill_shared_prefix(requests)
        max_length = max(len(tokens) + request.max_tokens for request, tokens in requests)
        is_on_cpu = self.checkpoint.device.type == "cpu"
        token_budget = MAX_BATCH_TOKENS_ON_CPU if is_on_cpu else MAX_BATCH_TOKENS
        batch_size = max(1, min(self.max_batch_size, token_budget // max_length))

        for start in range(0, len(requests), batch_size):
            batch = requests[start : start + batch_size]
            prompts = [tokens for _, tokens in batch]
            decoders = [
                ConstrainedDecoder(self._grammar_tokenizer, request) for request, _ in batch
            ]
            run_decoders(model, copy.deepcopy(kv_cache), prefix_length, prompts, decoders)
            yield [
                (decoder.request, decoder.build_reply(tokens_read=len(prompt)))
                for decoder, prompt in zip(decoders, prompts, strict=True)
            ]

    @torch.inference_mode()
    def _compute_losses(self, requests: list[_EncodedRequest]) -> Iterator[ReplyBatch]:
        for request, tokens in requests:
            loss = None
            if len(tokens) > 1:  # the first token is not predicted
                input_ids = torch.tensor([tokens], device=self.checkpoint.device)
                output = self.checkpoint.model(input_ids, labels=input_ids, use_cache=False)
                loss = output.loss.item()
            yield [(request, LLMReply(loss=loss, tokens_read=len(tokens)))]

    def _prefill_shared_prefix(self, requests: list[_EncodedRequest]) -> tuple[int, Any]:
        """Run the tokens that all prompts start with. Return their count and their KV cache."""
        first_tokens = requests[0].tokens
        # Each prompt's last token is left out, so that there is always one to run afterwards.
        prefix_length = min(
            count_shared_tokens(first_tokens, tokens[:-1]) for _, tokens in requests
        )
        if not prefix_length:
            return 0, None
        input_ids = torch.tensor([first_tokens[:prefix_length]], device=self.checkpoint.device)
        output = self.checkpoint.model(input_ids, use_cache=True, logits_to_keep=1)
        return prefix_length, output.cache

    @cached_property
    def _grammar_tokenizer(self) -> Any:
        return build_grammar_tokenizer(self.checkpoint.tokenizer, self.checkpoint.model)
