"""Measure how well embeddings of the evidence separate the verdicts (section 5.6 of the paper)."""

from collections.abc import Callable

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import silhouette_score
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
lazy import transformers

from mindcast.llm import LLMError
from mindcast.utils.errors import InputError
from mindcast.utils.extras import translate_import_errors
lazy from mindcast.llm.checkpoint import ModelCheckpoint

FOLD_COUNT = 5
MAX_SOLVER_ITERATIONS = 1000


def compute_consistency_metrics(
    embeddings: np.ndarray, verdicts: np.ndarray, seed: int
) -> dict[str, float]:
    """Return the silhouette, a classifier's cross-validated accuracy, and the majority rate.

    `embeddings` has shape (n_weeks, n_dimensions), and `verdicts` is boolean. The result is empty
    unless both verdicts are frequent enough to appear in every fold.
    """
    if min(verdicts.sum(), (~verdicts).sum()) < FOLD_COUNT:
        return {}
    classifier = make_pipeline(StandardScaler(), LogisticRegression(max_iter=MAX_SOLVER_ITERATIONS))
    folds = StratifiedKFold(FOLD_COUNT, shuffle=True, random_state=seed)
    return {
        "silhouette": float(silhouette_score(embeddings, verdicts, metric="cosine")),
        "consistency": float(cross_val_score(classifier, embeddings, verdicts, cv=folds).mean()),
        "commonest_verdict": float(max(verdicts.mean(), 1 - verdicts.mean())),
    }


def load_encoder(name: str) -> Callable[[list[str]], np.ndarray]:
    """Return a function that embeds texts in this process, by mean pooling of token states."""
    try:
        with translate_import_errors("llm"):
            checkpoint = ModelCheckpoint(name)
        model = checkpoint.load_component(transformers.AutoModel)
        tokenizer = checkpoint.tokenizer
    except LLMError as error:
        raise InputError(
            f"Cannot load the encoder {name!r}. Set the option `encoder` to a hub name or a "
            "directory, or to an empty value to skip the consistency metrics."
        ) from error
    pipeline = transformers.pipeline("feature-extraction", model=model, tokenizer=tokenizer)

    def embed_texts(texts: list[str]) -> np.ndarray:
        return np.array([np.mean(pipeline(text, truncation=True)[0], axis=0) for text in texts])

    return embed_texts
