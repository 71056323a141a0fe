"""Self-refine (Algorithm 1 of the paper): the LLM critiques and rewrites a sensor line's format.

It works on a synthetic week, and code later substitutes real values in the resulting format. So
it runs once, receives no participant's data, and cannot alter a value.
"""

import logging
import math
import re
from dataclasses import dataclass, replace

from mindcast.assessment.fact_text import SUMMARY_LINE_FORMAT, format_behaviour, get_format_fields
from mindcast.assessment.facts import WeekFact
from mindcast.assessment.prompt_templates import render_prompt
from mindcast.assessment.reply_schemas import CritiqueReply, RewriteReply
from mindcast.llm import LLM, Failure, Perplexity, Structured, chat

logger = logging.getLogger(__name__)

REWRITES_PER_ROUND = 3
MAX_CRITIQUE_TOKENS = 120
MAX_REWRITE_TOKENS = 60
TEMPERATURE = 0.7
ACCEPTED = "accepted"

# The LLM rewrites the line of the first fact. The text of all three is used to measure a format.
SYNTHETIC_FACTS = (
    WeekFact("a", "behaviour", "time asleep", 371, 465, "below usual", (math.nan,) * 2, "sleep"),
    WeekFact("b", "behaviour", "steps", 8412, 8230, "as usual", (), "activity"),
    WeekFact(
        "c",
        "behaviour",
        "resting heart rate",
        68.4,
        61.2,
        "far above usual",
        (math.nan,),
        "cardiac",
    ),
)
REQUIRED_FIELDS = ("name", "level", "usual", "change", "missing")
BASELINE_WORDS = {"baseline", "base", "usually", "normally", "typically", "vs", "versus"}
ALLOWED_WORDS = BASELINE_WORDS | {
    *("mean", "average", "averaged", "avg", "this", "week", "weekly", "missing", "day", "days"),
    *("a", "an", "the", "is", "was", "of", "with", "and", "against", "which"),
}


@dataclass(frozen=True)
class RefinementStep:
    """One candidate line, and the result of checking it."""

    round_number: int
    critique: str
    line: str
    status: str  # "start", ACCEPTED, or the reason for rejecting it
    line_format: str | None = None
    token_count: int | None = None  # of the synthetic week in this format
    perplexity: float | None = None

    @property
    def cost(self) -> float:
        """The total negative log-likelihood, which neither padding nor cryptic brevity lowers."""
        return (self.token_count or math.inf) * math.log(self.perplexity or math.e)


@dataclass(frozen=True)
class RefinementResult:
    """The best line format, and every candidate that was tried."""

    line_format: str = SUMMARY_LINE_FORMAT
    steps: tuple[RefinementStep, ...] = ()


def refine_line_format(llm: LLM, round_count: int) -> RefinementResult:
    """Run `round_count` rounds of critique and rewriting, starting from `SUMMARY_LINE_FORMAT`."""
    if not round_count:
        return RefinementResult()
    logger.info("Running %d rounds of self-refine", round_count)
    initial_line = SUMMARY_LINE_FORMAT.format_map(get_format_fields(SYNTHETIC_FACTS[0]))
    best_step = _add_measurements(
        llm, RefinementStep(0, "", initial_line, "start"), SUMMARY_LINE_FORMAT
    )
    steps = [best_step]
    for round_number in range(1, round_count + 1):
        prompt = render_prompt("critique", line=best_step.line)
        question = Structured(prompt, CritiqueReply, MAX_CRITIQUE_TOKENS, TEMPERATURE, round_number)
        (reply,) = llm.ask([question])
        if isinstance(reply, Failure):
            steps.append(RefinementStep(round_number, "", "", f"no critique: {reply.kind}"))
            continue

        prompt = render_prompt("rewrite", line=best_step.line, critique=reply.critique)
        seeds = range(round_number * REWRITES_PER_ROUND, (round_number + 1) * REWRITES_PER_ROUND)
        questions = [
            Structured(prompt, RewriteReply, MAX_REWRITE_TOKENS, TEMPERATURE, seed)
            for seed in seeds
        ]
        for rewrite in llm.ask(questions):
            step = _evaluate_rewrite(llm, round_number, reply.critique, rewrite, best_step)
            steps.append(step)
            if step.status == ACCEPTED:
                best_step = step
    return RefinementResult(best_step.line_format or SUMMARY_LINE_FORMAT, tuple(steps))


def parse_line_format(line: str) -> str:
    """Convert a rewritten line of the first synthetic fact to a format string.

    Raises `ValueError` if the line omits a value, adds information, or mislabels a number.
    """
    field_values = get_format_fields(SYNTHETIC_FACTS[0])
    line_format = line.strip()
    if re.search(r"[^A-Za-z0-9 ,;:.()=|]", line_format):
        raise ValueError("invents a sign")
    for name in REQUIRED_FIELDS:
        value = field_values[name]
        line_format, count = re.subn(rf"\b{value}\b", f"{{{name}}}", line_format, flags=re.I)
        if count != 1:
            raise ValueError(f"{'repeats' if count else 'loses'} {value!r}")

    segments = re.split(r"\{(\w+)\}", line_format.lower())
    literals = segments[::2]  # the text before, between and after the fields
    field_order = segments[1::2]
    if invented_words := sorted(_extract_words(" ".join(literals)) - ALLOWED_WORDS):
        raise ValueError(f"invents {invented_words[0]!r}")
    if not _has_unambiguous_labels(literals, field_order):
        raise ValueError("loses which number is which")
    return line_format


def count_tokens(llm: LLM, text: str) -> int:
    """Count the tokens of `text`, without those of the chat template."""
    return llm.count_tokens(chat("", text)) - llm.count_tokens(chat("", ""))


def measure_perplexity(llm: LLM, texts: list[str]) -> float | None:
    """Return the geometric mean of the perplexities, or None unless every text has one."""
    if not llm.supports_perplexity():
        return None
    replies = llm.ask([Perplexity(text) for text in texts])
    log_values = [math.log(reply) for reply in replies if not isinstance(reply, Failure)]
    if not log_values or len(log_values) < len(texts):
        return None
    return math.exp(sum(log_values) / len(log_values))


def _extract_words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text))


def _has_unambiguous_labels(literals: list[str], field_order: list[str]) -> bool:
    """Return whether the words around the three numeric fields identify each of them."""
    words_before = {}  # by field, within the field's own clause
    words_around = {}
    for index, name in enumerate(field_order):
        words_before[name] = _extract_words(re.split(r"[,;|()]", literals[index])[-1])
        words_after = _extract_words(re.split(r"[,;|().]", literals[index + 1])[0])
        words_around[name] = words_before[name] | words_after
    return (
        field_order[0] == "name"
        and field_order.index("level") < field_order.index("usual")
        and words_before["level"].isdisjoint(BASELINE_WORDS | {"missing"})
        and not words_before["usual"].isdisjoint(BASELINE_WORDS)
        and "missing" in words_around["missing"]
        and " ".join(literals).count("missing") == 1
        and (words_around["level"] | words_around["usual"]).isdisjoint({"day", "days"})
    )


def _add_measurements(llm: LLM, step: RefinementStep, line_format: str) -> RefinementStep:
    """Return `step` with the token count and perplexity of the synthetic week in `line_format`."""
    text = format_behaviour(SYNTHETIC_FACTS, line_format)
    return replace(
        step,
        line_format=line_format,
        token_count=count_tokens(llm, text),
        perplexity=measure_perplexity(llm, [text]),
    )


def _evaluate_rewrite(
    llm: LLM,
    round_number: int,
    critique: str,
    rewrite: RewriteReply | Failure,
    best_step: RefinementStep,
) -> RefinementStep:
    """Accept a rewrite if it is faithful, is no longer than `best_step`, and has a lower cost."""
    if isinstance(rewrite, Failure):
        return RefinementStep(round_number, critique, "", f"no rewrite: {rewrite.kind}")
    try:
        line_format = parse_line_format(rewrite.line)
    except ValueError as error:
        return RefinementStep(round_number, critique, rewrite.line, str(error))
    step = RefinementStep(round_number, critique, rewrite.line, ACCEPTED)
    step = _add_measurements(llm, step, line_format)
    is_no_longer = (step.token_count or 0) <= (best_step.token_count or 0)
    if is_no_longer and step.cost < best_step.cost:
        return step
    return replace(step, status="no better")
