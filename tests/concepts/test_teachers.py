import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.svm import OneClassSVM

from mindcast import InputError, annotate
from mindcast.concepts import TEACHERS
from mindcast.concepts.precomputed import PrecomputedTeacher
from mindcast.samples import SensorWindows
from tests.factories import build_answered_samples, make_cohort_study, make_single_participant_study

STUDY = make_cohort_study(people=5, days=60, features=6)
WINDOWS = build_answered_samples(STUDY).windows


def annotate_last_day(steps):
    study = make_single_participant_study(
        {"steps": steps, "mood": [0] * len(steps)}, window=2, baseline=3
    )
    return annotate(study).concepts.row(-1, named=True)


def test_deviation_matches_hand_computed_values():
    row = annotate_last_day(
        [2, 4, 6, 4, 12]
    )  # z is 2 for the mean and 4, weighted to 2, for the last day
    assert (row["score"], row["confidence"]) == (pytest.approx(4 / 5), 1)
    assert row["evidence"] == "zBaseMean7_steps;zBase_steps"


def test_deviation_loses_confidence_with_missing_days_and_is_null_without_a_baseline():
    assert annotate_last_day([2, 4, 6, None, 4])["confidence"] == 0.5
    assert annotate_last_day([2, 4, 6, 4, 4])["score"] == 0
    row = annotate_last_day([2, 4, 6])
    assert (row["score"], row["confidence"], row["evidence"]) == (None, 0, None)


def test_ocsvm_follows_section_3_3():
    table = np.hstack([values[:, WINDOWS.concepts["sleep"]] for values in WINDOWS.summary.values()])
    available = np.isfinite(table).mean(axis=1) >= 0.7
    training = np.arange(len(table)) < 150
    is_fitted = training & available
    imputed = np.where(np.isnan(table), np.nanmedian(table[is_fitted], axis=0), table).astype(float)
    scaled = (imputed - imputed[is_fitted].mean(axis=0)) / imputed[is_fitted].std(axis=0)
    anomaly = -OneClassSVM().fit(scaled[is_fitted]).decision_function(scaled)
    low, high = np.percentile(anomaly[is_fitted], [1, 99])
    expected = np.where(available, np.clip((anomaly - low) / (high - low), 0, 1), np.nan)

    annotation = TEACHERS["ocsvm"].annotate(WINDOWS, WINDOWS[training])
    assert not available.all()
    assert_allclose(annotation.score[:, 0], expected, atol=1e-3)
    assert_array_equal(annotation.confidence[:, 0], available)


def test_precomputed_scores_equal_teacher_scores():
    waking_windows = build_answered_samples(STUDY, 0).windows
    teacher = TEACHERS["deviation"]
    precomputed = PrecomputedTeacher.from_teacher(
        teacher, SensorWindows.deduplicate([WINDOWS, waking_windows, WINDOWS[:9]])
    )
    for windows in (WINDOWS[::-3], waking_windows):
        assert_array_equal(*(t.annotate(windows, windows).score for t in (precomputed, teacher)))


def test_annotate_needs_sensors():
    with pytest.raises(InputError, match="no sensor data"):
        annotate(make_single_participant_study({"mood": [0, 1]}))
