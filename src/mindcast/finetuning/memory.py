"""Reject a model that will not fit in memory, before its weights are downloaded or loaded."""

import os

import torch
import transformers

from mindcast.evaluation.parallel import get_available_memory
from mindcast.finetuning.schedule import FinetuningSchedule
from mindcast.utils.errors import InputError

BYTES_PER_GB = 1e9
# The activations that one layer keeps per token for the backward pass, in units of the hidden size.
ACTIVATIONS_PER_LAYER = 24
LORA_OVERHEAD = 1.05  # The adapters and their optimizer state, relative to the frozen weights.
# Full training keeps four float32 values per parameter: itself, its gradient and AdamW's moments.
FULL_TRAINING_BYTES_PER_PARAMETER = 16
REPLICATED_BYTES_PER_PARAMETER = 2  # With ZeRO-2, each process keeps the 16-bit weights.
BYTES_PER_LOGIT = 8  # A float32 logit and its gradient.


def estimate_required_bytes(
    config: transformers.PreTrainedConfig,
    schedule: FinetuningSchedule,
    token_count: int,
    uses_gpu: bool,
    shard_count: int = 1,
) -> float:
    """Estimate one process's memory for sequences of `token_count` tokens.

    ZeRO-2 divides the gradients and the optimizer state among `shard_count` processes.
    """
    with torch.device("meta"):
        parameter_count = transformers.AutoModelForCausalLM.from_config(config).num_parameters()
    bytes_per_value = 2 if uses_gpu else 4
    if schedule.lora:
        bytes_per_parameter = bytes_per_value * LORA_OVERHEAD
    else:
        sharded_bytes = FULL_TRAINING_BYTES_PER_PARAMETER - REPLICATED_BYTES_PER_PARAMETER
        bytes_per_parameter = REPLICATED_BYTES_PER_PARAMETER + sharded_bytes / shard_count

    text_config = config.get_text_config()
    layer_count = text_config.num_hidden_layers
    if uses_gpu:
        # Activation checkpointing keeps one layer's activations and every layer's input.
        activation_count = text_config.hidden_size * (ACTIVATIONS_PER_LAYER + layer_count)
    else:
        activation_count = text_config.hidden_size * ACTIVATIONS_PER_LAYER * layer_count
    bytes_per_token = activation_count * bytes_per_value + BYTES_PER_LOGIT * text_config.vocab_size
    batch_token_count = schedule.micro_batch * token_count
    return parameter_count * bytes_per_parameter + batch_token_count * bytes_per_token


def get_available_bytes(device: torch.device) -> float:
    """Return the free memory of a CUDA device, or else this process's share of the free RAM."""
    if device.type == "cuda":
        free_bytes, _ = torch.cuda.mem_get_info(device)
        return free_bytes
    return get_available_memory() / int(os.environ.get("LOCAL_WORLD_SIZE", 1))


def require_enough_memory(
    model_name: str,
    config: transformers.PreTrainedConfig,
    schedule: FinetuningSchedule,
    token_count: int,
    arguments: transformers.TrainingArguments,
) -> None:
    """Raise `InputError` if training is estimated to need more memory than is available."""
    shard_count = arguments.world_size if arguments.deepspeed_plugin else 1
    required_bytes = estimate_required_bytes(
        config, schedule, token_count, arguments.bf16, shard_count
    )
    available_bytes = get_available_bytes(arguments.device)
    if required_bytes <= available_bytes:
        return
    if schedule.lora:
        remedy = "Choose a smaller model, or lower the option `length` or `micro_batch`."
    else:
        remedy = (
            "Set the option `lora`, choose a smaller model, or shard it across GPUs with "
            "`accelerate launch --config_file configs/accelerate/zero2.yaml`."
        )
    raise InputError(
        f"Training {model_name} needs about {required_bytes / BYTES_PER_GB:.1f} GB per process, "
        f"and {available_bytes / BYTES_PER_GB:.1f} GB are free on the "
        f"{arguments.device.type}. {remedy}"
    )
