"""One target or horizon means the same as a list of it, in every function that accepts them."""

import numpy as np
import pytest

import mindcast
from tests.factories import make_cohort_study

STUDY = make_cohort_study(people=4, days=40, features=2)
EXPECTED_TASKS = {("mood", 0)}


def get_tasks(table):
    return set(table.select("target", "horizon").rows())


@pytest.mark.parametrize("horizons", [0, np.int64(0), np.array([0]), {0}])
def test_fit_saves_only_the_requested_horizon(horizons, tmp_path):
    model = mindcast.fit(STUDY, model="person", targets="mood", horizons=horizons)
    assert get_tasks(mindcast.load_model(model.save(tmp_path)).validation) == EXPECTED_TASKS


def test_export_accepts_scalars():
    assert get_tasks(mindcast.export(STUDY, targets="mood", horizons=0).samples) == EXPECTED_TASKS


def test_saved_model_is_scored_only_at_horizon_zero(tmp_path):
    directory = mindcast.fit(STUDY, model="person", horizons=[0, 1]).save(tmp_path)
    other_study = make_cohort_study(people=4, days=40, features=2, seed=1)
    result = mindcast.evaluate(other_study, saved=directory, targets="mood", horizons=0)
    assert get_tasks(result.predictions) == EXPECTED_TASKS


def test_external_predictions_beyond_horizon_zero_are_rejected():
    rows = mindcast.evaluate(STUDY, models=["last"], targets="mood", horizons=[0, 1]).predictions
    with pytest.raises(mindcast.InputError, match=r"(?s)Extra.*horizon 1"):
        mindcast.evaluate(STUDY, predictions=rows.filter(model="last"), horizons=0)
