"""Ridge logistic regression on the stacked binary outcomes "the level exceeds threshold k"."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import expit

PENALTY_GRID = 10 ** np.arange(5, 0.4, -0.5)  # Strongest first, so that ties favor shrinkage.
MAX_NEWTON_ITERATIONS = 50
NEWTON_DECREMENT_TOLERANCE = 1e-6
MIN_STEP_SIZE = 1e-9
SCORE_VARIANCE_EPSILON = 1e-6


@dataclass(frozen=True, eq=False)
class ThresholdDesignMatrix:
    """A design matrix with one row per sample and threshold, and one coefficient per feature.

    Coefficients are ordered as the features of `stacked`, then those of `shared`.
    """

    stacked: np.ndarray  # (n_samples, n_thresholds, n_features): values that vary by threshold
    shared: np.ndarray  # (n_samples, n_features): values that are equal at every threshold

    @classmethod
    def with_intercepts(cls, features: np.ndarray, threshold_count: int) -> Self:
        """Build a design with one intercept per threshold, followed by `features`.

        `features` has shape (n_samples, n_features) or (n_samples, n_thresholds, n_features).
        """
        sample_count = len(features)
        shape = (sample_count, threshold_count, threshold_count)
        intercepts = np.broadcast_to(np.eye(threshold_count), shape)
        if features.ndim == 2:
            return cls(intercepts, features)
        return cls(np.dstack([intercepts, features]), np.empty((sample_count, 0)))

    def __getitem__(self, rows: np.ndarray | slice) -> Self:
        return type(self)(self.stacked[rows], self.shared[rows])

    @property
    def flat(self) -> np.ndarray:
        """`stacked` as (n_samples × n_thresholds, n_features), which multiplies much faster."""
        return self.stacked.reshape(-1, self.stacked.shape[2])

    def compute_logits(self, coefficients: np.ndarray) -> np.ndarray:
        """Compute the linear predictor, shape (n_samples, n_thresholds)."""
        stacked_coefficients, shared_coefficients = np.split(coefficients, [self.stacked.shape[2]])
        stacked_logits = (self.flat @ stacked_coefficients).reshape(self.stacked.shape[:2])
        return stacked_logits + (self.shared @ shared_coefficients)[:, None]


def compute_logistic_residuals(
    exceedance_probabilities: np.ndarray, exceeds_threshold: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Compute each sample's residual and Bernoulli variance, summed over the thresholds.

    They are the gradient and the negative Hessian of the log likelihood with respect to a shift
    of all the sample's logits. The inputs have shape (n_samples, n_thresholds), and both outputs
    have shape (n_samples,).
    """
    residuals = (exceeds_threshold - exceedance_probabilities).sum(axis=1)
    variances = (exceedance_probabilities * (1 - exceedance_probabilities)).sum(axis=1)
    return residuals, variances


def compute_score_statistic(features: np.ndarray, residuals: np.ndarray) -> np.ndarray:
    """Compute, per column, the robust score-test z statistic for a coefficient of zero."""
    # In the features' precision, because a mixed product would first copy them as float64.
    residuals = residuals.astype(features.dtype, copy=False)
    return residuals @ features / np.sqrt(residuals**2 @ features**2 + SCORE_VARIANCE_EPSILON)


def compute_log_loss(logits: np.ndarray, exceeds_threshold: np.ndarray) -> float:
    """Compute the total negative log likelihood."""
    softplus = logits.clip(0) + np.log1p(np.exp(-np.abs(logits)))  # Faster than np.logaddexp.
    return (softplus - exceeds_threshold * logits).sum()


def fit_ridge_logistic(
    design: ThresholdDesignMatrix,
    exceeds_threshold: np.ndarray,
    penalty: np.ndarray,
    prior_mean: np.ndarray,
    initial_coefficients: np.ndarray | None = None,
) -> np.ndarray:
    """Minimize log loss + ½ Σ penalty · (coefficient − prior_mean)² by Newton's method.

    `penalty`, `prior_mean` and the result have one entry per feature of `design`. The search
    starts from `initial_coefficients`, or else from `prior_mean`.
    """

    def compute_objective(coefficients: np.ndarray) -> float:
        log_loss = compute_log_loss(design.compute_logits(coefficients), exceeds_threshold)
        return log_loss + penalty @ (coefficients - prior_mean) ** 2 / 2

    flat_features = design.flat
    coefficients = prior_mean if initial_coefficients is None else initial_coefficients
    objective = compute_objective(coefficients)
    for _ in range(MAX_NEWTON_ITERATIONS):
        probabilities = expit(design.compute_logits(coefficients))
        gradient, hessian = _compute_derivatives(
            design, flat_features, probabilities, exceeds_threshold
        )
        gradient -= penalty * (coefficients - prior_mean)
        step = np.linalg.solve(hessian + np.diag(penalty), gradient)
        if gradient @ step < NEWTON_DECREMENT_TOLERANCE:
            return coefficients + step

        next_objective = compute_objective(coefficients + step)
        while next_objective > objective and np.abs(step).max() > MIN_STEP_SIZE:
            step /= 2
            next_objective = compute_objective(coefficients + step)
        coefficients = coefficients + step
        objective = next_objective
    return coefficients


def _compute_derivatives(
    design: ThresholdDesignMatrix,
    flat_features: np.ndarray,
    probabilities: np.ndarray,
    exceeds_threshold: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Compute the gradient and the negative Hessian of the log likelihood."""
    residuals = exceeds_threshold - probabilities  # (n_samples, n_thresholds)
    variances = probabilities * (1 - probabilities)
    gradient = np.r_[residuals.ravel() @ flat_features, residuals.sum(axis=1) @ design.shared]

    stacked_block = flat_features.T * variances.ravel() @ flat_features
    cross_block = np.einsum("sk,ski->is", variances, design.stacked) @ design.shared
    # Single precision halves the dominant cost. It changes the Newton steps but not the optimum.
    row_scales = np.sqrt(variances.sum(axis=1))[:, None]
    weighted_shared = np.multiply(design.shared, row_scales, dtype=np.float32)
    shared_block = weighted_shared.T @ weighted_shared
    return gradient, np.block([[stacked_block, cross_block], [cross_block.T, shared_block]])


def select_ridge_penalty(
    features: np.ndarray,
    base_logits: np.ndarray,
    exceeds_threshold: np.ndarray,
    validation_masks: list[np.ndarray],
    min_gain: float = 0,
) -> float:
    """Cross-validate the penalty with which to add `features` to the offset `base_logits`.

    Returns infinity if the best held-out gain in log likelihood is at most `min_gain`. The loss
    is approximated as quadratic around `base_logits`, so one eigendecomposition per mask serves
    all of `PENALTY_GRID`.
    """
    residuals, variances = compute_logistic_residuals(expit(base_logits), exceeds_threshold)
    weighted_features = features * np.sqrt(variances).astype(features.dtype)[:, None]
    total_gradient = residuals @ features
    total_hessian = weighted_features.T @ weighted_features

    gains = np.zeros(len(PENALTY_GRID))
    for mask in validation_masks:
        validation_features = weighted_features[mask]
        validation_gradient = residuals[mask] @ features[mask]
        validation_hessian = validation_features.T @ validation_features
        eigenvalues, eigenvectors = np.linalg.eigh(total_hessian - validation_hessian)
        rotated_gradient = (total_gradient - validation_gradient) @ eigenvectors
        curvatures = eigenvalues.clip(0) + PENALTY_GRID[:, None]
        steps = (rotated_gradient / curvatures) @ eigenvectors.T  # (n_penalties, n_features)
        gains += steps @ validation_gradient - (steps @ validation_hessian * steps).sum(axis=1) / 2

    # The stacked outcomes of one answer are correlated, which inflates gains by this factor.
    overdispersion = (residuals**2).sum() / variances.sum()
    return PENALTY_GRID[gains.argmax()] if gains.max() > min_gain * overdispersion else np.inf
