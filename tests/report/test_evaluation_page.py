import json
import re
from dataclasses import replace
from datetime import timedelta

import numpy as np
import polars as pl
import pytest

from benchmarks import designs
from mindcast import evaluate, load_study, simulate
from mindcast.concepts import DeviationTeacher
from mindcast.evaluation.sample_counts import count_task_samples
from mindcast.report.evaluation import render_evaluation_page
from mindcast.report.formatting import format_quantity, format_sensor_reading
from mindcast.simulation.cohort import CONCEPTS
from mindcast.statistics.sensor_readings import find_largest_deviations, summarize_driver
from tests.factories import (
    START_DATE,
    build_answered_samples,
    make_cohort_study,
    make_single_participant_study,
    run_evaluation,
)

HTML_INJECTION = "</script><img src=x onerror=alert(1)>"


def test_sensor_readings_are_formatted_in_their_own_units():
    columns = {"sleep": [7.0, 7.3, 7.6, 5.1, 5.1, 0], "mood": [0] * 6}
    study = make_single_participant_study(columns, window=2, columns={"sleep": {"unit": "h"}})
    windows = build_answered_samples(study).windows
    (deviation,) = find_largest_deviations(windows, 5, "sleep")
    assert format_sensor_reading(deviation) == "sleep: 5.1 h over 2 days, usually 7.3 h"
    latest = format_sensor_reading(summarize_driver(windows, 5, np.array([0, 1, 0, -1])))
    assert latest == "sleep: 5.1 h on the latest day, usually 7.3 h"
    assert summarize_driver(windows, 5, np.array([-1, 0, 0, -1])) is None
    assert find_largest_deviations(windows, 1, "sleep") == []
    assert format_quantity(8500.4, "steps") == "8,500 steps"
    assert format_quantity(87, "%") == "87%"
    assert format_quantity(-0.0123, None) == "−0.012"


def test_lagged_and_paired_readings_name_their_day_and_both_sensors():
    columns = {"sleep": [7, 7, 7, 5, 6, 4, 0], "steps": [9, 9, 9, 8, 8, 2, 0], "mood": [0] * 7}
    windows = build_answered_samples(make_single_participant_study(columns, window=3)).windows
    steps, sleep = map(windows.sensors.index, ("steps", "sleep"))
    lagged = summarize_driver(windows, 6, np.array([sleep, 1, 2, -1]))
    assert format_sensor_reading(lagged) == "sleep: 5 (2 days before the latest), usually 7"
    paired = summarize_driver(windows, 6, np.array([sleep, 1, 0, steps]))
    assert format_sensor_reading(paired) == (
        "sleep: 4 on the latest day, usually 7, "
        "in combination with steps: 2 on the latest day, usually 9"
    )


class DistortedTeacher:
    name = "distorted"

    def __init__(self, transform):
        self.transform = transform

    def annotate(self, windows, training):
        annotation = DeviationTeacher().annotate(windows, training)
        return replace(annotation, score=self.transform(annotation.score))


@pytest.mark.parametrize(
    ("transform", "warning"),
    [
        (lambda score: np.full_like(score, 0.5), "all but constant"),
        (lambda score: 1 - score, "contradicts the data"),
        (lambda score: np.random.default_rng(0).random(score.shape), "Do not read the scores"),
    ],
)
@pytest.mark.slow
def test_report_warns_of_a_bad_teacher(transform, warning):
    options = {"models": ["cit"], "targets": ["mood"], "teacher": DistortedTeacher(transform)}
    assert warning in render_evaluation_page(
        run_evaluation(make_cohort_study(people=6, days=50, features=2), True, **options)
    )


def test_report_accounts_for_every_answer_and_person():
    results = run_evaluation(
        make_cohort_study(people=12, days=20), models=["history"], horizons=[7]
    )
    counts = count_task_samples(results.tasks[0], results.study.participants)
    assert counts.answer_count == len(results.study.answers.filter(item="anxiety"))
    part_counts = counts.training_only_count, counts.unused_count, counts.scored_count
    assert counts.answer_count == sum(part_counts)
    assert counts.scored_participant_count + len(counts.unscored_ids) == 12
    assert "fewer than 15 answers: trained on, not scored" in render_evaluation_page(results)


def extract_methods_text(result):
    text = result.html.partition('id="methods-text"')[2].partition("</div>")[0]
    return " ".join(re.sub("<[^>]+>", "", text).split())


def test_methods_section_states_the_numbers_of_the_run():
    """Six people answer twice a day for 40 days, two for 10 days, and one only wears a device."""
    rng = np.random.default_rng(0)
    days = pl.concat(
        pl.DataFrame(
            {
                "id": f"p{n}",
                "when": pl.date_range(START_DATE, START_DATE + timedelta(last), eager=True),
            }
        )
        for n, last in enumerate([39] * 6 + [9] * 3)
    )
    noon = pl.col("when").cast(pl.Datetime) + timedelta(hours=12)
    prompts = pl.concat(
        days.filter(pl.col("id") != "p8").with_columns(noon + timedelta(hours=hour))
        for hour in (0, 5)
    )
    tables = (
        days.with_columns(steps=rng.random(len(days)), rest=rng.random(len(days))),
        prompts.with_columns(mood=rng.integers(3, size=len(prompts))),
    )
    study = {
        "tables": [{"data": rows, "participant": "id", "time": "when"} for rows in tables],
        "targets": {"mood": {"levels": [0, 1, 2], "worse": "low", "per_day": "mean"}},
        "concepts": {"activity": ["steps", "rest"]},
        "window": 5,
        "baseline": 14,
    }
    result = evaluate(study, models=["personal"], horizons=[2], seed=7, smallest_gain=0.02)
    methods = extract_methods_text(result)
    finding = result.findings.row(0, named=True)
    assert len(result.predictions.filter(model="person")) == 48 < finding["answers"] < 260
    for fact in (
        "We forecast mood (2 days ahead)",
        "Of 9 participants with any data, 8 gave a usable answer and 6 had answers in the test set",
        "Several answers in a day were averaged (mood: 520 answers on 260 days)",
        "260 answers from 8 participants, of which 48 from 6 were the test set",
        f"{finding['answers']} from {finding['people']} were scored for the findings",
        "2 daily columns (activity) over the 5 days",
        "14 days before those as their baseline",
        "refitted on the training and validation answers",
        "seed 7",
        "2,000 sign flips",
        "family-wise level of 0.035",
        "Cochran's Q, at 0.02",
        "upper bound lay under 2%",
    ):
        assert fact in methods


def extract_chart_rows(page, name):
    spec = re.search(f'data-name="{name}"><script type="application/json">(.*?)</script>', page)
    return spec and json.loads(spec[1])["datasets"]["rows"]


def test_charts_show_the_findings_and_heterogeneous_participant_effects():
    result = evaluate(
        designs.simulate_design("opposite", 0).study, models=["personal"], horizons=[1]
    )
    plotted = pl.DataFrame(extract_chart_rows(result.html, "findings"))
    assert plotted["verdict"].equals(result.findings["verdict"])
    assert plotted["high"].to_list() == pytest.approx(result.findings["high"].to_list(), rel=1e-3)
    assert len(extract_chart_rows(result.html, "distress-1-each-person")) == 30


def test_model_that_kept_no_sensor_gets_a_sentence_and_no_blank_chart():
    study = designs.simulate_design("plain", 0, people=12, days=40).study
    page = evaluate(study, models=["personal"], horizons=[1]).html
    assert "personal kept no sensor" in page and not extract_chart_rows(page, "distress-concepts")


def test_response_curve_shows_either_extreme():
    study = designs.simulate_design("either_extreme", 0).study
    page = evaluate(study, models=["person"], horizons=[1]).html
    *curve, unworn = (row["answer"] for row in extract_chart_rows(page, "distress-1-response"))
    assert min(curve[0], curve[-1]) > 0.15 > abs(unworn) and curve[3] < -0.1


def test_test_set_without_a_bad_answer_has_no_curve_and_says_so():
    result = evaluate(
        make_single_participant_study({"mood": [0, 1, 2] * 8 + [0, 1] * 8}), models=["history"]
    )
    assert "There is no ROC curve" in result.html and not extract_chart_rows(
        result.html, "mood-roc"
    )


@pytest.mark.slow
def test_concept_figures_identify_the_planted_concept():
    page = evaluate(simulate(people=20).study, models=["cit"], targets=["mood"], horizons=[1]).html
    for name, column in (
        ("by-class", "mean_difference"),
        ("concepts", "size"),
        ("dependence", "risk"),
    ):
        rows = extract_chart_rows(page, f"mood-{name}")
        assert max(rows, key=lambda row: row[column] or 0)["concept"] == "sleep"
    example = [row for row in extract_chart_rows(page, "mood-example") if row["part"] in CONCEPTS]
    assert max(example, key=lambda row: row["value"])["part"] == "sleep"


@pytest.mark.slow
def test_report_renders_and_exports_offline_and_escapes_user_text(open_page, tmp_path):
    keys = simulate(people=8, days=50, features=5).study
    renamed = pl.col("id") + HTML_INJECTION
    keys = keys | {
        "name": HTML_INJECTION,
        "tables": [
            table | {"data": table["data"].with_columns(renamed)} for table in keys["tables"]
        ],
        "participants": keys["participants"]
        | {"data": keys["participants"]["data"].with_columns(renamed)},
        "targets": {HTML_INJECTION: {"column": "mood", "levels": [1, 2, 3, 4, 5], "worse": "low"}},
        "concepts": {name + HTML_INJECTION: columns for name, columns in keys["concepts"].items()},
    }
    results = run_evaluation(
        load_study(keys),
        True,
        recipe="crosscheck",
        models=["personal", "cit", "xgboost"],
        horizons=[0, 1],
    )
    (tmp_path / "report.html").write_text(render_evaluation_page(results), encoding="utf-8")
    page = open_page(tmp_path / "report.html")
    page.wait_for_selector("body[data-drawn]", timeout=120_000)
    assert page.locator(".chart svg.marks").count() == page.locator("figure").count() > 20
    assert (page.inner_text("h1"), page.locator("img").count()) == (HTML_INJECTION, 0)
    page.locator(".chart summary").first.click()
    with page.expect_download() as download:
        page.get_by_text("Save as SVG").first.click()
    assert download.value.path().read_text().startswith("<svg")
