from itertools import combinations_with_replacement

import numpy as np
import pytest
import torch
from coral_pytorch.dataset import corn_label_from_logits
from coral_pytorch.losses import corn_loss as coral_corn_loss
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.linear_model import LogisticRegression

from mindcast.models.calibration import tune_cut_points
from mindcast.models.logistic import ThresholdDesignMatrix, fit_ridge_logistic, select_ridge_penalty
from mindcast.models.neural.losses import (
    compute_concept_loss,
    compute_corn_exceedance,
    compute_corn_loss,
)
from mindcast.models.neural.schedule import TrainingSchedule
from mindcast.models.neural.training import select_device, train_network
from mindcast.models.neural.transformers import ConceptTransformer, PaperTransformer
from mindcast.models.scaling import (
    apply_yeo_johnson,
    compute_mean_and_std,
    fit_yeo_johnson_powers,
    standardize_with_missing_indicators,
)
from mindcast.models.sensor_model import build_corn_forecast
from tests.oracles import macro_averaged_mean_absolute_error

nan = float("nan")
SEEDS = st.integers(0, 10_000)


def test_single_query_attention_matches_pytorch():
    torch.manual_seed(0)
    network = ConceptTransformer(7, [2, 3], concept_head=False, concept_weight=0).double()
    for values in network.parameters():
        torch.nn.init.normal_(values, std=0.3)
    tokens = torch.randn(5, 2, 8, network.MODEL_SIZE).double()
    flat = tokens.flatten(0, 1)
    bias = (network.start + 5 * network.position).repeat(5, 1, 1).flatten(0, 1)[:, None]
    expected, _ = network.attention(flat[:, :1], flat, flat, attn_mask=bias)
    actual = network._apply_attention(tokens[:, :, 0], tokens)
    assert_allclose(actual.flatten(0, 1).detach(), expected[:, 0].detach(), atol=1e-12)


def test_equation_12_is_corn_with_two_levels():
    logits = torch.tensor([[0.0], [np.log(3)]])  # probabilities of 1/2 and 3/4
    assert compute_corn_loss(logits, torch.tensor([1, 0])).item() == pytest.approx(np.log(8) / 2)


def test_equation_13_weights_by_confidence_and_skips_nulls():
    predicted = torch.tensor([[0.5, 0.9], [0.2, 0.4]])
    target = torch.tensor([[1, nan], [0, 0.5]])
    confidence = torch.tensor([[1, 1], [0.5, 0.25]])
    expected = (1 * 0.25 + 0.5 * 0.04 + 0.25 * 0.01) / 1.75
    assert compute_concept_loss(predicted, target, confidence).item() == pytest.approx(expected)


@pytest.mark.parametrize(("target", "confidence"), [(nan, 1.0), (1.0, 0.0)])
def test_batch_without_supervision_has_zero_loss_and_gradient(target, confidence):
    predicted = torch.full((2, 2), 0.3, requires_grad=True)
    loss = compute_concept_loss(
        predicted, torch.full((2, 2), target), torch.full((2, 2), confidence)
    )
    loss.backward()
    assert loss.item() == 0
    assert (predicted.grad == 0).all()


def test_equation_14_adds_lambda_times_the_concept_loss():
    network = PaperTransformer(3, 2, 0, 2, 1, True, concept_weight=4).eval()
    for parameter in network.parameters():
        parameter.data.zero_()  # every output is then one half
    batch = {"inputs": torch.ones(1, 3, 2), "context": torch.ones(1, 0), "level": torch.tensor([1])}
    batch |= {"score": torch.tensor([[0.8]]), "confidence": torch.tensor([[0.5]])}
    assert network.compute_loss(batch).item() == pytest.approx(np.log(2) + 4 * 0.09)


@settings(max_examples=30)
@given(SEEDS, st.integers(2, 7))
def test_corn_agrees_with_coral_pytorch(seed, levels):
    rng = np.random.default_rng(seed)
    logits = torch.tensor(rng.normal(1, 2, (20, levels - 1)))
    level = torch.tensor(rng.integers(levels, size=20))
    assert compute_corn_loss(logits, level).item() == pytest.approx(
        coral_corn_loss(logits, level, levels)
    )
    forecast = build_corn_forecast({"exceedance": compute_corn_exceedance(logits).numpy()}, levels)
    assert forecast.predicted.tolist() == corn_label_from_logits(logits).tolist()


def test_early_stopping_keeps_best_epoch():
    data = {"inputs": np.ones((4, 3, 2)), "context": np.ones((4, 0)), "level": np.ones(4, int)}
    errors = iter([3, 1, 2, 2, 0])
    device_types = set()

    def build_network():
        network = PaperTransformer(3, 2, 0, 2, 1, False, 0)
        network.register_forward_hook(
            lambda _, __, out: device_types.add(out["exceedance"].device.type)
        )
        return network

    early_stopped = train_network(
        build_network,
        data,
        TrainingSchedule(9, 0.01, 4, patience=2),
        0,
        data,
        lambda _: next(errors),
    )
    two_epochs = train_network(build_network, data, TrainingSchedule(2, 0.01, 4), 0)
    assert (early_stopped.validation_errors, early_stopped.best_epoch_count, device_types) == (
        [3, 1, 2, 2],
        2,
        {select_device().type},
    )
    assert all(
        np.array_equal(early_stopped.weights[name], two_epochs.weights[name])
        for name in two_epochs.weights
    )


@settings(max_examples=10)
@given(SEEDS)
def test_ridge_logistic_agrees_with_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    design = ThresholdDesignMatrix(rng.normal(size=(80, 3, 2)), rng.normal(size=(80, 4)))
    exceeds_threshold = design.compute_logits(rng.normal(size=6)) + rng.logistic(size=(80, 3)) > 0
    flat = np.c_[design.stacked.reshape(-1, 2), design.shared.repeat(3, axis=0)]
    oracle = LogisticRegression(alpha=2, fit_intercept=False, tol=1e-10).fit(
        flat, exceeds_threshold.ravel()
    )
    assert_allclose(
        fit_ridge_logistic(design, exceeds_threshold, np.full(6, 2), np.zeros(6)),
        oracle.coef_[0],
        atol=1e-4,
    )


def test_penalty_is_finite_only_for_predictive_features():
    rng = np.random.default_rng(0)
    signal, noise = rng.normal(size=(2, 1000, 3))
    exceeds_threshold = signal[:, :1] + rng.logistic(size=(1000, 1)) > 0
    is_first_half = np.arange(1000) < 500
    signal_penalty, noise_penalty = (
        select_ridge_penalty(
            x, np.zeros((1000, 1)), exceeds_threshold, [is_first_half, ~is_first_half], 4
        )
        for x in (signal, noise)
    )
    assert (signal_penalty < 100, noise_penalty) == (True, np.inf)


@settings(max_examples=3)
@given(SEEDS)
def test_cut_points_nearly_match_exhaustive_search(seed):
    rng = np.random.default_rng(seed)
    score = rng.normal(size=5000)
    level = np.digitize(2 * score + rng.logistic(size=5000), [1.5, 3.5])
    frequencies = np.bincount(level) / len(level)

    def compute_mamae(cut_points):
        return macro_averaged_mean_absolute_error(level, np.searchsorted(cut_points, score))

    best_error = min(
        map(compute_mamae, combinations_with_replacement(np.arange(-0.5, 1.6, 0.25), 2))
    )
    assert compute_mamae(tune_cut_points(score, level, frequencies)) < best_error + 0.02


def test_yeo_johnson_agrees_with_scipy():
    values = np.random.default_rng(0).lognormal(size=(200, 1)) - 1
    powers = fit_yeo_johnson_powers(np.r_[values, [[nan]]])
    assert_allclose(apply_yeo_johnson(values, powers)[:, 0], stats.yeojohnson(values[:, 0])[0])


def test_missing_indicator_distinguishes_missing_from_mean():
    values = np.array([[1.0], [3.0], [2.0], [nan]])
    assert standardize_with_missing_indicators(values, compute_mean_and_std(values))[
        2:
    ].tolist() == [[0, 0], [0, 1]]
