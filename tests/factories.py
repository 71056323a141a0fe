"""Factories of small synthetic studies for the tests of samples, models and evaluation."""

import pickle
from dataclasses import replace
from datetime import date, timedelta
from unittest.mock import patch

import cloudpickle
import polars as pl

from mindcast import load_study, simulate
from mindcast.evaluation import results as evaluation_results
from mindcast.evaluation import runner
from mindcast.evaluation.plan_builder import build_plan
from mindcast.model_selection.splits import ParticipantKFold
from mindcast.samples import SampleBuilder

START_DATE = date(2025, 1, 6)  # a Monday
START_DAY_NUMBER = (START_DATE - date(1970, 1, 1)).days
SHORT_TRAINING = {"epochs": 2, "steps": 4, "trials": 2}
SHORT_FOLD_COUNT = 3  # One each for training, validation and testing.


def make_single_participant_study(columns, /, days=None, target=None, table=None, **keys):
    """Return a study in which `mood` is the target, and `steps` and `sleep` are the sensors."""
    count = len(next(iter(columns.values())))
    dates = [START_DATE + timedelta(day) for day in days or range(count)]
    frame = pl.DataFrame({"id": "a", "when": dates} | columns, strict=False)
    return load_study(
        {
            "tables": [{"data": frame, "participant": "id", "time": "when", **(table or {})}],
            "targets": {"mood": {"worse": "high", **(target or {"levels": [0, 1, 2]})}},
            "concepts": {name: [name] for name in ("steps", "sleep") if name in columns},
            **keys,
        }
    )


def build_answered_samples(study, horizon=1, target=None):
    return SampleBuilder(study).build_labeled_samples(
        study.targets[target or next(iter(study.targets))], horizon
    )


def make_cohort_study(**settings):
    return load_study(simulate(**settings).study)


def shorten_training(model):
    """Return a copy of `model` that trains for very few steps."""
    return replace(
        model, **{name: value for name, value in SHORT_TRAINING.items() if hasattr(model, name)}
    )


def map_in_current_process(function, argument_tuples, bytes_per_worker):
    """Replace `map_in_processes`, each of whose workers takes seconds to import PyTorch.

    Arguments and results are still pickled, as they are for a worker.
    """
    for arguments in argument_tuples:
        result = function(*pickle.loads(cloudpickle.dumps(arguments)))
        yield pickle.loads(cloudpickle.dumps(result))


def run_evaluation(study, shorten=False, **options):
    plan = build_plan(study, **options)
    if shorten:
        plan = replace(
            plan, models={name: shorten_training(model) for name, model in plan.models.items()}
        )
        if isinstance(plan.split, ParticipantKFold):
            plan = replace(plan, split=replace(plan.split, fold_count=SHORT_FOLD_COUNT))
    with patch.object(runner, "map_in_processes", map_in_current_process):
        results = evaluation_results.run_evaluation(study, plan)
    assert results.failures == []
    return results
