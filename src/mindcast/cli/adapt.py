"""The `adapt` commands."""

import os
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

import mindcast
from mindcast.cli.assess import CausalOption, ForecastOption
from mindcast.cli.llm_options import (
    AllowRemoteOption,
    LLMNameOption,
    LLMParallelOption,
    LLMUrlOption,
    build_llm_settings,
)
from mindcast.cli.options import (
    OutputOption,
    SeedOption,
    VerboseOption,
    parse_names,
)
from mindcast.finetuning.schedule import DEFAULT_HELD_OUT_FRACTION

app = Typer(
    help="Adapt a small private language model for `assess`.",
    no_args_is_help=True,
    rich_markup_mode=None,
)

HeldOutOption = Annotated[float, Option(metavar="FRACTION", help="The fraction to hold out.")]
PairsArgument = Annotated[
    Path, Argument(metavar="PAIRS", help="The directory that `augment` wrote, or JSONL or CSV.")
]
BaseModelOption = Annotated[
    str, Option("--llm", metavar="NAME", help="The hub name or directory to start from.")
]
LoraOption = Annotated[
    bool, Option("--lora", help="Train low-rank adapters, which need much less memory.")
]
LearningRateOption = Annotated[
    float | None, Option(help="The peak learning rate. The manual gives each default.")
]
BatchOption = Annotated[int | None, Option(help="Sequences in each step, over all devices.")]
MicroBatchOption = Annotated[int | None, Option(help="Sequences that a device holds at once.")]
EpochsOption = Annotated[float | None, Option(help="The number of passes over the data.")]
StepsOption = Annotated[int | None, Option(help="The number of steps, instead of --epochs.")]
LengthOption = Annotated[int | None, Option(help="The maximum number of tokens in a sequence.")]


@app.command("corpus")
def run_corpus(
    articles: Annotated[Path, Argument(help="A directory of PDF, text or Markdown files.")],
    output_directory: OutputOption,
    general: Annotated[Path | None, Option(metavar="DIR", help="General text to mix in.")] = None,
    ratio: Annotated[float, Option(help="General words for each word of the articles.")] = 2,
    held_out: HeldOutOption = 0.1,
    topics: Annotated[str | None, Option(metavar="A,B", help="Keywords to count.")] = None,
    seed: SeedOption = 0,
    verbose: VerboseOption = False,
) -> None:
    """Build a corpus for `pretrain` from articles."""
    result = mindcast.build_corpus(
        articles, general, ratio=ratio, held_out=held_out, topics=parse_names(topics), seed=seed
    )
    print(f"{result}\nCorpus: {result.save(output_directory)}")


@app.command("augment")
def run_augment(
    source: Annotated[Path, Argument(help="A study file, or pairs as JSONL or CSV.")],
    output_directory: OutputOption,
    columns: Annotated[
        str | None,
        Option(
            metavar="RECORD,QUESTION,REPLY",
            help="The columns of the pairs. Default: post,question,response.",
        ),
    ] = None,
    person: Annotated[
        str | None, Option(metavar="COLUMN", help="The column of each record's writer.")
    ] = None,
    causal: CausalOption = True,
    forecast: ForecastOption = False,
    held_out: HeldOutOption = DEFAULT_HELD_OUT_FRACTION,
    seed: SeedOption = 0,
    llm_name: LLMNameOption = None,
    llm_url: LLMUrlOption = None,
    allow_remote: AllowRemoteOption = False,
    llm_parallel: LLMParallelOption = None,
    verbose: VerboseOption = False,
) -> None:
    """Build pairs for `finetune`, with versions in which the writer understates their state."""
    result = mindcast.augment(
        source,
        output_directory,
        build_llm_settings(llm_name, llm_url, allow_remote, llm_parallel),
        columns=parse_names(columns),
        person=person,
        causal=causal,
        forecast=forecast,
        held_out=held_out,
        seed=seed,
    )
    print(f"{result}\nPairs: {result.save(output_directory)}")


@app.command("pretrain")
def run_pretrain(
    corpus: Annotated[Path, Argument(help="The directory that `corpus` wrote.")],
    output_directory: OutputOption,
    model: BaseModelOption,
    lora: LoraOption = False,
    learning_rate: LearningRateOption = None,
    batch: BatchOption = None,
    micro_batch: MicroBatchOption = None,
    epochs: EpochsOption = None,
    steps: StepsOption = None,
    length: LengthOption = None,
    seed: SeedOption = 0,
    verbose: VerboseOption = False,
) -> None:
    """Continue a model's pretraining on a corpus. Run it again to resume."""
    result = mindcast.pretrain(
        corpus,
        model,
        output_directory,
        lora=lora,
        seed=seed,
        learning_rate=learning_rate,
        batch=batch,
        micro_batch=micro_batch,
        epochs=epochs,
        steps=steps,
        length=length,
    )
    _print_on_main_process(result)


@app.command("finetune")
def run_finetune(
    pairs: PairsArgument,
    output_directory: OutputOption,
    model: BaseModelOption,
    augmented: Annotated[bool, Option(help="Train on the counterfactual versions too.")] = True,
    lora: LoraOption = False,
    learning_rate: LearningRateOption = None,
    batch: BatchOption = None,
    micro_batch: MicroBatchOption = None,
    epochs: EpochsOption = None,
    steps: StepsOption = None,
    length: LengthOption = None,
    seed: SeedOption = 0,
    verbose: VerboseOption = False,
) -> None:
    """Fine-tune a model on pairs. Run it again to resume."""
    result = mindcast.finetune(
        pairs,
        model,
        output_directory,
        augmented=augmented,
        lora=lora,
        seed=seed,
        learning_rate=learning_rate,
        batch=batch,
        micro_batch=micro_batch,
        epochs=epochs,
        steps=steps,
        length=length,
    )
    _print_on_main_process(result)


@app.command("compare")
def run_compare(
    pairs: PairsArgument,
    models: Annotated[list[str], Argument(help="Hub names or directories.")],
    output_directory: OutputOption,
    corpus: Annotated[
        Path | None, Option(metavar="DIR", help="A corpus to measure perplexity on.")
    ] = None,
    max_pair_count: Annotated[
        int | None,
        Option("--most", metavar="N", help="The maximum number of held-out pairs. Default: all."),
    ] = None,
    passages: Annotated[
        int, Option(metavar="N", help="The maximum number of held-out passages of each kind.")
    ] = 100,
    seed: SeedOption = 0,
    verbose: VerboseOption = False,
) -> None:
    """Score models on held-out text and held-out participants."""
    result = mindcast.compare_models(
        pairs,
        models,
        output_directory,
        corpus=corpus,
        most=max_pair_count,
        passages=passages,
        seed=seed,
    )
    print(f"{result}\nWith intervals: {result.save(output_directory)}")


def _print_on_main_process(result: object) -> None:
    """Print `result` once. Under `accelerate launch`, every process runs the command."""
    if os.environ.get("RANK", "0") == "0":
        print(result)
