"""Table 1 of Wang et al."""

import polars as pl

from mindcast.evaluation.scoring import KEY_SCHEMA
from mindcast.models import Model


def build_table_one(scores: pl.DataFrame, models: dict[str, Model]) -> pl.DataFrame:
    """Pivot `scores` to one row per task and model, with precision, recall, F1 and AUC."""
    labels = {name: model.about.label for name, model in models.items()}
    method = pl.col("model").replace_strict(labels).alias("method")
    wide_scores = scores.pivot("metric", index=list(KEY_SCHEMA), values="value")
    return wide_scores.select(*KEY_SCHEMA, method, "precision", "recall", "f1", "auc")
