"""Rewrite records with a language model so that they understate their writer's state.

This is the counterfactual augmentation of the paper's appendix G.1.
"""

import logging
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from difflib import SequenceMatcher

from mindcast.assessment.prompt_templates import render_prompt
from mindcast.assessment.reply_schemas import ReplySchema, Sentence
from mindcast.finetuning.pairs import TrainingPair, sample_understatement_reasons
from mindcast.llm import LLM, ChatMessage, Failure, Prompt, Structured, chat
from mindcast.llm.prompt import estimate_max_tokens

logger = logging.getLogger(__name__)

WRITER_DESCRIPTIONS = {
    "personality": "is stoic and proud, and makes light of every trouble",
    "stigma": "fears being judged for mental trouble, and so hides it",
    "lack of awareness": "does not see the trouble, and blames tiredness or being busy",
}
MAX_WORD_SIMILARITY = 0.9  # A rewrite this similar to its original counts as unchanged.
MIN_REWRITE_WORDS = 3
MAX_CLUE_TOKENS = 120
TEMPERATURE = 0.7


# The schema's title is part of the reply cache's key, and a docstring would be too.
class CounterfactualReply(ReplySchema, title="Version"):
    record: str
    clues: Sentence


def generate_counterfactual_pairs(
    llm: LLM, pairs: Sequence[TrainingPair], seed: int, drop_counts: Counter[str]
) -> list[TrainingPair]:
    """Generate understated variants of `pairs`, counting unusable rewrites in `drop_counts`.

    A variant keeps the original reply, followed by the clues that reveal the understatement.
    """
    jobs = [
        (pair, reason) for pair in pairs for reason in sample_understatement_reasons(pair, seed)
    ]
    questions = [_build_rewrite_question(pair, reason, seed) for pair, reason in jobs]
    variants = []
    for (pair, reason), question, reply in zip(jobs, questions, llm.ask(questions), strict=True):
        if isinstance(reply, Failure):
            drop_counts[f"a rewrite that failed ({reply.kind})"] += 1
        elif _compute_word_similarity(reply.record, pair.text) >= MAX_WORD_SIMILARITY:
            drop_counts["a rewrite that changed nothing"] += 1
        elif _is_empty_or_copied(reply.record, question.prompt):
            drop_counts["a rewrite that is empty or copies its prompt"] += 1
        else:
            variants.append(_build_variant(pair, reason, reply, llm.settings.name))
    logger.info("Kept %d of %d counterfactual rewrites", len(variants), len(jobs))
    return variants


def _build_rewrite_question(
    pair: TrainingPair, reason: str, seed: int
) -> Structured[CounterfactualReply]:
    prompt = render_prompt(
        "counterfactual", __package__, writer=WRITER_DESCRIPTIONS[reason], record=pair.text
    )
    max_tokens = estimate_max_tokens(chat("", pair.text)) + MAX_CLUE_TOKENS
    return Structured(prompt, CounterfactualReply, max_tokens, temperature=TEMPERATURE, seed=seed)


def _build_variant(
    pair: TrainingPair, reason: str, reply: CounterfactualReply, model_name: str
) -> TrainingPair:
    text = chat("", reply.record.strip())[-1].content  # `chat` escapes special tokens.
    prefix, _, suffix = pair.prompt[-1].content.partition(pair.text)
    return replace(
        pair,
        prompt=(*pair.prompt[:-1], ChatMessage("user", prefix + text + suffix)),
        reply=f"{pair.reply} The record may understate this, through {reason}. {reply.clues}",
        text=text,
        variant=reason,
        clues=reply.clues,
        generated=f"model-written: {model_name}",
    )


def _is_empty_or_copied(record: str, prompt: Prompt) -> bool:
    if len(_split_words(record)) < MIN_REWRITE_WORDS:
        return True
    return any(record.strip() in message.content for message in prompt)


def _compute_word_similarity(first: str, second: str) -> float:
    return SequenceMatcher(None, _split_words(first), _split_words(second), autojunk=False).ratio()


def _split_words(text: str) -> list[str]:
    return re.findall(r"\w+", text.casefold())
