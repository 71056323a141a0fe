import json

import numpy as np
import pytest
from pydantic import TypeAdapter

from mindcast.study import (
    AnswerTarget,
    ChangeTarget,
    SpanTarget,
    Target,
    TargetSpan,
    UndatedTarget,
)
from mindcast.study.target_spec import TargetSpec

SCALE = {"levels": [1, 2, 3], "worse": "low"}
KEYS_OF_EACH_KIND = {
    "answer": {},
    "span": {"over": {"days": 7, "as": "worst"}},
    "change": {"worsens_by": 2},
    "undated": {"first_days": 14},
    "undated change": {"first_days": 14, "worsens_by": 2, "baseline": "before"},
}


def build_target(kind):
    return TargetSpec(**SCALE, **KEYS_OF_EACH_KIND[kind]).build_target("mood", end_of_day=False)


@pytest.mark.parametrize(
    ("kind", "expected_class", "is_dated", "has_dated_levels", "is_derived", "span_days"),
    [
        ("answer", AnswerTarget, True, True, False, 1),
        ("span", SpanTarget, True, True, True, 7),
        ("change", ChangeTarget, True, False, True, 1),
        ("undated", UndatedTarget, False, False, True, 1),
        ("undated change", UndatedTarget, False, False, True, 1),
    ],
)
def test_study_file_keys_select_the_kind_of_target(
    kind, expected_class, is_dated, has_dated_levels, is_derived, span_days
):
    target = build_target(kind)
    assert type(target) is expected_class
    assert target.is_dated == is_dated
    assert target.has_dated_levels == has_dated_levels
    assert target.is_derived == is_derived
    assert target.span_days == span_days


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        ("answer", ""),
        ("span", "the worst of mood over 7 days"),
        ("change", "a fall in mood of 2 or more from the latest known score"),
        ("undated", "mood, once for each person, from their first 14 days"),
        (
            "undated change",
            "a fall in mood of 2 or more from before, once for each person, from their first "
            "14 days",
        ),
    ],
)
def test_description_says_what_is_forecast(kind, expected):
    assert build_target(kind).description == expected


@pytest.mark.parametrize("kind", ["change", "undated change"])
def test_worsening_is_positive_for_a_fall_where_low_is_worse(kind):
    target = build_target(kind)
    worsening = target.compute_worsening(np.array([1.0, 3.0]), np.array([3.0, 2.0]))
    assert worsening.tolist() == [2, -1]
    assert target.get_level_indices(worsening).tolist() == [1, 0]


def test_only_a_baseline_adds_a_covariate():
    assert build_target("undated").covariate_columns == ()
    assert build_target("undated change").covariate_columns == ("before",)


def test_with_span_requires_answers_on_the_targets_levels():
    assert build_target("answer").with_span(TargetSpan(7, "worst")) == build_target("span")
    with pytest.raises(TypeError, match="no dated answers on its levels"):
        build_target("change").with_span(TargetSpan(7))


@pytest.mark.parametrize("kind", KEYS_OF_EACH_KIND)
def test_each_kind_survives_a_json_round_trip(kind):
    adapter = TypeAdapter(Target)
    target = build_target(kind)
    assert adapter.validate_json(adapter.dump_json(target)) == target


def test_stored_form_has_the_keys_of_model_format_2_in_order():
    stored = json.loads(TypeAdapter(Target).dump_json(build_target("span")))
    assert list(stored.items()) == [
        ("name", "mood"),
        ("column", "mood"),
        ("levels", [1, 2, 3]),
        ("labels", ["1", "2", "3"]),
        ("edges", [1.5, 2.5]),
        ("worse", "low"),
        ("per_day", "last"),
        ("end_of_day", False),
        ("worse_guessed", False),
        ("over", {"days": 7, "how": "worst", "min_answers": None}),
        ("change", None),
        ("first_days", None),
        ("baseline", None),
    ]
