"""Turn directories of articles into deduplicated training and held-out passages."""

import logging
import random
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

import polars as pl

from mindcast.finetuning.articles import UnreadableArticleError, read_article
from mindcast.finetuning.pairs import compute_held_out_count
from mindcast.utils.errors import InputError
from mindcast.utils.progress import track_progress

logger = logging.getLogger(__name__)

# The search terms of the paper's table 4.
DEFAULT_TOPICS = (
    "mental health first aid",
    "mental health",
    "depression",
    "anxiety",
    "bipolar",
    "eating disorder",
    "stress management",
    "suicide",
    "cognitive behavioral therapy",
    "grief",
    "PTSD",
    "schizophrenia",
    "substance abuse",
)
WORDS_PER_PASSAGE = 150  # A passage ends with the sentence that reaches this count.
MIN_DEDUPLICATED_WORDS = 8  # A shorter sentence can recur by chance, so it is always kept.
DUPLICATE_SENTENCE_FRACTION = 0.8  # An article with this fraction of repeats is dropped whole.
MAX_FILES_IN_ERROR = 5
SENTENCE_BOUNDARY_PATTERN = re.compile(r"(?<=[.!?] )|(?<=\n)")
CORPUS_FILE_NAME = "corpus.jsonl"
PASSAGE_SCHEMA = pl.Schema({"kind": pl.String, "held_out": pl.Boolean, "text": pl.String})


@dataclass(frozen=True)
class CorpusArticle:
    """The result of reading one file."""

    file: str
    status: str  # "used", or the reason why it is not.
    passages: tuple[str, ...] = ()
    repeated_sentence_count: int = 0


class _PassageSplit(NamedTuple):
    training: list[str]
    held_out: list[str]


@dataclass(frozen=True, eq=False)
class PretrainingCorpus:
    """Shuffled passages of domain and general text, with a record of their sources."""

    passages: pl.DataFrame  # Has `PASSAGE_SCHEMA`. `kind` is "domain" or "general".
    files: pl.DataFrame  # One row per file, with its status and counts.
    topics: pl.DataFrame  # The number of domain articles that mention each topic.

    @classmethod
    def from_directories(
        cls,
        domain_directory: Path,
        general_directory: Path | None,
        ratio: float,
        held_out_fraction: float,
        topics: Sequence[str],
        seed: int,
    ) -> Self:
        """Build a corpus with `ratio` training words of general text per word of domain text."""
        if not ratio >= 0:  # Also true for NaN.
            raise InputError(f"The option `ratio` must be 0 or more, got {ratio}.")
        if ratio and general_directory is None:
            raise InputError(
                "General text keeps a model from forgetting. Pass a directory of it as `general`, "
                "or set `ratio` to 0."
            )
        sentence_hashes: set[int] = set()
        rng = random.Random(seed)
        articles_by_kind = {"domain": _read_directory(domain_directory, sentence_hashes)}
        splits = {"domain": _split_articles(articles_by_kind["domain"], held_out_fraction, rng)}
        if general_directory is not None:
            articles_by_kind["general"] = _read_directory(general_directory, sentence_hashes)
            general = _split_articles(articles_by_kind["general"], held_out_fraction, rng)
            domain_word_count = _count_words(splits["domain"].training)
            sampled = _sample_general_passages(general.training, domain_word_count, ratio, rng)
            splits["general"] = _PassageSplit(sampled, general.held_out)

        rows = []
        for kind, split in splits.items():
            rows += [(kind, False, passage) for passage in split.training]
            rows += [(kind, True, passage) for passage in split.held_out]
        rng.shuffle(rows)
        logger.info("Built a corpus of %d passages", len(rows))
        return cls(
            passages=pl.DataFrame(rows, PASSAGE_SCHEMA, orient="row"),
            files=_build_file_table(articles_by_kind),
            topics=_count_topics(articles_by_kind["domain"], topics),
        )


def read_passages(corpus_directory: Path) -> pl.DataFrame:
    """Read the passages of a saved corpus."""
    path = corpus_directory / CORPUS_FILE_NAME
    try:
        return pl.read_ndjson(path, schema=PASSAGE_SCHEMA).drop_nulls()
    except OSError, pl.exceptions.PolarsError:
        raise InputError(
            f"Cannot read {path}. Pass a directory that `mindcast adapt corpus` wrote."
        ) from None


def _read_directory(directory: Path, sentence_hashes: set[int]) -> list[CorpusArticle]:
    """Read every file that is not hidden, adding its sentences to `sentence_hashes`."""
    if directory.is_file():
        paths = [directory]
    else:
        paths = sorted(path for path in directory.rglob("[!.]*") if not path.is_dir())
    articles = []
    for path in track_progress(paths, f"Reading {directory.name}"):
        try:
            articles.append(_deduplicate_article(str(path), read_article(path), sentence_hashes))
        except UnreadableArticleError as error:
            articles.append(CorpusArticle(str(path), status=str(error)))
    if sum(len(article.passages) for article in articles) < 2:
        causes = "".join(
            f" {article.file} is {article.status}."
            for article in articles[:MAX_FILES_IN_ERROR]
            if not article.passages
        )
        raise InputError(
            f"{directory} has too little readable text.{causes} "
            "Pass a directory of PDF, text or Markdown files."
        )
    return articles


def _deduplicate_article(file: str, text: str, sentence_hashes: set[int]) -> CorpusArticle:
    """Cut `text` into passages, dropping sentences in `sentence_hashes` and adding the others.

    Only letters and digits are compared, so that a PDF matches its plain-text copy.
    """
    passages = [""]
    passage_word_count = 0
    compared_count = 0
    repeated_count = 0
    for sentence in SENTENCE_BOUNDARY_PATTERN.split(text):
        word_count = len(sentence.split())
        if word_count >= MIN_DEDUPLICATED_WORDS:
            sentence_hash = hash(re.sub(r"\W", "", sentence.casefold()))
            compared_count += 1
            if sentence_hash in sentence_hashes:
                repeated_count += 1
                continue
            sentence_hashes.add(sentence_hash)
        if passage_word_count >= WORDS_PER_PASSAGE and word_count:
            passages.append("")
            passage_word_count = 0
        passages[-1] += sentence
        passage_word_count += word_count
    if repeated_count and repeated_count >= DUPLICATE_SENTENCE_FRACTION * compared_count:
        return CorpusArticle(file, "a duplicate", (), repeated_count)
    return CorpusArticle(file, "used", tuple(map(str.strip, passages)), repeated_count)


def _split_articles(
    articles: list[CorpusArticle], held_out_fraction: float, rng: random.Random
) -> _PassageSplit:
    """Hold out random whole articles, or the last passages if there is only one article."""
    groups = [article.passages for article in articles if article.passages]
    rng.shuffle(groups)
    if len(groups) == 1:
        groups = [(passage,) for passage in groups[0]]
    training_count = len(groups) - compute_held_out_count(len(groups), held_out_fraction)
    return _PassageSplit(
        training=[passage for group in groups[:training_count] for passage in group],
        held_out=[passage for group in groups[training_count:] for passage in group],
    )


def _sample_general_passages(
    passages: list[str], domain_word_count: int, ratio: float, rng: random.Random
) -> list[str]:
    """Sample passages until they have `ratio` times `domain_word_count` words."""
    required_word_count = ratio * domain_word_count
    available_word_count = _count_words(passages)
    if available_word_count < required_word_count:
        max_ratio = available_word_count * 100 // domain_word_count / 100  # Rounded down.
        raise InputError(
            f"A ratio of {ratio:g} needs {required_word_count:,.0f} words of general text, and "
            f"there are {available_word_count:,}. Add more, or set `ratio` to {max_ratio:g}."
        )
    sampled = []
    word_count = 0
    for passage in rng.sample(passages, len(passages)):
        if word_count >= required_word_count:
            break
        sampled.append(passage)
        word_count += len(passage.split())
    return sampled


def _build_file_table(articles_by_kind: dict[str, list[CorpusArticle]]) -> pl.DataFrame:
    return pl.DataFrame(
        {
            "kind": kind,
            "file": article.file,
            "status": article.status,
            "words": _count_words(article.passages),
            "repeated_sentences": article.repeated_sentence_count,
        }
        for kind, articles in articles_by_kind.items()
        for article in articles
    )


def _count_topics(articles: list[CorpusArticle], topics: Sequence[str]) -> pl.DataFrame:
    texts = pl.Series([" ".join(article.passages).lower() for article in articles])
    counts = [texts.str.contains(rf"\b{pl.escape_regex(topic.lower())}").sum() for topic in topics]
    return pl.DataFrame({"topic": topics, "articles": counts})


def _count_words(passages: Sequence[str]) -> int:
    return sum(len(passage.split()) for passage in passages)
