"""Count what a run costs and how it fails, and stop it when most requests fail."""

from collections import Counter
from dataclasses import dataclass, field

from mindcast.llm.request import Failure, FailureKind, LLMError, LLMReply

MIN_REQUESTS_BEFORE_STOPPING = 20
MAX_CONSECUTIVE_SERVER_ERRORS = 20
TOTAL_FIELDS = ("requests", "cached", "tokens_read", "tokens_written", "seconds")

REMEDY_BY_FAILURE_KIND: dict[FailureKind, str] = {
    "refused": "The model declines the task; choose another.",
    "cut-off": "The model runs past the token limit or the server's context; raise the context, "
    "or choose a model that does not think aloud.",
    "invalid": "The model does not keep to the reply's form; choose a larger instruction-tuned "
    "one that does not think aloud.",
    "too-long": "The prompts exceed the model's context. Raise it on the server (llama-server "
    "--ctx-size, OLLAMA_CONTEXT_LENGTH), choose another model, or use fewer columns.",
    "server-error": "See the server's log, or try later or with a lower LLM option `parallel`.",
}


@dataclass
class LLMUsage:
    """Totals over distinct requests. Tokens include cached replies, but seconds are this run's."""

    requests: int = 0
    cached: int = 0
    tokens_read: int = 0
    tokens_written: int = 0
    seconds: float = 0.0
    failures: Counter[FailureKind] = field(default_factory=Counter)
    _latest_details: dict[FailureKind, str] = field(default_factory=dict, repr=False)
    _consecutive_server_errors: int = field(default=0, repr=False)

    def record_reply(self, reply: LLMReply, failure: Failure | None, *, is_cached: bool) -> None:
        """Count one reply. `failure` is its own, or the one that its validation gave."""
        self.requests += 1
        self.cached += is_cached
        self.tokens_read += reply.tokens_read
        self.tokens_written += reply.tokens_written
        if failure and failure.kind == "server-error":
            self._consecutive_server_errors += 1
        else:
            self._consecutive_server_errors = 0
        if failure:
            self.failures[failure.kind] += 1
            self._latest_details[failure.kind] = failure.detail

    def get_counts(self) -> dict[str, float]:
        """Return all totals as a flat dictionary, with keys such as `failed_cut_off`."""
        totals = {name: getattr(self, name) for name in TOTAL_FIELDS}
        failure_counts = {
            f"failed_{kind.replace('-', '_')}": self.failures[kind]
            for kind in REMEDY_BY_FAILURE_KIND
        }
        return totals | {"failed": self.failures.total()} | failure_counts

    def raise_if_failing(self, min_requests: int = MIN_REQUESTS_BEFORE_STOPPING) -> None:
        """Raise `LLMError` if the server is down, or most of `min_requests` or more have failed."""
        if self._consecutive_server_errors >= MAX_CONSECUTIVE_SERVER_ERRORS:
            raise self._make_error(f"the last {self._consecutive_server_errors}", "server-error")
        if self.requests >= min_requests and 2 * self.failures.total() > self.requests:
            [(commonest_kind, _)] = self.failures.most_common(1)
            raise self._make_error(f"{self.failures.total()} of {self.requests}", commonest_kind)

    def _make_error(self, failed_requests: str, cause: FailureKind) -> LLMError:
        counts = ", ".join(f"{count} {kind}" for kind, count in self.failures.most_common())
        return LLMError(
            f"Stopped, because {failed_requests} LLM requests failed ({counts}): "
            f"{self._latest_details[cause]}. {REMEDY_BY_FAILURE_KIND[cause]} Finished replies are "
            "kept for the next run."
        )
