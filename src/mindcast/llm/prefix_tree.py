"""Run many short prompts in one forward pass, as a tree in which a shared prefix appears once.

The tree's tokens go through the model as a single sequence. Each has the position that it has in
its own prompt, and attends only to its ancestors, so the result equals that of separate passes.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from transformers.cache_utils import DynamicCache, DynamicLayer

from mindcast.llm.prompt import Tokens


def supports_tree_attention(model: Any) -> bool:
    """Return whether only the attention mask decides what a token sees.

    That is not so in a model with recurrent or sliding-window layers.
    """
    layers = DynamicCache(config=model.config).layers
    return model.is_backend_compatible() and all(type(layer) is DynamicLayer for layer in layers)


def count_shared_tokens(first: Tokens, second: Tokens) -> int:
    """Return the length of the longest common prefix."""
    for index, (first_token, second_token) in enumerate(zip(first, second, strict=False)):
        if first_token != second_token:
            return index
    return min(len(first), len(second))


def split_into_trees(branches: Sequence[Tokens], max_tokens: int) -> Iterator[slice]:
    """Split sorted branches into trees of at most `max_tokens` nodes, or else of one branch."""
    start = 0
    node_count = len(branches[0])
    for index in range(1, len(branches)):
        branch = branches[index]
        node_count += len(branch) - count_shared_tokens(branches[index - 1], branch)
        if node_count > max_tokens:
            yield slice(start, index)
            start = index
            node_count = len(branch)
    yield slice(start, len(branches))


def compute_next_token_logits(
    model: Any, kv_cache: Any, prefix_length: int, branches: Sequence[Tokens]
) -> torch.Tensor:
    """Return the logits that follow each branch, with shape (n_branches, vocabulary_size).

    `kv_cache` holds the `prefix_length` tokens that precede every branch. It is modified in place.
    """
    if len(branches) == 1:
        input_ids = torch.tensor(branches, device=model.device)
        return model(input_ids, cache=kv_cache, logits_to_keep=1).logits[0]

    # A node is a distinct prefix of some branch, and its index is that of its last token.
    node_indices: dict[Tokens, int] = {}
    paths = [
        [
            node_indices.setdefault(branch[:length], len(node_indices))
            for length in range(1, len(branch) + 1)
        ]
        for branch in branches
    ]
    node_count = len(node_indices)
    is_masked = torch.ones(node_count, node_count, dtype=torch.bool)
    for path in paths:
        for depth, node_index in enumerate(path):
            is_masked[node_index, path[: depth + 1]] = False
    attention_mask = torch.zeros(node_count, prefix_length + node_count, dtype=model.dtype)
    attention_mask[:, prefix_length:][is_masked] = torch.finfo(model.dtype).min
    inputs = {
        "input_ids": torch.tensor([[node[-1] for node in node_indices]]),
        "position_ids": torch.tensor([[prefix_length + len(node) - 1 for node in node_indices]]),
        "attention_mask": attention_mask[None, None],
        "logits_to_keep": torch.tensor([path[-1] for path in paths]),
    }
    inputs = {name: tensor.to(model.device) for name, tensor in inputs.items()}
    return model(**inputs, cache=kv_cache).logits[0]
