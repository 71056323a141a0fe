"""Train PyTorch versions of the networks that `mindcast.models.prior.network` runs in NumPy."""

import numpy as np
import torch
from torch.nn.functional import binary_cross_entropy_with_logits

from mindcast.models.prior.features import LOGIT_SCALE
from mindcast.models.prior.network import FULL_NETWORK, LONG_RUN_NETWORK

HIDDEN_SIZES = {LONG_RUN_NETWORK: (16, 8), FULL_NETWORK: (48, 16)}
STEP_COUNTS = {LONG_RUN_NETWORK: 5000, FULL_NETWORK: 15_000}
BATCH_SIZE = 1024
LEARNING_RATE = 0.006
WARMUP_FRACTION = 0.05
WEIGHT_DECAY = 0.16


def compute_logits(weights, network, odd_features, even_features):
    """Run one network. The long-run network reads only the leading columns of the features."""
    parameters = {key.removeprefix(f"{network}."): values for key, values in weights.items()}
    odd_matrix = parameters["signed"]
    even_matrix = parameters["plain"]
    odd = odd_features[:, : len(odd_matrix)] @ odd_matrix
    even = even_features[:, : len(even_matrix)] @ even_matrix + parameters["first_bias"]
    first_layer = torch.stack([even + odd, even - odd]).relu()
    original, mirrored = (first_layer @ parameters["second"] + parameters["second_bias"]).relu()
    return LOGIT_SCALE * odd_features[:, 0] + (original - mirrored) @ parameters["last"]


def train_prior(row_sets, seed=0):
    """Train both networks on results of `build_training_rows`, and return their parameters."""
    torch.manual_seed(seed)
    torch.set_num_threads(1)
    rows = {
        key: torch.tensor(np.concatenate([row_set[key] for row_set in row_sets]))
        for key in row_sets[0]
    }
    feature_counts = {
        LONG_RUN_NETWORK: rows["long_run_feature_counts"][0].int().tolist(),
        FULL_NETWORK: [rows["odd"].shape[1], rows["even"].shape[1]],
    }
    row_weights = rows["weight"].double().numpy()
    weights = {}
    for network, step_count in STEP_COUNTS.items():
        batches = np.random.default_rng(seed).choice(
            len(row_weights), (step_count, BATCH_SIZE), p=row_weights / row_weights.sum()
        )
        weights |= _train_network(network, feature_counts[network], rows, torch.tensor(batches))
    return weights


def _train_network(network, feature_counts, rows, batches):
    odd_count, even_count = feature_counts
    first_size, second_size = HIDDEN_SIZES[network]
    initial_values = {
        "signed": torch.randn(odd_count, first_size) / odd_count**0.5 / 2,
        "plain": torch.randn(even_count, first_size) / even_count**0.5 / 2,
        "first_bias": torch.zeros(first_size),
        "second": torch.randn(first_size, second_size) / first_size**0.5,
        "second_bias": torch.full((second_size,), 0.2),
        "last": 0.1 * torch.randn(second_size),
    }
    weights = {
        f"{network}.{name}": values.requires_grad_() for name, values in initial_values.items()
    }
    optimizer = torch.optim.AdamW(
        weights.values(), LEARNING_RATE, weight_decay=WEIGHT_DECAY, fused=True
    )
    scheduler = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, LEARNING_RATE, len(batches), pct_start=WARMUP_FRACTION
    )
    for batch in batches:
        optimizer.zero_grad()
        logits = compute_logits(weights, network, rows["odd"][batch], rows["even"][batch])
        binary_cross_entropy_with_logits(logits, rows["exceeds_threshold"][batch]).backward()
        optimizer.step()
        scheduler.step()
    return {key: values.detach().numpy() for key, values in weights.items()}
