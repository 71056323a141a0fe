"""Tiny random networks, for when the arithmetic is under test and not the language."""

import torch
import transformers

SIZES = {"vocab_size": 8, "hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 2}
HEADS = {"num_attention_heads": 2, "num_key_value_heads": 1, "initializer_range": 0.5}


def make_tiny_network(config, **options):
    torch.manual_seed(0)
    return transformers.AutoModelForCausalLM.from_config(config(**SIZES | HEADS | options)).eval()
