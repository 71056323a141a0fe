import re
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, RidgeClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import mindcast
from mindcast import InputError
from mindcast.api.export import export
from mindcast.evaluation.plan_builder import build_plan
from mindcast.model_selection.splits import PerParticipantTimeSplit
from mindcast.models import estimator, train_model
from mindcast.models.estimator import Estimator
from tests.factories import (
    build_answered_samples,
    make_cohort_study,
    make_single_participant_study,
    run_evaluation,
)

STUDY = make_cohort_study(people=5, days=40, features=3)
MOOD_TARGETS = {"mood": STUDY.targets["mood"]}
RECORDED_CALLS = []


class RecordingClassifier(ClassifierMixin, BaseEstimator):
    def __init__(self, setting=0):
        self.setting = setting

    def fit(self, table, level):
        RECORDED_CALLS.append(("fit", table))
        self.classes_ = np.unique(level)
        return self

    def predict_proba(self, table):
        return np.full((len(table), len(self.classes_)), 1 / len(self.classes_))

    def score(self, table, level):
        RECORDED_CALLS.append(("score", table))
        return self.setting


def predict_test_probabilities(model, study=STUDY):
    """Train `model` on the default split, and return its test probabilities."""
    RECORDED_CALLS.clear()
    samples = build_answered_samples(study)
    (fold,) = PerParticipantTimeSplit().make_folds(samples)
    trained, _ = train_model(model, samples[fold.training], fold.validation[fold.training], 0)
    return trained.forecast(samples[fold.test]).probabilities


@pytest.mark.parametrize("pandas", [True, False])
def test_forest_matches_one_fitted_on_exported_table(pandas, monkeypatch):
    monkeypatch.setattr(estimator, "find_spec", lambda _: pandas)
    forest = RandomForestClassifier(3)
    table = export(STUDY, targets=["anxiety"], horizons=[1]).samples
    training = table.filter(pl.col("part") != "test")
    test = table.filter(part="test")
    reference = RandomForestClassifier(3, random_state=0).fit(training[:, 6:], training["observed"])
    actual = predict_test_probabilities(Estimator(forest))[:, reference.classes_]
    assert_allclose(actual, reference.predict_proba(test[:, 6:]))
    assert (hasattr(forest, "classes_"), forest.random_state) == (False, None)


def test_grid_search_is_scored_only_on_validation_samples():
    search = GridSearchCV(RecordingClassifier(), {"setting": [0]})
    predict_test_probabilities(
        Estimator(make_pipeline("passthrough", search)),
        make_single_participant_study({"mood": [0, 1] * 25}),
    )
    rows = [
        (call, table["outcome__count"].iloc[[0, -1]].tolist()) for call, table in RECORDED_CALLS
    ]
    tuning_calls = [("fit", [0, 23]), ("score", [24, 29]), ("fit", [0, 29])]
    assert rows == [*tuning_calls, ("fit", [0, 29]), ("score", [30, 39]), ("fit", [0, 39])]


def test_answers_false_excludes_answer_columns():
    predict_test_probabilities(
        build_plan(STUDY, {"spy": RecordingClassifier()}, answers=False).models["spy"]
    )
    sources = {name.partition("__")[0] for name in RECORDED_CALLS[0][1].columns}
    assert sources == {"weekday", "weekend", *STUDY.sensors}


def test_missing_values_are_imputed_unless_estimator_handles_them():
    predict_test_probabilities(Estimator(RecordingClassifier()))
    assert not RECORDED_CALLS[0][1].isna().any(axis=None)
    predict_test_probabilities(
        Estimator(
            make_pipeline(
                SimpleImputer(strategy="constant", fill_value=-9e9), RecordingClassifier()
            )
        )
    )
    assert (RECORDED_CALLS[0][1] == -9e9).any()


@pytest.mark.parametrize("model", [LinearRegression(), RidgeClassifier()], ids=type)
def test_output_without_predict_proba_is_calibrated(model):
    study = make_single_participant_study({"mood": [0, 2] * 60})
    probabilities = predict_test_probabilities(
        Estimator(make_pipeline(StandardScaler(), model)), study
    )
    assert_allclose(probabilities.sum(axis=1), 1)
    assert (probabilities[np.arange(24), [0, 2] * 12] > 0.7).all()


def test_level_absent_from_training_gets_zero_probability():
    assert predict_test_probabilities(
        Estimator(RecordingClassifier()), make_single_participant_study({"mood": [0, 2] * 20})
    )[0].tolist() == [0.5, 0, 0.5]
    assert predict_test_probabilities(
        Estimator(RecordingClassifier()), make_single_participant_study({"mood": [1] * 39 + [0]})
    )[0].tolist() == [0, 1, 0]


def test_import_path_resolves_in_working_directory_and_adds_baselines(tmp_path, monkeypatch):
    code = "from sklearn.dummy import DummyClassifier as Guess\nguess = Guess()\n"
    (tmp_path / "lab_models.py").write_text(code)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    models = ["lab_models:guess", "made=lab_models:Guess"]
    results = run_evaluation(STUDY, models=models, targets=["mood"], horizons=[1])
    assert list(results.plan.models) == ["cohort", "last", "person", "history", "guess", "made"]
    assert set(results.comparisons.filter(model="guess")["against"]) == {"person", "history"}


@pytest.mark.parametrize(
    ("models", "options", "message"),
    [
        ({"person": RecordingClassifier()}, {}, "name of a built-in model"),
        (
            [RecordingClassifier(), RecordingClassifier(1)],
            {},
            "Two models are named 'RecordingClassifier'",
        ),
        ({"scaler": StandardScaler()}, {}, "lacks `fit` or `predict`"),
        (["no_such_module:forest"], {}, "Cannot import the model 'no_such_module:forest'"),
        (["sklearn.pipeline:Pipeline"], {}, "cannot be made without arguments"),
        ([RecordingClassifier()], {"to_save": True}, "would take a pickle"),
        (["no_such_module:forest"], {"to_save": True}, "would take a pickle"),
    ],
)
def test_invalid_model_error_states_cause(models, options, message):
    with pytest.raises(InputError, match=message):
        build_plan(STUDY, models, **options)


def test_documented_custom_model_is_evaluated():
    manual_text = (Path(__file__).parents[2] / "docs/bench.md").read_text()
    (code,) = re.findall(r"```python\n([^`]*class RawDays.*?)```", manual_text, re.DOTALL)
    exec(code, namespace := {"mindcast": mindcast, "study": replace(STUDY, targets=MOOD_TARGETS)})
    assert not namespace["result"].failures
    assert "cohort" in namespace["result"].comparisons.filter(model="raw")["against"]
