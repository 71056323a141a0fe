"""Adapt a small private language model for `assess`."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from mindcast.api.load import DataFrameLike, StudySource, load_study
from mindcast.assessment.reasoning import ReasoningConfig
from mindcast.assessment.retrieval import FactRetriever
from mindcast.finetuning.comparison import compare_language_models
from mindcast.finetuning.corpus import (
    CORPUS_FILE_NAME,
    DEFAULT_TOPICS,
    PretrainingCorpus,
    read_passages,
)
from mindcast.finetuning.counterfactuals import generate_counterfactual_pairs
from mindcast.finetuning.lineage import describe_training, read_training_stages
from mindcast.finetuning.pair_files import read_pairs
from mindcast.finetuning.pairs import PAIRS_FILE_NAME, TrainingPair, assign_held_out
from mindcast.finetuning.schedule import DEFAULT_HELD_OUT_FRACTION, build_schedule
from mindcast.finetuning.study_pairs import build_study_pairs
from mindcast.llm import LLMSource, open_llm
from mindcast.report.formatting import format_markdown_table
from mindcast.study import Study
from mindcast.utils.errors import InputError
from mindcast.utils.extras import require_extra, translate_import_errors
from mindcast.utils.output import FileContent, write_files
lazy from mindcast.finetuning import training

type PairsSource = TrainingPairs | str | Path | DataFrameLike

SUMMARY_COLUMNS_PATTERN = "^(model|training|.*_perplexity|scored|auc|auc_gain|f1|und.*_recall)$"


@dataclass(frozen=True, eq=False, repr=False)
class Corpus(PretrainingCorpus):
    """The result of `build_corpus`: `passages`, the status of all `files`, and `topics` counts."""

    def save(self, output_directory: str | Path) -> Path:
        """Write the passages and both tables, and return the directory."""
        files: dict[str, FileContent] = {
            CORPUS_FILE_NAME: self.passages.write_ndjson(),
            "corpus-files.csv": self.files,
            "corpus-topics.csv": self.topics,
        }
        return write_files(output_directory, files)

    def __repr__(self) -> str:
        unused_files = self.files.filter(pl.col("status") != "used").select("file", "status").rows()
        lines = [
            f"{len(self.files) - len(unused_files):,} of {len(self.files):,} files used; "
            f"{self.files['repeated_sentences'].sum():,} repeated sentences dropped."
        ]
        lines += [f"Left out: {file} is {status}." for file, status in unused_files]
        word_counts = (
            self.passages.group_by("kind", "held_out")
            .agg(pl.col("text").str.count_matches(r"\S+").sum())
            .sort("kind", "held_out")
        )
        for kind, is_held_out, word_count in word_counts.rows():
            part = "held out" if is_held_out else "training"
            lines.append(f"{kind} {part}: {word_count:,} words")
        topic_counts = [f"{topic} {count}" for topic, count in self.topics.rows() if count]
        lines.append(f"Articles by topic: {', '.join(topic_counts) or 'none match'}.")
        return "\n".join(lines)


@dataclass(frozen=True, repr=False)
class TrainingPairs:
    """The result of `augment`: the `pairs`, and the number `dropped` for each reason."""

    pairs: list[TrainingPair]
    dropped: Counter[str]

    def save(self, output_directory: str | Path) -> Path:
        """Write the pairs and the counts of dropped pairs, and return the directory."""
        dropped_counts = {"dropped": list(self.dropped), "count": list(self.dropped.values())}
        files: dict[str, FileContent] = {
            PAIRS_FILE_NAME: "".join(pair.to_json() + "\n" for pair in self.pairs),
            "pairs-dropped.csv": pl.DataFrame(dropped_counts),
        }
        return write_files(output_directory, files)

    def __repr__(self) -> str:
        lines = []
        for label, is_held_out in (("Training", False), ("Held out", True)):
            pairs = [pair for pair in self.pairs if bool(pair.held_out) == is_held_out]
            original_count = sum(pair.variant is None for pair in pairs)
            version_count = len(pairs) - original_count
            lines.append(
                f"{label}: {original_count:,} pairs, {version_count:,} counterfactual versions"
            )
        lines += [f"Dropped {count:,}: {reason}" for reason, count in self.dropped.items()]
        return "\n".join(lines)


@dataclass(frozen=True, repr=False)
class TrainedLanguageModel:
    """The result of `pretrain` or `finetune`: a Hugging Face model, saved in `directory`."""

    directory: Path

    def __repr__(self) -> str:
        stage = read_training_stages(self.directory)[-1]
        skipped = f" ({stage['too_long']:,} more were too long)" if stage.get("too_long") else ""
        return (
            f"{self.directory}: {describe_training(self.directory)}; {stage['steps']:,} steps on "
            f"{stage['examples']:,} sequences{skipped}; "
            f"loss from {stage['losses'][0]:.3f} to {stage['losses'][-1]:.3f}."
        )


@dataclass(frozen=True, eq=False, repr=False)
class ModelComparison:
    """The result of `compare_models`: one row of `scores` for each model."""

    scores: pl.DataFrame

    def save(self, output_directory: str | Path) -> Path:
        """Write `comparison.csv`, and return its path."""
        return write_files(output_directory, {"comparison.csv": self.scores}) / "comparison.csv"

    def __repr__(self) -> str:
        return format_markdown_table(self.scores.select(SUMMARY_COLUMNS_PATTERN))

    def _repr_html_(self) -> str:
        return self.scores.select(SUMMARY_COLUMNS_PATTERN)._repr_html_()


def build_corpus(
    articles: str | Path,
    general: str | Path | None = None,
    *,
    ratio: float = 2,
    held_out: float = 0.1,
    topics: Sequence[str] | None = None,
    seed: int = 0,
) -> Corpus:
    """Clean and deduplicate articles into a corpus for :func:`pretrain`.

    Parameters
    ----------
    articles : str or pathlib.Path
        A directory of PDF, text or Markdown files.
    general : str or pathlib.Path, optional
        A directory of general text to mix in. It is required unless `ratio` is 0.
    ratio : float, default=2
        The number of words of general text for each word of the articles.
    held_out : float, default=0.1
        The fraction to hold out for :func:`compare_models`.
    topics : sequence of str, optional
        Keywords whose articles are counted. The default is a list of mental health topics.
    seed : int, default=0
        The seed of the sampling.

    Returns
    -------
    Corpus
        An object with the frames ``passages``, ``files`` and ``topics``, and a method ``save``.

    Examples
    --------
    >>> from pathlib import Path
    >>> import mindcast
    >>> Path("articles").mkdir()
    >>> text = " ".join(f"Participant {n} slept for {n + 300} minutes." for n in range(100))
    >>> _ = Path("articles/sleep.txt").write_text(text)
    >>> mindcast.build_corpus("articles", ratio=0).files["status"].to_list()
    ['used']
    """
    general_directory = None if general is None else Path(general)
    return Corpus.from_directories(
        Path(articles), general_directory, ratio, held_out, topics or DEFAULT_TOPICS, seed
    )


def augment(
    source: StudySource,
    cache: str | Path | None = None,
    llm: LLMSource | None = None,
    *,
    columns: Sequence[str] | None = None,
    person: str | None = None,
    causal: bool = True,
    forecast: bool = False,
    held_out: float = DEFAULT_HELD_OUT_FRACTION,
    seed: int = 0,
) -> TrainingPairs:
    """Build training pairs, each with up to two versions in which the writer understates.

    Parameters
    ----------
    source : str, pathlib.Path, dict, Study or DataFrame
        A study with an ``[assessment]`` table, or existing pairs as JSONL, CSV or a frame.
    cache : str or pathlib.Path, optional
        A directory for the language model's replies.
    llm : str, pathlib.Path, LLMSettings or LLM, optional
        For existing pairs, the model that rewrites their records; it is required. For a study, the
        model that selects the evidence and links; without one, code selects them.
    columns : sequence of str, optional
        The columns of the record, the question and the reply in existing pairs. The default is
        ``post``, ``question`` and ``response``.
    person : str, optional
        The column that identifies each record's writer, whose pairs are then held out together.
    causal : bool, default=True
        For a study, the value that :func:`assess` will be called with.
    forecast : bool, default=False
        For a study, the value that :func:`assess` will be called with.
    held_out : float, default=0.25
        The fraction to hold out for :func:`compare_models`.
    seed : int, default=0
        The seed of every random choice.

    Returns
    -------
    TrainingPairs
        An object with the list ``pairs``, the counts ``dropped``, and a method ``save``.

    Examples
    --------
    >>> import mindcast
    >>> keys = mindcast.simulate(people=8).study
    >>> keys["assessment"] = {"target": "anxiety", "cutoff": 1}
    >>> result = mindcast.augment(keys, causal=False)
    >>> any(pair.variant for pair in result.pairs)
    True
    """
    dropped: Counter[str] = Counter()
    model = None if llm is None else open_llm(llm, cache)
    is_study_path = isinstance(source, str | Path) and Path(source).suffix.lower() == ".toml"
    if is_study_path or isinstance(source, Study | Mapping):
        is_remote = model is not None and model.settings.allow_remote
        retriever = FactRetriever(load_study(source), is_remote, forecast)
        config = ReasoningConfig(causal=causal)
        pairs = build_study_pairs(retriever, config, model, held_out, seed, dropped)
        return TrainingPairs(pairs, +dropped)  # unary plus removes the counts of 0

    if model is None:
        raise InputError("Rewriting records needs a language model. Give one as `llm`.")
    pairs = assign_held_out(read_pairs(source, dropped, columns, person), held_out, seed)
    if any(pair.generated or pair.variant for pair in pairs):
        raise InputError("These pairs are augmented already. Give the original file or study.")
    counterfactual_pairs = generate_counterfactual_pairs(model, pairs, seed, dropped)
    return TrainingPairs(pairs + counterfactual_pairs, dropped)


def pretrain(
    corpus: Corpus | str | Path,
    model: str | Path,
    output: str | Path,
    *,
    lora: bool = False,
    seed: int = 0,
    **schedule: float | None,
) -> TrainedLanguageModel:
    """Continue a language model's pretraining on a corpus. Requires the ``adapt`` extra.

    Parameters
    ----------
    corpus : Corpus, str or pathlib.Path
        A result of :func:`build_corpus`, or the directory that it was saved in.
    model : str or pathlib.Path
        The hub name or directory of the model to start from.
    output : str or pathlib.Path
        The directory for the trained model. A repeated call resumes from its checkpoints.
    lora : bool, default=False
        Whether to train low-rank adapters, which need much less memory.
    seed : int, default=0
        The seed of every random choice.
    **schedule
        Overrides of ``learning_rate``, ``batch``, ``micro_batch``, ``epochs``, ``steps`` and
        ``length``.

    Returns
    -------
    TrainedLanguageModel
        An object whose ``directory`` is a standard Hugging Face model.

    Examples
    --------
    >>> from pathlib import Path
    >>> import mindcast
    >>> Path("articles").mkdir()
    >>> text = " ".join(f"Participant {n} slept for {n + 300} minutes." for n in range(100))
    >>> _ = Path("articles/sleep.txt").write_text(text)
    >>> corpus = mindcast.build_corpus("articles", ratio=0)
    >>> base = "HuggingFaceTB/SmolLM2-135M-Instruct"
    >>> result = mindcast.pretrain(corpus, base, "model", lora=True, steps=1, batch=1, length=64)
    {'loss': ...}
    >>> (result.directory / "config.json").exists()
    True
    """
    require_extra("adapt", "Pretraining")
    training_schedule = build_schedule("pretrain", lora, seed, **schedule)
    texts = _load_passages(corpus).filter(~pl.col("held_out"))["text"].to_list()
    if not texts:
        raise InputError("The corpus has no passage to train on. Build it again from more text.")
    with translate_import_errors("adapt"):
        training.run_pretraining(str(model), texts, Path(output), training_schedule)
    return TrainedLanguageModel(Path(output))


def finetune(
    pairs: PairsSource,
    model: str | Path,
    output: str | Path,
    *,
    augmented: bool = True,
    lora: bool = False,
    seed: int = 0,
    **schedule: float | None,
) -> TrainedLanguageModel:
    """Fine-tune a language model on the replies of training pairs. Requires the ``adapt`` extra.

    Parameters
    ----------
    pairs : TrainingPairs, str, pathlib.Path or DataFrame
        A result of :func:`augment` or its directory, or pairs as JSONL, CSV or a frame.
    model : str or pathlib.Path
        The hub name or directory of the model to start from.
    output : str or pathlib.Path
        The directory for the trained model. A repeated call resumes from its checkpoints.
    augmented : bool, default=True
        Whether to train on the counterfactual versions too.
    lora : bool, default=False
        Whether to train low-rank adapters, which need much less memory.
    seed : int, default=0
        The seed of every random choice.
    **schedule
        As in :func:`pretrain`.

    Returns
    -------
    TrainedLanguageModel
        An object whose ``directory`` can be passed to :func:`assess` as ``llm``.

    Examples
    --------
    >>> import mindcast
    >>> keys = mindcast.simulate(people=8, features=1).study
    >>> keys["assessment"] = {"target": "anxiety", "cutoff": 1}
    >>> pairs = mindcast.augment(keys, causal=False)
    >>> base = "HuggingFaceTB/SmolLM2-135M-Instruct"
    >>> result = mindcast.finetune(pairs, base, "model", lora=True, steps=1, batch=1)
    {'loss': ...}
    >>> (result.directory / "config.json").exists()
    True
    """
    require_extra("adapt", "Fine-tuning")
    training_schedule = build_schedule("finetune", lora, seed, **schedule)
    training_pairs = [
        pair for pair in _load_pairs(pairs) if not pair.held_out and (augmented or not pair.variant)
    ]
    if not training_pairs:
        raise InputError("Every pair is held out or left out, so there is nothing to train on.")
    with translate_import_errors("adapt"):
        training.run_finetuning(str(model), training_pairs, Path(output), training_schedule)
    return TrainedLanguageModel(Path(output))


def compare_models(
    pairs: PairsSource,
    models: Sequence[LLMSource],
    cache: str | Path | None = None,
    *,
    corpus: Corpus | str | Path | None = None,
    most: int | None = None,
    passages: int = 100,
    seed: int = 0,
) -> ModelComparison:
    """Score language models on held-out pairs and held-out text.

    Parameters
    ----------
    pairs : TrainingPairs, str, pathlib.Path or DataFrame
        As in :func:`finetune`.
    models : sequence of str, pathlib.Path, LLMSettings or LLM
        The models to compare.
    cache : str or pathlib.Path, optional
        A directory for the models' replies.
    corpus : Corpus, str or pathlib.Path, optional
        A corpus on whose held-out passages perplexity is measured.
    most : int, optional
        The maximum number of held-out pairs, and of their understated versions. The default is
        all.
    passages : int, default=100
        The maximum number of held-out passages of each kind.
    seed : int, default=0
        The seed of the sampling.

    Returns
    -------
    ModelComparison
        An object with the frame ``scores`` and a method ``save``.

    Examples
    --------
    >>> import mindcast
    >>> keys = mindcast.simulate(people=8, features=1).study
    >>> keys["assessment"] = {"target": "anxiety", "cutoff": 1}
    >>> pairs = mindcast.augment(keys, causal=False)
    >>> models = ["HuggingFaceTB/SmolLM2-135M-Instruct"]
    >>> mindcast.compare_models(pairs, models, "out", most=2).scores["model"][0]
    'HuggingFaceTB/SmolLM2-135M-Instruct'
    """
    passage_table = None if corpus is None else _load_passages(corpus)
    llms = [open_llm(model, cache) for model in models]
    scores = compare_language_models(llms, _load_pairs(pairs), passage_table, most, passages, seed)
    return ModelComparison(scores)


def _load_passages(corpus: Corpus | str | Path) -> pl.DataFrame:
    return corpus.passages if isinstance(corpus, Corpus) else read_passages(Path(corpus))


def _load_pairs(source: PairsSource) -> list[TrainingPair]:
    """Read the pairs. If `augment` has not split them, every command splits them identically."""
    dropped: Counter[str] = Counter()
    pairs = source.pairs if isinstance(source, TrainingPairs) else read_pairs(source, dropped)
    if dropped:
        raise InputError(
            f"{dropped.total():,} pairs have a blank record or reply. Remove them, or pass the "
            "pairs through `mindcast adapt augment` first."
        )
    return assign_held_out(pairs, DEFAULT_HELD_OUT_FRACTION, seed=0)
