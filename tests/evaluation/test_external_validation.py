from dataclasses import replace
from datetime import timedelta

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import brentq
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from mindcast import InputError, evaluate, fit
from mindcast.evaluation.external_validation import estimate_calibration_line
from mindcast.models.persistence import read_model_artifact
from mindcast.statistics.bootstrap import ClusterBootstrap
from tests.factories import build_answered_samples, make_cohort_study

STUDY, OTHER_STUDY = (
    make_cohort_study(people=8, days=70, features=3, seed=seed) for seed in (0, 1)
)
FIRST_DATE = STUDY.answers["date"].min()
LAST_TRAINING_DATE = FIRST_DATE + timedelta(49)


@pytest.fixture(scope="module")
def model_directory(tmp_path_factory):
    return fit(STUDY, targets=["mood"], as_of=LAST_TRAINING_DATE).save(
        tmp_path_factory.mktemp("model")
    )


def transform_study(study, transform, **keys):
    frames = {name: transform(getattr(study, name)) for name in ("days", "answers")}
    return replace(study, **frames, spec=study.spec.model_copy(update=keys))


def select_training_rows(frame):
    return frame.filter(pl.col("date") <= LAST_TRAINING_DATE)


@pytest.mark.slow
def test_other_study_with_the_same_name_and_ids_is_scored_in_full(model_directory):
    result = evaluate(OTHER_STUDY, saved=model_directory)
    samples = build_answered_samples(OTHER_STUDY, target="mood")
    expected = read_model_artifact(model_directory).fits["mood", 1].forecast(samples).probabilities
    assert_allclose(result.predictions.filter(model="saved").select("^p\\d$"), expected)
    assert "Intercept (ideal 0)" in result.html


@pytest.mark.parametrize(
    "later_study",
    [
        STUDY,
        transform_study(
            STUDY, lambda table: table.filter(pl.col("date") > LAST_TRAINING_DATE - timedelta(5))
        ),
        transform_study(
            STUDY,
            lambda table: table.filter(pl.col("date") > FIRST_DATE + timedelta(9)),
            name="Next",
        ),
    ],
    ids=["whole", "short overlap", "renamed"],
)
def test_only_answers_after_the_training_period_are_scored(model_directory, later_study):
    scored = evaluate(later_study, saved=model_directory).predictions.filter(model="saved")
    assert (
        len(scored) == STUDY.answers.filter(pl.col("date") > LAST_TRAINING_DATE, item="mood").height
    )


def test_training_answers_are_rejected_under_another_name_and_ids(model_directory):
    ids = pl.col("participant") + "x"
    renamed_study = transform_study(
        STUDY, lambda table: select_training_rows(table).with_columns(ids), name="Another"
    )
    with pytest.raises(InputError, match="trained on these very answers"):
        evaluate(renamed_study, saved=model_directory)


def test_pooled_study_excludes_only_the_training_participants(model_directory):
    known_id = STUDY.participants[0]
    renamed = pl.lit("z") + pl.col("participant")
    pooled = replace(
        OTHER_STUDY,
        **{
            name: pl.concat(
                [
                    select_training_rows(getattr(STUDY, name)).filter(participant=known_id),
                    getattr(OTHER_STUDY, name).with_columns(participant=renamed),
                ]
            )
            for name in ("days", "answers")
        },
    )
    scored = set(evaluate(pooled, saved=model_directory).predictions["participant"])
    assert scored == set(pooled.participants) - {known_id}


def test_recalibration_corrects_a_shifted_cohort(model_directory):
    lower = pl.when(item="mood").then((pl.col("value") - 1).clip(1)).otherwise("value")
    shifted = replace(OTHER_STUDY, answers=OTHER_STUDY.answers.with_columns(value=lower))
    table = evaluate(shifted, saved=model_directory)._results.calibration.filter(metric="intercept")
    before, after = table["value"]
    assert abs(after) < 0.15 < 0.3 < before


def test_calibration_line_agrees_with_scikit_learn_and_its_interval_with_theory():
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 2, 3000)
    is_adverse = rng.random(3000) < expit(0.5 + 0.6 * logits)
    line = estimate_calibration_line(
        ClusterBootstrap.from_participants(np.arange(3000), 0), expit(logits), is_adverse
    )
    oracle = LogisticRegression(alpha=0, tol=1e-8).fit(logits[:, None], is_adverse)
    assert line["slope"][0] == pytest.approx(oracle.coef_.item(), abs=1e-4)
    shift = brentq(lambda intercept: (is_adverse - expit(intercept + logits)).sum(), -5, 5)
    assert line["intercept"][0] == pytest.approx(shift, abs=1e-4)
    design = np.c_[np.ones(3000), logits]
    probabilities = oracle.predict_proba(logits[:, None])[:, 1]
    standard_error = (
        np.linalg.inv(design.T * (probabilities * (1 - probabilities)) @ design)[1, 1] ** 0.5
    )
    assert line["slope"][2] - line["slope"][0] == pytest.approx(1.96 * standard_error, rel=0.2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"targets": ["anxiety"]}, "no saved target 'anxiety'"),
        ({"horizons": [7]}, "no saved horizon '7'"),
        ({"recipe": "crosscheck"}, "fits its own models"),
        ({"predictions": "p.csv"}, "cannot be combined"),
    ],
)
def test_options_that_the_saved_model_cannot_serve_are_rejected(model_directory, options, message):
    with pytest.raises(InputError, match=message):
        evaluate(OTHER_STUDY, saved=model_directory, **options)
