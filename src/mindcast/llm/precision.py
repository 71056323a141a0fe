"""Load a model in the precision that suits the hardware, without widening its weights in memory."""

import copy
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

# This many rows of a weight matrix stay in the processor's cache once converted to float32.
UPCAST_BLOCK_ROWS = 256


def supports_native_bfloat16(device: torch.device) -> bool:
    """Return whether `device` has bfloat16 units. Emulating them is much slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    capabilities = torch.cpu.get_capabilities() if device.type == "cpu" else {}
    return bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))


def load_for_device(device: torch.device, load_model: Callable[..., Any]) -> Any:
    """Call `load_model(dtype=...)` with the best type for `device`, and move the model there."""
    if supports_native_bfloat16(device):
        return _use_float32_output_layer(load_model(dtype=torch.bfloat16).to(device))
    if device.type == "cpu":
        return _use_float32_arithmetic(load_model(dtype="auto"))
    return load_model(dtype=torch.float32).to(device)


class UpcastingLinear(nn.Linear):
    """A linear layer that keeps 16-bit weights, but computes in float32 at the same speed."""

    def forward(self, inputs: Tensor) -> Tensor:
        block_outputs = [
            nn.functional.linear(inputs.float(), block.float())
            for block in self.weight.split(UPCAST_BLOCK_ROWS)
        ]
        outputs = torch.cat(block_outputs, dim=-1)
        return outputs if self.bias is None else outputs + self.bias


def _use_float32_output_layer(model: Any) -> Any:
    """Compute logits in float32. In bfloat16 their step is 1/8, most of a small model's signal."""
    output_layer = copy.deepcopy(model.get_output_embeddings()).float()
    output_layer.register_forward_pre_hook(lambda _, inputs: inputs[0].float())
    model.set_output_embeddings(output_layer)
    return model


def _use_float32_arithmetic(model: Any) -> Any:
    """Make 16-bit linear layers upcast as they go, and convert all other parameters at once."""
    for module in model.modules():
        if type(module) is nn.Linear and module.weight.dtype != torch.float32:
            module.__class__ = UpcastingLinear
        else:
            for parameter in module.parameters(recurse=False):
                parameter.data = parameter.data.float()
    return model
