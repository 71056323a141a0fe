import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

from mindcast.models.calibration import OrdinalCalibration
from mindcast.models.logistic import compute_logistic_residuals


def test_logistic_residuals_match_hand_computed_values():
    exceedance = np.array([[0.5, 0.25], [0.9, 0.5]])
    exceeds_threshold = np.array([[True, True], [False, False]])
    residuals, variances = compute_logistic_residuals(exceedance, exceeds_threshold)
    assert_allclose(residuals, [0.5 + 0.75, -0.9 - 0.5])
    assert_allclose(variances, [0.25 + 0.1875, 0.09 + 0.25])


def test_unpenalized_fit_reproduces_rates_of_two_groups():
    # The rates are 1/4 and 3/4, so the logits are -log(3) and log(3).
    predictor = np.repeat([0.0, 1.0], 4)
    exceeds_threshold = np.array([1, 0, 0, 0, 1, 1, 1, 0], bool)[:, None]
    for shaped_predictor in (predictor, predictor[:, None]):
        calibration = OrdinalCalibration.fit(
            shaped_predictor, exceeds_threshold, np.full(2, 1e-9), np.zeros(2)
        )
        assert_allclose(calibration.intercepts, [-np.log(3)], atol=1e-5)
        assert calibration.slope == pytest.approx(2 * np.log(3), abs=1e-5)


def test_from_logits_recovers_shift_and_slope():
    rng = np.random.default_rng(0)
    logits = rng.normal(size=(20_000, 1)) + np.array([1.0, -1.0])
    true_logits = np.array([0.5, -0.25]) + 0.5 * logits
    levels = (rng.random((len(logits), 1)) < expit(true_logits)).sum(axis=1)
    calibration = OrdinalCalibration.from_logits(logits, levels)
    assert_allclose([*calibration.intercepts, calibration.slope], [0.5, -0.25, 0.5], atol=0.05)


def test_from_logits_without_samples_is_identity():
    calibration = OrdinalCalibration.from_logits(np.empty((0, 2)), np.empty(0, int))
    assert_array_equal(calibration.compute_logits(np.array([[2.0, -1.0]])), [[2, -1]])


def test_from_scores_keeps_probability_for_level_absent_from_validation():
    levels = np.tile([0, 1], 20)
    calibration = OrdinalCalibration.from_scores(100.0 + levels, levels, np.array([0.4, 0.4, 0.2]))
    probabilities = calibration.predict_probabilities(np.array([100.0, 101.0]))
    assert probabilities.argmax(axis=1).tolist() == [0, 1]
    assert probabilities[1, 2] > 0.01


def test_crossing_logits_give_no_negative_probability():
    calibration = OrdinalCalibration(np.array([-np.log(3), np.log(3)]), slope=1.0)
    assert_allclose(calibration.predict_probabilities(np.zeros((1, 2))), [[0.25, 0.5, 0.25]])
