"""The field's forecasters behind mindcast's model interface, each tuned on validation answers."""

from dataclasses import dataclass
from functools import cache
from typing import ClassVar

import numpy as np
lazy import chronos
lazy import gpboost
lazy import lightgbm
lazy import torch

from mindcast.models import Forecast
from mindcast.models.baselines import compute_cohort_frequencies, compute_participant_frequencies
from mindcast.models.calibration import OrdinalCalibration
from mindcast.models.logistic import ThresholdDesignMatrix, fit_ridge_logistic
from mindcast.models.ordinal import (
    compute_ranked_probability_score,
    convert_exceedance_to_probabilities,
    convert_logits_to_probabilities,
    convert_probabilities_to_logits,
    encode_threshold_exceedance,
)
from mindcast.models.scaling import compute_mean_and_std, standardize_values
from mindcast.samples.time_keys import compute_weekday
from mindcast.utils.sampling import make_systematic_sample_mask

PADDING_VALUE = -99  # replaces NaN, so that np.unique can compare rows


def get_lagged_answers(past, person, count):
    """Return the latest `count` answers, oldest first and NaN-padded, as (n_samples, count)."""
    indices = past._latest_indices[:, None] + np.arange(1 - count, 1)
    answers = past._answers
    clipped_indices = indices.clip(0)
    known = (indices >= 0) & (answers.person[clipped_indices] == person[:, None])
    return np.where(known, answers.value[clipped_indices], np.nan)


def compute_decayed_mean(past, half_life):
    count, total = past.sum_terms(lambda a: np.c_[np.ones_like(a.value), a.value], half_life).T
    return total / np.where(count > 0, count, np.nan)


def build_lag_table(samples):
    """Return lags, decayed means, the weekday, the other items, and yesterday's sensors."""
    past = samples.past
    others = samples.others.values()
    return np.column_stack(
        [
            get_lagged_answers(past, samples.person, 7)[:, ::-1],
            *(compute_decayed_mean(past, half_life) for half_life in (1, 3, 7, 20, np.inf)),
            *(other.last for other in others),
            *(compute_decayed_mean(other, np.inf) for other in others),
            compute_weekday(samples.day),
            compute_weekday(samples.day) >= 5,
            past.age,
            samples.windows.days(1)[:, 0],
        ]
    )


def select_best_candidate(candidates, level):
    """Return the pair (settings, validation probabilities) with the lowest error."""
    return min(candidates, key=lambda pair: compute_ranked_probability_score(pair[1], level).mean())


class PeerModel:
    answers = True
    sensors = True
    max_test_count = 10**9  # for each target


class LightGBMPeer(PeerModel):
    """Trees on "is the answer above level k?", which start from the person's own frequencies."""

    SETTINGS: ClassVar = {
        "objective": "binary",
        "learning_rate": 0.05,
        "feature_fraction": 0.5,
        "min_data_in_leaf": 40,
        "max_bin": 63,
        "num_threads": 1,
        "verbose": -1,
    }

    def fit(self, training, validation, seed):
        cohort = compute_cohort_frequencies(training)
        inputs, start = self._build_stacked_inputs(training, cohort)
        exceeds_threshold = encode_threshold_exceedance(training.level, training.level_count)

        def build_dataset(rows):
            flat = inputs[rows].reshape(-1, inputs.shape[2])
            return lightgbm.Dataset(
                flat, exceeds_threshold[rows].ravel(), init_score=start[rows].ravel()
            )

        def fit_candidate(leaves):
            settings = self.SETTINGS | {"num_leaves": leaves, "seed": seed}
            stop = [lightgbm.early_stopping(30, verbose=False)]
            trees = lightgbm.train(
                settings,
                build_dataset(~validation),
                600,
                [build_dataset(validation)],
                callbacks=stop,
            )
            held_out = self.predict({"trees": trees, "cohort": cohort}, training[validation])
            return (settings, trees.best_iteration), held_out.probabilities

        (settings, rounds), held_out = select_best_candidate(
            map(fit_candidate, (4, 16)), training.level[validation]
        )
        trees = lightgbm.train(settings, build_dataset(slice(None)), rounds)
        return {"trees": trees, "cohort": cohort}, held_out

    def predict(self, weights, samples):
        inputs, start = self._build_stacked_inputs(samples, weights["cohort"])
        flat = inputs.reshape(-1, inputs.shape[2])
        change = weights["trees"].predict(flat, raw_score=True, num_threads=1)
        return Forecast(
            convert_logits_to_probabilities(-np.sort(-start - change.reshape(start.shape)))
        )

    def _build_stacked_inputs(self, samples, cohort):
        table = build_lag_table(samples)
        logits = [
            convert_probabilities_to_logits(compute_participant_frequencies(samples, cohort, 3, h))
            for h in (np.inf, 7, 2)
        ]
        shared = np.broadcast_to(table[:, None], (*logits[0].shape, table.shape[1]))
        edges = np.broadcast_to(samples.target.edges, logits[0].shape)
        return np.dstack([*logits, edges, shared[..., :2] - edges[..., None], shared]), logits[0]


class GPBoostPeer(PeerModel):
    """GPBoost's Gaussian model with a random intercept; an ordinal link makes probabilities.

    Validation chooses its fixed effects: none, the last two answers, or the whole lag table.
    """

    def fit(self, training, validation, seed):
        scaling = compute_mean_and_std(build_lag_table(training))
        held_out = training[validation]

        def fit_mixed_model(samples, columns):
            model = gpboost.GPModel(group_data=samples.person, num_parallel_threads=1)
            weights = {"model": model, "scaling": scaling, "columns": columns}
            model.fit(samples.value, self._build_fixed_effects(weights, samples))
            return weights

        def fit_candidate(columns):
            score = self._predict_mean(fit_mixed_model(training[~validation], columns), held_out)
            link = OrdinalCalibration.from_scores(
                score, held_out.level, compute_cohort_frequencies(training)
            )
            return (columns, link), link.predict_probabilities(score)

        # Short series repeat columns, which GPBoost cannot take.
        table = np.nan_to_num(standardize_values(build_lag_table(training[~validation]), scaling))
        independent = np.flatnonzero(np.abs(np.linalg.qr(table, "r").diagonal()) > 0.1)
        choices = [independent[:0], independent[:2], independent]
        (columns, link), probabilities = select_best_candidate(
            map(fit_candidate, choices), held_out.level
        )
        return fit_mixed_model(training, columns) | {"link": link}, probabilities

    def predict(self, weights, samples):
        return Forecast(weights["link"].predict_probabilities(self._predict_mean(weights, samples)))

    def _build_fixed_effects(self, weights, samples):
        table = np.nan_to_num(standardize_values(build_lag_table(samples), weights["scaling"]))
        return np.c_[np.ones(len(table)), table[:, weights["columns"]]]

    def _predict_mean(self, weights, samples):
        fixed = self._build_fixed_effects(weights, samples)
        return weights["model"].predict(group_data_pred=samples.person, X_pred=fixed)["mu"]


@dataclass(frozen=True)
class ChronosPeer(PeerModel):
    """Chronos-2 on the person's last answers. Its quantiles are read as a distribution over levels.

    Validation chooses the context's length, and recalibrates the log-odds.
    """

    max_test_count: int = 1000
    max_validation_count: int = 250

    def fit(self, training, validation, seed):
        held_out = training[validation]
        cohort = compute_cohort_frequencies(training)
        validation_sample = held_out[
            make_systematic_sample_mask(len(held_out), self.max_validation_count)
        ]
        exceeds_threshold = encode_threshold_exceedance(
            validation_sample.level, validation_sample.level_count
        )

        def fit_candidate(context):
            design = self._build_design(validation_sample, context, cohort)
            link = fit_ridge_logistic(design, exceeds_threshold, np.ones(3), np.array([1.0, 0, 0]))
            weights = {"context": context, "cohort": cohort, "link": link}
            return weights, convert_logits_to_probabilities(-np.sort(-design.compute_logits(link)))

        return select_best_candidate(map(fit_candidate, (16, 64)), validation_sample.level)

    def predict(self, weights, samples):
        design = self._build_design(samples, weights["context"], weights["cohort"])
        return Forecast(
            convert_logits_to_probabilities(-np.sort(-design.compute_logits(weights["link"])))
        )

    def _build_design(self, samples, context, cohort):
        series = get_lagged_answers(samples.past, samples.person, context)
        pipeline = _load_pipeline()
        known = ~np.isnan(series[:, -1])
        distinct, series_indices = np.unique(
            np.nan_to_num(series[known], nan=PADDING_VALUE), axis=0, return_inverse=True
        )
        inputs = [torch.tensor(row[row != PADDING_VALUE]).float() for row in distinct]
        quantiles = pipeline.predict(inputs, prediction_length=1, batch_size=128)
        below = [
            np.interp(samples.target.edges, np.sort(q.float().ravel()), pipeline.quantiles)
            for q in quantiles
        ]
        base = np.tile(convert_probabilities_to_logits(cohort), (len(samples), 1))
        logits = base.copy()
        logits[known] = convert_probabilities_to_logits(
            convert_exceedance_to_probabilities(1 - np.array(below))
        )[series_indices]
        return ThresholdDesignMatrix(np.dstack([logits, base]), np.ones((len(samples), 1)))


@cache
def _load_pipeline():
    # bfloat16 is three times as quick as float32 on a CPU that has it.
    return chronos.Chronos2Pipeline.from_pretrained("amazon/chronos-2", dtype=torch.bfloat16)


PEERS = {"LightGBM": LightGBMPeer(), "GPBoost": GPBoostPeer(), "Chronos-2": ChronosPeer()}
