"""Continued pretraining and supervised fine-tuning, both with TRL's `SFTTrainer`."""

import hashlib
import json
import logging
import os
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import TypedDict

import datasets
import peft
import torch
import transformers
import trl
from safetensors import SafetensorError

from mindcast.finetuning.lineage import (
    LINEAGE_FILE_NAME,
    StageDataRecord,
    TrainingStageRecord,
    read_training_stages,
)
from mindcast.finetuning.memory import require_enough_memory
from mindcast.finetuning.pairs import TrainingPair, collect_group_keys
from mindcast.finetuning.schedule import FinetuningSchedule
from mindcast.llm.checkpoint import ModelCheckpoint
from mindcast.llm.precision import supports_native_bfloat16
from mindcast.utils.errors import InputError, format_error_cause
from mindcast.utils.output import make_private_directory, write_files
from mindcast.utils.sampling import generate_batch_slices

logger = logging.getLogger(__name__)

IGNORED_LABEL = -100  # Transformers computes no loss for a token with this label.
CHECKPOINT_DIRECTORY_NAME = "checkpoints"
CONFIG_FILE_NAME = "config.json"  # A directory counts as a model once it has this file.
CHECKPOINTS_PER_RUN = 20  # An interruption then loses at most 5% of the run.
TYPICAL_TOKENS_PER_TEXT = 1000  # Determines how many texts are tokenized at once.
LORA_RANK = 16
LORA_ALPHA = 32
WRITE_ERROR_PATTERN = re.compile("I/O error|StreamWriter|unexpected pos")


class TokenizedExample(TypedDict):
    """One training sequence."""

    input_ids: list[int]
    labels: list[int]


def run_pretraining(
    base_model: str, passages: Sequence[str], output_directory: Path, schedule: FinetuningSchedule
) -> None:
    """Train on `passages`, concatenated and cut into sequences of equal length."""
    checkpoint = ModelCheckpoint(base_model)
    token_ids = [
        token_id
        for batch in generate_batch_slices(len(passages), TYPICAL_TOKENS_PER_TEXT)
        for passage_ids in _tokenize_texts(checkpoint, passages[batch])
        for token_id in passage_ids
    ]
    length = min(schedule.length, checkpoint.context_length)
    # A last sequence of one token would have nothing to predict.
    sequences = [
        token_ids[start : start + length] for start in range(0, len(token_ids) - 1, length)
    ]
    examples = [TokenizedExample(input_ids=sequence, labels=sequence) for sequence in sequences]
    _run_training(checkpoint, examples, output_directory, schedule, {"stage": "pretrain"})


def run_finetuning(
    base_model: str,
    pairs: Sequence[TrainingPair],
    output_directory: Path,
    schedule: FinetuningSchedule,
) -> None:
    """Train on the replies of `pairs`."""
    checkpoint = ModelCheckpoint(base_model)
    all_examples = [
        example
        for batch in generate_batch_slices(len(pairs), TYPICAL_TOKENS_PER_TEXT)
        for example in encode_pairs(checkpoint, pairs[batch])
    ]
    # Long pairs are dropped, because truncation would remove the reply, which has all the loss.
    max_length = min(schedule.length, checkpoint.context_length)
    examples = [example for example in all_examples if len(example["labels"]) <= max_length]
    data_record = StageDataRecord(
        stage="finetune",
        too_long=len(all_examples) - len(examples),
        variants=sum(pair.variant is not None for pair in pairs),
        owners=sorted(collect_group_keys(pairs)),
    )
    _run_training(checkpoint, examples, output_directory, schedule, data_record)


def encode_pairs(
    checkpoint: ModelCheckpoint, pairs: Sequence[TrainingPair]
) -> list[TokenizedExample]:
    """Encode each prompt as `assess` does, and append the reply as the only labeled tokens."""
    prompts = checkpoint.encode_prompts([pair.prompt for pair in pairs])
    replies = _tokenize_texts(checkpoint, [pair.reply for pair in pairs])
    return [
        TokenizedExample(input_ids=[*prompt, *reply], labels=[IGNORED_LABEL] * len(prompt) + reply)
        for prompt, reply in zip(prompts, replies, strict=True)
    ]


def _tokenize_texts(checkpoint: ModelCheckpoint, texts: Sequence[str]) -> list[list[int]]:
    """Tokenize texts with any special tokens in them as plain text, and append the EOS token."""
    tokenizer = checkpoint.tokenizer
    encoded = tokenizer(list(texts), add_special_tokens=False, split_special_tokens=True)
    return [[*token_ids, tokenizer.eos_token_id] for token_ids in encoded["input_ids"]]


def _run_training(
    checkpoint: ModelCheckpoint,
    examples: list[TokenizedExample],
    output_directory: Path,
    schedule: FinetuningSchedule,
    data_record: StageDataRecord,
) -> None:
    """Start or resume a run and save its model. Repeating a finished run does nothing."""
    if not examples:
        raise InputError(f"No example fits in {schedule.length} tokens. Raise the option `length`.")
    run_id = _compute_run_id(checkpoint, schedule, examples)
    if (output_directory / CONFIG_FILE_NAME).exists():
        stages = read_training_stages(output_directory)
        if stages and stages[-1]["run"] == run_id:
            return
        raise InputError(
            f"{output_directory} already holds another model. Choose a new output directory."
        )

    # The run id in the path keeps a run with other data or settings from resuming from this one.
    run_directory = output_directory / CHECKPOINT_DIRECTORY_NAME / run_id
    arguments = _build_training_arguments(run_directory, schedule)
    config = checkpoint.load_component(transformers.AutoConfig)
    max_length = max(len(example["labels"]) for example in examples)
    require_enough_memory(checkpoint.name, config, schedule, max_length, arguments)
    write_files(output_directory, {".gitignore": "*\n"})  # Weights may memorize participant data.
    make_private_directory(run_directory)

    trainer = _build_trainer(checkpoint, examples, schedule, arguments)
    start_step = _find_last_complete_step(run_directory)
    resume_path = str(run_directory / f"checkpoint-{start_step}") if start_step else None
    logger.info("Training on %d sequences from step %d: %s", len(examples), start_step, schedule)
    with _translate_write_errors(output_directory):
        trainer.train(resume_from_checkpoint=resume_path)
    trainer.accelerator.wait_for_everyone()

    if trainer.is_world_process_zero():
        record: TrainingStageRecord = {
            **data_record,
            "base": checkpoint.name,
            "run": run_id,
            "schedule": asdict(schedule),
            "examples": len(examples),
            "processes": arguments.world_size,
            "steps": trainer.state.global_step,
            "resumed_from": start_step,
            "losses": [entry["loss"] for entry in trainer.state.log_history if "loss" in entry],
        }
        lineage = [*read_training_stages(checkpoint.name), record]
        with _translate_write_errors(output_directory):
            _save_model(trainer, schedule.lora, run_directory, output_directory, lineage)
    trainer.accelerator.wait_for_everyone()


def _compute_run_id(
    checkpoint: ModelCheckpoint, schedule: FinetuningSchedule, examples: list[TokenizedExample]
) -> str:
    """Hash all that determines a run. The id is stored, so the hashed text must not change."""
    settings = ", ".join(f"{name}={value!r}" for name, value in asdict(schedule).items())
    text = f"({checkpoint.version!r}, Schedule({settings}), {examples!r})"
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _build_training_arguments(run_directory: Path, schedule: FinetuningSchedule) -> trl.SFTConfig:
    has_accelerator = torch.accelerator.is_available()
    sequences_per_pass = schedule.micro_batch * int(os.environ.get("WORLD_SIZE", 1))
    return trl.SFTConfig(
        str(run_directory),
        learning_rate=schedule.learning_rate,
        lr_scheduler_type="cosine",
        warmup_steps=0.05,
        weight_decay=0.01,
        max_grad_norm=1.0,
        num_train_epochs=schedule.epochs,
        max_steps=schedule.steps or -1,
        per_device_train_batch_size=schedule.micro_batch,
        gradient_accumulation_steps=max(round(schedule.batch / sequences_per_pass), 1),
        max_length=None,
        bf16=torch.cuda.is_available() and supports_native_bfloat16(torch.device("cuda")),
        use_cpu=not has_accelerator,
        activation_checkpointing=has_accelerator,
        dataloader_pin_memory=has_accelerator,
        ddp_find_unused_parameters=False,
        logging_steps=1 / CHECKPOINTS_PER_RUN,
        save_steps=1 / CHECKPOINTS_PER_RUN,
        save_total_limit=2,
        seed=schedule.seed,
        report_to="none",
    )


def _build_trainer(
    checkpoint: ModelCheckpoint,
    examples: list[TokenizedExample],
    schedule: FinetuningSchedule,
    arguments: trl.SFTConfig,
) -> trl.SFTTrainer:
    transformers.set_seed(schedule.seed)  # LoRA adapters are initialized randomly.
    datasets.disable_progress_bars()
    dtype = torch.bfloat16 if arguments.bf16 and schedule.lora else torch.float32
    lora_config = peft.LoraConfig(
        task_type="CAUSAL_LM", r=LORA_RANK, lora_alpha=LORA_ALPHA, target_modules="all-linear"
    )
    return trl.SFTTrainer(
        checkpoint.load_component(transformers.AutoModelForCausalLM, dtype=dtype),
        arguments,
        train_dataset=datasets.Dataset.from_list(examples),
        processing_class=checkpoint.tokenizer,
        peft_config=lora_config if schedule.lora else None,
    )


@contextmanager
def _translate_write_errors(output_directory: Path) -> Iterator[None]:
    """Convert failed writes to `InputError`. Neither safetensors nor PyTorch raises `OSError`."""
    try:
        yield
    except (SafetensorError, RuntimeError) as error:
        if not WRITE_ERROR_PATTERN.search(str(error)):
            raise
        raise InputError(
            f"Cannot write to {output_directory}: {format_error_cause(error)}. Free some space on "
            "its disk, and repeat the command to resume."
        ) from error


def _find_last_complete_step(run_directory: Path) -> int:
    """Return the step of the latest complete checkpoint, or 0.

    The trainer writes its state file last, so a checkpoint is complete if that file parses.
    """
    steps = [0]
    for state_path in run_directory.glob("checkpoint-*/trainer_state.json"):
        with suppress(ValueError):
            steps.append(json.loads(state_path.read_text())["global_step"])
    return max(steps)


def _save_model(
    trainer: trl.SFTTrainer,
    is_lora: bool,
    run_directory: Path,
    output_directory: Path,
    lineage: list[TrainingStageRecord],
) -> None:
    """Write a standalone model to `output_directory`, and delete this run's checkpoints."""
    model = trainer.accelerator.unwrap_model(trainer.model)
    if is_lora:
        model = model.merge_and_unload()
    staging_directory = run_directory / "final"
    model.save_pretrained(staging_directory)
    trainer.processing_class.save_pretrained(staging_directory)
    (staging_directory / LINEAGE_FILE_NAME).write_text(json.dumps(lineage, indent=2))

    # The configuration file is moved last, so an interrupted save never looks complete.
    paths = sorted(staging_directory.iterdir(), key=lambda path: path.name == CONFIG_FILE_NAME)
    write_files(output_directory, {path.name: path for path in paths})
    shutil.rmtree(run_directory)
    with suppress(OSError):  # The directory stays if it has another run's checkpoints.
        (output_directory / CHECKPOINT_DIRECTORY_NAME).rmdir()
