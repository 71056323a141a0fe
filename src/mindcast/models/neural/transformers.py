"""The Concept-Integrated Transformer of Wang et al., and a variant that is additive in concepts.

The attribute names of submodules, parameters and buffers are stored weight keys.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, linear

from mindcast.models.neural.losses import (
    compute_concept_loss,
    compute_corn_exceedance,
    compute_corn_loss,
)
from mindcast.models.neural.training import Batch, TrainableNetwork


class PaperTransformer(TrainableNetwork):
    """The network of section 2.2: one encoder, with a prediction head and a concept head."""

    MODEL_SIZE = 64
    HEAD_COUNT = 4
    LAYER_COUNT = 2
    DROPOUT = 0.1
    POSITION_INIT_STD = 0.02

    def __init__(
        self,
        day_count: int,
        input_size: int,
        context_size: int,
        level_count: int,
        concept_count: int,
        concept_head: bool,
        concept_weight: float,
    ) -> None:
        super().__init__()
        model_size = self.MODEL_SIZE
        self.concept_weight = concept_weight
        self.embed = nn.Linear(input_size, model_size)
        self.position = nn.Parameter(self.POSITION_INIT_STD * torch.randn(day_count, model_size))
        layer = nn.TransformerEncoderLayer(
            model_size, self.HEAD_COUNT, 2 * model_size, self.DROPOUT, batch_first=True
        )
        self.encoder = nn.TransformerEncoder(layer, self.LAYER_COUNT, enable_nested_tensor=False)
        self.prediction = _build_mlp(model_size + context_size, model_size, level_count - 1)
        # The head is always initialized, so that all ablations continue with the same random
        # numbers and their comparison is paired.
        concept_mlp = _build_mlp(model_size, model_size, concept_count)
        self.concepts = concept_mlp if concept_head else None

    def forward(self, batch: Batch) -> Batch:
        pooled = self.encoder(self.embed(batch["inputs"]) + self.position).mean(dim=1)
        logits = self.prediction(torch.cat([pooled, batch["context"]], dim=1))
        outputs = {"logits": logits, "exceedance": compute_corn_exceedance(logits)}
        if self.concepts:
            outputs["abnormality"] = self.concepts(pooled).sigmoid()
        return outputs

    def compute_loss(self, batch: Batch) -> Tensor:
        outputs = self(batch)
        prediction_loss = compute_corn_loss(outputs["logits"], batch["level"])
        return prediction_loss + _compute_supervision_loss(self.concept_weight, outputs, batch)


class ConceptTransformer(TrainableNetwork):
    """One attention layer per concept, so each effect depends only on that concept's sensors.

    A concept's sequence is a summary token followed by one token per day. The layer is evaluated
    only at the summary token, which yields the concept's effect on the logits and its abnormality.

    `batch["inputs"]` holds z-scores of shape (n_samples, 2 + n_days, n_sensors): the window mean,
    the last observed values, and then each day. NaN is missing.
    """

    MODEL_SIZE = 16
    HEAD_COUNT = 4
    CHANNELS_PER_SENSOR = 3  # The z-score, its absolute value, and a missing indicator.
    SUMMARY_ROW_COUNT = 2
    POSITION_SCALE = 5  # Makes the position biases learn faster than the other parameters.
    EFFECT_INIT_STD = 0.01
    GROUP_LASSO_PENALTY = 0.03  # Shrinks the effect of a concept that does not help to 0.
    GROUP_LASSO_SMOOTHING = 1e-4

    def __init__(
        self, day_count: int, sensor_counts: list[int], concept_head: bool, concept_weight: float
    ) -> None:
        super().__init__()
        model_size = self.MODEL_SIZE
        concept_count = len(sensor_counts)
        self.concept_weight = concept_weight
        self.input_sizes = [self.CHANNELS_PER_SENSOR * count for count in sensor_counts]
        self.embed_days = nn.ModuleList(nn.Linear(size, model_size) for size in self.input_sizes)
        self.embed_summary = nn.ModuleList(
            nn.Linear(self.SUMMARY_ROW_COUNT * size, model_size) for size in self.input_sizes
        )
        # Position enters as an attention bias: the fixed `start` plus the learned `position`.
        self.start = nn.Buffer(_build_initial_attention_bias(day_count, self.HEAD_COUNT))
        self.position = nn.Parameter(torch.zeros(concept_count, self.HEAD_COUNT, 1 + day_count))
        self.attention = nn.MultiheadAttention(model_size, self.HEAD_COUNT, batch_first=True)
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(model_size), _build_mlp(model_size, 2 * model_size, model_size)
        )
        self.effect = nn.Parameter(self.EFFECT_INIT_STD * torch.randn(concept_count, model_size))
        self.abnormality = _build_mlp(model_size, model_size, 1) if concept_head else None

    def forward(self, batch: Batch) -> Batch:
        """Compute `effect` and `abnormality`, each of shape (n_samples, n_concepts).

        If the batch has `gates`, also compute `attributions` of the gated effects to the inputs,
        as gradient × input.
        """
        z_scores = batch["inputs"].nan_to_num()
        is_missing = batch["inputs"].isnan()
        if "gates" not in batch:
            return self._compute_concept_outputs(z_scores, is_missing)
        with torch.enable_grad():
            outputs = self._compute_concept_outputs(z_scores.requires_grad_(), is_missing)
            total_effect = (outputs["effect"] * batch["gates"]).sum()
            (gradients,) = torch.autograd.grad(total_effect, z_scores)
        outputs["attributions"] = gradients * z_scores
        return {name: values.detach() for name, values in outputs.items()}

    def compute_loss(self, batch: Batch) -> Tensor:
        outputs = self(batch)
        is_observed = batch["is_observed"]  # (n_samples, n_concepts)
        # Effects are centered, because the base logits include the participant's level.
        observed_counts = is_observed.sum(dim=0).clamp(min=1)
        mean_effects = (outputs["effect"] * is_observed).sum(dim=0) / observed_counts
        effects = (outputs["effect"] - mean_effects) * is_observed
        logits = batch["base_logits"] + effects.sum(dim=1, keepdim=True)
        total_log_loss = binary_cross_entropy_with_logits(
            logits, batch["exceeds_threshold"], reduction="sum"
        )
        prediction_loss = total_log_loss / len(is_observed)
        effect_norm = (effects.square().mean(dim=0) + self.GROUP_LASSO_SMOOTHING).sqrt().sum()
        return (
            prediction_loss
            + self.GROUP_LASSO_PENALTY * effect_norm
            + _compute_supervision_loss(self.concept_weight, outputs, batch)
        )

    def _compute_concept_outputs(self, z_scores: Tensor, is_missing: Tensor) -> Batch:
        channels = torch.stack([z_scores, z_scores.abs(), is_missing.to(z_scores.dtype)], dim=3)
        # One tensor of shape (n_samples, 2 + n_days, n_channels) per concept.
        concept_inputs = channels.flatten(2).split(self.input_sizes, dim=2)
        day_embeddings = [
            embed(inputs[:, self.SUMMARY_ROW_COUNT :])
            for embed, inputs in zip(self.embed_days, concept_inputs, strict=True)
        ]
        day_tokens = torch.stack(day_embeddings, dim=1)
        summary_embeddings = [
            embed(inputs[:, : self.SUMMARY_ROW_COUNT].flatten(1))
            for embed, inputs in zip(self.embed_summary, concept_inputs, strict=True)
        ]
        summary_tokens = torch.stack(summary_embeddings, dim=1)
        # (n_samples, n_concepts, 1 + n_days, MODEL_SIZE)
        tokens = torch.cat([summary_tokens[:, :, None], day_tokens], dim=2)

        hidden = summary_tokens + self._apply_attention(summary_tokens, tokens)
        hidden = hidden + self.feed_forward(hidden)
        outputs = {"effect": (hidden * self.effect).sum(dim=2)}
        if self.abnormality:
            outputs["abnormality"] = self.abnormality(hidden)[..., 0].sigmoid()
        return outputs

    def _apply_attention(self, query: Tensor, tokens: Tensor) -> Tensor:
        """Compute `self.attention` for a single query per sequence.

        Applying the key projection to the query, and the value projection after pooling, avoids
        projecting every token.
        """
        head_count = self.HEAD_COUNT
        query_matrix, key_matrix, value_matrix = self.attention.in_proj_weight.chunk(3)
        # The key bias adds a constant to all scores, which the softmax ignores.
        query_bias, _, value_bias = self.attention.in_proj_bias.chunk(3)

        query = linear(query, query_matrix, query_bias) * (head_count / self.MODEL_SIZE) ** 0.5
        head_queries = query @ torch.block_diag(*key_matrix.chunk(head_count))
        head_queries = head_queries.unflatten(2, (head_count, self.MODEL_SIZE))
        scores = head_queries @ tokens.mT + self.start + self.POSITION_SCALE * self.position
        pooled = (scores.softmax(dim=3) @ tokens).flatten(2)
        values = linear(pooled, torch.block_diag(*value_matrix.chunk(head_count)), value_bias)
        return self.attention.out_proj(values)


def _build_initial_attention_bias(day_count: int, head_count: int) -> Tensor:
    """Build a bias, shape (n_heads, 1 + n_days), that focuses each head on a different lag.

    The preferred lags are spaced geometrically from the last day, and the focus widens with the
    lag. The first column is for the summary token.
    """
    lags = torch.arange(day_count).flip(0)
    preferred_lags = (day_count ** torch.linspace(0, 0.85, head_count) - 1)[:, None]
    day_bias = -2 * (lags - preferred_lags).abs() / (1 + preferred_lags / 2)
    return nn.functional.pad(day_bias, (1, 0), value=-2)


def _build_mlp(input_size: int, hidden_size: int, output_size: int) -> nn.Module:
    return nn.Sequential(
        nn.Linear(input_size, hidden_size), nn.ReLU(), nn.Linear(hidden_size, output_size)
    )


def _compute_supervision_loss(weight: float, outputs: Batch, batch: Batch) -> Tensor | float:
    """Compute the second term of equation 14, which is 0 if the batch has no teacher scores."""
    if "score" not in batch:
        return 0.0
    loss = compute_concept_loss(outputs["abnormality"], batch["score"], batch["confidence"])
    return weight * loss
