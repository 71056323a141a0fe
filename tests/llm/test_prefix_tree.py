import pytest
import torch
import transformers
from hypothesis import given, settings
from hypothesis import strategies as st

from mindcast.llm.prefix_tree import (
    compute_next_token_logits,
    split_into_trees,
    supports_tree_attention,
)
from tests.llm.networks import make_tiny_network

tokens = st.lists(st.integers(0, 2), min_size=1, max_size=5).map(tuple)
branches = st.lists(tokens, min_size=1, max_size=8).map(sorted)


@pytest.fixture(scope="module")
def llama():
    return make_tiny_network(transformers.LlamaConfig)


@settings(max_examples=25)
@given(prefix=tokens, branches=branches)
def test_tree_gives_the_logits_of_separate_passes(llama, prefix, branches):
    with torch.inference_mode():
        kv_cache = llama(torch.tensor([prefix]), use_cache=True).cache
        tree_logits = compute_next_token_logits(llama, kv_cache, len(prefix), branches)
        separate_logits = [
            llama(torch.tensor([prefix + branch])).logits[0, -1] for branch in branches
        ]
    torch.testing.assert_close(tree_logits, torch.stack(separate_logits), atol=1e-4, rtol=1e-4)


@given(branches=branches, max_tokens=st.integers(0, 12))
def test_trees_cover_every_branch_within_the_size_limit(branches, max_tokens):
    trees = [branches[tree] for tree in split_into_trees(branches, max_tokens)]
    assert [branch for tree in trees for branch in tree] == branches
    for tree in trees:
        nodes = {branch[: depth + 1] for branch in tree for depth in range(len(branch))}
        assert len(nodes) <= max_tokens or len(tree) == 1


def test_shared_prefix_counts_once_towards_tree_size():
    assert list(split_into_trees([(1, 2, 3), (1, 2, 4), (1, 5), (6,)], 5)) == [
        slice(0, 3),
        slice(3, 4),
    ]


def test_sliding_window_model_does_not_support_tree_attention(llama):
    assert supports_tree_attention(llama)
    assert not supports_tree_attention(
        make_tiny_network(transformers.MistralConfig, sliding_window=4)
    )
