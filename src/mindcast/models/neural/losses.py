"""Equations 12 and 13 of Wang et al., and the CORN loss for ordinal targets."""

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

EPSILON = 1e-8


def compute_corn_loss(logits: Tensor, level: Tensor) -> Tensor:
    """Compute the CORN loss (Shi et al. 2023), skipping samples whose level is -1.

    Logit k is that of exceeding level k, conditional on reaching it. With two levels the loss is
    binary cross-entropy, which is equation 12.
    """
    thresholds = torch.arange(logits.shape[-1], device=logits.device)
    is_reached = level[..., None] >= thresholds
    is_exceeded = (level[..., None] > thresholds).to(logits.dtype)
    losses = binary_cross_entropy_with_logits(logits, is_exceeded, reduction="none")
    return (losses * is_reached).sum() / is_reached.sum().clamp(min=1)


def compute_corn_exceedance(logits: Tensor) -> Tensor:
    """Convert conditional logits to exceedance probabilities, which decrease with the level."""
    return logits.sigmoid().cumprod(dim=-1)


def compute_concept_loss(predicted: Tensor, target: Tensor, confidence: Tensor) -> Tensor:
    """Compute equation 13: the confidence-weighted squared error, skipping NaN targets."""
    weight = confidence * ~target.isnan()
    return (weight * (predicted - target.nan_to_num()) ** 2).sum() / (weight.sum() + EPSILON)
