"""Adapt a user's scikit-learn classifier, regressor or pipeline to the model interface."""

from dataclasses import dataclass, replace
from importlib.util import find_spec
from typing import Any

import numpy as np
import polars as pl
lazy import pandas as pd
lazy from sklearn.base import clone, is_classifier
lazy from sklearn.calibration import CalibratedClassifierCV
lazy from sklearn.ensemble import StackingClassifier, StackingRegressor
lazy from sklearn.pipeline import Pipeline
lazy from sklearn.preprocessing import TargetEncoder
lazy from sklearn.utils import get_tags

from mindcast.model_selection import make_fallback_validation_mask, make_latest_dates_mask
from mindcast.models.base import Forecast
from mindcast.models.baselines import compute_cohort_frequencies
from mindcast.models.calibration import OrdinalCalibration
from mindcast.models.description import About
from mindcast.samples import Samples
from mindcast.samples.feature_table import build_feature_columns

PROBABILITY_SUM_TOLERANCE = 1e-3


@dataclass(frozen=True, eq=False)
class EstimatorState:
    """What `Estimator.fit` learns. It holds a Python object, so it cannot be saved."""

    estimator: Any | None  # The fitted clone, or None for a classifier that saw only one level.
    fill_values: np.ndarray  # (n_features,): imputed values; NaN if the estimator accepts NaN
    observed_levels: np.ndarray  # The level index of each of a classifier's classes.
    # For an estimator without `predict_proba`: the calibration of its outputs divided by the scale.
    calibration: OrdinalCalibration | None = None
    score_scale: float = 1.0


@dataclass(frozen=True, eq=False)
class Estimator:
    """Wrap a scikit-learn estimator as a model for :func:`evaluate`.

    :func:`evaluate` wraps a bare estimator itself. Use this class to choose the inputs of one
    model. The estimator receives the feature table of :func:`export`, as a pandas frame if
    pandas is installed and as a Polars frame otherwise. Only clones of it are fitted.

    Parameters
    ----------
    estimator : object
        A classifier, regressor or pipeline with ``fit``, and ``predict_proba`` or ``predict``.
        A classifier is fitted on level indices and a regressor on raw values. The output of
        ``predict`` is calibrated to level probabilities on the validation answers.
    answers : bool, default=True
        Whether the features include the participant's earlier answers.
    sensors : bool, default=True
        Whether the features include the summary statistics of the sensors.

    Attributes
    ----------
    about : mindcast.models.About
        The label and description that reports show.

    Notes
    -----
    Missing values are imputed with training medians, unless the estimator accepts NaN or
    contains an imputer. A ``random_state`` of None is set to the run's seed, and a ``cv``
    parameter is set to the split into training and validation answers.

    Examples
    --------
    >>> import mindcast
    >>> from sklearn.linear_model import Ridge
    >>> model = mindcast.Estimator(Ridge(), answers=False)
    >>> model.about.label
    'Ridge'
    >>> study = mindcast.simulate(people=5, days=40).study
    >>> result = mindcast.evaluate(study, models={"ridge": model}, targets=["mood"], horizons=[1])
    >>> "ridge" in result.scores["model"]
    True
    """

    estimator: Any
    answers: bool = True
    sensors: bool = True

    @property
    def about(self) -> About:
        """The label and description that reports show."""
        label = type(_flatten_pipeline(self.estimator)[-1]).__name__
        inputs = {"earlier answers": self.answers, "the sensors' summary": self.sensors}
        input_names = " and ".join(name for name, is_used in inputs.items() if is_used)
        description = f"the authors' {label}, on a table of {input_names or 'the calendar'}"
        if not self._has_predict_proba:
            description += ", with its output calibrated to level probabilities on validation data"
        return About(label, description, portable=False)

    def fit(
        self, training: Samples, validation: np.ndarray, seed: int
    ) -> tuple[EstimatorState, np.ndarray]:
        """Fit one clone without the validation samples and one with them.

        :func:`evaluate` calls this method for each fold.

        Parameters
        ----------
        training : Samples
            All labeled samples of the fold.
        validation : numpy.ndarray of bool, shape (n_samples,)
            Mask of the validation samples within ``training``.
        seed : int
            Value for every ``random_state`` that is None.

        Returns
        -------
        state : EstimatorState
            The clone that was fitted on all of ``training``, with its preprocessing.
        validation_probabilities : numpy.ndarray of shape (n_validation_samples, n_levels)
            Predictions of the clone that was fitted without the validation samples.

        Raises
        ------
        ValueError
            If the estimator's output is not finite, or is not a probability distribution.
        """
        tuning_samples = training[~validation]
        validation_samples = training[validation]
        # The first clone tunes on an inner split, so its validation predictions stay held out.
        inner_validation = make_latest_dates_mask(
            tuning_samples.day, np.ones(len(tuning_samples), bool)
        )
        tuning_state = self._fit_clone(tuning_samples, inner_validation, seed)
        state = self._fit_clone(training, validation, seed)
        if self._has_predict_proba:
            return state, self._predict_probabilities(tuning_state, validation_samples)

        scores = self._compute_raw_outputs(tuning_state, validation_samples)[:, 0]
        score_scale = scores.std() or 1.0
        scores = scores / score_scale
        calibration = OrdinalCalibration.from_scores(
            scores, validation_samples.level, compute_cohort_frequencies(training)
        )
        state = replace(state, calibration=calibration, score_scale=score_scale)
        return state, calibration.predict_probabilities(scores)

    def predict(self, weights: EstimatorState, samples: Samples) -> Forecast:
        """Predict the probability of each level.

        Parameters
        ----------
        weights : EstimatorState
            The state that :meth:`fit` returned.
        samples : Samples
            The samples to forecast.

        Returns
        -------
        mindcast.models.Forecast
            A forecast with ``probabilities`` of shape (n_samples, n_levels).

        Raises
        ------
        ValueError
            If the estimator's output is not finite, or is not a probability distribution.
        """
        if weights.calibration is None:
            return Forecast(self._predict_probabilities(weights, samples))
        scores = self._compute_raw_outputs(weights, samples)[:, 0] / weights.score_scale
        return Forecast(weights.calibration.predict_probabilities(scores))

    @property
    def _has_predict_proba(self) -> bool:
        return hasattr(self.estimator, "predict_proba")

    @property
    def _is_classifier(self) -> bool:
        has_tags = hasattr(self.estimator, "__sklearn_tags__")
        return self._has_predict_proba or (has_tags and is_classifier(self.estimator))

    def _fit_clone(self, training: Samples, validation: np.ndarray, seed: int) -> EstimatorState:
        columns = self._build_columns(training)
        fill_values = np.full(len(columns), np.nan, np.float32)
        if not _accepts_missing_values(self.estimator):
            observed_columns = (values[~np.isnan(values)] for values in columns.values())
            fill_values[:] = [
                np.median(values) if len(values) else 0 for values in observed_columns
            ]

        observed_levels, classes = np.unique(training.level, return_inverse=True)
        if self._is_classifier and len(observed_levels) == 1:
            # Most classifiers reject training data with a single class.
            return EstimatorState(None, fill_values, observed_levels)
        estimator = _clone_for_fold(self.estimator, validation, seed)
        labels = classes if self._is_classifier else training.value
        estimator.fit(_build_frame(columns, fill_values), labels)
        return EstimatorState(estimator, fill_values, observed_levels)

    def _compute_raw_outputs(self, state: EstimatorState, samples: Samples) -> np.ndarray:
        """Call `predict_proba` or else `predict`. The result has shape (n_samples, n_outputs)."""
        if state.estimator is None:
            return np.ones((len(samples), 1))
        frame = _build_frame(self._build_columns(samples), state.fill_values)
        if self._has_predict_proba:
            outputs = state.estimator.predict_proba(frame)
        else:
            outputs = state.estimator.predict(frame)
        outputs = np.asarray(outputs, float).reshape(len(samples), -1)
        if not np.isfinite(outputs).all():
            raise ValueError("the estimator returned missing or infinite values")
        return outputs

    def _predict_probabilities(self, state: EstimatorState, samples: Samples) -> np.ndarray:
        """Expand class probabilities to all levels, with 0 for a level absent from training."""
        outputs = self._compute_raw_outputs(state, samples)
        totals = outputs.sum(axis=1, keepdims=True)
        if (outputs < 0).any() or not np.allclose(totals, 1, atol=PROBABILITY_SUM_TOLERANCE):
            raise ValueError("the estimator's probabilities are negative, or do not sum to 1")
        probabilities = np.zeros((len(samples), samples.level_count))
        probabilities[:, state.observed_levels] = outputs / totals
        return probabilities

    def _build_columns(self, samples: Samples) -> dict[str, np.ndarray]:
        columns = build_feature_columns(samples, self.answers, self.sensors)
        return {column.name: column.values for column in columns}


def _build_frame(
    columns: dict[str, np.ndarray], fill_values: np.ndarray
) -> pd.DataFrame | pl.DataFrame:
    # Given float32, a random forest would use pandas's read-only view directly, and fail on it.
    values = np.array(list(columns.values()), np.float64).T
    np.copyto(values, fill_values, where=np.isnan(values))
    if find_spec("pandas"):
        return pd.DataFrame(values, columns=list(columns), copy=False)
    return pl.DataFrame(values, list(columns), orient="row")


def _clone_for_fold(estimator: Any, validation: np.ndarray, seed: int) -> Any:
    """Clone with the run's seed, and tune on the validation mask instead of shuffled folds."""
    cloned = clone(estimator, safe=False)
    for component in _list_components(cloned):
        if getattr(component, "random_state", 0) is None:
            component.random_state = seed
    if validation.all():
        validation = make_fallback_validation_mask(len(validation))
    # These use `cv` for cross-fitting, which must hold out every sample once, and not for tuning.
    cross_fitters = CalibratedClassifierCV, StackingClassifier, StackingRegressor, TargetEncoder
    for step in _flatten_pipeline(cloned):
        if hasattr(step, "cv") and not isinstance(step, cross_fitters):
            step.cv = [(np.flatnonzero(~validation), np.flatnonzero(validation))]
    return cloned


def _flatten_pipeline(estimator: Any) -> list[Any]:
    """List the steps of nested pipelines, which are all fitted on the same rows."""
    if not isinstance(estimator, Pipeline):
        return [estimator]
    return [inner_step for _, step in estimator.steps for inner_step in _flatten_pipeline(step)]


def _list_components(estimator: Any) -> list[Any]:
    """List `estimator` and every estimator among its nested parameters."""
    parameters = estimator.get_params() if hasattr(estimator, "get_params") else {}
    return [estimator, *(value for value in parameters.values() if hasattr(value, "fit"))]


def _accepts_missing_values(estimator: Any) -> bool:
    """Return whether `estimator` contains an imputer, or all its leaf components allow NaN."""
    components = _list_components(estimator)
    if any(type(component).__module__.startswith("sklearn.impute") for component in components):
        return True
    leaves = [component for component in components if len(_list_components(component)) == 1]
    return all(
        hasattr(leaf, "__sklearn_tags__") and get_tags(leaf).input_tags.allow_nan for leaf in leaves
    )
