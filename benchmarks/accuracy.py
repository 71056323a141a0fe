"""Next-day skill on the ten benchmark studies, beside Chronos-2, LightGBM and GPBoost.

usage: python -m benchmarks.accuracy DIRECTORY [MODEL...]

DIRECTORY caches the peers' slow forecasts, and holds the priors that leave a study out.
"""

import sys
import time
from pathlib import Path

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

from benchmarks.common import (
    BENCHMARK_STUDIES,
    generate_splits,
    get_study_path,
    print_table,
    use_prior_without,
)
from benchmarks.peers import PEERS
from mindcast import load_study
from mindcast.models import MODELS, SKILL_BASELINE_MODEL, train_model
from mindcast.models.ordinal import (
    compute_exceedance_probabilities,
    compute_ranked_probability_score,
    encode_threshold_exceedance,
)
from mindcast.statistics.skill import compute_skill_score
from mindcast.utils.sampling import make_systematic_sample_mask

BUILT_IN_MODELS = ("pretrained", "history", "personal", "cit")


def run_built_in_model(model, training, validation, test):
    start = time.process_time()
    fitted = train_model(model, training, validation, 0)[0]
    probabilities = fitted.forecast(test).probabilities
    seconds = time.process_time() - start
    low, high = fitted.predict_range(probabilities).T
    coverage = np.mean((low <= test.level) & (test.level <= high))
    return {"probabilities": probabilities, "seconds": seconds, "coverage": coverage}


def run_peer(model, training, validation, test, cache_path):
    """Fit a peer, or load its cached result. Test answers that it skips are NaN."""
    if not cache_path.exists():
        mask = make_systematic_sample_mask(len(test), model.max_test_count)
        start = time.process_time()
        probabilities = np.full((len(test), test.level_count), np.nan)
        weights = model.fit(training, validation, 0)[0]
        probabilities[mask] = model.predict(weights, test[mask].drop_labels()).probabilities
        np.savez(cache_path, probabilities=probabilities, seconds=time.process_time() - start)
    return dict(np.load(cache_path))


def compute_calibration_error(probabilities, level):
    """Return the expected calibration error of the exceedance probabilities, in ten bins."""
    predicted = compute_exceedance_probabilities(probabilities).ravel()
    observed = encode_threshold_exceedance(level, probabilities.shape[1]).ravel()
    bins = (predicted * 10).astype(int).clip(0, 9)
    return np.abs(np.bincount(bins, predicted - observed)).sum() / len(predicted)


def score_study(directory, study, models):
    for split in generate_splits(load_study(get_study_path(study))):
        test = split[-1]
        baseline_errors = compute_ranked_probability_score(
            run_built_in_model(MODELS[SKILL_BASELINE_MODEL], *split)["probabilities"], test.level
        )
        chronos_mask = make_systematic_sample_mask(len(test), PEERS["Chronos-2"].max_test_count)
        for name in models:
            if name in PEERS:
                cache_path = directory / f"{name}-{study}-{test.target.name}.npz"
                result = run_peer(PEERS[name], *split, cache_path)
            elif MODELS[name].about.role == "challenger" and not test.windows.sensors:
                continue
            else:
                with use_prior_without(study, directory):
                    result = run_built_in_model(MODELS[name], *split)
            errors = compute_ranked_probability_score(result["probabilities"], test.level)
            has_forecast = ~np.isnan(errors)
            yield {
                "study": study,
                "model": name,
                "skill": 100 * compute_skill_score(errors.mean(), baseline_errors.mean()),
                "skill on Chronos-2's answers": 100
                * compute_skill_score(
                    errors[chronos_mask].mean(), baseline_errors[chronos_mask].mean()
                ),
                "calibration": 100
                * compute_calibration_error(
                    result["probabilities"][has_forecast], test.level[has_forecast]
                ),
                "coverage": 100 * result.get("coverage", np.nan),
                "CPU seconds": float(result["seconds"]),
            }


def main(directory, models):
    directory.mkdir(parents=True, exist_ok=True)
    with threadpool_limits(1):
        rows = pl.DataFrame(
            [row for study in BENCHMARK_STUDIES for row in score_study(directory, study, models)]
        )
    for metric in rows.columns[2:]:
        total = pl.sum(metric) if metric == "CPU seconds" else pl.mean(metric)
        long = rows.group_by("study", "model", maintain_order=True).agg(total)
        wide = long.pivot("model", index="study", values=metric)
        mean = wide.fill_null(np.nan).mean().with_columns(study=pl.lit("mean"))
        print_table(pl.concat([wide, mean]).fill_nan(None).rename({"study": metric}), 2)


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), sys.argv[2:] or [*BUILT_IN_MODELS, *PEERS])
