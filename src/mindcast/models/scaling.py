"""Scale sensor values. The last axis of every array is the sensor, and NaN is missing."""

import math

import numpy as np
lazy from scipy.special import boxcox1p
lazy from scipy.stats import yeojohnson_normmax

from mindcast.utils.sampling import make_systematic_sample_mask

MAX_STANDARDIZED_VALUE = 10
MAX_POWER_FIT_VALUES = 5000
# Outside this range, rounding makes a sensor whose values are far from zero constant.
MIN_YEO_JOHNSON_POWER = -2
MAX_YEO_JOHNSON_POWER = 3


def compute_mean_and_std(values: np.ndarray) -> np.ndarray:
    """Compute each sensor's mean and SD, shape (2, n_sensors). Both are 0 without values."""
    rows = values.reshape(math.prod(values.shape[:-1]), values.shape[-1]).astype(float)
    masked_rows = np.ma.masked_invalid(rows)
    return np.stack([masked_rows.mean(axis=0).filled(0), masked_rows.std(axis=0).filled(0)])


def standardize_values(values: np.ndarray, mean_and_std: np.ndarray) -> np.ndarray:
    """Compute clipped z-scores. A sensor that was constant in training is always 0."""
    mean, std = mean_and_std
    z_scores = (values - mean) / np.where(std > 0, std, np.inf)
    return z_scores.clip(-MAX_STANDARDIZED_VALUE, MAX_STANDARDIZED_VALUE)


def standardize_with_missing_indicators(values: np.ndarray, mean_and_std: np.ndarray) -> np.ndarray:
    """Standardize with mean imputation, and append a missing-value indicator for each sensor."""
    z_scores = np.nan_to_num(standardize_values(values, mean_and_std))
    return np.concatenate([z_scores, np.isnan(values)], axis=-1, dtype=np.float32)


def fit_yeo_johnson_powers(values: np.ndarray) -> np.ndarray:
    """Estimate each sensor's Yeo-Johnson power by maximum likelihood, shape (n_sensors,)."""
    powers = np.ones(values.shape[-1])
    for sensor_index, column in enumerate(values.reshape(-1, len(powers)).T):
        observed = column[~np.isnan(column)].astype(float)
        observed = observed[make_systematic_sample_mask(len(observed), MAX_POWER_FIT_VALUES)]
        if len(np.unique(observed)) > 2:
            powers[sensor_index] = yeojohnson_normmax(observed)
    return powers.clip(MIN_YEO_JOHNSON_POWER, MAX_YEO_JOHNSON_POWER)


def apply_yeo_johnson(values: np.ndarray, powers: np.ndarray) -> np.ndarray:
    """Apply the Yeo-Johnson transform with one power per sensor."""
    return np.sign(values) * boxcox1p(np.abs(values), np.where(values < 0, 2 - powers, powers))
