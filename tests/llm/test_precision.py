import copy

import pytest
import torch
import transformers

from mindcast.llm import precision
from mindcast.llm.precision import load_for_device, supports_native_bfloat16
from tests.llm.networks import make_tiny_network


@pytest.mark.parametrize(
    ("capabilities", "is_native"), [({"avx512_f": True}, False), ({"avx512_bf16": True}, True)]
)
def test_native_bfloat16_requires_hardware_support(monkeypatch, capabilities, is_native):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: capabilities)
    monkeypatch.setattr(
        torch.cuda, "is_bf16_supported", lambda including_emulation=True: including_emulation
    )
    assert supports_native_bfloat16(torch.device("cpu")) == is_native
    assert not supports_native_bfloat16(torch.device("cuda"))


@pytest.mark.parametrize(
    ("config", "options"),
    [
        (transformers.Qwen2Config, {"tie_word_embeddings": True}),
        (transformers.MistralConfig, {"sliding_window": 4}),
        (transformers.Lfm2Config, {"full_attn_idxs": [1]}),
    ],
)
def test_upcast_16_bit_weights_give_float32_logits(monkeypatch, config, options):
    monkeypatch.setattr(torch.cpu, "get_capabilities", dict)
    monkeypatch.setattr(precision, "UPCAST_BLOCK_ROWS", 7)
    bfloat16_model = make_tiny_network(config, **options).bfloat16()
    float32_model = copy.deepcopy(bfloat16_model).float()
    input_ids = torch.arange(8)[None]
    model = load_for_device(torch.device("cpu"), lambda dtype: bfloat16_model)
    assert model.get_memory_footprint() < 0.8 * float32_model.get_memory_footprint()
    torch.testing.assert_close(
        model(input_ids).logits, float32_model(input_ids).logits, atol=1e-4, rtol=0
    )
