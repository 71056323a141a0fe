"""The XGBoost model of Jean et al.: regression with tuned cut points, or log loss if binary."""

from dataclasses import dataclass

import numpy as np
lazy import optuna
lazy import xgboost

from mindcast.models.base import Forecast, Weights, make_training_sample_mask
from mindcast.models.baselines import compute_cohort_frequencies
from mindcast.models.calibration import OrdinalCalibration, tune_cut_points
from mindcast.models.description import JEAN_CITATION, About
from mindcast.models.metrics import compute_classification_metrics
from mindcast.models.sensor_model import SensorModel
from mindcast.samples import Samples

MAX_TRAINING_SAMPLES = 100_000
MAX_TREES = 100
EARLY_STOPPING_ROUNDS = 10
HISTOGRAM_BINS = 32  # More bins were slower and no more accurate on data this noisy.
# With Optuna's default of ten random trials, TPE would never guide a search of ten trials.
RANDOM_STARTUP_TRIALS = 4

type BoosterParameters = dict[str, str | float]


@dataclass(frozen=True, eq=False)
class _TuningResult:
    """The outcome of one hyperparameter trial."""

    parameters: BoosterParameters
    tree_count: int
    validation_scores: np.ndarray
    cut_points: np.ndarray


@dataclass(frozen=True)
class BoostedTreesModel(SensorModel):
    """The model `xgboost`: gradient-boosted trees on the flattened last days of the window."""

    days: int = 3  # The number of days of sensing that are features.
    trials: int = 10  # The number of Optuna trials.

    @property
    def about(self) -> About:
        description = (
            f"gradient-boosted trees on the last {self.days} days of "
            f"sensing{self.describe_answer_inputs()}, tuned by {self.trials} Optuna trials on "
            "validation MAMAE, with cut points from the validation answers"
        )
        return About(
            "XGBoost", description, cost="heavy", explains="contributions", source=JEAN_CITATION
        )

    def fit(
        self, training: Samples, validation: np.ndarray, seed: int
    ) -> tuple[Weights, np.ndarray]:
        weights, context = self.fit_context(training, validation)
        level_frequencies = compute_cohort_frequencies(training)
        sample_mask = make_training_sample_mask(self, training, MAX_TRAINING_SAMPLES)
        needed_mask = sample_mask | validation
        training = training[needed_mask]
        sample_mask = sample_mask[needed_mask]
        validation = validation[needed_mask]
        features, _ = self._build_features(training, context[needed_mask])
        levels = training.level

        def build_matrix(
            mask: np.ndarray, reference: xgboost.DMatrix | None = None
        ) -> xgboost.DMatrix:
            sample_weights = None
            if training.level_count == 2:
                # With balanced classes, the paper's threshold of one half is the balanced decision.
                sample_weights = 0.5 / level_frequencies[levels[mask]]
            return xgboost.QuantileDMatrix(
                features[mask],
                levels[mask],
                weight=sample_weights,
                ref=reference,
                max_bin=HISTOGRAM_BINS,
                nthread=1,
            )

        tuning_matrix = build_matrix(sample_mask & ~validation)
        validation_matrix = build_matrix(validation, tuning_matrix)
        best = self._tune_hyperparameters(
            tuning_matrix, validation_matrix, training[validation], level_frequencies, seed
        )
        booster = xgboost.train(best.parameters, build_matrix(sample_mask), best.tree_count)
        calibration = OrdinalCalibration.from_scores(
            best.validation_scores, levels[validation], level_frequencies
        )
        weights["trees"] = np.frombuffer(booster.save_raw("ubj"), np.uint8)
        weights["cuts"] = best.cut_points
        weights |= calibration.to_weights()
        return weights, calibration.predict_probabilities(best.validation_scores)

    def predict(self, weights: Weights, samples: Samples) -> Forecast:
        booster = xgboost.Booster({"nthread": 1}, model_file=bytearray(weights["trees"].tobytes()))
        calibration = OrdinalCalibration.from_weights(weights)
        context = self.compute_context(weights, samples)
        features, sensor_indices = self._build_features(samples, context)
        # XGBoost rejects an empty batch, so a row of zeros is appended and its output dropped.
        matrix = xgboost.DMatrix(np.pad(features, ((0, 1), (0, 0))), nthread=1)
        scores = booster.predict(matrix, output_margin=True)[:-1].astype(float)
        shap_values = booster.predict(matrix, pred_contribs=True)[:-1, : len(sensor_indices)]
        shap_values = shap_values.astype(float)

        concept_totals = []
        for columns in samples.windows.concepts.values():
            is_in_concept = (columns.start <= sensor_indices) & (sensor_indices < columns.stop)
            concept_totals.append(shap_values[:, is_in_concept].sum(axis=1))
        return Forecast(
            calibration.predict_probabilities(scores),
            predicted=np.searchsorted(weights["cuts"], scores),
            contributions=np.stack(concept_totals, axis=1) * calibration.slope,
        )

    def _build_features(
        self, samples: Samples, context: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the flattened days followed by `context`, and each day column's sensor index."""
        sensor_indices = np.unique(samples.windows.period_columns)
        daily_values = samples.windows.days(self.days)[..., sensor_indices]
        flattened = daily_values.reshape(len(samples), self.days * len(sensor_indices))
        return np.hstack([flattened, context], dtype=np.float32), np.tile(sensor_indices, self.days)

    def _tune_hyperparameters(
        self,
        tuning_matrix: xgboost.DMatrix,
        validation_matrix: xgboost.DMatrix,
        validation_samples: Samples,
        level_frequencies: np.ndarray,
        seed: int,
    ) -> _TuningResult:
        """Return the trial with the lowest validation MAMAE."""
        is_binary = validation_samples.level_count == 2
        fixed_parameters: BoosterParameters = {
            "objective": "binary:logistic" if is_binary else "reg:squarederror",
            "max_bin": HISTOGRAM_BINS,
            "nthread": 1,
            "seed": seed,
        }
        results = []

        def run_trial(trial: optuna.Trial) -> float:
            parameters = fixed_parameters | suggest_parameters(trial)
            booster = xgboost.train(
                parameters,
                tuning_matrix,
                MAX_TREES,
                evals=[(validation_matrix, "validation")],
                early_stopping_rounds=EARLY_STOPPING_ROUNDS,
                verbose_eval=False,
            )
            tree_count = booster.best_iteration + 1
            scores = booster.predict(
                validation_matrix, output_margin=True, iteration_range=(0, tree_count)
            ).astype(float)
            if is_binary:
                cut_points = np.zeros(1)
            else:
                cut_points = tune_cut_points(scores, validation_samples.level, level_frequencies)
            results.append(_TuningResult(parameters, tree_count, scores, cut_points))
            predicted = np.searchsorted(cut_points, scores)
            return compute_classification_metrics(validation_samples, predicted)["mamae"]

        optuna.logging.set_verbosity(optuna.logging.WARNING)
        sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=RANDOM_STARTUP_TRIALS)
        search = optuna.create_study(sampler=sampler)
        search.optimize(run_trial, self.trials)
        return results[search.best_trial.number]


def suggest_parameters(trial: optuna.Trial) -> BoosterParameters:
    """Sample one point of the search space."""
    return {
        "eta": trial.suggest_float("eta", 0.08, 0.3, log=True),
        "max_depth": trial.suggest_int("max_depth", 2, 6),
        "min_child_weight": trial.suggest_float("min_child_weight", 1, 30, log=True),
        "subsample": trial.suggest_float("subsample", 0.5, 0.9),
        "colsample_bytree": trial.suggest_float("colsample_bytree", 0.2, 0.8),
        "lambda": trial.suggest_float("lambda", 0.5, 50, log=True),
    }
