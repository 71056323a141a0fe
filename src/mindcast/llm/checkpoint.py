"""Locate a model on the Hugging Face hub or in a directory, and load its parts on demand."""

import hashlib
import logging
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import huggingface_hub
import jinja2
import torch
import transformers
from huggingface_hub import constants
from huggingface_hub.errors import EntryNotFoundError, HFValidationError, RepositoryNotFoundError

from mindcast.llm.precision import load_for_device
from mindcast.llm.prompt import ChatMessage, Prompt, Tokens, convert_prompt_to_dicts
from mindcast.llm.request import LLMError
from mindcast.utils.errors import format_error_cause

logger = logging.getLogger(__name__)

MODEL_FILE_SUFFIXES = (".json", ".safetensors", ".bin", ".jinja", ".model", ".txt")
MAX_HUB_TIMEOUT_SECONDS = 86_400

# Otherwise the hub is contacted even for a downloaded model, and TRL reports each training run.
constants.HF_HUB_DISABLE_TELEMETRY = True
# The settings of some mirrors express "no limit" as decades, which overflows a socket's timer.
constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, MAX_HUB_TIMEOUT_SECONDS)


class ModelCheckpoint:
    """A model's files. `name` is a directory if one exists, and otherwise a hub name."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.directory = Path(name).expanduser()
        accelerator = torch.accelerator.is_available() and torch.accelerator.current_accelerator()
        self.device = accelerator or torch.device("cpu")

    @cached_property
    def version(self) -> str:
        """A hub model's commit, or a digest of the sizes and dates of a directory's files."""
        if self.directory.is_dir():
            file_stats = [
                (path.name, path.stat().st_size, path.stat().st_mtime_ns)
                for path in sorted(self.directory.iterdir())
                if path.suffix in MODEL_FILE_SUFFIXES
            ]
            return hashlib.sha256(repr(file_stats).encode()).hexdigest()
        try:
            # A downloaded model is used as it is, so that the hub is not contacted on each run.
            config_path = self._find_downloaded_file("config.json")
            if config_path is None:
                config_path = huggingface_hub.hf_hub_download(self.name, "config.json")
        except HFValidationError, RepositoryNotFoundError:
            cause = "there is no such directory, nor a hub model open to you"
            raise self._make_load_error(cause) from None
        except (OSError, EntryNotFoundError) as error:
            raise self._make_load_error(error) from None
        return Path(config_path).parent.name  # the hub's cache names a snapshot by its commit

    @cached_property
    def tokenizer(self) -> Any:
        """The model's tokenizer."""
        return self.load_component(transformers.AutoTokenizer)

    @cached_property
    def context_length(self) -> int:
        """The maximum number of tokens in a prompt and its reply."""
        config = self.load_component(transformers.AutoConfig).get_text_config()
        return getattr(config, "max_position_embeddings", None) or self.tokenizer.model_max_length

    @cached_property
    def model(self) -> Any:
        """The model, on `device` and in the precision that suits it."""
        logger.info("Loading the weights of %s on %s", self.name, self.device)
        load_model = partial(self.load_component, transformers.AutoModelForCausalLM)
        return load_for_device(self.device, load_model)

    def encode_prompt(self, prompt: Prompt) -> Tokens:
        """Return the tokens of a chat, up to where the reply starts."""
        return self.encode_prompts([prompt])[0]

    def encode_prompts(self, prompts: Sequence[Prompt]) -> list[Tokens]:
        """Encode several chats in one call, which the tokenizer spreads over the cores."""
        if not self.tokenizer.chat_template:
            raise LLMError(f"{self.name} has no chat template. Use an instruction-tuned model.")
        try:
            token_lists = self.tokenizer.apply_chat_template(
                list(map(convert_prompt_to_dicts, prompts)),
                add_generation_prompt=True,
                enable_thinking=False,
                return_dict=False,
                tokenizer_kwargs={"verbose": False},
            )
        except jinja2.TemplateError as error:
            # Some chat templates reject the system role.
            if all(prompt[0].role != "system" for prompt in prompts):
                raise LLMError(f"{self.name} refuses the prompt: {error}. Use another.") from None
            return self.encode_prompts(list(map(_merge_system_message, prompts)))
        return list(map(tuple, token_lists))

    def load_component(self, auto_class: Any, **options: Any) -> Any:
        """Call `auto_class.from_pretrained`, without remote code and offline where possible."""
        transformers.logging.disable_progress_bar()
        load = partial(auto_class.from_pretrained, trust_remote_code=False, **options)
        try:
            if self.directory.is_dir():
                return load(self.directory)
            # Given a name, transformers asks the hub about optional files on every run, so the
            # snapshot's directory is tried first. It must have the tokenizer's file, because
            # without that an empty tokenizer would load.
            if tokenizer_path := self._find_downloaded_file("tokenizer.json", self.version):
                with suppress(OSError):  # the weights may not be downloaded yet
                    return load(Path(tokenizer_path).parent)
            return load(self.name, revision=self.version)
        except LLMError:  # a subclass of ValueError
            raise
        except (OSError, ValueError) as error:
            raise self._make_load_error(error) from None

    def _find_downloaded_file(self, file_name: str, revision: str | None = None) -> str | None:
        path = huggingface_hub.try_to_load_from_cache(self.name, file_name, revision=revision)
        return path if isinstance(path, str) else None

    def _make_load_error(self, cause: Exception | str) -> LLMError:
        return LLMError(
            f"Cannot load the model {self.name!r}: {format_error_cause(cause)}. Give a Hugging "
            "Face model's name or directory. For a model on a server, or a GGUF file behind "
            "llama-server, give its `url`."
        )


def _merge_system_message(prompt: Prompt) -> Prompt:
    """Move the system message, if any, to the start of the first user message."""
    if prompt[0].role != "system":
        return prompt
    system_message, first_message, *later_messages = prompt
    merged = ChatMessage("user", f"{system_message.content}\n\n{first_message.content}")
    return (merged, *later_messages)
