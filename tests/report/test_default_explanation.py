"""The three levels of concept explanation for `personal`, which has no concept head."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit

import mindcast
from mindcast.concepts import DeviationTeacher
from mindcast.evaluation.concept_diagnostics import build_example_forecast
from mindcast.models.ordinal_ridge import OrdinalRidgeModel
from tests.factories import make_cohort_study, run_evaluation

STUDY = make_cohort_study(people=16, days=80, features=5)
OPTIONS = {"targets": ["mood"], "horizons": [1]}
CHART_NAMES = ("by-class", "trajectories", "dependence", "example")


class InvertedTeacher:
    name = "inverted"

    def annotate(self, windows, training):
        annotation = DeviationTeacher().annotate(windows, training)
        return replace(annotation, score=1 - annotation.score)


def get_default_predictions(**options):
    return run_evaluation(STUDY, **OPTIONS, **options).task_results[0].predictions["personal"]


def test_default_report_draws_every_level_without_a_fidelity_score():
    page = mindcast.evaluate(STUDY, **OPTIONS).html
    assert "What the concepts of personal show" in page
    assert [name for name in CHART_NAMES if f"mood-{name}" not in page] == []
    assert "R² against the teacher" not in page and "Do not read the scores" not in page


def test_scores_are_the_teachers_and_example_sums_to_its_risk():
    predictions = get_default_predictions()
    windows = predictions.task.test_samples.windows
    expected_scores = DeviationTeacher().annotate(windows, windows).score
    np.testing.assert_allclose(predictions.concept_scores, expected_scores, atol=1e-6)

    example = build_example_forecast(predictions, STUDY.participants)
    logit = sum(example.history_logits) + sum(concept.contribution for concept in example.concepts)
    assert expit(logit) == pytest.approx(example.risk, abs=1e-4)
    assert max(example.concepts, key=lambda concept: concept.contribution).name == "sleep"


def test_teacher_changes_the_scores_and_no_forecast():
    default = get_default_predictions()
    inverted = get_default_predictions(teacher=InvertedTeacher())
    np.testing.assert_array_equal(inverted.forecast.probabilities, default.forecast.probabilities)
    np.testing.assert_allclose(inverted.concept_scores, 1 - default.concept_scores, atol=1e-6)
    page = mindcast.evaluate(STUDY, **OPTIONS, teacher=InvertedTeacher()).html
    assert "The teacher is inverted" in page and "contradicts the data" in page


def test_agreement_is_shown_only_for_another_teacher():
    for teacher, is_shown in (("deviation", False), ("ocsvm", True)):
        page = mindcast.evaluate(STUDY, **OPTIONS, teacher=teacher).html
        assert (">Agreement<" in page) == is_shown
        assert f"were those of the {teacher} teacher" in page


def test_methods_omit_the_concept_scores_of_a_failed_model(monkeypatch):
    add_terms = OrdinalRidgeModel._add_terms

    def fail_for_personal(model, *arguments):
        if model.answers:
            raise ValueError("injected failure")
        return add_terms(model, *arguments)

    monkeypatch.setattr(OrdinalRidgeModel, "_add_terms", fail_for_personal)
    page = mindcast.evaluate(STUDY, **OPTIONS).html
    assert "personal failed" in page
    assert "The concept scores shown" not in page


def test_teacher_is_rejected_if_nothing_would_use_it():
    with pytest.raises(mindcast.InputError, match="use for a teacher"):
        mindcast.evaluate(STUDY, **OPTIONS, models=["history"], teacher="ocsvm")
