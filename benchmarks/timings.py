"""Seconds on the benchmark studies, and for the papers' learners beside their baselines.

usage: python -m benchmarks.timings [studies] [cit] [crosscheck] [plain]
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import mindcast
from benchmarks.common import (
    DATA_DIRECTORY,
    SENSOR_STUDIES,
    evaluate_without_report,
    get_study_path,
    measure_seconds,
    print_table,
    run_command,
    time_call,
)
from mindcast.evaluation.plan_builder import build_plan
from mindcast.models import MODELS, train_model
from mindcast.models.baselines import compute_cohort_frequencies
from mindcast.models.calibration import tune_cut_points
from mindcast.models.metrics import compute_classification_metrics
from mindcast.models.ordinal import compute_ranked_probability_score
from mindcast.samples import SampleBuilder

LIGHT_MODELS = "cohort,last,person,history,sensors,personal"


def time_studies(directory):
    rows = [{"what": "--help", "command": run_command("--help").seconds}]
    for name in SENSOR_STUDIES:
        study = get_study_path(name)
        out = directory / name
        rows.append(
            {
                "what": f"evaluate {name}",
                "command": run_command(
                    "evaluate", study, "-o", out, "--models", LIGHT_MODELS
                ).seconds,
                "Python": measure_seconds(
                    lambda s=study, o=out: mindcast.evaluate(
                        s, models=LIGHT_MODELS.split(",")
                    ).save(o)
                ),
            }
        )
    print_table(rows, 2)


def build_first_split(path, **options):
    study = mindcast.load_study(path)
    task = build_plan(study, **options).build_tasks(study)[0]
    (fold,) = task.folds
    return task.samples[fold.training], fold.validation[fold.training], task.test_samples


def time_fit(name, training, validation, test):
    seconds, (model, _) = time_call(lambda: train_model(MODELS[name], training, validation, 0))
    forecast = model.forecast(test)
    rps = compute_ranked_probability_score(forecast.probabilities, test.level).mean()
    mamae = compute_classification_metrics(test, forecast.predicted)["mamae"]
    return {"model": name, "seconds": seconds, "RPS": rps, "MAMAE": mamae}


def time_transformers(directory):
    """Time one fit each of `cit` and `cit-paper`, on PMData's mood."""
    data = build_first_split(get_study_path("pmdata"))
    time_fit("cit", *data)  # loads PyTorch
    print_table([time_fit(name, *data) for name in ("cit", "cit-paper")], 4)


def write_crosscheck_table(directory):
    path = directory / "CrossCheck_Daily_Data.csv"
    subprocess.run(
        [sys.executable, DATA_DIRECTORY.parent / "tools/crosscheck_shaped.py", path], check=True
    )
    return path


def time_crosscheck_recipe(directory):
    """Time the whole recipe on a synthetic table of CrossCheck's shape."""
    path = write_crosscheck_table(directory)
    study = mindcast.load_study(path)
    target = next(iter(study.targets.values()))
    recipe = ("evaluate", path, "-o", directory / "out", "--recipe", "crosscheck")
    steps = {
        "windows for one horizon": lambda: (
            SampleBuilder(study).build_labeled_samples(target, 1).windows.get_period_values(3)
        ),
        "personal and references, 30 conditions": lambda: (
            evaluate_without_report(path, models=["personal"], horizons=[0, 1, 7]).scores
        ),
        "the same by the command, with the report": lambda: run_command(
            "evaluate", path, "-o", directory / "out", "--models", "personal", "--horizons", "0,1,7"
        ),
        "60 XGBoost models": lambda: run_command(*recipe, "--models", "xgboost"),
        # The XGBoost fits are cached, so the two rows add up to all 120 models.
        "60 LSTM models, and personal": lambda: run_command(*recipe),
    }
    for label, function in steps.items():
        print(f"{label}: {measure_seconds(function):.2f} s", flush=True)


def time_plain_xgboost(directory):
    """Time one task beside XGBoost and Optuna with their defaults and a usual search space."""
    import optuna
    from xgboost import XGBRegressor

    training, validation, test = build_first_split(
        write_crosscheck_table(directory), recipe="crosscheck", horizons=[1]
    )
    inputs, test_inputs = (
        s.windows.get_period_values(3).reshape(len(s), -1) for s in (training, test)
    )
    level = training.level
    held_out = training[validation]
    row = {"model": "plain"}

    def evaluate_trial(trial):
        trial.suggest_int("n_estimators", 50, 300)
        trial.suggest_int("max_depth", 2, 8)
        trial.suggest_float("learning_rate", 0.01, 0.3, log=True)
        model = XGBRegressor(**trial.params).fit(inputs[~validation], level[~validation])
        score = model.predict(inputs[validation])
        trial.set_user_attr(
            "cuts",
            cuts := tune_cut_points(score, held_out.level, compute_cohort_frequencies(training)),
        )
        return compute_classification_metrics(held_out, np.searchsorted(cuts, score))["mamae"]

    def run_search():
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=0))
        study.optimize(evaluate_trial, 10)
        score = XGBRegressor(**study.best_params).fit(inputs, level).predict(test_inputs)
        predicted = np.searchsorted(study.best_trial.user_attrs["cuts"], score)
        row["MAMAE"] = compute_classification_metrics(test, predicted)["mamae"]

    row["seconds"] = measure_seconds(run_search)
    print_table([time_fit("xgboost", training, validation, test), row])


if __name__ == "__main__":
    parts = {
        "studies": time_studies,
        "cit": time_transformers,
        "crosscheck": time_crosscheck_recipe,
        "plain": time_plain_xgboost,
    }
    for name, part in parts.items():
        if name in (sys.argv[1:] or parts):
            with tempfile.TemporaryDirectory() as temporary_directory:
                part(Path(temporary_directory))
